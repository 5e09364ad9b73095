"""Lines that are known beforehand: from the user, or as slivers of visible land that cross the hole."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.models.neighborhood.lines.routes import FAR, central_price, trace_back, travel
from lulc_explorer.models.protocol import Problem

EIGHT = np.ones((3, 3), bool)
SHORTEST, ROAD_WIDTH = 8, 1.5
# A road that is kept, or cut out and so kept with its verges, takes a strip of about this many pixels.
STRIP, WIDEST_STRIP = 4, 7


def paint_streams(problem: Problem) -> Problem:
    """The problem with its known rivers painted, a pixel wide, in the commonest class of water.

    Most mapped streams are far narrower than a pixel. Drawn as the network draws water, they would swell into
    lakes. `follow_known` still widens one that joins two stretches of visible river.
    """
    water = problem.legend.index(problem.legend.groups.get("water", ()))
    water = water[problem.allowed[water]]
    if "water" not in problem.lines or not len(water):
        return problem
    stream = problem.lines["water"] & problem.fill & ~problem.lines.get("developed", np.False_)
    commonest = water[np.bincount(problem.classes.ravel(), minlength=256)[water].argmax()]
    return replace(
        problem,
        classes=np.where(stream, commonest, problem.classes),
        fill=problem.fill & ~stream,
        given=stream if problem.given is None else stream | problem.given,
        painted=stream if problem.painted is None else stream | problem.painted,
    )


def road_strips(problem: Problem) -> float:
    """The share of the hole that known roads take, as lines or as thin kept strips away from water."""
    strips = STRIP * np.count_nonzero(problem.lines.get("developed", np.False_) & problem.fill)
    kept = np.zeros_like(problem.fill) if problem.given is None else problem.given
    if problem.painted is not None:
        kept = kept & ~problem.painted
    if kept.any():
        box = Window.bounding(kept).padded(WIDEST_STRIP, kept.shape)
        barred = np.append(~problem.allowed, True).take(problem.classes[box], mode="clip")
        water = problem.land[box].among(problem.legend.groups.get("water", ()))
        thin = kept[box] & ~barred & ~ndimage.maximum_filter(water, STRIP + 1)
        strips += np.count_nonzero(thin & ~ndimage.grey_opening(kept[box], WIDEST_STRIP + 1))
    return strips / np.count_nonzero(problem.fill | kept)


def follow_known(
    known: list[Flags], told: Flags, owner: NDArray[np.int32], width: NDArray
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """`Ports.known` and `Ports.known_line`. The lines are marked in `owner` too.

    `known` holds, per sort, the given pixels and the `told` roads. Given pixels make a line only where they
    lead from one port to another. The rest, such as a painted stroke, are just what they are.
    """
    rows, leads_to, count = [np.zeros((0, 4))], np.zeros((len(width), 2), np.int64), 0
    for sort, land in enumerate(known):
        if not land.any():
            continue
        labels, _ = ndimage.label(land, EIGHT)
        for label, found in enumerate(ndimage.find_objects(labels), 1):
            box = Window(*found).padded(3)
            own, owners, corner = labels[box] == label, owner[sort][box], complex(*box.corner[::-1])
            if np.count_nonzero(own) < SHORTEST and not told[box][own].any():
                continue
            rim = ndimage.maximum_filter(own, 5) & (owners >= 0) & ~own
            ports = np.unique(owners[rim])
            if told[box][own].any():
                y, x = np.nonzero(own & told[box])
                lines = [(ports, x + 1j * y, ROAD_WIDTH)]
            else:
                lines = _between(own, rim, owners, ports[np.argsort(-width[ports], kind="stable")], width)
            for ends, points, across in lines:
                placed = points + corner
                rows.append(np.column_stack(np.broadcast_arrays(placed.real, placed.imag, across, sort)))
                leads_to[ends] = count, count + len(points)
                count += len(points)
                if len(ends):
                    owners[points.imag.astype(int), points.real.astype(int)] = lines[0][0][0]
    return np.concatenate(rows).astype(np.float32), leads_to


def _between(own: Flags, rim: Flags, owners: NDArray, ports: NDArray, width: NDArray) -> list[tuple]:
    """The ports, points and widths of each line over `own`: between the two widest, and then branches."""
    if len(ports) < 2:
        return []
    price = np.where(own, central_price(own), 20 * rim).astype(np.float32)
    y, x = np.nonzero(rim & (owners == ports[0]))
    cost, before = travel(price, x + 1j * y)
    lines: list[tuple] = []
    laid = np.zeros(0, complex)
    for port in ports[1:]:
        row, column = np.unravel_index(np.where(rim & (owners == port), cost, FAR).argmin(), own.shape)
        points = trace_back(before, complex(column, row))
        points = points[~np.isin(points, laid)]
        if len(points) >= SHORTEST:
            ends = np.array([port] if lines else [ports[0], port])
            lines.append((ends, points, np.geomspace(width[ends[0]], width[port], len(points))))
            laid = np.r_[laid, points]
    return lines
