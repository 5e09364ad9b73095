"""The lines that a true map holds: the planner's questions, answered by routes over its roads and rivers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.models.neighborhood.kernels import kernel
from lulc_explorer.models.neighborhood.layout import OPEN, Layout
from lulc_explorer.models.neighborhood.lines.courses import STEP_FACTS, STEPS, look_ahead, set_out
from lulc_explorer.models.neighborhood.lines.known import EIGHT
from lulc_explorer.models.neighborhood.lines.plan import (
    LINK_FACTS,
    LinkQuestion,
    Plan,
    answer,
    arrives,
    ask,
    begin_plan,
    box_around,
    finish_plan,
    has_line,
    point_of,
)
from lulc_explorer.models.neighborhood.lines.ports import RIVER, THROUGH, Ports, at
from lulc_explorer.models.neighborhood.lines.routes import FAR, central_price, trace_back, travel
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, REACH, WATER
from lulc_explorer.models.neighborhood.walk import Lines, no_lines

RIM_PRICE, BRIDGE_PRICE, LONGEST_BRIDGE = 6.0, 12.0, 4


class TrueLines(NamedTuple):
    lines: Lines
    link_facts: NDArray[np.float32]
    linked: NDArray[np.bool_]
    step_sorts: NDArray[np.int64]
    step_facts: NDArray[np.float32]
    legal: NDArray[np.bool_]
    taken: NDArray[np.int64]


def true_lines(
    layout: Layout, ports: Ports, answers: NDArray[np.uint8], planned: Flags, *, steps: bool = False
) -> TrueLines:
    """`answers` holds each numbered pixel's true class. The steps along the lines are noted only if asked."""
    kinds = layout.ground.copy()
    kinds.flat[layout.position] = layout.kinds[answers]
    box = Window.whole(kinds.shape).padded(8 - REACH)
    kinds, hidden = kinds[box], layout.ground[box] == OPEN
    prices, patches = np.zeros(ports.passable.shape, np.float32), np.zeros(ports.passable.shape, np.int32)
    for sort in np.unique(ports.sort[ports.turns[:, 1]]):
        passable = ports.passable[sort][box]
        land = (kinds == (DEVELOPED, WATER)[sort]) | (passable & ~hidden)
        price = np.where(hidden, central_price(land), RIM_PRICE) * (land & passable)
        if sort == RIVER:
            price[ndimage.grey_closing(land, LONGEST_BRIDGE + 1) & hidden & (kinds == DEVELOPED)] = (
                BRIDGE_PRICE
            )
        prices[sort][box], patches[sort][box] = price, ndimage.label(price > 0, EIGHT)[0]
    lines = no_lines(len(answers))._replace(planned=planned)
    found = TrueLines(lines, *_answer_all(ports, lines, prices, patches, steps))
    found.lines.permits[:] |= 1 << layout.kinds[answers]  # a true bridge may carry no planned road
    return found


@kernel
def _answer_all(ports: Ports, lines: Lines, prices: NDArray, patches: NDArray, steps: bool) -> tuple:
    plan, asked = begin_plan(ports, len(lines.planned)), {np.int64(-1)}
    link_facts, linked = (
        np.empty((len(ports.turns), LINK_FACTS), np.float32),
        np.empty(len(ports.turns), np.bool_),
    )
    room = len(lines.planned) * steps
    step_facts = np.zeros((room, len(STEPS), STEP_FACTS), np.float32)
    legal, taken = np.empty((room, len(STEPS)), np.bool_), np.empty(room, np.int64)
    sorts, links, moves = np.empty(room, np.int64), 0, 0
    for turn in range(len(ports.turns)):
        question = ask(ports, plan, turn, asked, link_facts[links])
        if question.round < 0:
            continue
        course = _route(ports, plan, question, prices, patches)
        linked[links] = len(course) > 0
        links += 1
        if steps and len(course):
            actual = LinkQuestion(question.round, question.first, question.second, course[0], course[-1])
            journey = set_out(ports, plan, actual)
            for length in range(1, min(len(course), room - moves)):
                look_ahead(ports, plan, journey, course[:length], step_facts[moves], legal[moves])
                taken[moves] = (course[length] - course[length - 1] == STEPS).argmax()
                if not legal[moves, taken[moves]]:  # it has left the walk's bounds
                    break
                sorts[moves] = ports.sort[question.first]
                moves += 1
        answer(ports, plan, question, course)
    finish_plan(ports, plan, lines)
    return link_facts[:links], linked[:links], sorts[:moves], step_facts[:moves], legal[:moves], taken[:moves]


@kernel
def _route(ports: Ports, plan: Plan, question: LinkQuestion, prices: NDArray, patches: NDArray) -> NDArray:
    """The cheapest true course that does what the question asks. It is empty if none is direct enough."""
    stage, first, _, start, goal = question
    sort, gap, nothing = ports.sort[first], abs(goal - start), np.empty(0, np.complex128)
    if at(patches[sort], start) != at(patches[sort], goal):
        return nothing
    longest = (1.5 if sort == RIVER else 1.25) * gap + 4 if stage == THROUGH else 2 * gap + 20
    sources = np.array([start])
    if has_line(plan, first):
        sources = np.array([point_of(plan, row) for row in range(plan.line[first, 0], plan.line[first, 1])])
    top, bottom, left, right = box_around(ports, start, goal, longest / 2)
    corner = complex(left, top)
    cost, before = travel(prices[sort, top:bottom, left:right].copy(), sources - corner)
    cheapest, end = FAR / 2, 0j
    for y in range(len(cost)):
        for x in range(cost.shape[1]):
            if cost[y, x] < cheapest and arrives(ports, plan, question, corner + complex(x, y)):
                cheapest, end = cost[y, x], complex(x, y)
    course = corner + trace_back(before, end)
    return course if cheapest < FAR / 2 and np.abs(np.diff(course)).sum() <= longest else nothing
