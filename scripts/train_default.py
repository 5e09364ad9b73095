"""Train all four networks of the default model, in three stages.

    python scripts/train_default.py OUT.safetensors --maps DIR --terrain DIR --dates DIR [--other MAP ...]

`--maps` holds NLCD rasters. `--terrain` and `--dates` hold a folder for each place, with cover.tif beside
elevation.tif or earlier.tif. `--other` names a map of any legend, its developed codes and its water codes.
Each stage writes its own file beside OUT, and a stage whose file exists is not run again.
"""

import argparse
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import lulc_explorer as lx
from lulc_explorer.analysis.training import training_land
from lulc_explorer.core.land import ELEVATION, Land
from lulc_explorer.models.weights import Weights
from lulc_explorer.store import Grid, earlier_like, find_maps, read_covariate
from lulc_explorer.training.adviser import AdviserTask
from lulc_explorer.training.lines import LinesTask
from lulc_explorer.training.loop import fit
from lulc_explorer.training.task import Task, make_task

# Real covariates are scarce beside the made ones, so their places count this many times for the adviser.
REPEATS = 6


def places(folder: Path) -> list[Land]:
    lands = []
    for path in sorted(folder.glob("*/cover.tif")):
        cover = lx.open_landcover(path)
        grid, heights = Grid.from_array(cover), path.with_name("elevation.tif")
        if heights.exists():
            layer = read_covariate(ELEVATION, heights, grid)
        else:
            layer = earlier_like(lx.open_landcover(path.with_name("earlier.tif")), cover)
        lands.append(replace(training_land(cover), covariates=(layer,)))
    return lands


def anonymous(path: str, developed: str, water: str) -> Land:
    """Its legend has no name, so the network learns to go by texture, as it must on a user's map."""
    land = training_land(lx.open_landcover(path, developed=developed, water=water))
    return replace(land, legend=replace(land.legend, name=""))


def stage(output: Path, task: Callable[[], Task], lands: Sequence[Land], steps: int | None) -> Path:
    if not output.exists():
        print(output.name, fit(task(), lands, output, steps=steps))
    return output


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    for name in ("--maps", "--terrain", "--dates"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument(
        "--other", nargs=3, action="append", default=[], metavar=("MAP", "DEVELOPED", "WATER")
    )
    parser.add_argument("--start", type=Path, help="weights to go on from; without them, it starts afresh")
    parser.add_argument("--effort", type=float, default=1, help="scales every stage's length")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    def scaled(count: int) -> int:
        return max(round(count * given.effort), 1)

    plain = [training_land(lx.open_landcover(path)) for path in find_maps(given.maps)]
    plain += [anonymous(*each) for each in given.other]
    terrain, dates = places(given.terrain), places(given.dates)
    start = Weights.read(given.start) if given.start else None
    pixels = stage(
        given.output.with_suffix(".pixels"),
        lambda: make_task("neighborhood", preset="full", start=start),
        plain,
        scaled(24_000),
    )
    lines = stage(
        given.output.with_suffix(".lines"),
        lambda: LinesTask(pixels, scaled(26_000)),
        plain + terrain,
        scaled(LinesTask.steps),
    )
    informed = plain + REPEATS * (terrain + dates)
    stage(given.output, lambda: AdviserTask(lines, scaled(6_500)), informed, scaled(AdviserTask.steps))
