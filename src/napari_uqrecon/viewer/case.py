"""One volume under one method, as far as it has been computed. No Qt here."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_uqrecon.analysis.percent import display_level, percent_maps
from napari_uqrecon.analysis.regions import Region, suspect_regions
from napari_uqrecon.inference.card import CARD_NAME
from napari_uqrecon.inference.loading import load_model
from napari_uqrecon.io.arrays import TISSUE_SHARE_OF_BRIGHT, Flags, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.hdf5 import kind_of
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.prediction import Prediction, Provenance, load_prediction
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.mri.reference import reference_reader
from napari_uqrecon.mri.zero_filled import zero_fill
from napari_uqrecon.viewer.settings import Settings

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model
    from napari_uqrecon.inference.runner import Run

STRIP_PERCENTILE = 95


class Case:
    """Arrays are (slice, row, column) in the stored orientation. A worker fills them, slice by slice."""

    def __init__(self, path: Path, shape: tuple[int, ...], spacing_mm: Spacing | None, volume: Volume | None) -> None:
        self.path, self.shape, self.spacing_mm, self.volume = path, shape, spacing_mm, volume
        self.settings: Settings | None = None
        self.run: Run | None = None
        self.provenance: Provenance | None = None
        self.mask: Flags | None = None
        self.level: float | None = None  # bright tissue, in the file's units
        self.arrays: dict[str, Floats] = {}
        self.percent: dict[str, Floats] = {}
        self.done = np.zeros(shape[0], bool)
        self.slice_errors = np.full(shape[0], np.nan)  # per cent, near the top of each slice's tissue
        self.regions: list[Region] | None = None  # once every slice is done

    @classmethod
    def open(cls, path: Path, level: float | None = None) -> Self:
        """A scan that is yet to be computed, or a saved result. `level` overrides the result's own."""
        if kind_of(path) != "result":
            return cls.of(open_volume(path))
        prediction = load_prediction(path)
        case = cls(path, prediction.reconstruction.shape, prediction.provenance.spacing_mm, None)
        case.provenance, case.mask, case.arrays = prediction.provenance, prediction.mask, prediction.arrays
        case.level = level or display_level(prediction.zero_filled.__getitem__, case.shape[0])
        for index in range(case.shape[0]):
            case._derive(index, {name: values[index] for name, values in case.arrays.items()})
        return case

    @classmethod
    def of(cls, volume: Volume, settings: Settings | None = None) -> Self:
        case = cls(volume.path, (volume.n_slices, *volume.image_shape), volume.spacing_mm, volume)
        case.settings = settings
        return case

    @property
    def is_complete(self) -> bool:
        return bool(self.done.all())

    @property
    def has_reference(self) -> bool:
        return self.volume.has_reference if self.volume else "reference" in self.arrays

    def prediction(self) -> Prediction:
        if not self.is_complete or self.provenance is None or self.mask is None:
            raise UqreconError(f"{self.path.name}: some slices are not computed; run it to the end first")
        return Prediction(self.provenance, self.mask, **self.arrays)

    def compute(self, visible: Callable[[], int], find_regions: bool = True) -> Iterator[int | None]:
        """For a worker. Yields each slice that it finishes, nearest the visible one first, and None between steps."""
        if not self.is_complete:
            yield from self._compute_slices(visible)
        if find_regions and self.level:
            self.regions = suspect_regions(self.arrays["reconstruction"], self.arrays["expected_error"], self.level)
            yield None

    def _compute_slices(self, visible: Callable[[], int]) -> Iterator[int | None]:
        volume, chosen = self.volume, self.settings
        assert volume is not None and chosen is not None
        run = model_for(chosen).start(volume, chosen.method, chosen.acceleration, chosen.mask, chosen.seed)
        yield None
        self.level = self.level or display_level(
            lambda index: zero_fill(volume.read_kspace(index), run.sampling, volume.image_shape).image,
            volume.n_slices,
        )
        read_reference = reference_reader(volume)
        self.run, self.mask, self.provenance = run, run.sampling.mask, run.provenance()
        yield None
        while len(pending := np.flatnonzero(~self.done)):
            index = int(pending[np.abs(pending - visible()).argmin()])
            maps = run.predict_slice(index).maps | ({"reference": read_reference(index)} if read_reference else {})
            self.arrays = self._filled(self.arrays, index, maps)
            self.provenance = run.provenance()
            self._derive(index, maps)
            yield index

    def _derive(self, index: int, maps: Mapping[str, Floats]) -> None:
        assert self.level is not None
        percent = percent_maps(maps, self.level)
        self.percent = self._filled(self.percent, index, percent)
        tissue = maps["reconstruction"] > TISSUE_SHARE_OF_BRIGHT * self.level
        self.slice_errors[index] = (
            np.percentile(percent["expected_error"][tissue], STRIP_PERCENTILE) if tissue.any() else 0
        )
        self.done[index] = True

    def _filled(self, volumes: dict[str, Floats], index: int, maps: Mapping[str, Floats]) -> dict[str, Floats]:
        """The window may read at any moment, so it is handed whole dicts. Pending slices are NaN."""
        volumes = volumes or {name: np.full(self.shape, np.nan, np.float32) for name in maps}
        for name, values in maps.items():
            volumes[name][index] = values
        return volumes


def plain_reader(volume: Volume) -> tuple[str, Callable[[int], Floats]]:
    """What can be shown of a scan without a model: `reference` or `zero_filled`, and a reader of its slices."""
    sampling = volume.sampling
    if sampling is not None:
        return (
            "zero_filled",
            lambda index: zero_fill(volume.read_kspace(index), sampling, volume.image_shape).image,
        )
    read = reference_reader(volume)
    assert read is not None
    return "reference", read


def model_for(settings: Settings) -> "Model":
    card = settings.model / CARD_NAME
    return _cached_model(settings.model, settings.device, settings.precision, card.exists() and card.stat().st_mtime_ns)


@lru_cache(maxsize=3)
def _cached_model(folder: Path, device: str, precision: str, _changed_at: int) -> "Model":
    return load_model(folder, device, precision)
