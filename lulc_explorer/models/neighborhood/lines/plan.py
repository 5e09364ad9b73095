"""The questions from which a hole's lines are planned. Training and sampling ask the same ones.

In the first round, two ports with no line yet are asked whether one runs right through between them. In the
second, any two that are still apart are asked whether they join at all: a port to a port, a port to the
other's line, or line to line. Training answers from the true map, and sampling from a network.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood.kernels import allocating_kernel, inner_kernel
from lulc_explorer.models.neighborhood.layout import OPEN
from lulc_explorer.models.neighborhood.lines.ports import (
    JOIN,
    PORT_FACTS,
    RIVER,
    ROAD,
    SETTING,
    THROUGH,
    Ports,
    at,
    dot,
    run_behind,
    unit,
)
from lulc_explorer.models.neighborhood.lines.routes import FAR
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, WATER
from lulc_explorer.models.neighborhood.walk import (
    ANY_KIND,
    BODY,
    BODY_MARGIN,
    BREADTH,
    CLOSENESS,
    LINE_REACH,
    ON_LINE,
    TOUCHES,
    Lines,
)

LINK_FACTS = 2 * PORT_FACTS + SETTING + 32


class Plan(NamedTuple):
    """One member's lines so far. Ports that are linked form a tree."""

    parent: NDArray[np.int64]
    size: NDArray[np.int64]
    """Per root, the ports in its tree."""
    refusals: NDArray[np.int64]
    line: NDArray[np.int64]
    """Per port, the rows of `points` that hold its own line."""
    owner: NDArray[np.int32]
    """Per sort and numbered pixel, the port whose line runs through it, or -1."""
    points: NDArray[np.float32]
    """Like `Ports.known`, with room to spare."""
    tally: NDArray[np.int64]
    """The rows of `points` in use. Then, per sort, the questions answered yes and those answered at all."""


class LinkQuestion(NamedTuple):
    round: int
    first: int
    second: int
    start: complex
    goal: complex
    """Both are the ports' spots, or in the second round the nearest points of their lines."""


@allocating_kernel
def begin_plan(ports: Ports, pixels: int) -> Plan:
    count, known = len(ports.spot), len(ports.known)
    points = np.empty((known + 2 * pixels, 4), np.float32)
    for row in range(known):
        for column in range(4):
            points[row, column] = ports.known[row, column]
    tally = np.zeros(5, np.int64)
    tally[0] = known
    parent, size, refusals = np.empty(count, np.int64), np.empty(count, np.int64), np.zeros(count, np.int64)
    for port in range(count):
        parent[port], size[port] = port, 1
    owner = np.full((2, pixels), -1, np.int32)
    plan = Plan(parent, size, refusals, ports.known_line.copy(), owner, points, tally)
    for port in range(count):
        _unite(plan, port, ports.stretch[port])
        if has_line(plan, port):
            _unite(plan, port, at(ports.owner[ports.sort[port]], point_of(plan, plan.line[port, 0])))
    return plan


@inner_kernel
def root(plan: Plan, port: int) -> int:
    while plan.parent[port] != port:
        port = plan.parent[port]
    return port


@inner_kernel
def owner_at(ports: Ports, plan: Plan, sort: int, point: complex) -> int:
    """The port whose rim or line is at `point`, or -1."""
    pixel = at(ports.number, point)
    return (
        plan.owner[sort, pixel]
        if pixel >= 0 and plan.owner[sort, pixel] >= 0
        else at(ports.owner[sort], point)
    )


@inner_kernel
def has_line(plan: Plan, port: int) -> bool:
    return plan.line[port, 1] > plan.line[port, 0]


@inner_kernel
def point_of(plan: Plan, row: int) -> complex:
    return complex(np.float64(plan.points[row, 0]), plan.points[row, 1])


@inner_kernel
def nearest_on_line(plan: Plan, port: int, start: complex, heading: complex) -> complex:
    """The point of a port's line that is nearest to `start`, where turning from `heading` counts as far."""
    best, cheapest = start, FAR
    for row in range(plan.line[port, 0], plan.line[port, 1]):
        way = point_of(plan, row) - start
        length = np.sqrt(dot(way, way))
        cost = length * (1 + np.sqrt(dot(heading, heading))) - dot(way, heading)
        if cost < cheapest:
            best, cheapest = start + way, cost
    return best


@inner_kernel
def river_at(ports: Ports, plan: Plan, point: complex) -> float:
    """The width of a river whose line passes within a pixel of `point`, or zero."""
    y, x = int(point.imag + 0.5), int(point.real + 0.5)
    for v in range(y - 1, y + 2):
        for u in range(x - 1, x + 2):
            if ports.number[v, u] >= 0 and plan.owner[RIVER, ports.number[v, u]] >= 0:
                return ports.width[plan.owner[RIVER, ports.number[v, u]]]
    return 0.0


