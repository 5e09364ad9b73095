"""How long SCCAR's fast sampler takes for 100 completions, and how its cost grows with the window.

    python benchmarks/sccar.py [--sides 40 80 160]

The windows are simulated, with twelve classes in patches and the central quarter hidden, so that size alone
differs between them.
"""

import argparse
import time
from threading import Event

import numpy as np
from scipy.ndimage import gaussian_filter

from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.sccar import SCCAR


def simulated(side, members=100):
    noise = np.random.default_rng(0).normal(size=(12, side, side))
    fields = sum(width * gaussian_filter(noise, (0, width, width)) for width in (0.5, 1, 2, 4))
    classes, fill = fields.argmax(axis=0).astype(np.uint8), np.zeros((side, side), bool)
    centre = slice(side // 4, side * 3 // 4)
    fill[centre, centre], classes[centre, centre] = True, UNKNOWN
    return Problem(classes, fill, NLCD, np.ones(len(NLCD), bool), 90.0, members)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sides", type=int, nargs="+", default=[40, 80, 160])
    sides = parser.parse_args().sides
    list(SCCAR(draws=8).sample(simulated(8, members=1), 0, 1.0, Event()))  # compile, or load from the cache
    print("   window  first batch, s  100 members, s  CPU, s  CPU per pixel, ms  draws  R-hat")
    for side in sides:
        problem, arrivals = simulated(side), []
        start, cpu_start = time.perf_counter(), time.process_time()
        for batch in SCCAR().sample(problem, 0, 1.0, Event()):
            arrivals.append(time.perf_counter() - start)
            found = batch.diagnostics
        cpu = time.process_time() - cpu_start
        print(
            f"{side:3} x {side:3} {arrivals[0]:15.1f} {arrivals[-1]:15.1f} {cpu:7.1f} "
            f"{1000 * cpu / side**2:18.2f} {found['draws']:6} {found['r_hat']:6.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
