"""Where the roads and rivers that run into a hole are heading.

Each line that reaches the rim is carried straight on, and joined by a curve to any line that faces it.
These are only hints: the network has learned from real holes how far to trust them.
"""

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood.kernels import kernel
from lulc_explorer.models.neighborhood.stencil import GUIDE_SLOTS, PLAIN

HIDDEN = 3
HEADINGS = 128
RUN, SHORTEST_RUN = 24, 6
FLANK = 4
CONTRAST = (0.0, 0.3, 1.0)  # with no flank, one or both of another kind
WEAKEST = 0.27
RAY_LENGTH, LONGEST_BRIDGE = 80, 300

# Half-widths in pixels: two for rays, then three for bridges.
WIDTHS = np.array([1.2, 3.5, 1.2, 3.0, 7.0])
RAYS, BRIDGES = (0, 2), (2, GUIDE_SLOTS)


@kernel
def find_guides(land: NDArray[np.uint8], number: NDArray[np.int32], pixels: int) -> NDArray[np.float32]:
    """Hints shaped (pixel, kind, slot). `land` holds kinds or `HIDDEN`, with a wide border around the hole.

    Points and directions are complex numbers, x + iy.
    """
    guides = np.zeros((pixels, 2, GUIDE_SLOTS), np.float32)
    entries = _entries(land, number)
    first = 0
    for start, heading, strength, kind in entries:
        ray = start + heading * np.arange(1, RAY_LENGTH, 0.7)
        length = _hidden_run(land, ray, kind)
        _stroke(guides[:, kind - 1], number, ray[:length], strength**2, RAYS)

        while entries[first][0].imag < start.imag - LONGEST_BRIDGE:
            first += 1
        best, partner = 0.03, -1
        for other in range(first, len(entries)):
            end, facing, other_strength, other_kind = entries[other]
            if end.imag > start.imag + LONGEST_BRIDGE:
                break
            span = abs(end - start)
            if other_kind == kind and 3 < span < LONGEST_BRIDGE:
                chord = (end - start) / span
                bend = abs(heading - chord) ** 2 + abs(facing + chord) ** 2
                fit = strength * other_strength * np.exp(-bend / 0.3 - span / LONGEST_BRIDGE)
                if fit > best:
                    best, partner = fit, other
        if partner >= 0:
            bridge = _curve(start, heading, entries[partner][0], entries[partner][1])
            if _hidden_run(land, bridge, kind) > len(bridge) - 6:
                _stroke(guides[:, kind - 1], number, bridge, best, BRIDGES)
    return guides


@kernel
def _entries(land: NDArray[np.uint8], number: NDArray[np.int32]) -> list[tuple]:
    """The rim pixels that end a line, from north to south: place, heading, strength from 0 to 1, and kind."""
    headings = np.exp(2j * np.pi * np.arange(HEADINGS) / HEADINGS)
    strengths = np.empty(HEADINGS)
    entries = []
    for y in range(1, land.shape[0] - 1):
        for x in range(1, land.shape[1] - 1):
            kind = land[y, x]
            if kind in (PLAIN, HIDDEN) or not _on_rim(number, y, x):
                continue
            if (land[y - 5 : y + 6, x - 5 : x + 6] == PLAIN).sum() < 16:  # the middle of a town or a lake
                continue
            for index, heading in enumerate(headings):
                strengths[index] = _line_strength(land, complex(x, y), heading, kind)
            best = strengths.argmax()
            if strengths[best] >= WEAKEST:
                # A wide road fits a fan of headings equally well, and runs along the middle of the fan.
                fan = (best + np.arange(-8, 9)) % HEADINGS
                mean = (headings[fan] * np.exp(12 * (strengths[fan] - strengths[best]))).sum()
                entries.append((complex(x, y), mean / abs(mean), strengths[best], np.int64(kind)))
    return entries


@kernel
def _on_rim(number: NDArray[np.int32], y: int, x: int) -> bool:
    return max(number[y - 1, x], number[y + 1, x], number[y, x - 1], number[y, x + 1]) >= 0


@kernel
def _line_strength(land: NDArray[np.uint8], start: complex, heading: complex, kind: int) -> float:
    """How long a line of this kind leads up to `start`, and how well it stands out from its flanks."""
    contrast, misses, hits = 0.0, 0, 0
    for step in range(1, RUN + 1):
        point = start - step * heading
        if _at(land, point) == kind:
            left, right = _at(land, point + 1j * FLANK * heading), _at(land, point - 1j * FLANK * heading)
            clear = (left != kind and left != HIDDEN) + (right != kind and right != HIDDEN)
            contrast += CONTRAST[clear]
            hits += 1
        else:
            misses += 1
            if misses > 1 + hits // 3:
                break
    return contrast / RUN if hits >= SHORTEST_RUN else 0.0


@kernel
def _curve(start: complex, heading: complex, end: complex, facing: complex) -> NDArray[np.complex128]:
    """A Bezier curve between two ends. Short handles, since a heading is rough but both ends are exact."""
    span = abs(end - start)
    t = np.linspace(0, 1, int(2 * span))
    handles = start + heading * span / 5, end + facing * span / 5
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * handles[0] + t * handles[1]) + t**3 * end


@kernel
def _hidden_run(land: NDArray[np.uint8], points: NDArray[np.complex128], kind: int) -> int:
    """How many of the points come before the path is plainly contradicted by visible land."""
    clashes = 0
    for index, point in enumerate(points):
        if not (12 <= point.imag < land.shape[0] - 12 and 12 <= point.real < land.shape[1] - 12):
            return index
        clashes += _at(land, point) != HIDDEN and _at(land, point) != kind
        if clashes > 6:
            return index
    return len(points)


@kernel
def _stroke(
    hints: NDArray, number: NDArray, points: NDArray, strength: float, slots: tuple[int, int]
) -> None:
    """Raise the hints on either side of a path. A ray fades along its length."""
    reach = 1.5 * WIDTHS[slots[1] - 1]
    for index in range(1, len(points)):
        along = points[index] - points[index - 1]
        across = 1j * along / abs(along)
        weight = strength * (1 - index * 0.7 / RAY_LENGTH) if slots == RAYS else strength
        for step in range(int(2 * reach / 0.7) + 1):
            point = points[index] + (step * 0.7 - reach) * across
            y, x = int(point.imag + 0.5), int(point.real + 0.5)
            if 0 <= y < number.shape[0] and 0 <= x < number.shape[1] and number[y, x] >= 0:
                distance = ((complex(x, y) - points[index]) * across.conjugate()).real
                for slot in range(slots[0], slots[1]):
                    hint = 2 * weight * max(1 - abs(distance) / (1.5 * WIDTHS[slot]), 0)
                    hints[number[y, x], slot] = max(hints[number[y, x], slot], hint)


@kernel
def _at(land: NDArray[np.uint8], point: complex) -> int:
    return land[int(point.imag + 0.5), int(point.real + 0.5)]
