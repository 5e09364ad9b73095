import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import geopandas as gpd
import grimp
import pytest
import shapely

import lulc_explorer as lx


def loaded_by(statement):
    script = f"import sys; {statement}; print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stderr.split()
    )


@pytest.mark.parametrize("name", lx.__all__)
def test_every_public_name_resolves(name):
    assert getattr(lx, name).__doc__


def test_a_picture_for_a_report_does_not_wait_for_holoviews():
    assert "holoviews" not in loaded_by("from lulc_explorer.figures import completion_sheet, site_images")


def test_the_package_runs_as_a_command():
    done = subprocess.run([sys.executable, "-m", "lulc_explorer", "--help"], capture_output=True, text=True)
    assert done.returncode == 0
    assert "inpaint" in done.stdout


def test_the_package_and_its_command_line_load_nothing_heavy():
    assert not loaded_by("import lulc_explorer.cli") & {"numpy", "torch", "pymc", "panel", "xarray"}


@pytest.mark.parametrize(
    ("command", "needless"),
    [
        ("inpaint map.tif --mask site.gpkg -o out.nc", {"matplotlib"}),
        ("fill map.tif --mask site.gpkg -o out.tif", {"matplotlib", "distributed"}),
        ("assess map.tif --sites site.gpkg -o out --placebos 0", set()),
        ("evaluate map.tif --cases 2 --temperature 1", set()),
    ],
)
def test_a_small_job_imports_only_what_it_uses(command, needless, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cover = lx.open_sample()[100:220, 100:220]
    lx.save_geotiff(cover, "map.tif")
    site = shapely.box(*cover[55:60, 55:60].rio.bounds())
    gpd.GeoSeries([site], crs=cover.rio.crs).to_file("site.gpkg")
    arguments = [*command.split(), "--samples", "19", "--developed", "1"]
    modules = loaded_by(f"from lulc_explorer.cli import app; app({arguments}, standalone_mode=False)")
    assert "lulc_explorer.models.neighborhood" in modules
    slow = {"torch", "pymc", "panel", "holoviews", "pyagrum", "scipy.stats", "scipy.interpolate"}
    assert not modules & (slow | needless)


def test_models_and_training_load_no_gdal_or_panel():
    modules = loaded_by("import lulc_explorer.training.neighborhood, lulc_explorer.training.pixelcnn")
    assert "torch" in modules
    assert not modules & {"rasterio", "pyogrio", "panel", "pymc"}


def test_no_two_classes_or_type_aliases_share_a_name():
    root, homes = Path(lx.__file__).parent, defaultdict(list)
    for path in sorted(root.rglob("*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            match node:
                case ast.ClassDef(name):
                    homes[name].append(str(path.relative_to(root)))
                case ast.Assign([ast.Name(name)]) if name[0].isupper() and not name.isupper():
                    homes[name].append(str(path.relative_to(root)))
    assert homes["Land"] and homes["Progress"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_there_is_no_import_circle_even_for_type_checking():
    graph = grimp.build_graph("lulc_explorer", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # its error lists the circle
    assert order.index("lulc_explorer.errors") < order.index("lulc_explorer.cli")
