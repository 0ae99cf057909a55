"""One prediction of one volume, slice by slice. The API, the commands and the viewer all run this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from napari_uqrecon.calibration.fit_check import Signs
from napari_uqrecon.calibration.maps import calibrated_maps, with_added_variance
from napari_uqrecon.inference.card import MethodEntry, ModelCard
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.preparation import KspaceAt, PreparedSlice, around, prepare
from napari_uqrecon.inference.threads import map_slices
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.prediction import Prediction, Provenance, write_result
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.methods.base import Estimate

# Variances are squares, and must stay inside float32's range.
DEVIATION_LIMITS = (1e-16, 1e16)


@dataclass(frozen=True)
class SliceResult:
    maps: dict[str, Floats]  # (row, column), named as in `Prediction`
    signs: Signs
    raised_share: float
    _estimate: Estimate
    _prepared: PreparedSlice

    def samples(self) -> list[Floats]:
        """Each member's or dropout sample's (row, column) image. Empty for a method that has one image."""
        units = self._prepared.units
        return [(image[0, 0] * units.deviation + units.mean).cpu().numpy() for image in self._estimate.samples]


class Run:
    def __init__(
        self, volume: Volume, sampling: Sampling, card: ModelCard, engine: Engine, provenance: Provenance
    ) -> None:
        self.volume, self.sampling, self.card = volume, sampling, card
        self.engine, self._provenance = engine, provenance
        self._entry: MethodEntry = card.methods[provenance.method]
        self._scales = self._entry.calibration.scales(sampling, provenance.interval_level)
        self._seen: dict[int, tuple[Signs, float]] = {}

    @property
    def n_parameters(self) -> int:
        return sum(p.numel() for network in self.engine.networks.by_name.values() for p in network.parameters())

    def provenance(self) -> Provenance:
        """With the fit check's findings on the slices that are done."""
        seen = [found for _, found in sorted(self._seen.copy().items())]
        found = self._entry.fit_ranges.warnings([signs for signs, _ in seen])
        raised_share = float(np.mean([share for _, share in seen] or 0))
        warnings = (*self._provenance.warnings, *found)
        return self._provenance.model_copy(update={"warnings": warnings, "raised_share": raised_share})

    def kspace_around(self, index: int) -> KspaceAt:
        return around(self.volume.read_kspace, index, self.volume.n_slices)

    def predict_slice(self, index: int) -> SliceResult:
        return self._record(index, self.predict_kspace(self.kspace_around(index)))

    def predict_kspace(self, kspace_at: KspaceAt) -> SliceResult:
        """Any k-space of the volume's shape, such as a slice with a lesion added. It is not recorded."""
        return self._finish([self._prepare(kspace_at)])[0]

    def __iter__(self) -> Iterator[SliceResult]:
        """Every slice in order. For a GPU, the next ones are read and transformed while the networks run."""
        n_slices = self.volume.n_slices
        if self.engine.batch_size == 1:
            yield from map_slices(self.predict_slice, n_slices)
            return
        prepared, done = map_slices(lambda index: self._prepare(self.kspace_around(index)), n_slices), 0
        while batch := list(islice(prepared, self.engine.batch_size)):
            for result in self._finish(batch):
                yield self._record(done, result)
                done += 1

    def collect(self) -> Prediction:
        arrays: dict[str, Floats] = {}
        for index, result in enumerate(self):
            for name, values in result.maps.items():
                if name not in arrays:
                    arrays[name] = np.empty((self.volume.n_slices, *values.shape), np.float32)
                arrays[name][index] = values
        return Prediction(self.provenance(), self.sampling.mask, **arrays)

    def save(self, path: Path) -> None:
        """Predict straight into a file, in memory that does not grow with the slices."""
        slices = (result.maps for result in self)
        write_result(path, slices, self.volume.n_slices, self.sampling.mask, self.provenance)

    def _prepare(self, kspace_at: KspaceAt) -> PreparedSlice:
        prepared = prepare(self.card.backbone, kspace_at, self.sampling, self.volume.image_shape)
        low, high = DEVIATION_LIMITS
        if prepared.units.deviation and not low <= prepared.units.deviation <= high:
            raise UqreconError(
                f"{self.volume.path}: intensities near {prepared.units.deviation:.0e} are past the limit of "
                f"{low:g} to {high:g}; scale the k-space"
            )
        return prepared

    def _finish(self, batch: Sequence[PreparedSlice]) -> list[SliceResult]:
        reduced = self._provenance.precision != "float32"
        try:
            estimates = self.engine.estimate([prepared.inputs for prepared in batch], reduced)
        except UqreconError as error:
            raise UqreconError(f"{self.volume.path}: {error}") from error
        return [self._calibrated(*pair) for pair in zip(batch, estimates, strict=True)]

    def _calibrated(self, prepared: PreparedSlice, estimate: Estimate) -> SliceResult:
        signs, ranges = Signs.of(prepared.zero_filled, estimate.motion_odds), self._entry.fit_ranges
        scales = self._scales.widened(ranges.widening(signs))
        if spike := prepared.zero_filled.spike_level / prepared.units.divisor:
            estimate = with_added_variance(estimate, spike**2 / scales.variance)
        if estimate.motion and ranges.sees_motion(signs):
            estimate = with_added_variance(estimate, (estimate.motion[1] - estimate.variance).clamp(min=0))
        tensors = calibrated_maps(estimate, scales, prepared.units)
        maps = dict(zip(tensors, torch.cat(list(tensors.values()))[:, 0].cpu().numpy(), strict=True))
        remainder = maps.get("bias_noise_variance")
        raised_share = 0.0 if remainder is None or signs.is_empty else float((remainder == 0).mean())
        return SliceResult(maps | {"zero_filled": prepared.zero_filled.image}, signs, raised_share, estimate, prepared)

    def _record(self, index: int, result: SliceResult) -> SliceResult:
        self._seen[index] = (result.signs, result.raised_share)
        return result
