"""Drawing a member's lines. One network says which links exist, and another walks each, a pixel at a step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood.kernels import allocating_kernel, inner_kernel, kernel
from lulc_explorer.models.neighborhood.layout import OPEN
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
    nearest_on_line,
    owner_at,
    point_of,
    river_at,
)
from lulc_explorer.models.neighborhood.lines.ports import JOIN, RIVER, ROAD, Ports, at, dot, run_behind, unit
from lulc_explorer.models.neighborhood.lines.routes import FAR, travel
from lulc_explorer.models.neighborhood.perceptron import WORK, FlatPerceptron, perceive
from lulc_explorer.models.neighborhood.walk import Lines

STEP_FACTS = 39
STEPS = np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j])
WIDEST_DETOUR = 40
CLIMB = 3  # more than any step can lose on even ground, in units of that ground's price


class Planner(NamedTuple):
    links: FlatPerceptron
    steps: FlatPerceptron
    leanings: tuple[float, float]
    """Per sort, what is added to the logit of each link."""


class Journey(NamedTuple):
    """What stays the same along one line."""

    question: LinkQuestion
    heading: complex
    arrival: complex
    """The direction in which it should reach its goal, or zero for any."""
    straightness: float
    corner: complex
    price: NDArray[np.float32]
    cost: NDArray[np.float32]
    """From `corner` on, the least cost of reaching the goal. Empty where a straight line would do."""


@kernel
def draw_lines(ports: Ports, planner: Planner, planned: NDArray[np.bool_], seeds: NDArray[np.int64]) -> Lines:
    """A row for each member: the known lines, and those that it adds over the `planned` pixels."""
    hints = np.zeros((len(seeds), len(planned), 2, 4), np.uint8)
    permits = np.empty((len(seeds), len(planned)), np.uint8)
    for member, seed in enumerate(seeds):
        plan = _plan_lines(ports, planner, len(planned), seed)
        finish_plan(ports, plan, Lines(hints[member], permits[member], planned))
    return Lines(hints, permits, planned)


@allocating_kernel
def _plan_lines(ports: Ports, planner: Planner, pixels: int, seed: int) -> Plan:
    plan, asked = begin_plan(ports, pixels), {np.int64(-1)}
    facts, work = np.empty(LINK_FACTS, np.float32), np.empty(WORK, np.float32)
    if len(ports.turns):
        np.random.seed(seed)  # noqa: NPY002 - compiled code keeps this state for each thread
    for turn in range(len(ports.turns)):
        question = ask(ports, plan, turn, asked, facts)
        if question.round >= 0:
            course = np.empty(0, np.complex128)
            logit = perceive(planner.links, facts, work) + planner.leanings[ports.sort[question.first]]
            if logit > np.random.logistic(0, 1):  # noqa: NPY002
                course = _walk(ports, plan, _loosened(plan, question), planner.steps, work)
            answer(ports, plan, question, course)
    return plan


@allocating_kernel
def set_out(ports: Ports, plan: Plan, question: LinkQuestion) -> Journey:
    _, first, second, start, goal = question
    sort, ahead, gap = ports.sort[first], unit(goal - start), abs(goal - start)
    heading, arrival, straightness = ahead, 0j, 0.0
    if not has_line(plan, first):
        heading, straightness = ports.heading[first], run_behind(ports.ground, start, ahead, sort)
    if not has_line(plan, second):
        arrival = -ports.heading[second]
        straightness = (straightness + run_behind(ports.ground, goal, -ahead, sort)) / 2

    clear = not ports.appeal.size
    for step in range(int(gap)):
        clear &= at(ports.passable[sort], start + step * ahead)
    if clear:
        nothing = np.empty((0, 0), np.float32)
        return Journey(question, heading, arrival, straightness, 0j, nothing, nothing)
    top, bottom, left, right = box_around(ports, start, goal, min(gap / 2 + 10, WIDEST_DETOUR))
    price = np.zeros((bottom - top, right - left), np.float32)
    for y in range(top, bottom):
        for x in range(left, right):
            if ports.passable[sort, y, x]:
                appeal = ports.appeal[sort, y, x] if ports.appeal.size else 0
                price[y - top, x - left] = 0.3 + np.exp(-0.7 * appeal)
    cost = travel(price, np.array([goal - complex(left, top)]))[0]
    return Journey(question, heading, arrival, straightness, complex(left, top), price, cost)


@inner_kernel
def look_ahead(
    ports: Ports, plan: Plan, journey: Journey, course: NDArray[np.complex128], facts: NDArray, legal: NDArray
) -> None:
    """The facts of each of the `STEPS` from the end of `course`, and whether it can be taken."""
    stage, first, _, start, goal = journey.question
    sort, here = ports.sort[first], course[-1]
    chord, ahead, left = unit(goal - start), unit(goal - here), abs(goal - here)
    last, earlier = (
        unit(here - _back(journey, course, 1)),
        _back(journey, course, 1) - _back(journey, course, 2),
    )
    recent, lately = unit(here - _back(journey, course, 3)), unit(here - _back(journey, course, 8))
    long_run = unit(here - _back(journey, course, 20))
    lead = unit(goal - journey.arrival * left / 3 - here)
    offset, strayed = dot(here - start, 1j * chord), 0.0
    for back in range(min(len(course), 16)):
        strayed = max(strayed, abs(dot(course[-1 - back] - here, 1j * long_run)))

    for option in range(len(STEPS)):
        step, there, row = unit(STEPS[option]), here + STEPS[option], facts[option]
        legal[option] = at(ports.passable[sort], there) and (len(course) == 1 or dot(step, last) > -0.1)
        descent = dot(step, ahead)
        if journey.cost.size:
            inside = there - journey.corner
            if not (0 <= inside.imag < len(journey.cost) and 0 <= inside.real < journey.cost.shape[1]):
                legal[option] = False
            if legal[option]:
                saved = at(journey.cost, here - journey.corner) - at(journey.cost, inside)
                descent = min(max(saved / at(journey.price, inside) / abs(STEPS[option]), -2), 2)
                # A road may climb out of its valley and a river may not, however straight it has run.
                regret = at(journey.price, inside) * abs(STEPS[option]) - saved
                climbs = sort == RIVER and regret > CLIMB * at(journey.price, here - journey.corner)
                legal[option] = at(journey.cost, inside) < FAR / 2 and not climbs
        if not legal[option]:
            continue
        side, astray = dot(step, 1j * ahead), dot(there - start, 1j * chord)
        row[0], row[1], row[2], row[3] = dot(step, ahead), descent, dot(step, lead), dot(step, last)
        row[4], row[5], row[6] = dot(step, unit(earlier)), dot(step, recent), dot(step, lately)
        row[7], row[8] = dot(step, long_run), dot(step, journey.heading) / (1 + len(course) / 4)
        row[9], row[10] = 2 * side * dot(lately, 1j * ahead), 2 * side * dot(journey.arrival, 1j * ahead)
        row[11] = 4 * dot(step, 1j * recent) * dot(recent, 1j * long_run)
        row[12], row[13] = min(abs(astray), 3), 2 * (abs(astray) - abs(offset))
        row[14] = min(abs(dot(there - _back(journey, course, 6), 1j * long_run)), 3)
        row[15], row[16], row[17] = option % 2, last.real * last.imag != 0, np.log(strayed + 0.3)
        row[18], row[19], row[20] = np.log1p(left) - 2.5, np.log(len(course)) - 2.5, np.log1p(abs(offset))
        row[21], row[22], row[23] = 3 * journey.straightness, ports.facts[first, 3], ports.facts[first, 0]
        row[24], row[25], row[26] = 2 * sort, stage == JOIN, ports.setting[sort, 4]
        row[27], row[28] = at(ports.ground, there) != OPEN, owner_at(ports, plan, sort, there) >= 0
        row[29] = 2 * arrives(ports, plan, journey.question, there)
        row[30] = not at(ports.passable[sort], here + 3 * STEPS[option])
        row[31], row[32] = max(abs(long_run.real), abs(long_run.imag)) ** 64, ports.setting[sort, 0]
        row[33], row[34:] = ports.appeal.size > 0, 0
        if sort == ROAD and plan.tally[1 + RIVER]:
            for index, far in enumerate((1, 3, 6)):
                row[36 + index] = np.log1p(river_at(ports, plan, here + far * step))
        if ports.appeal.size:
            row[34] = 2 * (at(ports.appeal[sort], there) - at(ports.appeal[sort], here))
            row[35] = at(ports.appeal[sort], here + 4 * step) - at(ports.appeal[sort], here)


@inner_kernel
def _back(journey: Journey, course: NDArray[np.complex128], steps: int) -> complex:
    """Where the line was so many steps ago. Before its start, it came along its heading."""
    return (
        course[-1 - steps] if steps < len(course) else course[0] - (steps + 1 - len(course)) * journey.heading
    )


@inner_kernel
def _loosened(plan: Plan, question: LinkQuestion) -> LinkQuestion:
    """Two lines tend to join where they are close, but not always just where they are closest."""
    stage, first, second, start, goal = question
    if has_line(plan, first):
        gap = FAR
        for _ in range(4):
            here = point_of(plan, np.random.randint(plan.line[first, 0], plan.line[first, 1]))  # noqa: NPY002
            there = nearest_on_line(plan, second, here, 0j)
            if abs(there - here) < gap:
                start, goal, gap = here, there, abs(there - here)
    return LinkQuestion(stage, first, second, start, goal)


@allocating_kernel
def _walk(
    ports: Ports, plan: Plan, question: LinkQuestion, network: FlatPerceptron, work: NDArray
) -> NDArray:
    """A course that does what the question asks, or an empty one if the walk gets lost."""
    journey = set_out(ports, plan, question)
    course = np.empty(int(3 * abs(question.goal - question.start)) + 40, np.complex128)
    facts, legal = np.empty((len(STEPS), STEP_FACTS), np.float32), np.empty(len(STEPS), np.bool_)
    course[0] = question.start
    for length in range(1, len(course)):
        if arrives(ports, plan, question, course[length - 1]):
            return course[:length]
        look_ahead(ports, plan, journey, course[:length], facts, legal)
        best, chosen = -FAR, -1
        for option in range(len(STEPS)):
            if legal[option]:
                score = perceive(network, facts[option], work) + np.random.gumbel(0, 1)  # noqa: NPY002
                if score > best:
                    best, chosen = score, option
        if chosen < 0:
            break
        course[length] = course[length - 1] + STEPS[chosen]
    return course[:0]
