"""Each file here refers to a listener or a file of the test's own, which must be left alone."""

import json
import select
import socket
import sqlite3
import zipfile
from contextlib import closing

import geopandas as gpd
import h5py
import numpy as np
import pytest
import rasterio
import shapely

from lulc_explorer.errors import FormatError, LulcError, MapError, TooLargeError
from lulc_explorer.store import open_upload, read_overview, unpack_upload, uploads


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/elsewhere"
        assert not select.select([listener], [], [], 0)[0], "an upload reached an address"


@pytest.fixture
def private(tmp_path):
    path = tmp_path / "private.gpkg"
    gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=4326).to_file(path)
    return path


def vrt(source):
    return (
        '<VRTDataset rasterXSize="30" rasterYSize="24"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )


def vector_vrt(source):
    return (
        f"<OGRVRTDataSource><OGRVRTLayer name='private'><SrcDataSource>{source}</SrcDataSource>"
        "</OGRVRTLayer></OGRVRTDataSource>"
    )


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "a.img", "a.asc", "a.nc", "hdr.adf"])
def test_a_vrt_under_any_name(tmp_path, write, pack, codes, address, name):
    for source in (write(codes, "private.tif"), f"/vsicurl/{address}.tif"):
        (tmp_path / name).write_text(vrt(source))
        for path in (tmp_path / name, pack({name: vrt(source)})):
            with pytest.raises(LulcError):
                open_upload(path, "map")
    assert not list(tmp_path.glob("upload-*"))


@pytest.mark.parametrize("name", ["a.vrt", "a.gpkg", "a.shp", "a.geojson", "a.kml", "a.kmz", "a.gdalg.json"])
def test_a_vector_vrt_under_any_name(pack, private, name):
    pipeline = {"type": "gdal_streamed_alg", "command_line": f"gdal vector pipeline ! read {private}"}
    for content in (vector_vrt(private), json.dumps({"a": vector_vrt(private)}), json.dumps(pipeline)):
        with pytest.raises(LulcError):
            open_upload(pack({name: content}), "outline")


def test_sidecars_beside_or_inside_an_upload_are_not_opened(write, pack, codes, address, everything_is_large):
    path = write(codes)
    sidecars = {f"map.tif.{suffix}": vrt(f"/vsicurl/{address}.tif") for suffix in ("ovr", "msk", "aux")}
    for name, content in sidecars.items():
        path.with_name(name).write_text(content)
    for upload in (path, pack({"map.tif": path, **sidecars})):
        seen = read_overview(open_upload(upload, "map"), slice(None), slice(None), 2)
        assert np.array_equal(seen, codes[::2, ::2])


def test_an_overview_named_in_the_metadata(write, pack, codes, address):
    elsewhere = f"/vsicurl/{address}.tif"
    inside = write(
        codes, "a.tif", edit=lambda file: file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=elsewhere)
    )
    item = f'<MDI key="OVERVIEW_FILE">{elsewhere}</MDI>'
    pam = f'<PAMDataset><Metadata domain="overviews">{item}</Metadata></PAMDataset>'
    for path in (inside, pack({"b.tif": write(codes), "b.tif.aux.xml": pam})):
        with pytest.raises(FormatError, match="refers to another file"):
            open_upload(path, "map")


def test_an_erdas_spill_file_outside_the_upload(write, codes, tmp_path):
    image = write(codes, "private-x.img", driver="HFA", use_spill="YES")
    (tmp_path / "private-x.ige").rename(tmp_path / "far.ige")
    (tmp_path / "a.img").write_bytes(image.read_bytes().replace(b"private-x.ige", b"../../far.ige"))
    # GDAL 3.12 itself declines to follow the path.
    with pytest.raises((FormatError, MapError), match=r"refers to another file|pixels cannot be read"):
        open_upload(tmp_path / "a.img", "map")


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_netcdf_that_reads_other_files(tmp_path, pack, private, kind):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        if kind == "link":
            file.create_group("inner")["cover"] = h5py.ExternalLink(str(private), "cover")
        elif kind == "storage":
            file.create_dataset("cover", (4, 4), "u1", external=[(str(private), 0, 16)])
        else:
            layout = h5py.VirtualLayout((4, 4), "u1")
            layout[:] = h5py.VirtualSource(str(private), "cover", (4, 4))
            file.create_virtual_dataset("cover", layout)
    for path in (tmp_path / "a.nc", pack({"a.nc": tmp_path / "a.nc"})):
        for opener in (unpack_upload, lambda path: open_upload(path, "map")):
            with pytest.raises(FormatError, match="refers to another file"):
                opener(path)


