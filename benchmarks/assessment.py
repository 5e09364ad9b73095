"""Do an assessment's 90% intervals hold? Three checks on a folder of land-cover maps.

placebo   Random outlines on ordinary land, where the true difference is nil.
totals    Random blocks of neighbouring parcels, each assessed as a group.
planted   Outlines in built-up land whose development is cleared, so that the true difference is known.

    python benchmarks/assessment.py MAPS [placebo] [totals] [planted] [--quick] [--scale 1] [--save DIR]

In full it takes about a quarter of an hour of CPU time for four maps. --scale 0.1 gives a first look.
"""

import argparse
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.features import geometry_mask

import lulc_explorer as lx
from lulc_explorer.analysis.assessment.sites import RING
from lulc_explorer.ensemble import rank_range, rank_share
from lulc_explorer.store import Grid, find_maps, legend_of, open_area

SIZES = {"1 to 10 ha": 1, "10 to 100 ha": 10, "100 to 1,000 ha": 100}
PLACEBO_COUNTS, PLANTED_COUNTS, GROUPS = (20, 20, 11), (14, 10, 3), 6
QUICK = {"samples": 39, "placebos": 9}


def outlines(cover, hectares, rng, *, ring_over=None):
    """Ragged shapes of these sizes that do not overlap, on mapped land that is at most half water."""
    grid, legend = Grid.from_array(cover), legend_of(cover)
    metre, shapes = grid.transform.a / grid.pixel_size, []
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    for size in sorted(hectares, reverse=True):
        for _ in range(400):
            radii = 1 + sum(
                rng.uniform(0, 0.15) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 3, 4, 5)
            )
            shape = shapely.Polygon(np.c_[radii * np.cos(angles) * rng.uniform(1, 2), radii * np.sin(angles)])
            shape = shapely.affinity.rotate(shape, rng.uniform(0, 180))
            scale = metre * np.sqrt(size * 1e4 / shape.area)
            shape = shapely.affinity.affine_transform(
                shape, [scale, 0, 0, scale, *rng.uniform(*np.split(np.array(grid.bounds), 2))]
            )
            wider = shape.buffer(RING * grid.transform.a)
            if not shapely.box(*grid.bounds).contains(wider) or shapely.intersects(shape, shapes).any():
                continue
            window = grid.window(wider.bounds)
            codes = cover[window].values
            inside, near = (touched([part], grid[window]) for part in (shape, wider))
            if (codes[near] == cover.attrs["_FillValue"]).any():
                continue
            built = np.isin(codes[near & ~inside], legend.groups["developed"]).mean()
            if np.isin(codes[inside], legend.groups["water"]).mean() <= 0.5 and built >= (ring_over or 0):
                shapes.append(shape)
                break
    return shapes


def touched(shapes, grid):
    return geometry_mask(shapes, grid.shape, grid.transform, all_touched=True, invert=True)


def by_size(counts, arguments, rng):
    """For each third of the range, sizes spread evenly in logarithm and the options to run them with."""
    for (label, least), count in zip(SIZES.items(), counts, strict=True):
        count = max(round(count * arguments.scale), 1)
        options = QUICK if arguments.quick and least == 100 else {}
        yield label, least * 10 ** ((np.arange(count) + rng.random(count)) / count), options


def holds(row, members, truth=0.0):
    """Whether the interval holds the true difference. A tie at an end is broken at random."""
    low, high = row["difference_low_ha"], row["difference_high_ha"]
    widened = low < row["uncorrected_low_ha"] or high > row["uncorrected_high_ha"]
    if not widened and np.isclose([low, high], truth, atol=1e-5).any():
        return float(
            rank_share(*rank_range(members.round(4), round(row["observed_ha"] + truth, 4)), 0.05, 0.95)
        )
    return float(low - 1e-5 <= truth <= high + 1e-5)


def interval_score(low, high):
    """Of a 90% interval for a difference that is truly nil (Gneiting and Raftery, 2007). Lower is better."""
    return high - low + 20 * (max(low, 0) + max(-high, 0))


def ring_scores(row, placebos):
    """Scores of the ring's developed share with its own placebo errors, signed and symmetric."""
    used = placebos[~placebos["held_out"] & (placebos["drawn_ha"] > 0)]
    own = used[used["row"] == row.name + 1]
    pool = own if len(own) >= 19 else used
    errors = pool["observed_ha"] / pool["drawn_ha"] - pool["ring_share"] if len(pool) else np.zeros(1)
    spread = np.quantile(np.abs(errors), 0.9, method="weibull")
    ends = np.quantile(errors, [0.05, 0.95], method="weibull"), np.array([-spread, spread])
    drawn = row["area_ha"] - row["kept_ha"]
    return [
        interval_score(*(np.clip(row["ring_share"] + end, 0, 1) * drawn - row["observed_ha"])) for end in ends
    ]


