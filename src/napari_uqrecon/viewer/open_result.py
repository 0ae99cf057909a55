"""A scan under one setting, or a saved result, as far as it has been computed. No Qt here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_uqrecon.analysis.map_metrics import Curves
from napari_uqrecon.analysis.regions import Region
from napari_uqrecon.analysis.scoring import Scorer, Truth
from napari_uqrecon.analysis.shown_maps import leading_map, shown_maps
from napari_uqrecon.inference.card import CARD_NAME
from napari_uqrecon.inference.loading import load_model
from napari_uqrecon.io.arrays import Flags, Floats, bright_level, display_bright
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.orientation import Affine
from napari_uqrecon.io.prediction import Prediction, Provenance, SliceMaps, load_prediction
from napari_uqrecon.io.review import Place
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.mri.reference import reference_reader
from napari_uqrecon.mri.zero_filled import zero_filled_image
from napari_uqrecon.trust.tissue import MANY_COILS, Tissue
from napari_uqrecon.viewer.settings import Settings

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model
    from napari_uqrecon.inference.predictor import Predictor
    from napari_uqrecon.methods.shared import SharedWork

MOST_KEPT_BYTES = 400e6  # of work that a method which is added later may share
_numbers = count()


@dataclass(frozen=True)
class Preview:
    """What can be shown of a scan without a model or torch."""

    kind: str  # reference or zero_filled
    images: Floats
    bright: float

    @classmethod
    def of(cls, volume: Volume, indices: Sequence[int]) -> Self:
        """The other slices are black."""
        images, sampling = np.zeros((volume.n_slices, *volume.image_shape), np.float32), volume.sampling
        read = None if sampling else reference_reader(volume)
        for index in indices:
            if sampling:
                images[index] = zero_filled_image(volume.read_kspace(index), sampling, volume.image_shape)
            elif read:
                images[index] = read(index)
        return cls("zero_filled" if sampling else "reference", images, bright_level(images[indices, ::2, ::2]))


class OpenResult:
    """Arrays are (slice, row, column) in the stored orientation. A worker fills them, slice by slice."""

    def __init__(self, path: Path, shape: tuple[int, ...], spacing_mm: Spacing | None, volume: Volume | None) -> None:
        self.path, self.shape, self.spacing_mm, self.volume = path, shape, spacing_mm, volume
        self.key = f"result-{next(_numbers)}"
        self.settings: Settings | None = None
        self._image_stamp: object = None
        self.preview: Preview | None = None
        self.predictor: Predictor | None = None
        self.prediction: Prediction | None = None
        self.refusal: UqreconError | None = None
        self.bright: float | None = None  # tissue, in the file's units
        self.percent: dict[str, Floats] = {}
        self.slice_levels = np.full(shape[0], np.nan)  # per cent: the leading map's mean over each slice's tissue
        # These come once every slice is done, if they are asked for.
        self.regions: list[Region] | None = None
        self.scores: dict[str, float] | None = None
        self.curves: Curves | None = None
        self._truth: Truth | None = None

    @classmethod
    def open(cls, path: Path, bright: float | None = None, open_scan: Callable[[Path], Volume] = open_volume) -> Self:
        """A scan that is yet to be computed, or a saved result. `bright` overrides the result's own."""
        if kind_of(path) != "result":
            return cls.of(open_scan(path))
        prediction = load_prediction(path)
        result = cls(path, prediction.reconstruction.shape, prediction.provenance.spacing_mm, None)
        result.prediction = prediction
        result.bright = bright or display_bright(prediction.zero_filled.__getitem__, result.shape[0])
        for index in range(result.shape[0]):
            result._derive(index, prediction.at(index), prediction.provenance.interval_level)
        return result

    @classmethod
    def of(cls, volume: Volume, settings: Settings | None = None) -> Self:
        result = cls(volume.path, (volume.n_slices, *volume.image_shape), volume.spacing_mm, volume)
        result.settings = settings
        result._image_stamp = (
            settings and settings.image and settings.image.exists() and settings.image.stat().st_mtime_ns
        )
        return result

    @property
    def arrays(self) -> dict[str, Floats]:
        return self.prediction.arrays if self.prediction else {}

    @property
    def done(self) -> Flags:
        return self.prediction.done if self.prediction else np.zeros(self.shape[0], bool)

    @property
    def provenance(self) -> Provenance | None:
        return self.prediction.provenance if self.prediction else None

    @property
    def source(self) -> str:
        return self.provenance.source if self.provenance else self.path.name

    @property
    def content_id(self) -> str:
        made = self.provenance
        return self.volume.content_id if self.volume else (made.source_id or made.source_fingerprint) if made else ""

    @property
    def label(self) -> str:
        """Names the backbone, so that its merit is not taken for the method's."""
        if made := self.provenance:
            return f"{made.method_label}, {made.acceleration_text}{', MAPS MAY NOT HOLD' * bool(made.warnings)}"
        return f"{self.settings.method} on {self.settings.model.name}" if self.settings else ""

    @property
    def affine(self) -> Affine | None:
        return self.volume.affine if self.volume else self.provenance.affine if self.provenance else None

    def is_like(self, other: "OpenResult") -> bool:
        """Whether computing the other would give this."""
        return bool(
            self.volume
            and other.volume
            and self.volume.is_same_file(other.volume)
            and self.settings == other.settings
            and self._image_stamp == other._image_stamp
        )

    def holds(self, place: Place) -> bool:
        return (
            all(at < n for at, n in zip((place.index, place.row, place.column), self.shape, strict=True))
            and self.done[place.index]
        )

    def copy_to_save(self) -> Prediction:
        """It keeps its arrays if the reader moves on meanwhile."""
        return replace(self.finished(), arrays=dict(self.arrays))

    def finished(self) -> Prediction:
        if self.prediction is None or not self.done.all():
            raise UqreconError(f"{self.path.name}: some slices are not computed yet")
        return self.prediction

    def start(self, bright: float | None) -> None:
        volume, chosen = self.volume, self.settings
        assert volume is not None and chosen is not None
        predictor = model_for(chosen).start(
            volume, chosen.method, chosen.acceleration, chosen.mask, chosen.seed, image=chosen.image
        )
        self.bright, self._read_reference = bright or predictor.bright(), reference_reader(volume)
        self.predictor, self.prediction = predictor, predictor.blank()

    def record(self, index: int, maps: SliceMaps) -> None:
        assert self.prediction is not None and self.predictor is not None
        maps = {**maps, "reference": self._read_reference(index)} if self._read_reference else maps
        self._derive(index, maps, self.prediction.provenance.interval_level)
        self.prediction.provenance = self.predictor.provenance()
        self.prediction.record(index, maps)

    def score(self) -> None:
        n_coils = self.volume.n_coils if self.volume else MANY_COILS
        self._truth = Truth(self.arrays["reference"], n_coils) if "reference" in self.arrays else None
        scorer = self.scorer(range(self.shape[0]))
        self.curves, self.scores = scorer.curves(), scorer.metrics()

    def scorer(self, indices: Sequence[int]) -> Scorer:
        """Against the whole volume's peak and tissue."""
        scorer = Scorer(self._truth, with_contrasts=False)
        for index in indices:
            scorer.record(index, self.finished().at(index))
        return scorer

    def _derive(self, index: int, maps: SliceMaps, level: float) -> None:
        """The window may read at any moment, so it is handed whole dicts. Pending slices are NaN."""
        assert self.bright is not None
        percent, image = shown_maps(maps, self.bright, level), maps["reconstruction"]
        volumes = self.percent or {name: np.full(self.shape, np.nan, np.float32) for name in percent}
        for name, values in percent.items():
            volumes[name][index] = values
        errors = percent[leading_map(percent)][Tissue.of(image[None], bright=self.bright).in_slice(image)]
        self.percent, self.slice_levels[index] = volumes, errors.mean() if errors.size else 0