def test_links_in_geojson_and_kml(tmp_path, address):
    point = {"type": "Point", "coordinates": [1, 2], "CRS": {"type": "Link", "properties": {"href": address}}}
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "Feature", "properties": {}, "geometry": point}))
    with pytest.raises(LulcError, match="link"):
        open_upload(tmp_path / "a.geojson", "outline")
    (tmp_path / "a.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document><NetworkLink><Link><href>{address}.kml</href></Link>'
        f"</NetworkLink><Placemark><styleUrl>{address}.kml#a</styleUrl><Point><coordinates>1,2</coordinates></Point>"
        "</Placemark></Document></kml>"
    )
    assert open_upload(tmp_path / "a.kml", "outline").geometry.tolist() == [shapely.Point(1, 2)]


def test_a_geopackage_view(private):
    with closing(sqlite3.connect(private)) as database:
        database.execute("CREATE VIEW more AS SELECT * FROM private")
    with pytest.raises(FormatError, match="view"):
        open_upload(private, "outline")


def test_a_crs_is_never_a_file_or_an_address(write, codes, private, address):
    for crs in (
        address,
        str(private),
        f"+proj=longlat +ellps=GRS80 +nadgrids={private}",
        f"+init={private}:1",
    ):
        with pytest.raises(LulcError):
            open_upload(write(codes), "map", crs=crs)


@pytest.mark.parametrize("inside", ["../out.tif", "a/../../out.tif", "..\\out.tif", "/out.tif", "C:/out.tif"])
def test_paths_that_leave_a_zip(write, pack, codes, inside):
    with pytest.raises(FormatError, match="leads outside"):
        open_upload(pack({inside: write(codes)}), "map")


def test_a_symbolic_link_in_a_zip_is_only_text(tmp_path, write, codes):
    link = zipfile.ZipInfo("a.tif")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(link, str(write(codes)))
    with pytest.raises(LulcError, match="not a raster"):
        open_upload(tmp_path / "a.zip", "map")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_limits(tmp_path, pack, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UNPACKED_BYTES", 2**20)
    with (tmp_path / "large.tif").open("wb") as file:
        file.truncate(uploads.MAX_UPLOAD_BYTES + 1)
    sparse = {"driver": "GTiff", "count": 1, "dtype": "uint8", "sparse_ok": True, "tiled": True}
    for name, side, block in (("wide.tif", 30_000, 512), ("block.tif", 100, 20_000)):
        with rasterio.open(
            tmp_path / name, "w", width=side, height=side, blockxsize=block, blockysize=block, **sparse
        ):
            pass
    causes = {
        tmp_path / "large.tif": "limit is 200 MB",
        tmp_path / "wide.tif": "900,000,000 pixels",
        tmp_path / "block.tif": "block",
        pack({"a.tif": bytes(2**21)}, "bomb.zip"): "unpacks to 2 MB",
        pack({f"{n}.txt": "" for n in range(1001)}, "many.zip"): "1,001 files",
    }
    for path, cause in causes.items():
        with pytest.raises(TooLargeError, match=cause):
            open_upload(path, "map")


def test_a_legend_is_read_from_the_upload_whatever_it_is_called(tmp_path):
    (tmp_path / "nlcd").write_text("code,name\n1,Wood\n")
    assert open_upload(tmp_path / "nlcd", "legend")[1].name == "Wood"
