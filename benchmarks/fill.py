"""How well `fill` restores made clouds and stripes, beside copying an earlier map, and what a lone gap costs.

    python benchmarks/fill.py NLCD.tif [--before EARLIER.tif] [--side 600] [--runs 10]
    python benchmarks/fill.py NLCD.tif --lone-gaps

Each run hides a fifth of the map, or of one of its squares, and leaves `fill` to find the gaps.
"""

import argparse
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import ndimage

import lulc_explorer as lx
from lulc_explorer.core.holes import random_squares
from lulc_explorer.core.window import Window
from lulc_explorer.errors import LulcWarning
from lulc_explorer.store import Grid, legend_of

HIDDEN = 0.2


def clouds(shape, rng):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 12)
    return field > np.quantile(field, 1 - HIDDEN)


def stripes(shape, rng):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return (y + x * rng.uniform(0.12, 0.25) + rng.uniform(0, 32)) % 32 < 32 * HIDDEN


def score(cover, before, pattern, seed):
    nodata, started = cover.rio.nodata, time.process_time()
    hidden = pattern(cover.shape, np.random.default_rng(seed)) & (cover.values != nodata)
    filled = lx.fill(cover.where(~hidden, nodata), before=before, seed=seed)
    seconds, found = time.process_time() - started, filled["status"].values == 1
    gaps = hidden & found
    hectares = np.broadcast_to(Grid.from_array(cover).cell_hectares(), cover.shape)[gaps]
    legend, table = legend_of(cover), lx.summarize(filled, "all")
    truth = cover.values[gaps]
    true = {entry.name + " (ha)": hectares[truth == entry.code].sum() for entry in legend.classes}
    developed = table.loc["developed_ha"]
    true[developed["label"]] = hectares[np.isin(truth, legend.groups["developed"])].sum()
    table["true"] = table["label"].map(true)
    held = table["true"].between(table["low"] - 1e-6, table["high"] + 1e-6)
    return {
        "gaps": pattern.__name__,
        "pixels": hidden.sum(),
        "found": gaps.sum() / hidden.sum(),
        "not gaps": (found & ~hidden).sum(),
        "accuracy": (filled.values[gaps] == truth).mean(),
        "copy": np.nan if before is None else (before.values[gaps] == truth).mean(),
        "developed ha": true[developed["label"]],
        **developed[["before", "written", "mean", "low", "high"]],
        "held": held["developed_ha"],
        "classes held": held.drop("developed_ha")[table["true"] >= 3].mean(),
        "CPU s": seconds,
    }


def lone_gaps(cover):
    """CPU milliseconds for each one-pixel gap of an ensemble of 100, with all that `inpaint` does."""
    mask = np.zeros(cover.shape, bool)
    mask[150::270, 150::270] = True
    mask &= cover.values != cover.rio.nodata
    for _ in range(2):  # the first run loads the compiled kernels
        started = time.process_time()
        lx.inpaint(cover, mask, samples=100, seed=0)
    print(f"{mask.sum()} gaps, {1000 * (time.process_time() - started) / mask.sum():.1f} CPU ms each")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("map")
    parser.add_argument("--before", help="an earlier map on the same grid")
    parser.add_argument("--side", type=int, help="run on squares of this many pixels, not the whole map")
    parser.add_argument("--runs", type=int, default=1, help="of clouds, and as many of stripes")
    parser.add_argument("--lone-gaps", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", LulcWarning)
    cover = lx.open_landcover(options.map).compute()
    if options.lone_gaps:
        return lone_gaps(cover)
    before = options.before and lx.open_landcover(options.before).compute()
    places = [Window.whole(cover.shape)] * options.runs
    if options.side:
        squares = random_squares(np.random.default_rng(0), cover.shape, options.side, 10_000)
        places = [at for at in squares if (cover[at] != cover.rio.nodata).mean() > 0.5][: options.runs]
    rows = []
    for (seed, place), pattern in product(enumerate(places), (clouds, stripes)):
        rows.append(score(cover[place], None if before is None else before[place], pattern, seed))
        print(pd.DataFrame(rows[-1:]).round(4).to_string(index=False, header=len(rows) == 1), flush=True)
    print(pd.DataFrame(rows).groupby("gaps").mean().round(4).to_string())
    return None


if __name__ == "__main__":
    main()
