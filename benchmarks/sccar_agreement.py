"""Compare SCCAR's fast sampler with NUTS in PyMC, on three 40 x 40 tiles from a folder of 30 m GeoTIFFs.

    python benchmarks/sccar_agreement.py FOLDER [--chains 2 --tune 200 --draws 500] [--keep FOLDER]

The tiles are the centres of the files one sixth, one half and five sixths of the way through the folder, at
90 m, with the paper's three masks. NUTS takes minutes for each; --keep stores its draws for another run.
"""

import argparse
import pickle
import time
from pathlib import Path
from threading import Event

import numpy as np

import lulc_explorer as lx
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.sccar import SCCARNuts, reference
from lulc_explorer.models.sccar.base import Lattice
from lulc_explorer.models.sccar.convergence import diagnose
from lulc_explorer.models.sccar.fast import ChainPair

MASKS = {"centre": np.s_[10:30, 10:30], "top": np.s_[:20], "bottom": np.s_[20:]}


def central_tile(path, hidden):
    cover = lx.open_landcover(path, coarsen=3)
    top, left = (size // 2 - 20 for size in cover.shape)
    classes = lx.NLCD.index(cover[top : top + 40, left : left + 40].values)
    fill = np.zeros(classes.shape, bool)
    fill[hidden], classes[hidden] = True, UNKNOWN
    return Lattice.from_problem(Problem(classes, fill, lx.NLCD, np.ones(len(lx.NLCD), bool), 90.0, 100))


def probabilities(records):
    return sum(record.probability_sum for record in records) / sum(len(r.statistics) for r in records)


def total_variation(first, second):
    return np.abs(probabilities(first) - probabilities(second)).sum(axis=1).mean() / 2


def patches(records):
    return np.concatenate([np.array(record.statistics)[:, 0] for record in records])


def nuts_records(lattice, settings, store):
    if store and store.exists():
        return pickle.loads(store.read_bytes())
    start = time.process_time()
    records = reference.fit(lattice, settings, seed=0, temperature=1.0)
    print(f"  NUTS took {time.process_time() - start:.0f} s of CPU")
    if store:
        store.parent.mkdir(parents=True, exist_ok=True)
        store.write_bytes(pickle.dumps(records))
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--tune", type=int, default=200)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3, help="runs of the fast sampler on each tile")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    settings = SCCARNuts(chains=options.chains, tune=options.tune, draws=options.draws)
    paths = sorted(options.folder.glob("*.tif"))

    for sixths, (mask, hidden) in zip((1, 3, 5), MASKS.items(), strict=True):
        path = paths[len(paths) * sixths // 6]
        lattice = central_tile(path, hidden)
        print(f"{path.stem}, {mask} hidden, {len(lattice.classes)} classes", flush=True)
        name = f"{path.stem}-{mask}-{settings.chains}-{settings.tune}-{settings.draws}.pickle"
        nuts = nuts_records(lattice, settings, options.keep and options.keep / name)
        low, median, high = np.quantile(patches(nuts), [0.05, 0.5, 0.95])
        print(f"  NUTS: {diagnose(nuts, reference.arviz_mixing)}")
        print(f"  NUTS: {median:.0f} patches, 90% between {low:.0f} and {high:.0f}")
        print(f"  NUTS: total variation between its chains {total_variation(nuts[::2], nuts[1::2]):.3f}")
        for seed in range(options.seeds):
            fit = ChainPair(lattice, seed, 1.0, Event())
            *_, last = fit.batches(100)
            print(
                f"  fast, seed {seed}: total variation from NUTS {total_variation(fit.records, nuts):.3f}, "
                f"{np.median(patches(fit.records)):.0f} patches, R-hat {last.diagnostics['r_hat']}, "
                f"{last.diagnostics['draws']} draws",
                flush=True,
            )


if __name__ == "__main__":
    main()
