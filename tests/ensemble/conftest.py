import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr

from lulc_explorer.models import Batch, batches


class Spy:
    """Draws allowed classes evenly. Its members change with anything that it is shown, which it records."""

    name = "spy"

    def __init__(self, context=8, diagnostics=None):
        self.context, self.diagnostics, self.problems, self.seeds = context, diagnostics or {}, [], []

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        self.problems.append(problem)
        self.seeds.append(seed)
        shown = [int(problem.classes.sum()), len(problem.legend), round(temperature * 100)]
        offered = np.flatnonzero(problem.allowed).astype(np.uint8)
        for batch in batches(problem.members, first=2 + seed % 3, largest=16):
            rngs = (np.random.default_rng([seed, member, *shown]) for member in batch)
            yield Batch(np.array([rng.choice(offered, problem.fill.shape) for rng in rngs]), self.diagnostics)


@pytest.fixture(scope="session")
def spy():
    return Spy


@pytest.fixture(scope="session")
def on_grid():
    def wrap(values, crs="EPSG:5070", nodata=None):
        rows, columns = np.shape(values)
        coords = {"y": 2_200_005 - 30.0 * np.arange(rows), "x": 800_005 + 30.0 * np.arange(columns)}
        array = xr.DataArray(values, coords, ("y", "x"))
        array = array.rio.write_crs(crs) if crs else array
        return array if nodata is None else array.rio.write_nodata(nodata)

    return wrap


@pytest.fixture
def codes():
    """NLCD codes in 5 x 5 blocks, 90 x 100."""
    blocks = np.random.default_rng(0).choice(np.array([11, 21, 22, 41, 82], np.uint8), (18, 20))
    return blocks.repeat(5, 0).repeat(5, 1)


@pytest.fixture
def hole(codes):
    """An L of 375 pixels."""
    mask = np.zeros(codes.shape, bool)
    mask[10:30, 40:55] = mask[25:30, 55:70] = True
    return mask


@pytest.fixture
def run(on_grid, codes, hole):
    """Inpaint the L with the spy, unless told otherwise."""
    from lulc_explorer import inpaint

    def run(values=codes, mask=hole, *, crs="EPSG:5070", nodata=None, **options):
        options = {"model": Spy(), "samples": 20, "seed": 1, **options}
        return inpaint(on_grid(values, crs, nodata), on_grid(mask, crs), **options)

    return run