@inner_kernel
def arrives(ports: Ports, plan: Plan, question: LinkQuestion, point: complex) -> bool:
    """Whether a line that gets to `point` has done what the question asks."""
    if question.round == THROUGH:
        return point == question.goal
    owner = owner_at(ports, plan, ports.sort[question.second], point)
    return owner >= 0 and root(plan, owner) == root(plan, question.second)


@allocating_kernel
def ask(ports: Ports, plan: Plan, turn: int, asked: set[int], facts: NDArray[np.float32]) -> LinkQuestion:
    """The question of this turn, with its facts. Its round is -1 if earlier answers have settled it."""
    stage, first, second, rank = ports.turns[turn]
    if has_line(plan, first) and not has_line(plan, second):
        first, second = second, first
    start, goal = ports.spot[first], ports.spot[second]
    trees = root(plan, first), root(plan, second)
    key = min(trees) * len(ports.spot) + max(trees)
    if has_line(plan, second) if stage == THROUGH else trees[0] == trees[1] or key in asked:
        return LinkQuestion(-1, first, second, start, goal)
    if stage == JOIN:
        asked.add(key)
    if has_line(plan, first):
        for _ in range(2):
            goal = nearest_on_line(plan, second, start, 0j)
            start = nearest_on_line(plan, first, goal, 0j)
    elif has_line(plan, second):
        goal = nearest_on_line(plan, second, start, (1 + 6 * ports.facts[first, 3]) * ports.heading[first])
    elif ports.facts[first, 3] < ports.facts[second, 3]:  # the straighter one leads
        first, second, start, goal = second, first, goal, start
    question = LinkQuestion(stage, first, second, start, goal)
    _gather(ports, plan, question, rank, facts)
    return question


