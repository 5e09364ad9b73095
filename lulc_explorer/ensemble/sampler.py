"""Running a model on a scene: what it is shown, which classes it may draw, and one window per gap."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from threading import Event

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.land import BEFORE
from lulc_explorer.core.memory import check_memory
from lulc_explorer.core.runs import derive_seed, stop_if_cancelled
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.ensemble.scene import MARGIN, Scene, lines_near
from lulc_explorer.errors import MaskError, ModelError, SettingError
from lulc_explorer.legend import ALASKA_CODES, NLCD, UNKNOWN, Legend
from lulc_explorer.models import Inpainter, Problem, batches

ModelDiagnostics = Mapping[str, str | int | float]

# A model that is part-way through a gap holds threads and memory, so only the largest gaps can be paused.
# The others are drawn in short runs that double in length, each with a seed of its own.
_PAUSED_GAPS, _FIRST_RUN = 8, 5
_BYTES_PER_WINDOW_PIXEL = 35


def sample(
    scene: Scene,
    model: Inpainter,
    *,
    samples: int,
    seed: int,
    temperature: float = 1.0,
    cancel: Event | None = None,
) -> NDArray[np.uint8]:
    """Draw members without xarray or statistics, for jobs that fill thousands of holes.

    Returns
    -------
    numpy.ndarray
        Class indices, shaped (member, pixel), for the pixels of ``scene.fill`` in row order.
        They are the members that `inpaint` gives. ``scene.complete`` turns them into maps.
    """
    sampler = Sampler(scene, model, samples=samples, seed=seed, temperature=temperature, cancel=cancel)
    sampler.finish()
    return sampler.drawn


@dataclass
class _Gap:
    """Parts of the mask that are near enough for the model to see one from another."""

    window: Window
    fill: Flags
    seed: int
    done: int = 0
    diagnostics: ModelDiagnostics = field(default_factory=dict)
    gains: Mapping[str, float] = field(default_factory=dict)


class Sampler:
    """One run of a model. It writes the members into `drawn`, which is shaped as `sample` describes."""

    def __init__(
        self,
        scene: Scene,
        model: Inpainter,
        *,
        samples: int,
        seed: int,
        temperature: float,
        cancel: Event | None,
    ) -> None:
        self.scene, self.model, self.temperature = scene, model, temperature
        self.cancel = cancel or Event()
        self.gaps = _find_gaps(scene, model.context, seed)
        self.legend, self.allowed = _offer(scene, model.context)
        if self.gaps:
            if not self.allowed.any():
                raise SettingError("Every class on offer is kept or forbidden, so none is left to draw.")
            model.check(self.legend, scene.land.pixel_size)
            held = _BYTES_PER_WINDOW_PIXEL * sum(gap.fill.size for gap in self.gaps[:_PAUSED_GAPS])
            check_memory(held, "The model", "coarsen the map or split the mask")
        self._pixels = np.flatnonzero(scene.fill)
        self.drawn = np.empty((samples, len(self._pixels)), np.uint8)

    @property
    def diagnostics(self) -> ModelDiagnostics:
        """Those of the largest gap, with a warning from any."""
        if not self.gaps:
            return {"warning": "Every pixel under the mask is kept or painted, so all members are alike."}
        warnings = (gap.diagnostics["warning"] for gap in self.gaps if "warning" in gap.diagnostics)
        warning = next(warnings, None)
        return {**self.gaps[0].diagnostics, **({"warning": warning} if warning else {})}

    @property
    def gains(self) -> dict[str, float]:
        """The bits per pixel by which each covariate helped: a mean over the pixels to draw."""
        shares = [
            (gap.gains, np.count_nonzero(gap.fill) / len(self._pixels)) for gap in self.gaps if gap.gains
        ]
        names = (layer.name for layer in self.scene.land.covariates)
        return {name: sum(gains.get(name, 0.0) * share for gains, share in shares) for name in names}

    def finish(self) -> None:
        """Draw all members, one gap after another."""
        for _, run in self._runs():
            _drain(run)

    def advance(self) -> Iterator[int]:
        """Draw in the gaps by turns, and yield how many members are whole whenever that grows."""
        runs = self._runs()
        whole = 0
        while whole < len(self.drawn):
            for gap, run in runs:
                while gap.done <= whole:
                    next(run)
            whole = min((gap.done for gap in self.gaps), default=len(self.drawn))
            yield whole

    def _runs(self) -> list[tuple[_Gap, Iterator[None]]]:
        return [
            (gap, self._run(gap, gap.seed, len(self.drawn)) if rank < _PAUSED_GAPS else self._short_runs(gap))
            for rank, gap in enumerate(self.gaps)
        ]

    def _short_runs(self, gap: _Gap) -> Iterator[None]:
        for members in batches(len(self.drawn), first=_FIRST_RUN, largest=len(self.drawn)):
            earlier = gap.diagnostics
            _drain(self._run(gap, derive_seed(gap.seed, members.start), members.stop))
            gap.diagnostics = {**earlier, **gap.diagnostics}
            yield

    def _run(self, gap: _Gap, seed: int, wanted: int) -> Iterator[None]:
        """Draw in a gap until it has `wanted` members, pausing after each batch."""
        seen, window = self.scene.evidence[gap.window], gap.window
        to_model = np.full(256, UNKNOWN, np.uint8)
        to_model[: len(seen.legend)] = self.legend.index(seen.legend.codes)
        from_model = np.full(256, UNKNOWN, np.uint8)
        from_model[np.flatnonzero(self.allowed)] = seen.legend.index(self.legend.codes[self.allowed])
        rows, columns = np.nonzero(gap.fill)
        flat = (rows + window.rows.start) * self.scene.land.shape[1] + columns + window.columns.start
        places = np.searchsorted(self._pixels, flat)
        given, paint = self.scene.mask[window] & seen.known, self.scene.paint
        problem = Problem(
            to_model[seen.classes],
            gap.fill,
            self.legend,
            self.allowed,
            seen.pixel_size,
            wanted - gap.done,
            covariates=seen.covariates,
            given=given,
            lines={group: line[window] for group, line in self.scene.lines.items()},
            painted=None if paint is None else given & (paint[window] != UNKNOWN),
        )

        stop_if_cancelled(self.cancel)
        for batch in self.model.sample(problem, seed, self.temperature, self.cancel):
            stop_if_cancelled(self.cancel)  # a batch that was cut short is no sample
            values = from_model[batch.members[: wanted - gap.done, rows, columns]]
            if (values == UNKNOWN).any():
                raise ModelError(f"The model {self.model.name!r} drew a class that was not on offer.")
            self.drawn[gap.done : gap.done + len(values), places] = values
            gap.done += len(values)
            gap.diagnostics = batch.diagnostics or gap.diagnostics
            gap.gains = gap.gains or batch.gains
            if gap.done < wanted:  # the last step waits for the model to end, and for its last word
                yield
                stop_if_cancelled(self.cancel)
        if gap.done < wanted:
            stop_if_cancelled(self.cancel)
            raise ModelError(f"The model {self.model.name!r} gave {gap.done} of {wanted} members.")
        yield


def _drain(run: Iterator[None]) -> None:
    for _ in run:
        pass


def _find_gaps(scene: Scene, context: int, seed: int) -> list[_Gap]:
    """The gaps that have pixels to draw, the largest window first, so that a model refuses it at once."""
    reach, shape = max(context, 1), scene.mask.shape
    lines = lines_near(scene.mask, reach)
    mask, (ys, xs) = scene.mask[lines], (line.ravel() for line in lines)
    # Squares of this size around two pixels touch just when the pixels are within `context` of each other.
    labels, count = ndimage.label(ndimage.maximum_filter(mask, reach, mode="constant"), np.ones((3, 3)))
    labels *= mask
    gaps, blind = [], 0
    for index, (rows, columns) in enumerate(ndimage.find_objects(labels)):
        own = labels[rows, columns] == index + 1
        box = Window.at((ys[rows.start], xs[columns.start]), own.shape)
        window = box.padded(context, shape)
        fill = np.zeros(window.shape, bool)
        fill[box.relative_to(window)] = own & scene.fill[box]
        blind += not scene.unconditional and not scene.evidence[box.padded(reach, shape)].known.any()
        if fill.any():
            gaps.append(_Gap(window, fill, derive_seed(seed, index)))
    if blind:
        part = f"{blind:,} of the mask's {count:,} separate parts" if count > 1 else "the mask"
        raise MaskError(
            f"No observed land lies within {reach} pixels of {part}, "
            "so move the mask, shrink it or ask for unconditional samples."
        )
    return sorted(gaps, key=lambda gap: -gap.fill.size)


def _offer(scene: Scene, context: int) -> tuple[Legend, Flags]:
    """The classes that a model is told of, and which of them it may draw. Hidden pixels have no say."""
    around = scene.evidence[scene.area.window.padded(max(context, MARGIN), scene.land.shape)]
    legend, present = around.legend, np.zeros(256, bool)
    present[around.classes] = True
    visible = legend.codes[present[: len(legend)]].tolist()
    if earlier := around.covariate(BEFORE):
        positions = earlier.values[~np.isnan(earlier.values)].astype(np.uint8)
        visible += [earlier.codes[at] for at in np.flatnonzero(np.bincount(positions))]
    whole = scene.unconditional and not legend.is_nlcd
    offered = set((legend if whole else offered_legend(legend, visible)).codes.tolist())
    barred = {*scene.keep, *scene.forbid}
    offered -= barred
    for group in scene.crossing_lines:  # a known road needs a class, even where none like it is seen
        if offered.isdisjoint(legend.groups[group]):
            offered |= {*legend.groups[group]} - barred
    legend = legend.only(offered.union(visible))
    return legend, np.isin(legend.codes, list(offered))


def offered_legend(legend: Legend, visible: Iterable[int]) -> Legend:
    """The `visible` classes and, for NLCD, all those of the conterminous states."""
    usual = set(NLCD.codes.tolist()) - set(ALASKA_CODES) if legend.is_nlcd else set()
    return legend.only(usual.union(visible))
