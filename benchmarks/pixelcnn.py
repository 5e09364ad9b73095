"""Cached sampling against one full pass per pixel, for the same network and members, on one thread.

Run it with OPENBLAS_NUM_THREADS=1. Speed does not depend on the weights, so they are random.
"""

import time

import numpy as np
import torch

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn import cached
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN
from lulc_explorer.models.pixelcnn.windows import GROUP
from lulc_explorer.training.pixelcnn import PRESETS


def cpu_seconds(work):
    work()  # compiles, and warms the caches
    start = time.process_time()
    work()
    return time.process_time() - start


@torch.inference_mode()
def seconds_per_pixel(network):
    """Both ways of filling the centre of a tile. Only the cached one is charged for the auxiliary network."""
    rng = np.random.default_rng(0)
    fill = np.zeros((GROUP, network.config.tile, network.config.tile), bool)
    fill[:, 10:30, 10:30] = True
    observed = np.where(fill, np.uint8(UNKNOWN), rng.integers(20, size=fill.shape, dtype=np.uint8))
    layers = cached.flatten(network.autoregressive)

    def whole_hole():
        logits = network.auxiliary(torch.from_numpy(observed)).permute(0, 2, 3, 1).contiguous().numpy()
        cached.draw(layers, observed.copy(), fill, logits, rng.random(fill.shape), 1.0)

    one_pixel_each = cpu_seconds(lambda: network.autoregressive(torch.from_numpy(observed)))
    return one_pixel_each / GROUP, cpu_seconds(whole_hole) / fill.sum()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'preset':8}{'parameters':>12}{'full pass, px/s':>18}{'cached, px/s':>15}{'speed-up':>10}")
    for name, preset in PRESETS.items():
        network = PixelConstrainedCNN(preset.architecture).eval()
        full, fast = seconds_per_pixel(network)
        parameters = sum(weight.numel() for weight in network.parameters())
        print(f"{name:8}{parameters:>12,}{1 / full:>18,.1f}{1 / fast:>15,.0f}{full / fast:>10,.0f}")
