"""Cached sampling against one full pass per pixel on one thread, and then on a GPU if there is one.

Speed does not depend on the weights, so they are random.
"""

import tempfile
import time
from pathlib import Path
from threading import Event

import numpy as np
import torch

from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.pixelcnn import PixelCNN
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN
from lulc_explorer.training.pixelcnn import PRESETS


def seconds(work, clock=time.process_time):
    work()  # compiles, and warms the caches
    start = clock()
    work()
    return clock() - start


def random_model(config):
    network = PixelConstrainedCNN(config)
    network.seen[:] = 1
    with tempfile.TemporaryDirectory() as folder:
        config.weights(network).write(path := Path(folder, "weights"))
        return PixelCNN(path)


def complete(model, device, hole, margin, members):
    fill = np.pad(np.ones(hole, bool), margin)
    classes = np.where(fill, UNKNOWN, np.random.default_rng(0).integers(20, size=fill.shape)).astype(np.uint8)
    problem = Problem(classes, fill, NLCD, np.ones(20, bool), 90.0, members)
    for batch in model.on_device(device).sample(problem, 0, 1.0, Event()):
        if "warning" in batch.diagnostics:
            raise SystemExit(batch.diagnostics["warning"])


@torch.inference_mode()
def report(name, model):
    """The centre of a 40 x 40 tile. Only cached sampling is charged for the auxiliary network."""
    full = 4 / seconds(lambda: model.network.autoregressive(torch.zeros(4, 40, 40)))
    fast = 16 * 400 / seconds(lambda: complete(model, "cpu", (20, 20), 10, 16))
    parameters = sum(weight.numel() for weight in model.network.parameters())
    print(f"{name:8}{parameters:>12,}{full:>18,.1f}{fast:>15,.0f}{fast / full:>10,.0f}")
    if torch.cuda.is_available():
        taken = seconds(lambda: complete(model, "cuda:0", (25, 32), 20, 1000), time.perf_counter)
        print(f"{'':8}1,000 completions of 800 pixels on the GPU: {taken:.2f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'preset':8}{'parameters':>12}{'full pass, px/s':>18}{'cached, px/s':>15}{'speed-up':>10}")
    for name, preset in PRESETS.items():
        report(name, random_model(preset.architecture))
