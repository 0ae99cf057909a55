"""From a method's raw estimate to the calibrated maps of a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.contrast import REACHES
from napari_uqrecon.io.map_kinds import KINDS
from napari_uqrecon.io.side_by_side import side_by_side
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.measurement import ABSENT, Measurement
from napari_uqrecon.trust.fit_check import FitRanges, Readings
from napari_uqrecon.trust.lost_signal import lost_signal
from napari_uqrecon.trust.outside_image import checked_maps
from napari_uqrecon.trust.quality import SliceSums
from napari_uqrecon.trust.scales import AnswerScales, ImageScales, Scales
from napari_uqrecon.trust.tissue import Tissue

MOST_SURVIVAL = 1.1  # a network may sharpen a lesion past its true contrast
ImageOver = Callable[[Floats, Floats], Floats]  # lays an image that was made elsewhere over ours and the zero-filled


class SliceNotes(NamedTuple):
    """What is kept of a slice, for what is said of its volume."""

    readings: Readings
    raised_share: float
    sums: SliceSums | None


class FinishedSlice(NamedTuple):
    maps: dict[str, Floats]  # (row, column) in the file's units and the stored orientation
    notes: SliceNotes


@dataclass(frozen=True)
class Calibrated:
    """One method's stored calibration, for one mask and level."""

    scales: Scales
    ranges: FitRanges
    answers: AnswerScales | None
    level: float
    for_images: ImageScales

    def slices(
        self, measurement: Measurement, raw: Estimate, overs: Sequence[ImageOver] | None = None
    ) -> list[FinishedSlice]:
        """A batch's maps, which come from the device in one piece. With `overs`, they are another image's."""
        measurement = measurement.without_coils().map(lambda tensor: tensor.to(raw.mean.device))
        magnitude, error = raw.mean + measurement.mean * measurement.gain, raw.variance.sqrt() * self.scales.error
        lost = lost_signal(magnitude, error, measurement.steepness)
        maps = self._widened_maps(measurement, raw, lost.error) | {"image": measurement.image}
        stacked = measurement.as_stored(torch.cat(list(maps.values()), dim=1)).contiguous().cpu()
        levels = replace(measurement, image=ABSENT, steepness=ABSENT).map(Tensor.cpu)
        odds = raw.motion[0].tolist() if raw.motion else [None] * len(stacked)
        areas = lost.area.tolist()

        def finished(item: int) -> FinishedSlice:
            *planes, image = stacked[item]
            one = replace(levels.item(item), image=measurement.as_stored(image)[None, None])
            found = {name: plane.numpy() for name, plane in zip(maps, planes, strict=False)}
            readings = Readings.of(one, odds[item], areas[item])
            return self._finished(one, found, readings, overs[item] if overs else None)

        return side_by_side(finished, range(len(stacked)))

    def _widened_maps(self, measurement: Measurement, raw: Estimate, lost: Tensor) -> dict[str, Tensor]:
        """In normalised units, and widened where the fit check calls for it."""
        assert measurement.sampling is not None
        widening = self.ranges.widening(measurement.sampling.effective_acceleration)
        scales = self.scales.widened(widening)
        added = measurement.spike.square() / scales.variance
        if self.ranges.counts_lost_signal:
            added = added + (lost / scales.error).square()
        if raw.motion:
            # That network gives the error itself, which the method's own scale must not multiply.
            share, wanted = self.ranges.motion_share(raw.motion[0]), raw.motion[1] / self.scales.error**2
            added = added + share.view(-1, 1, 1, 1) * (wanted - raw.variance - added).clamp(min=0)
        estimate = _with_added_variance(raw, added)
        maps = scaled_maps(estimate, scales, measurement.mean * measurement.gain)
        if self.answers and raw.answers:
            growth = widening**2 * estimate.variance / raw.variance.clamp(min=1e-20)
            maps |= self._answer_maps(self.answers, raw, maps, growth)
        return maps

    def _finished(
        self, measurement: Measurement, found: dict[str, Floats], readings: Readings, over: ImageOver | None
    ) -> FinishedSlice:
        deviation, zero_filled = (
            measurement.deviation.item(),
            measurement.as_stored(measurement.zero_filled)[0, 0].numpy(),
        )
        if over:
            assert measurement.sampling is not None
            theirs = over(found["reconstruction"] * np.float32(deviation), zero_filled)
            unit = np.float32(deviation or np.inf)
            found = checked_maps(found, theirs / unit, zero_filled / unit, self.for_images, measurement.sampling)
        squared_error, image, sums = found.pop("squared_error", None), found["reconstruction"], None
        if squared_error is not None and deviation:
            tissue = Tissue.of(image[None], measurement.n_coils).in_slice(image)
            sums = SliceSums.of(image, squared_error, found.get("survival"), tissue, deviation)
        remainder = found.get("bias_noise_variance")
        raised_share = 0.0 if remainder is None or readings.is_empty else float((remainder == 0).mean())
        for name, values in found.items():
            values *= np.float32(deviation ** KINDS[name].power if deviation else 0)
        return FinishedSlice(found | {"zero_filled": zero_filled}, SliceNotes(readings, raised_share, sums))

    def _answer_maps(
        self, scales: AnswerScales, raw: Estimate, maps: dict[str, Tensor], growth: Tensor
    ) -> dict[str, Tensor]:
        """`growth` is how far the fit check has raised the variance. None of that is noise."""
        assert raw.answers is not None
        reaches = (raw.answers.log_reaches.exp() * growth.sqrt()).split(1, dim=1)
        found = {
            "survival": (raw.answers.survival + scales.survival_offset).clamp(0, MOST_SURVIVAL),
            "squared_error": raw.answers.log_squared_error.exp() * growth,
        }
        for name, reach, factor in zip(REACHES.values(), reaches, scales.reach_factors(self.level), strict=True):
            found[name] = reach * factor
        if raw.parameter_role != "only" and not raw.half_widths:  # one network alone has no parameter part
            both = found["bias_noise_variance"] = maps.get("bias_noise_variance", maps["total_variance"])
            found["noise_variance"] = torch.minimum(raw.answers.log_noise_variance.exp() * scales.noise, both)
            found["bias_variance"] = both - found["noise_variance"]
        return found


