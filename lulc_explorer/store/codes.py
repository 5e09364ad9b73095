"""Deciding which of a raster's values are classes, which are nodata, and what legend they follow."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lulc_explorer.errors import LegendError, LulcWarning, MapError
from lulc_explorer.legend import MAX_CLASSES, NLCD, Legend
from lulc_explorer.store.legends import CORINE, CORINE_GRID, NLCD_1992
from lulc_explorer.store.windowed import Windowed

# These are nodata unless a legend lists them.
_FILLS = frozenset({-9999, -99999, -999, -32767, -32768, 32767, 65535})
# These are nodata beside the classes of a known legend, and otherwise may well be classes.
_SMALL_FILLS = frozenset({0, 250, 255, 127, -128, -1})
_LARGEST_CODE = 2**31 - 2
_NLCD_CODES = frozenset(NLCD.codes.tolist())
_UNNAMED = Legend("Unnamed classes", ())


@dataclass(frozen=True)
class Coding:
    """How raw values become land cover: `fills` and NaN become `nodata`, and the rest are codes."""

    legend: Legend
    fills: tuple[float, ...]
    nodata: int
    dtype: np.dtype

    def apply(self, values: NDArray) -> NDArray:
        if values.dtype == self.dtype and set(self.fills) <= {self.nodata}:
            return values
        absent = np.isin(values, self.fills)
        if values.dtype != self.dtype:
            absent |= _beyond_codes(values)
        with np.errstate(invalid="ignore"):
            codes = values.astype(self.dtype)
        if (changed := (codes != values) & ~absent).any():
            raise _continuous("The map", values[changed][0])
        codes[absent] = self.nodata
        return codes


class Coded(Windowed):
    checked = True

    def __init__(self, raw: Windowed, coding: Coding) -> None:
        self.raw, self.coding, self.shape, self.dtype = raw, coding, raw.shape, coding.dtype
        self.nodata = coding.nodata

    def read(self, rows: slice, columns: slice) -> NDArray:
        return self.coding.apply(self.raw.read(rows, columns))

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        return self.coding.apply(self.raw.glance(rows, columns, step))


def work_out_coding(
    seen: Sequence[NDArray],
    *,
    name: str,
    tagged: Sequence[float],
    given: Legend | None,
    attached: Legend | None,
    whole: bool,
    shrink: bool = False,
) -> Coding:
    """Check a raster's values and settle its legend, nodata and integer type.

    Parameters
    ----------
    seen
        The raster if `whole`, and otherwise patches of it.
    tagged
        The values that its metadata call nodata.
    given, attached
        The legend that the user asked for, and the one that came with the data.
    shrink
        Whether integers may move to a smaller type, with another value for nodata.
    """
    dtype = seen[0].dtype
    if dtype.kind not in "biuf":
        raise MapError(f"{name} holds values of type {dtype}, and land cover is whole-number class codes.")
    values = np.unique(np.concatenate([pd.unique(patch.ravel()) for patch in seen]))
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            tagged = [float(dtype.type(value)) for value in tagged]
    absent = np.isin(values, tagged) | _beyond_codes(values)
    if dtype.kind == "f" and (fractions := values[~absent & (values != values.round())]).size:
        raise _continuous(name, fractions[0])
    codes = {int(value) for value in values[~absent][: 4 * MAX_CLASSES]}
    if len(codes - _FILLS - {0, 255}) > MAX_CLASSES:
        raise MapError(
            f"{name} holds {(~absent).sum():,} different values, so it is continuous data "
            f"or past the limit of {MAX_CLASSES} classes."
        )
    legend, untagged = _legend_and_fills(codes, name, given, attached, has_tag=bool(tagged))
    codes -= untagged
    if legend.name == _UNNAMED.name and not codes <= set((attached or _UNNAMED).codes.tolist()):
        _refuse_blends(seen, codes, name)
    fills = [*tagged, *sorted(untagged), *values[absent].tolist()]
    if not whole and legend.is_nlcd and codes:
        fills += sorted(_SMALL_FILLS)
    fills = list(dict.fromkeys(fill for fill in fills if np.isfinite(fill)))
    legend = legend.only(set(legend.codes.tolist()) - set(fills)) if not legend.is_nlcd else legend
    taken = set(legend.codes.tolist()) - set(fills)
    if dtype.kind not in "iu" or (shrink and dtype != np.uint8):
        dtype = _smallest_type(taken) if whole or dtype.kind == "b" else _safe_type(dtype)
    limits = np.iinfo(dtype)
    spares = [*fills, 250 if legend.is_nlcd else limits.max, *range(limits.max, limits.max - 256, -1)]
    nodata = next(int(n) for n in spares if limits.min <= n <= limits.max and n == int(n) and n not in taken)
    return Coding(legend, tuple(fills), nodata, dtype)


def _legend_and_fills(
    codes: set[int], name: str, given: Legend | None, attached: Legend | None, *, has_tag: bool
) -> tuple[Legend, set[int]]:
    """The legend that covers `codes`, and those of them that are nodata although nothing says so."""
    legend = given or attached
    if legend == CORINE and not codes & set(CORINE.codes.tolist()):
        legend = CORINE_GRID
    if legend:
        strays = codes - set(legend.codes.tolist())
        fills = strays & (_FILLS if legend.name == _UNNAMED.name else _FILLS | _SMALL_FILLS)
        if legend.name.startswith(CORINE.name):
            fills |= strays & {48, 49, 50, 990, 995, 999}  # its own "no data" and "unclassified"
        strays -= fills
        if not strays:
            return legend, fills
        if given and (legend.is_nlcd or strays == codes - fills):
            raise LegendError(
                f"{name} holds {_listed(strays)}, which the legend ({legend.name}) does not have."
            )
        if not legend.is_nlcd:
            if legend.name != _UNNAMED.name:
                _tell(f"{name} holds {_listed(strays)}, which the legend ({legend.name}) does not name.")
            return legend.including(strays), fills
        _tell(f"{name} holds {_listed(strays)}, so it is not read as today's NLCD.")
    classes = codes - _FILLS - _SMALL_FILLS
    if classes <= _NLCD_CODES and (classes or not codes - _FILLS - {250, 255}):
        return NLCD, codes - classes
    if classes and classes <= set(NLCD_1992.codes.tolist()) and len(classes) > 3:
        _tell(
            f"{name} holds {_listed(classes - _NLCD_CODES)}, so it is read as NLCD 1992, "
            "whose classes cannot be compared with those of later editions."
        )
        return NLCD_1992, codes - classes
    fills = codes & _FILLS
    if 255 in codes and not has_tag and len(codes) > 2 and 254 not in codes:
        _tell(
            f"{name} names no nodata value, so 255 is read as nodata; give a legend that lists it if it is a class."
        )
        fills.add(255)
    return _UNNAMED.including(codes - fills), fills


def _refuse_blends(seen: Sequence[NDArray], codes: set[int], name: str) -> None:
    """Tell classes from measurements and from interpolated codes: classes form patches."""
    if len(codes) < 16:
        return
    quads = np.concatenate([_quads(patch) for patch in seen], axis=1)
    quads = quads[:, np.isin(quads, list(codes)).all(axis=0)].astype(np.int64)
    if not quads.size:
        return
    solid = pd.Series((quads == quads[0]).all(axis=0)).groupby(quads[0]).mean()
    scattered = set(solid.index[solid < 0.1])
    blends = {code for code in scattered - _NLCD_CODES if code < max(_NLCD_CODES)}
    if len(blends) >= max(12, 0.7 * len(codes - _NLCD_CODES)) and np.isin(quads[0], NLCD.codes).mean() > 0.4:
        raise MapError(
            f"{name} holds {len(codes)} different values because resampling blended its class codes, "
            "so export it again with nearest-neighbour resampling."
        )
    span = max(codes) - min(codes) + 1
    steps = np.abs(quads[0] - quads[1])
    if len(codes) > 48 and len(codes) > 0.8 * span and steps.any():
        smooth = np.median(steps[steps > 0]) <= span / 20
        if smooth or len(scattered) > 0.8 * len(codes) > 0.8 * 80:
            raise MapError(
                f"{name} holds {len(codes)} values from {min(codes)} to {max(codes)} that look continuous or "
                "blended by resampling, so give a legend if they really are classes."
            )


def _quads(patch: NDArray) -> NDArray:
    """The four pixels of up to about 250,000 squares of two by two."""
    step = max(round((patch.size / 250_000) ** 0.5), 1)
    corners = patch[:-1, :-1], patch[:-1, 1:], patch[1:, :-1], patch[1:, 1:]
    return np.array([corner[::step, ::step].ravel() for corner in corners])


def _beyond_codes(values: NDArray) -> NDArray[np.bool_]:
    """NaN, and the extremes of wide types, which files use as nodata without saying so."""
    if values.dtype.kind == "f":
        return ~(np.abs(values) < _LARGEST_CODE)
    if values.dtype.itemsize < 4:
        return np.zeros(values.shape, bool)
    return (values > _LARGEST_CODE) | (values < -_LARGEST_CODE)


def _smallest_type(codes: set[int]) -> np.dtype:
    low, high = min(codes, default=0), max(codes, default=0)
    fitting = (
        kind
        for kind in (np.uint8, np.int16, np.int32)
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max
    )
    return np.dtype(next(fitting))


def _safe_type(dtype: np.dtype) -> np.dtype:
    """A type for codes of which only a sample has been seen."""
    return dtype if dtype.kind in "iu" and dtype.itemsize <= 2 else np.dtype(np.int32)


def _continuous(name: str, example: float) -> MapError:
    return MapError(
        f"{name} holds continuous values such as {example:.7g}, and land cover is whole-number class codes."
    )


def _listed(codes: set[int]) -> str:
    shown = ", ".join(map(str, sorted(codes)[:6]))
    return f"code {shown}" if len(codes) == 1 else f"codes {shown}{' and others' if len(codes) > 6 else ''}"


def _tell(message: str) -> None:
    warnings.warn(message, LulcWarning, stacklevel=2)
