"""How soon SCCAR shows something and gives 100 members, and how much it delays another visitor of the page.

    python benchmarks/sccar.py [MAP] [--pixels 2500 25000]

The holes are squares in the middle of the map, which is the Raleigh sample unless one is given. Times are
warm, and the whole run takes about a minute on two idle cores.
"""

import argparse
import statistics
import time
from contextlib import closing, suppress

import shapely

import lulc_explorer as lx
from lulc_explorer.dashboard import ExplorerState
from lulc_explorer.models import DEFAULT_MODEL
from lulc_explorer.store import Grid


def hole(cover, pixels):
    side = round(pixels**0.5)
    top, left = ((size - side) // 2 for size in cover.shape)
    return shapely.box(*Grid.from_array(cover)[top : top + side, left : left + side].bounds)


def time_sccar(cover, mask, seed):
    previews, start, cpu_start = [], time.perf_counter(), time.process_time()
    *_, ensemble = lx.stream(
        cover, mask, model="sccar", seed=seed, preview=lambda _: previews.append(time.perf_counter())
    )
    whole, cpu, found = time.perf_counter() - start, time.process_time() - cpu_start, ensemble.attrs
    print(
        f"{found['mask_pixels']:7,} {previews[0] - start:15.1f} {whole:15.1f} {cpu:7.1f} "
        f"{found['draws']:6} {found['r_hat']:6.3f} {found['effective_sample_size']:16}",
        flush=True,
    )


def visitor(cover, mask, model):
    state = ExplorerState(cover, models=[model], seed=0, keep_water=False)
    state.area.select(mask)
    return state


def wait_for(state, condition):
    while not any(condition(run) or run.status != "running" for run in state.runs.values()):
        with suppress(TimeoutError):
            state.wait(0.005)


def time_default(cover, mask):
    """Seconds to the default model's first result and to its last: the medians of three runs."""
    times = []
    with closing(visitor(cover, mask, DEFAULT_MODEL).wait()) as state:
        for _ in range(3):
            start = time.perf_counter()
            state.run.start()
            wait_for(state, lambda run: run.members)
            first = time.perf_counter() - start
            state.wait()
            times.append((first, time.perf_counter() - start))
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("map", nargs="?")
    parser.add_argument("--pixels", type=int, nargs="+", default=[2500, 25000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cover = lx.open_landcover(options.map) if options.map else lx.open_sample("raleigh")
    masks = [hole(cover, pixels) for pixels in sorted(options.pixels)]

    next(lx.stream(cover, hole(cover, 100), model="sccar", samples=1, seed=0))  # compile, or load the cache
    print(" pixels  first shown, s  100 members, s  CPU, s  draws  R-hat  effective draws")
    for mask in masks:
        time_sccar(cover, mask, options.seed)

    print(f"\n{DEFAULT_MODEL} on the page, smallest hole        first result, s  100 members, s")
    line = "{:<46} {:15.2f} {:15.2f}"
    print(line.format("alone", *time_default(cover, masks[0])), flush=True)
    with closing(visitor(cover, masks[-1], "sccar")) as other:
        other.run.samples = 10_000  # so that it outlasts the default model's runs
        wait_for(other, lambda run: run.unsettled is not None)
        print(line.format("while sccar fits the largest for another visitor", *time_default(cover, masks[0])))


if __name__ == "__main__":
    main()