@inner_kernel
def answer(ports: Ports, plan: Plan, question: LinkQuestion, course: NDArray[np.complex128]) -> None:
    """Lay a line along `course`, which is empty for no. It links all the trees that it touches."""
    first, second, used = question.first, question.second, plan.tally[0]
    sort = ports.sort[first]
    plan.tally[3 + sort] += 1
    if not len(course) or used + len(course) > len(plan.points):
        plan.refusals[first] += 1
        plan.refusals[second] += 1
        return
    ends = ports.width[first], ports.width[second]
    if has_line(plan, second):
        ends = (min(ends), min(ends)) if has_line(plan, first) else (ends[0], ends[0])
    for index, point in enumerate(course):
        along = index / max(len(course) - 1, 1)
        row, width = plan.points[used + index], ends[0] ** (1 - along) * ends[1] ** along
        row[0], row[1], row[2], row[3] = point.real, point.imag, width, sort
        for near in range(9):
            other = owner_at(ports, plan, sort, point + complex(near % 3 - 1, near // 3 - 1))
            if other >= 0:
                _unite(plan, first, other)
        if at(ports.number, point) >= 0:
            plan.owner[sort, at(ports.number, point)] = first
    plan.tally[0] += len(course)
    plan.tally[1 + sort] += 1
    for port in (first, second):
        if not has_line(plan, port) and (port == first or abs(course[-1] - ports.spot[port]) <= ends[1] + 2):
            plan.line[port, 0], plan.line[port, 1] = used, used + len(course)


@inner_kernel
def finish_plan(ports: Ports, plan: Plan, lines: Lines) -> None:
    """Fill blank `lines` with what the pixel network is told. Pixels not planned hear of known ones alone."""
    hints, permits, planned = lines
    for row in range(plan.tally[0]):
        x, y, sort = int(plan.points[row, 0]), int(plan.points[row, 1]), int(plan.points[row, 3])
        width = min(plan.points[row, 2], 60)
        reach = max(LINE_REACH, int(width / 2) + BODY_MARGIN)
        for v in range(y - reach, y + reach + 1):
            for u in range(x - reach, x + reach + 1):
                pixel, squared = ports.number[v, u], (v - y) ** 2 + (u - x) ** 2
                if pixel < 0 or not (planned[pixel] or row < len(ports.known)):
                    continue
                if squared < LINE_REACH**2 and ON_LINE - squared > hints[pixel, sort, CLOSENESS]:
                    hints[pixel, sort, CLOSENESS] = ON_LINE - squared
                    hints[pixel, sort, BREADTH] = int(4 * width)
                body = min(16 * (width / 2 - np.sqrt(np.float32(squared)) + BODY_MARGIN), 255)
                if body > hints[pixel, sort, BODY]:
                    hints[pixel, sort, BODY] = int(body)
                if 0 < squared <= 2 and hints[pixel, sort, TOUCHES] < 5:
                    hints[pixel, sort, TOUCHES] += 1
    for pixel in range(len(hints)):
        permits[pixel] = ANY_KIND
        if hints[pixel, ROAD, CLOSENESS] == ON_LINE:
            permits[pixel] = 1 << DEVELOPED
        elif hints[pixel, RIVER, CLOSENESS] == ON_LINE:
            bridged = hints[pixel, ROAD, CLOSENESS] >= ON_LINE - 2
            permits[pixel] = 1 << WATER | bridged << DEVELOPED


@inner_kernel
def box_around(ports: Ports, first: complex, second: complex, margin: float) -> tuple[int, int, int, int]:
    """Top, bottom, left and right."""
    height, width = ports.ground.shape
    top, bottom = int(min(first.imag, second.imag) - margin), int(max(first.imag, second.imag) + margin) + 1
    left, right = int(min(first.real, second.real) - margin), int(max(first.real, second.real) + margin) + 1
    return max(top, 0), min(bottom, height), max(left, 0), min(right, width)


@inner_kernel
def _unite(plan: Plan, first: int, second: int) -> None:
    first, second = root(plan, first), root(plan, second)
    if plan.size[first] < plan.size[second]:
        first, second = second, first
    if first != second:
        plan.parent[second] = first
        plan.size[first] += plan.size[second]


@inner_kernel
def _gather(ports: Ports, plan: Plan, question: LinkQuestion, rank: int, facts: NDArray[np.float32]) -> None:
    stage, first, second, start, goal = question
    sort, gap, ahead = ports.sort[first], abs(goal - start), unit(goal - start)
    blocked, crossed, appeal, worst, steps = 0, 0, 0.0, 2.0, max(int(gap), 1)
    widest, wet = 0.0, 0
    for step in range(steps):
        point = start + (step + 0.5) / steps * (goal - start)
        blocked += not at(ports.passable[sort], point)
        crossed += at(ports.ground, point) == OPEN and owner_at(ports, plan, sort, point) >= 0
        if sort == ROAD and plan.tally[1 + RIVER]:
            river = river_at(ports, plan, point)
            widest, wet = max(widest, river), wet + (river > 0)
        if ports.appeal.size:
            # A road can swerve to better ground, and a river can follow its valley far from the chord.
            here, swerve = -FAR, 4 if sort == ROAD else min(4 + min(step, steps - step), 30)
            for side in range(-swerve, swerve + 1, 2):
                here = max(here, at(ports.appeal[sort], point + 1j * side * ahead) - 0.4 * abs(side) / swerve)
            appeal, worst = appeal + here / steps, min(worst, here)

    index = 0
    for port, facing in ((first, ahead), (second, -ahead)):
        free = not has_line(plan, port)
        for fact in range(PORT_FACTS):
            facts[index + fact] = ports.facts[port, fact]
        index += PORT_FACTS
        facts[index] = free
        facts[index + 1] = free * np.sqrt(max(2 - 2 * dot(ports.heading[port], facing), 0))
        facts[index + 2] = free * dot(ports.inward[port], facing)
        facts[index + 3] = free * 2 * run_behind(ports.ground, ports.spot[port], facing, sort)
        facts[index + 4] = np.log1p(plan.refusals[port])
        facts[index + 5] = np.log(plan.size[root(plan, port)])
        facts[index + 6] = np.log1p(plan.line[port, 1] - plan.line[port, 0]) / 3
        index += 7
    for fact in range(SETTING):
        facts[index + fact] = ports.setting[sort, fact]
    rest = facts[index + SETTING :]
    rest[0], rest[1], rest[2], rest[3] = 2 * sort, 2 * stage, np.log1p(gap) - 3, min(gap / 60, 4)
    rest[4], rest[5], rest[6] = np.log1p(rank), np.log1p(blocked), 2 * blocked / steps
    rest[7], rest[8] = min(crossed, 3) / 2, abs(np.log(ports.width[first] / ports.width[second]))
    rest[9] = np.log((plan.tally[1 + sort] + 0.5) / (plan.tally[3 + sort] + 3)) + 2
    rest[10] = dot(ports.heading[first], ports.heading[second])
    rest[11] = max(abs(ahead.real), abs(ahead.imag)) ** 64  # section roads follow the grid
    rest[12], rest[13], rest[14] = ports.appeal.size > 0, appeal, worst if ports.appeal.size else 0
    rest[15] = np.log1p(abs(ports.spot[first] - ports.spot[second])) - 3
    rest[16], rest[17] = np.log1p(widest), np.log1p(wet)
