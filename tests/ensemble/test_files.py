import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import rasterio
import xarray as xr

import lulc_explorer as lx
from lulc_explorer.ensemble import most_likely, probability, save_ensembles, save_geotiff
from lulc_explorer.errors import FormatError, MapError, OutputError, SettingError

CORNER = rasterio.Affine(30, 0, 799_990 + 20 * 30, 0, -30, 2_200_020)


@pytest.mark.parametrize("crs", ["EPSG:5070", "EPSG:2264", None])
@pytest.mark.parametrize(("kind", "nodata"), [("u1", 250), ("i2", -9999), ("u4", 2**32 - 1)])
def test_xarray_reads_integers_and_gdal_finds_the_place(run, codes, tmp_path, crs, kind, nodata):
    values, path = codes.astype(kind), tmp_path / "a.nc"
    values[0, 20] = nodata
    ensemble = run(values, crs=crs, nodata=nodata)
    lx.save_ensemble(ensemble, path)
    xr.testing.assert_identical(lx.open_ensemble(path), ensemble)
    with xr.open_dataset(path) as plain:
        assert plain["landcover"].dtype.kind in "iu" and plain["mask"].dtype == bool
        assert plain["landcover"].rio.nodata == plain["landcover"][0, 0, 0] == nodata
        flags = dict(
            zip(plain["landcover"].flag_values, plain["landcover"].flag_meanings.split(), strict=True)
        )
        assert (flags[21], flags[nodata]) == ("developed_open_space", "nodata")
    with rasterio.open(f'NETCDF:"{path}":landcover') as gdal:
        assert gdal.crs == crs and gdal.transform.almost_equals(CORNER)
        assert (gdal.read() == ensemble["landcover"]).all()


def test_threads_can_save_at_once(run, tmp_path):
    ensemble, paths = run(), [tmp_path / f"{index}.nc" for index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lx.save_ensemble, [ensemble] * 4, paths))
    assert all(lx.open_ensemble(path).identical(ensemble) for path in paths)