def scaled_maps(estimate: Estimate, scales: Scales, mean: Tensor) -> dict[str, Tensor]:
    """Named as in the table of kinds. They are in normalised units, but with the `mean` put back."""
    reconstruction, (below, above) = estimate.mean + mean, half_widths(estimate)
    total = estimate.variance * scales.variance
    maps = {
        "reconstruction": reconstruction,
        "expected_error": estimate.variance.sqrt() * scales.error,
        "total_variance": total,
        "lower": reconstruction - scales.interval * below,
        "upper": reconstruction + scales.interval * above,
    }
    if estimate.parameter_variance is None:
        return maps
    scale = 1.0 if estimate.parameter_role == "beside" else scales.variance
    parameter = maps["parameter_variance"] = estimate.parameter_variance * scale
    if estimate.parameter_role != "only":
        # Raised, so that the parts are never negative and always sum to the total.
        maps["total_variance"] = torch.maximum(total, parameter)
        maps["bias_noise_variance"] = maps["total_variance"] - parameter
    return maps


def half_widths(estimate: Estimate) -> tuple[Tensor, Tensor]:
    """The interval's raw reach below and above the reconstruction."""
    return estimate.half_widths or (estimate.variance.sqrt(),) * 2


def _with_added_variance(estimate: Estimate, added: Tensor) -> Estimate:
    """With an independent error that the method knows nothing of."""
    variance = estimate.variance + added
    growth = (variance / estimate.variance.clamp(min=1e-20)).sqrt()
    widths = estimate.half_widths and (estimate.half_widths[0] * growth, estimate.half_widths[1] * growth)
    parameter = variance if estimate.parameter_role == "only" else estimate.parameter_variance
    return replace(estimate, variance=variance, parameter_variance=parameter, half_widths=widths)
