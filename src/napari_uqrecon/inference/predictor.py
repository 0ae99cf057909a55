"""One method on one volume: from its measurements to calibrated maps, and into a `Prediction`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
import xxhash

from napari_uqrecon.inference.card import MethodEntry, ModelCard
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.threads import MOST_WORKERS, map_slices, n_workers_for
from napari_uqrecon.io.arrays import Complexes, Floats, display_bright
from napari_uqrecon.io.errors import UqreconError, is_lack_of_memory
from napari_uqrecon.io.prediction import Prediction, Provenance, SliceMaps, result_output, writing_result
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.side_by_side import side_by_side
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.matching import MatchedImage, match
from napari_uqrecon.mri.measurement import CPU, Measurement
from napari_uqrecon.mri.zero_filled import zero_filled_image
from napari_uqrecon.trust.fit_check import hold_tissue
from napari_uqrecon.trust.maps import Calibrated, SliceNotes
from napari_uqrecon.trust.quality import quality_of

# Variances are squares, and must stay inside float32's range.
DEVIATION_LIMITS = (1e-16, 1e16)
GPU_WORKERS = 3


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
        found = map_slices(lambda index: self.maps_of(self.measure([index])), indices)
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
            lambda index: zero_filled_image(volume.read_kspace(index), self.sampling, volume.image_shape),
            volume.n_slices,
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

    def measure(
        self, indices: Sequence[int], shared: SharedWork | None = None, device: torch.device = CPU
    ) -> Measurement:
        backbone, sampling, keeps_kspace = self.card.backbone, self.sampling, self.engine.method.reads_kspace
        return (shared or SharedWork()).once(
            (*indices, backbone, sampling.measured.tobytes(), keeps_kspace, device),
            lambda: backbone.measure(
                side_by_side(self.kspaces, indices), sampling, self.volume.image_shape, keeps_kspace, device
            ),
        )

    def estimate(self, measurement: Measurement, shared: SharedWork | None = None) -> Estimate:
        low, high = DEVIATION_LIMITS
        try:
            if odd := [one for one in measurement.deviation.flatten().tolist() if one and not low <= one <= high]:
                raise UqreconError(
                    f"intensities near {odd[0]:.0e} are past the limit of {low:g} to {high:g}; scale the k-space"
                )
            return self.engine.estimate(measurement, self._provenance.precision != "float32", shared)
        except UqreconError as error:
            raise UqreconError(f"{self.volume.path}: {error}") from error

    def maps_of(self, measurement: Measurement, estimate: Estimate | None = None) -> SliceMaps:
        """Our own, of any one measurement of this scan, such as a slice with a lesion added. Nothing is recorded."""
        return self.calibrated.slices(measurement, estimate or self.estimate(measurement))[0].maps

    def predict(self, indices: Sequence[int], shared: SharedWork) -> list[SliceMaps]:
        """The maps of these slices, in batches that shrink until they fit the device. The fit check takes note."""
        engine, found = self.engine, list[SliceMaps]()
        while batch := indices[len(found) : len(found) + engine.batch_size]:
            try:
                measurement = self.measure(batch, shared, engine.preparing_device)
                overs = [partial(self.image.over, index) for index in batch] if self.image else None
                finished = self.calibrated.slices(measurement, self.estimate(measurement, shared), overs)
            except RuntimeError as error:
                if not is_lack_of_memory(error):
                    raise
                if len(batch) == 1:
                    advice = "" if engine.device.type == "cpu" else f" on {engine.device}; use the CPU"
                    raise UqreconError(f"{self.volume.path}: one slice does not fit in memory{advice}") from None
                engine.batch_size = len(batch) // 2
                shared.forget()
                continue
            self._seen |= {index: one.notes for index, one in zip(batch, finished, strict=True)}
            found += [one.maps for one in finished]
        return found


class Recorder(Protocol):
    """Takes finished slices, as a `Prediction` does."""

    def record(self, index: int, maps: SliceMaps) -> None: ...


def fill(
    recorders: Mapping[Predictor, Recorder],
    indices: Sequence[int],
    shared: SharedWork | None = None,
    refusals: dict[Predictor, UqreconError] | None = None,
) -> None:
    """Run methods on these slices of one volume, doing what they share once. `shared` keeps that work for later.

    Given `refusals`, a method that refuses is entered there, and the others go on.
    """
    size = min(predictor.engine.batch_size for predictor in recorders)
    batches = [indices[start : start + size] for start in range(0, len(indices), size)]
    # A GPU's next batches are read, and its last ones finished, while it runs.
    n_workers = min(n_workers_for(len(batches)), MOST_WORKERS if size == 1 else GPU_WORKERS)

    def finished(batch: Sequence[int]) -> Iterator[tuple[Predictor, dict[int, SliceMaps], float]]:
        work = shared or SharedWork()
        for predictor in [predictor for predictor in recorders if predictor not in (refusals or ())]:
            start = time.perf_counter() + work.seconds_saved
            try:
                slices = dict(zip(batch, predictor.predict(batch, work), strict=True))
                yield predictor, slices, time.perf_counter() + work.seconds_saved - start
            except UqreconError as error:
                if refusals is None:
                    raise
                refusals[predictor] = error

    for done in map_slices(lambda batch: list(finished(batch)), batches, n_workers):
        for predictor, slices, seconds in done:
            predictor.seconds += seconds / n_workers
            for index, maps in slices.items():
                recorders[predictor].record(index, maps)