def test_a_lazy_ensemble_is_saved_while_a_cluster_is_open(run, tmp_path):
    from distributed import Client

    ensemble, loopback = (
        run(),
        {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"},
    )
    with Client(processes=False, n_workers=1, threads_per_worker=1, **loopback):
        lx.save_ensemble(ensemble.chunk(realization=10), tmp_path / "a.nc")
    assert lx.open_ensemble(tmp_path / "a.nc").identical(ensemble)


def test_an_interrupted_save_leaves_the_older_file(run, tmp_path, monkeypatch):
    def interrupted(*_, **_options):
        raise KeyboardInterrupt

    path = tmp_path / "a.nc"
    path.write_bytes(b"older")
    monkeypatch.setattr(xr.Dataset, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lx.save_ensemble(run(), path)
    assert path.read_bytes() == b"older" and list(tmp_path.iterdir()) == [path]


def test_a_zip_holds_one_file_per_model_under_safe_names(run, tmp_path):
    save_ensembles({"../a": run(seed=1), "_a": run(seed=2)}, tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.namelist() == ["_a.nc", "_a_.nc"]
        assert lx.open_ensemble(archive.extract("_a_.nc", tmp_path)).attrs["seed"] == 2


def test_files_that_are_no_ensemble_are_named(run, tmp_path):
    lx.save_ensemble(run().assign_attrs(format_version=2), tmp_path / "newer.nc")
    lx.save_ensemble(xr.Dataset({"rain": ("day", [1.0])}), tmp_path / "foreign.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "newer.nc").read_bytes()[:9000])
    (tmp_path / "text.nc").write_text("hello")
    messages = {
        "newer": "upgrade",
        "foreign": "not a LULC",
        "cut": "damaged",
        "text": "damaged",
        "no": "no file",
    }
    for name, message in messages.items():
        with pytest.raises(FormatError, match=message):
            lx.open_ensemble(tmp_path / f"{name}.nc")


@pytest.mark.parametrize(
    "alter",
    [
        lambda e: e.drop_vars("class_area"),
        lambda e: e.isel(realization=0),
        lambda e: e.isel(realization=slice(0)),
        lambda e: e.transpose("x", "y", ...),
        lambda e: e.assign(mask=e["mask"].astype("u1")),
        lambda e: e.assign(landcover=e["landcover"].where(e["realization"] != 1, 0)),
        lambda e: e.assign_attrs(seed="lost"),
    ],
)
def test_an_altered_ensemble_is_refused(run, tmp_path, alter):
    alter(run(samples=2)).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with pytest.raises(FormatError, match="missing or altered"):
        lx.open_ensemble(tmp_path / "a.nc")


@pytest.mark.parametrize("name", ["entropy", "x", "observed_class_area"])
def test_a_flipped_bit_is_no_plausible_number(run, tmp_path, name):
    lx.save_ensemble(run(), path := tmp_path / "a.nc")
    with h5py.File(path) as file:
        chunk = file[name].id.get_chunk_info(0)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(FormatError, match="damaged"):
        lx.open_ensemble(path)


def test_a_new_geotiff_does_not_show_the_older_ones_pyramids(run, tmp_path):
    layer, path = probability(run()), tmp_path / "a.tif"
    save_geotiff(0 * layer, path)
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    save_geotiff(0 * layer + 1, path)
    with rasterio.open(path) as file:
        assert (file.read(1, out_shape=(25, 35)) == 1).all()


@pytest.mark.parametrize(("kind", "nodata"), [("u1", 250), ("i2", -9999)])
def test_class_geotiffs_have_a_palette_and_true_nodata(run, codes, tmp_path, kind, nodata):
    values = codes.astype(kind)
    values[0, 20] = nodata
    ensemble = run(values, nodata=nodata)
    for layer in (ensemble["landcover"][3], most_likely(ensemble)):
        save_geotiff(layer, tmp_path / "a.tif")
        with rasterio.open(tmp_path / "a.tif") as file:
            assert file.crs == "EPSG:5070" and file.transform.almost_equals(CORNER)
            assert file.colormap(1)[23] == (235, 0, 0, 255)
            assert (file.read(1, masked=True).astype(int).filled(nodata) == layer).all()


def test_probability_geotiffs_are_exact_or_paletted(run, codes, tmp_path):
    codes[0, 20] = 250
    ensemble = run(codes, nodata=250)
    layer = probability(ensemble)
    for percent in (False, True):
        save_geotiff(layer, tmp_path / "a.tif", percent=percent)
        with rasterio.open(tmp_path / "a.tif") as file:
            stored = file.read(1, masked=True).astype(float).filled(np.nan)
            np.testing.assert_allclose(stored, layer * (100 if percent else 1), rtol=1e-6)
            assert not percent or file.colormap(1)[100] == (171, 0, 0, 255)
    with pytest.raises(MapError, match="pick one"):
        save_geotiff(ensemble["landcover"], tmp_path / "b.tif")


@pytest.mark.parametrize("turn", [lambda a: a[::-1], lambda a: a[:, ::-1].T.rename(x="lon", y="lat")])
def test_a_geotiff_is_in_the_right_place_whatever_the_orientation(run, tmp_path, turn):
    member = run()["landcover"][0]
    save_geotiff(turn(member), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.transform.almost_equals(CORNER) and (file.read(1) == member).all()


def test_only_shares_become_percentages(run, tmp_path):
    with pytest.raises(SettingError, match="0 to 1"):
        save_geotiff(run()["observed"], tmp_path / "a.tif", percent=True)


@pytest.mark.parametrize("save", [lx.save_ensemble, lambda e, path: save_geotiff(e["landcover"][0], path)])
def test_a_full_disk_leaves_the_older_file(run, tmp_path, save):
    resource = pytest.importorskip("resource")
    ensemble, path = run(), tmp_path / "older"
    save(ensemble, path)
    older, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(older) - 300, limits[1]))
    try:
        with pytest.raises(OutputError, match="too large"):
            save(ensemble, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == older and list(tmp_path.iterdir()) == [path]
