"""How well is new development placed? The default, against the publication's recipe and a random forest.

    python benchmarks/change_skill.py [CHESTER]

Plum Island is embedded. CHESTER is a folder with nlcd_2001.tif, nlcd_2011.tif, roads.shp.zip,
park_entrances.geojson and tracts_2000.gpkg; it defaults to $LULC_TEST_DATA/change/chester_pa.

Every method is scored on the map's own pixels, and allocates the amount that was observed. The forest gets
every layer that the default gets, those derived from the map included, and unbinned. The plainer
forest gets the old class, the covariates, and only the distance to development and its shares.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import lulc_explorer as lx
from lulc_explorer import change
from lulc_explorer.change.allocation import likeliest
from lulc_explorer.change.evidence import map_layers
from lulc_explorer.change.publication import development_classes
from lulc_explorer.change.validation import auc, block_numbers, bootstrapped, figure_of_merit, tally
from lulc_explorer.store import Grid, loaded, open_sample_drivers, to_land

FOREST_UNCHANGED = 75_000  # with every changed pixel; that is all of Plum Island
DRAWS = 10


def forest_chances(model, before, after, start, covariates, pixels, *, class_shares):
    def layers(cover, where):
        land = model.land_of(cover)
        derived = map_layers(land, Grid.from_array(cover), model.target, model.shares)
        derived = [layer.values for layer in derived if class_shares or layer.name.startswith("target_")]
        given = (layer.values for layer in covariates.values())
        return np.column_stack([a.ravel()[where] for a in (land.classes, *derived, *given)])

    free = to_land(before).known & to_land(after).known & ~np.isin(before, model.target)
    gained = np.isin(after, model.target)
    unchanged = np.random.default_rng(0).permutation(np.flatnonzero(free & ~gained))[:FOREST_UNCHANGED]
    rows = np.r_[np.flatnonzero(free & gained), unchanged]
    forest = RandomForestClassifier(200, min_samples_leaf=20, random_state=0, n_jobs=-1)
    return forest.fit(layers(before, rows), gained.ravel()[rows]).predict_proba(layers(start, pixels))[:, 1]


def preset_chances(before, after, start, covariates, pixels):
    """At full resolution, which is kinder to it than its own 300 m."""
    model, grid = change.learn(before, after, covariates, preset="publication"), Grid.from_array(start)
    land = model.land_of(development_classes(start))
    known, chances = land.known.ravel()[pixels], np.zeros(len(pixels))
    states = model.covariate_states(covariates, grid, pixels[known])
    chances[known] = model.chances(land, grid, pixels[known], states) @ model.is_target
    return chances


def compare(title, before, after, start, truth, covariates, scored, block):
    model = change.learn(before, after, covariates)
    projection = change.project(model, start, covariates, samples=DRAWS, seed=0)
    pixels = np.flatnonzero(
        scored & to_land(start).known & to_land(truth).known & ~np.isin(start, model.target)
    )
    actual = np.isin(truth.values.ravel()[pixels], model.target)
    blocks = pd.factorize(block_numbers(start.shape, block).ravel()[pixels])[0]
    default = change.transition_probability(projection).values.ravel()[pixels]
    preset = preset_chances(before, after, start, covariates, pixels)
    forest, plainer = (
        forest_chances(model, before, after, start, covariates, pixels, class_shares=shares)
        for shares in (True, False)
    )
    waits = np.random.default_rng(0).standard_exponential((DRAWS, len(pixels)))
    methods = {
        "default": (default, [default]),
        "random forest": (forest, [forest]),
        "plainer forest": (plainer, [plainer]),
        "preset": (preset, preset / waits),  # independent draws, held to the common amount
        "preset, ranked": (preset, [preset]),
        "random": (np.zeros(len(pixels)), 1 / waits),
    }
    print(f"\n{title}: {actual.sum():,} of {len(pixels):,} pixels, in {blocks.max() + 1} blocks")
    print(f"{'':16}{'figure of merit (95%)':26}{'default / this (95%)':24}AUC")
    for name, (chances, rankings) in methods.items():
        by_block = 0
        for ranking in rankings:
            chosen = np.zeros(len(pixels), bool)
            chosen[likeliest(ranking, np.ones(len(pixels)), actual.sum())] = True
            by_block += tally(chosen, actual, blocks)
        merit = figure_of_merit(np.vstack([by_block.sum(0), bootstrapped(by_block)]))
        if name == "default":
            ours = merit
        print(f"{name:16}{spread(merit, 4):26}{spread(ours / merit, 2):24}{auc(chances, actual):.3f}")
    print("As `validate` reports it, with the model's own amount:")
    report = change.validate(projection, truth, within=Grid.from_array(start).wrap(scored), block=block)
    print(report.scores.round(4).to_string(), report.reliability.round(4).T.to_string(), sep="\n")


def spread(values, digits):
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def main():
    first, second, third = (lx.open_sample("plum_island", year=year) for year in (1985, 1991, 1999))
    everywhere = np.ones(first.shape, bool)
    compare("Plum Island, 1999", first, second, second, third, dict(open_sample_drivers()), everywhere, 30)

    folder = Path(sys.argv[1] if sys.argv[1:] else f"{os.environ.get('LULC_TEST_DATA')}/change/chester_pa")
    if folder.is_dir():
        before, after = (loaded(lx.open_landcover(folder / f"nlcd_{year}.tif")) for year in (2001, 2011))
        sources = {"roads": "roads.shp.zip", "parks": "park_entrances.geojson"}
        sources |= {"males": "tracts_2000.gpkg:males", "homes": "tracts_2000.gpkg:hh_units"}
        covariates = change.open_covariates(
            {name: f"{folder}/{s}" for name, s in sources.items()}, like=after
        )
        held = block_numbers(after.shape, 100) % 2 == 1
        seen = after.copy(data=np.where(held, after.attrs["_FillValue"], after.values))
        compare("Chester, held-out blocks", before, seen, before, after, covariates, held, 100)


if __name__ == "__main__":
    main()