def cases(result):
    members = result.members.groupby("feature_id")["developed_ha"]
    for _, row in result.sites.dropna(subset="difference_ha").iterrows():
        yield row, members.get_group(row["feature_id"]).to_numpy()


def placebo(cover, arguments, rng):
    for size, hectares, options in by_size(PLACEBO_COUNTS, arguments, rng):
        result = lx.run_assessment(cover, outlines(cover, hectares, rng), totals=False, **options)
        for row, members in cases(result):
            ends = row["difference_low_ha"], row["difference_high_ha"]
            plain = {f"difference_{end}_ha": row[f"uncorrected_{end}_ha"] for end in ("low", "high")}
            yield {
                "size": size,
                "ring": "ring over 5%" if row["ring_share"] > 0.05 else "ring up to 5%",
                "correction": row["correction"],
                "held": holds(row, members),
                "held with ties": ends[0] <= 0 <= ends[1],
                "uncorrected": holds({**row, **plain}, members),
                "score": interval_score(*ends),
                **dict(
                    zip(("ring signed", "ring symmetric"), ring_scores(row, result.placebos), strict=True)
                ),
            }


def totals(cover, arguments, rng):
    parcels = []
    for group, block in enumerate(
        outlines(cover, 15 * 4 ** rng.random(max(round(GROUPS * arguments.scale), 2)), rng)
    ):
        seeds = gpd.GeoSeries([block]).sample_points(7, rng=rng).iloc[0]
        cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=block))
        parcels += [{"group": group, "geometry": cell & block} for cell in cells[1:]]
    result = lx.run_assessment(cover, gpd.GeoDataFrame(parcels, crs=cover.rio.crs), group_by="group")
    moved = result.placebos.query("of == 'total' and held_out and row > 1")
    for _, row in result.totals[1:].iterrows():
        yield {
            "kind": "random block",
            "held with ties": row["difference_low_ha"] <= 0 <= row["difference_high_ha"],
            "sum of independent sites": row["uncorrected_low_ha"] <= 0 <= row["uncorrected_high_ha"],
            "tied": row["observed_ha"] == 0 and row["difference_low_ha"] == 0,
        }
    for _, row in moved.iterrows():
        yield {
            "kind": "block moved, held out",
            "held with ties": row["corrected_held_zero"],
            "sum of independent sites": row["held_zero"],
            "tied": row["observed_ha"] == 0 and row["corrected_held_zero"],
        }


def planted(cover, arguments, rng):
    grid, groups = Grid.from_array(cover), legend_of(cover).groups
    developed = np.isin(cover, groups["developed"])
    for size, hectares, options in by_size(PLANTED_COUNTS, arguments, rng):
        if shapes := outlines(cover, hectares, rng, ring_over=0.2):
            cleared = cover.copy(data=np.where(developed & touched(shapes, grid), groups["forest"][0], cover))
            result = lx.run_assessment(cleared, shapes, totals=False, **options)
            for row, members in cases(result):
                area = open_area(shapes[row.name], grid)
                removed = area.hectares(grid.cell_hectares())[developed[*area.pixels.T]].sum()
                yield {
                    "size": size,
                    "held": holds(row, members, removed),
                    "excludes zero": row["difference_low_ha"] > 0,
                    "removed ha": removed,
                    "estimated ha": row["difference_ha"],
                }


CHECKS = {"placebo": placebo, "totals": totals, "planted": planted}


def summary(table):
    def means(rows):
        return {"cases": len(rows), **rows.select_dtypes(["number", "bool"]).mean()}

    rows = {"all": means(table)}
    for column in table.select_dtypes(exclude=["number", "bool"]):
        rows |= {value: means(part) for value, part in table.groupby(column, sort=False)}
    return pd.DataFrame.from_dict(rows, orient="index").round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps")
    parser.add_argument("checks", nargs="*", default=list(CHECKS), help=", ".join(CHECKS))
    parser.add_argument("--quick", action="store_true", help=f"run outlines of over 100 ha with {QUICK}")
    parser.add_argument("--scale", type=float, default=1, help="times the usual number of outlines")
    parser.add_argument("--save", type=Path, help="a folder for each check's cases, as CSV")
    arguments = parser.parse_args()
    covers = {Path(path).stem: lx.open_landcover(path).compute() for path in find_maps(arguments.maps)}
    for name in arguments.checks:
        rng, start = np.random.default_rng(list(CHECKS).index(name)), time.process_time()
        table = pd.DataFrame(
            {"place": place, **case}
            for place, cover in covers.items()
            for case in CHECKS[name](cover, arguments, rng)
        )
        print(f"\n{name}, in {time.process_time() - start:.0f} s of CPU time\n{summary(table)}", flush=True)
        if arguments.save:
            arguments.save.mkdir(parents=True, exist_ok=True)
            table.to_csv(arguments.save / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
