"""A site, its completions and the probability of development: the three panels of a case study."""

import io

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from lulc_explorer.ensemble import probability
from lulc_explorer.figures.images import class_image
from lulc_explorer.legend import LandClass, Legend, Selection
from lulc_explorer.store import legend_of

_RAMP = colormaps["Purples"]
PROBABILITY_COLORS = tuple(to_hex(color) for color in _RAMP(np.linspace(0, 1, 21)))

_STEPS = Legend(
    "Probability", tuple(LandClass(step, "", color) for step, color in enumerate(PROBABILITY_COLORS))
)
_GAP = 4


def site_images(
    ensemble: xr.Dataset,
    classes: Selection = "developed",
    *,
    rows: int = 2,
    columns: int = 5,
    size: int = 240,
) -> tuple[Image.Image, Image.Image, Image.Image]:
    """The observed map with hidden land faded, the first members, and the probability of `classes`.

    The first and the last are `size` pixels square, and the sheet is about as high.
    """
    legend, mask = legend_of(ensemble), ensemble["mask"].values
    site = class_image(ensemble["observed"].values, legend, mask=mask, size=size)
    if "hide" in ensemble:
        hidden = ensemble["hide"].sel(context_y=ensemble["y"], context_x=ensemble["x"]).values & ~mask
        veil = Image.fromarray(hidden * np.uint8(150)).resize(site.size, Image.Resampling.NEAREST)
        site.paste("white", mask=veil)
        outline = class_image(np.full(mask.shape, -1), _STEPS, mask=mask, size=size)
        site.alpha_composite(outline)

    step = (size + _GAP) // rows
    sheet = Image.new("RGB", (columns * step - _GAP, rows * step - _GAP), "white")
    for number, codes in enumerate(ensemble["landcover"][: rows * columns].values):
        tile = _square(class_image(codes, legend, mask=mask, size=step - _GAP))
        sheet.paste(tile, (number % columns * step, number // columns * step))

    steps = np.where(mask, probability(ensemble, classes).values * (len(_STEPS) - 1), -1).round()
    return _square(site), sheet, _square(class_image(steps.astype(int), _STEPS, mask=mask, size=size))


def site_figure(ensemble: xr.Dataset, classes: Selection = "developed") -> Image.Image:
    """A site, its first 25 completions, and the share of all members in which each pixel is one of `classes`.

    Returns
    -------
    PIL.Image.Image
        It shows in a notebook, and has a ``save`` method.
    """
    figure = Figure((12, 4.9), layout="constrained")
    panels = figure.subplots(1, 3)
    titles = "A. Observed", "B. Completions", f"C. {probability(ensemble, classes).attrs['long_name']}"
    images = site_images(ensemble, classes, rows=5, columns=5, size=700)
    for panel, title, image in zip(panels, titles, images, strict=True):
        panel.imshow(image)
        panel.set_title(title, loc="left", parse_math=False)
        panel.set_axis_off()
    figure.colorbar(ScalarMappable(cmap=_RAMP), ax=panels[2], shrink=0.7)
    present = legend_of(ensemble).only(np.union1d(ensemble["observed"], ensemble["landcover"][:25]))
    swatches = [Patch(color=entry.color, label=entry.name) for entry in present.classes]
    key = figure.legend(handles=swatches, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    for label in key.get_texts():
        label.set_parse_math(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return Image.open(buffer)


def _square(image: Image.Image) -> Image.Image:
    side = max(image.size)
    square = Image.new("RGB", (side, side), "#dde2e6")
    square.paste(image, ((side - image.width) // 2, (side - image.height) // 2), image)
    return square
