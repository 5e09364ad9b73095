"""Each model's pace on a GPU and on the CPU, through its `sample`. It needs no GDAL.

python benchmarks/gpu.py [MODEL ...]
"""

import sys
import time
from threading import Event

import numba
import numpy as np
import torch
from scipy import ndimage

from lulc_explorer.legend import ALASKA_CODES, NLCD, UNKNOWN
from lulc_explorer.models import Problem, load_model

LEGEND = NLCD.only(set(NLCD.codes.tolist()) - set(ALASKA_CODES))
# Members, the hole's height and width, and the land around it. The first holes are half of a tile.
JOBS = {
    "neighborhood": [
        (10_000, (20, 40), 0),
        (10_000, (20, 40), 128),
        (100, (50, 50), 128),
        (100, (250, 250), 128),
    ],
    "pixelcnn": [(1_000, (20, 40), 0), (100, (50, 50), 20)],
}


def made_problem(members, shape, margin):
    """Patches of eight classes, with a road through the hole."""
    fill = np.pad(np.ones(shape, bool), margin or ((0, 20), (0, 0)))
    fields = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(8, *fill.shape)), 1.5, axes=(1, 2))
    codes = np.array([11, 21, 41, 42, 43, 81, 82, 90])[fields.argmax(0)]
    codes[:, fill.shape[1] // 2] = 22
    classes = np.where(fill, np.uint8(UNKNOWN), LEGEND.index(codes))
    return Problem(classes, fill, LEGEND, np.ones(len(LEGEND), bool), 90.0, members)


def seconds(model, problem):
    """To the first batch and to the last."""
    start, times = time.perf_counter(), []
    for batch in model.sample(problem, 0, 1.0, Event()):
        times.append(time.perf_counter() - start)
        if batch.diagnostics["device"] != model.device:
            raise SystemExit(batch.diagnostics["warning"])
    return times[0], times[-1]


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()} and {numba.config.NUMBA_NUM_THREADS} cores")
    for name in sys.argv[1:] or JOBS:
        gpu, cpu = (load_model(name, device=device) for device in ("cuda", "cpu"))
        seconds(cpu, made_problem(4, (20, 40), 0))
        print(f"{name} starts the GPU in {seconds(gpu, made_problem(4, (20, 40), 0))[1]:.1f} s")
        for members, shape, margin in JOBS[name]:
            problem = made_problem(members, shape, margin)
            first, last = np.median([seconds(gpu, problem) for _ in range(3)], axis=0)
            print(
                f"{members:>7,} members of {problem.fill.sum():>6,} pixels in {problem.fill.shape}:",
                f"first after {first:.2f} s and all after {last:.2f} s.",
                f"The CPU takes {seconds(cpu, problem)[1]:.2f} s",
                flush=True,
            )