def computing(
    results: Sequence[OpenResult], visible: Callable[[], int], kept: "dict[int, SharedWork] | None" = None
) -> Iterator[int | None]:
    """Results of one scan, on one scale. Yields each slice that it finishes, nearest the visible one first."""
    for result in [result for result in results if not result.prediction]:
        try:
            result.start(next((other.bright for other in results if other.bright), None))
        except UqreconError as error:
            result.refusal = error
        yield None
    while waiting := {r.predictor: r for r in results if r.predictor and not (r.refusal or r.done.all())}:
        from napari_uqrecon.inference.predictor import fill  # a saved result needs no torch
        from napari_uqrecon.methods.shared import SharedWork

        pending = np.flatnonzero(~np.all([result.done for result in waiting.values()], axis=0))
        nearest = pending[np.abs(pending - visible()).argsort(kind="stable")].tolist()
        # The visible slice comes alone, and so soonest.
        size = 1 if nearest[0] == visible() else min(predictor.engine.batch_size for predictor in waiting)
        lacking = {one: result for one, result in waiting.items() if not result.done[nearest[0]]}
        batch = [index for index in nearest if not any(result.done[index] for result in lacking.values())][:size]
        shared = {batch[0]: (kept or {}).pop(batch[0], SharedWork())}
        refusals: dict[Predictor, UqreconError] = {}
        fill(lacking, batch, shared[batch[0]], refusals)
        for predictor, refusal in refusals.items():
            waiting[predictor].refusal = refusal
        if kept is not None and sum(work.n_bytes for work in (kept | shared).values()) <= MOST_KEPT_BYTES:
            kept |= shared
        yield from batch


def model_for(settings: Settings) -> "Model":
    card = settings.model / CARD_NAME
    return _cached_model(settings.model, settings.device, settings.precision, card.exists() and card.stat().st_mtime_ns)


@lru_cache(maxsize=3)
def _cached_model(folder: Path, device: str, precision: str, _changed_at: int) -> "Model":
    return load_model(folder, device, precision)
