"""One method on one volume: from its measurements to calibrated maps, and into a `Prediction`."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import xxhash

from napari_uqrecon.inference.card import MethodEntry, ModelCard
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.threads import map_slices, n_workers_for
from napari_uqrecon.io.arrays import Complexes, Floats, display_bright
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.prediction import Prediction, Provenance, SliceMaps, result_output, writing_result
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.matching import MatchedImage, match
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.zero_filled import zero_fill
from napari_uqrecon.trust.fit_check import Readings, hold_tissue
from napari_uqrecon.trust.maps import Calibrated
from napari_uqrecon.trust.quality import SliceSums, quality_of

# Variances are squares, and must stay inside float32's range.
DEVIATION_LIMITS = (1e-16, 1e16)


class SliceNotes(NamedTuple):
    """What is kept of a slice, for what is said of its volume."""

    readings: Readings
    raised_share: float
    sums: SliceSums | None


class Predictor:
    def __init__(
        self,
        volume: Volume,
        sampling: Sampling,
        card: ModelCard,
        entry: MethodEntry,
        engine: Engine,
        provenance: Provenance,
    ) -> None:
        self.volume, self.sampling, self.card = volume, sampling, card
        self.engine, self._provenance = engine, provenance
        level = provenance.interval_level
        scales = entry.calibration.scales(card.backbone.sees(sampling), level)
        self.calibrated = Calibrated(scales, entry.fit_ranges, entry.answers, level, entry.images)
        self.image: MatchedImage | None = None  # that was made elsewhere
        self._seen: dict[int, SliceNotes] = {}
        self.seconds = 0.0  # that its slices would have taken with no other method to share work with

    @property
    def n_parameters(self) -> int:
        return sum(p.numel() for network in self.engine.networks.by_name.values() for p in network.parameters())

    def provenance(self) -> Provenance:
        """With the fit check's findings on the slices that are done."""
        seen, calibrated = dict(sorted(self._seen.copy().items())), self.calibrated
        readings, is_whole = [notes.readings for notes in seen.values()], len(seen) == self.volume.n_slices
        changes: dict[str, object] = {
            "warnings": (*self._provenance.warnings, *calibrated.ranges.warnings(readings, self.volume.is_in_doubt)),
            "raised_share": float(np.mean([notes.raised_share for notes in seen.values()] or 0)),
            "widened_slices": tuple(index for index, notes in seen.items() if calibrated.ranges.widens(notes.readings)),
            "source_fingerprint": self.volume.fingerprint if is_whole else "",
        }
        if is_whole and calibrated.answers:
            sums = [notes.sums for notes in seen.values()]
            changes["quality"] = quality_of(sums, hold_tissue(readings), calibrated.answers, calibrated.level)
        return self._provenance.model_copy(update=changes)

    def check(self, images: Floats, origin: Path) -> None:
        """From now on, give the maps of this reconstruction in place of our own."""
        volume = self.volume
        indices = sorted({volume.n_slices * n // 8 for n in (2, 4, 5)})
        found = map_slices(lambda index: self.maps_of(self.measure(index))[0], indices)
        self.image = match(
            images,
            dict(zip(indices, found, strict=True)),
            volume.n_slices,
            self.sampling,
            volume.grid_shape,
            str(origin),
        )
        made, name = self._provenance, origin.name.encode(errors="replace").decode()
        changes = {"image": name, "image_id": xxhash.xxh3_64_hexdigest(images.tobytes())}
        self._provenance = made.model_copy(update=changes | {"notes": (*made.notes, self.image.note)})

    def bright(self) -> float:
        volume = self.volume
        return display_bright(
            lambda index: zero_fill(volume.read_kspace(index), self.sampling, volume.image_shape).image, volume.n_slices
        )

    def blank(self) -> Prediction:
        return Prediction(self.provenance(), self.sampling.mask, np.zeros(self.volume.n_slices, bool))

    def collect(self, prediction: Prediction | None = None) -> Prediction:
        prediction = prediction or self.blank()
        fill({self: prediction}, range(self.volume.n_slices))
        prediction.provenance = self.provenance()
        return prediction

    def save(self, path: Path) -> None:
        """Predict straight into a file, in memory that does not grow with the slices."""
        with result_output(path).writing() as draft, writing_result(draft / path.name, self.blank()) as prediction:
            self.collect(prediction)

    def kspaces(self, index: int) -> list[Complexes]:
        return self.card.backbone.read_around(self.volume.read_kspace, index, self.volume.n_slices)

    def measure(self, index: int, shared: SharedWork | None = None) -> Measurement:
        backbone, sampling, keeps_kspace = self.card.backbone, self.sampling, self.engine.method.reads_kspace
        measurement = (shared or SharedWork()).once(
            (index, backbone, sampling.measured.tobytes(), keeps_kspace),
            lambda: backbone.measure(self.kspaces(index), sampling, self.volume.image_shape, keeps_kspace),
        )
        low, high = DEVIATION_LIMITS
        if (deviation := measurement.deviation.item()) and not low <= deviation <= high:
            raise UqreconError(
                f"{self.volume.path}: intensities near {deviation:.0e} are past the limit of "
                f"{low:g} to {high:g}; scale the k-space"
            )
        return measurement

    def estimate(self, measurements: Sequence[Measurement], shared: SharedWork | None = None) -> list[Estimate]:
        try:
            return self.engine.estimate(measurements, self._provenance.precision != "float32", shared)
        except UqreconError as error:
            raise UqreconError(f"{self.volume.path}: {error}") from error

    def maps_of(
        self, measurement: Measurement, estimate: Estimate | None = None, index: int | None = None
    ) -> tuple[SliceMaps, SliceNotes]:
        """Of any one measurement of this scan, such as a slice with a lesion added. Nothing is recorded.

        Given its slice, they are those of the image that is checked, if there is one.
        """
        estimate = estimate or self.estimate([measurement])[0]
        readings = Readings.of(measurement, estimate.motion_odds)
        image_over = partial(self.image.over, index) if self.image and index is not None else None
        maps, sums = self.calibrated.maps(measurement, estimate, readings, image_over)
        remainder = maps.get("bias_noise_variance")
        raised_share = 0.0 if remainder is None or readings.is_empty else float((remainder == 0).mean())
        return maps, SliceNotes(readings, raised_share, sums)

    def predict(self, slices: Mapping[int, SharedWork]) -> list[SliceMaps]:
        """The maps of these slices, as one batch. The fit check takes note of them."""
        measurements, found = [self.measure(*pair) for pair in slices.items()], []
        estimates = self.estimate(measurements, next(iter(slices.values())))
        for index, measurement, estimate in zip(slices, measurements, estimates, strict=True):
            maps, self._seen[index] = self.maps_of(measurement, estimate, index)
            found.append(maps)
        return found


class Recorder(Protocol):
    """Takes finished slices, as a `Prediction` does."""

    def record(self, index: int, maps: SliceMaps) -> None: ...


def fill(
    recorders: Mapping[Predictor, Recorder],
    indices: Sequence[int],
    shared_for: Callable[[int], SharedWork] = lambda _: SharedWork(),
    refusals: dict[Predictor, UqreconError] | None = None,
) -> None:
    """Run methods on these slices of one volume, doing what they share once.

    Given `refusals`, a method that refuses is entered there, and the others go on.
    """
    batch_size = min(predictor.engine.batch_size for predictor in recorders)
    n_side_by_side = n_workers_for(len(indices)) if batch_size == 1 else 1

    def prepared(index: int) -> tuple[int, SharedWork]:
        shared = shared_for(index)
        for predictor in recorders:
            with suppress(UqreconError):  # it comes again, as that method's
                predictor.measure(index, shared)
        return index, shared

    def finished(slices: dict[int, SharedWork]) -> Iterator[tuple[Predictor, dict[int, SliceMaps], float]]:
        def clock() -> float:
            return time.perf_counter() + sum(shared.seconds_saved for shared in slices.values())

        for predictor in [predictor for predictor in recorders if predictor not in (refusals or ())]:
            start = clock()
            try:
                yield predictor, dict(zip(slices, predictor.predict(slices), strict=True)), clock() - start
            except UqreconError as error:
                if refusals is None:
                    raise
                refusals[predictor] = error

    if batch_size == 1:
        batches = map_slices(lambda index: list(finished({index: shared_for(index)})), indices)
    else:  # the next slices are read and transformed while the device runs
        ready = map_slices(prepared, indices)
        batches = (list(finished(batch)) for batch in iter(lambda: dict(islice(ready, batch_size)), {}))
    for batch in batches:
        for predictor, slices, seconds in batch:
            predictor.seconds += seconds / n_side_by_side
            for index, maps in slices.items():
                recorders[predictor].record(index, maps)
