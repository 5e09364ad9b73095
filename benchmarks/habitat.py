"""The default model's forest metrics beside the truth's, inside square holes of 64 pixels.

python benchmarks/habitat.py FOLDER_OF_NLCD [--holes 30]
"""

import argparse
from itertools import islice

import numpy as np
import pandas as pd

import lulc_explorer as lx
from lulc_explorer.core.holes import random_squares
from lulc_explorer.store import Grid, find_maps

SIDE = 64


def tables(cover, holes):
    """Of holes that have no nodata and are 10% to 90% forest."""
    squares = random_squares(np.random.default_rng(0), cover.shape, SIDE, 5000)
    whole = (at for at in squares if (cover.values[at] != cover.rio.nodata).all())
    wooded = (at for at in whole if 0.1 < np.isin(cover.values[at], lx.NLCD.groups["forest"]).mean() < 0.9)
    for seed, square in enumerate(islice(wooded, holes)):
        around = square.padded(128, cover.shape)
        mask = np.zeros(around.shape, bool)
        mask[square.relative_to(around)] = True
        ensemble = lx.inpaint(cover[around], Grid.from_array(cover)[around].wrap(mask), samples=19, seed=seed)
        yield lx.metrics(ensemble, "forest", within=ensemble["mask"])[["truth", "mean", "inside"]].astype(
            float
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps")
    parser.add_argument("--holes", type=int, default=30, help="on each map")
    options = parser.parse_args()
    found = []
    for path in find_maps([options.maps]):
        if own := list(tables(lx.open_landcover(path).compute(), options.holes)):
            print(path, pd.concat(own).loc[["NP"], ["truth", "mean"]].mean().round(1).to_dict(), flush=True)
        found += own
    means = pd.concat(found).groupby(level=0, sort=False).mean()
    print(f"{len(found)} holes", means.assign(ratio=means["mean"] / means["truth"]).round(2), sep="\n")
