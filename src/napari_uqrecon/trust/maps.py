"""From a method's raw estimate to the calibrated maps of a result."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.map_kinds import KINDS
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.trust.fit_check import FitRanges, Readings
from napari_uqrecon.trust.scales import Scales


def calibrated_maps(
    measurement: Measurement, estimate: Estimate, readings: Readings, scales: Scales, ranges: FitRanges
) -> dict[str, Floats]:
    """One slice's (row, column) maps in the file's units, widened where the fit check calls for it."""
    widened = scales.widened(ranges.widening(readings))
    if spike := measurement.spike.item():
        estimate = _with_added_variance(estimate, spike**2 / widened.variance)
    if estimate.motion and ranges.sees_motion(readings):
        # That network gives the error itself, which the method's own scale must not multiply.
        wanted = estimate.motion[1] / scales.error**2
        estimate = _with_added_variance(estimate, (wanted - estimate.variance).clamp(min=0))
    deviation = measurement.deviation.item()
    maps = scaled_maps(estimate, widened, (measurement.mean * measurement.gain).item())
    stacked = torch.cat([values * deviation ** KINDS[name].power for name, values in maps.items()])
    return dict(zip(maps, stacked[:, 0].cpu().numpy(), strict=True)) | {"zero_filled": measurement.zero_filled[0]}


def scaled_maps(estimate: Estimate, scales: Scales, mean: float) -> dict[str, Tensor]:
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


def _with_added_variance(estimate: Estimate, added: Tensor | float) -> Estimate:
    """With an independent error that the method knows nothing of."""
    variance = estimate.variance + added
    growth = (variance / estimate.variance.clamp(min=1e-20)).sqrt()
    widths = estimate.half_widths and (estimate.half_widths[0] * growth, estimate.half_widths[1] * growth)
    parameter = variance if estimate.parameter_role == "only" else estimate.parameter_variance
    return replace(estimate, variance=variance, parameter_variance=parameter, half_widths=widths)
