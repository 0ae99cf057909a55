"""From a method's raw estimate to the calibrated maps of a result."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_uqrecon.calibration.scales import Scales
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.networks.inputs import Normalisation


def half_widths(estimate: Estimate) -> tuple[Tensor, Tensor]:
    """The interval's raw reach below and above the reconstruction."""
    return estimate.half_widths or (estimate.variance.sqrt(),) * 2


def with_added_variance(estimate: Estimate, added: Tensor | float) -> Estimate:
    """With an independent error that the method knows nothing of."""
    variance = estimate.variance + added
    growth = (variance / estimate.variance.clamp(min=1e-20)).sqrt()
    widths = estimate.half_widths and (estimate.half_widths[0] * growth, estimate.half_widths[1] * growth)
    parameter = variance if estimate.parameter_role == "only" else estimate.parameter_variance
    return replace(estimate, variance=variance, parameter_variance=parameter, half_widths=widths)


def calibrated_maps(estimate: Estimate, scales: Scales, units: Normalisation) -> dict[str, Tensor]:
    """Maps in the file's units, named as in `Prediction`."""
    reconstruction = estimate.mean * units.deviation + units.mean
    below, above = half_widths(estimate)
    reach, squared_unit = scales.interval * units.deviation, units.deviation**2
    total = estimate.variance * (scales.variance * squared_unit)
    maps = {
        "reconstruction": reconstruction,
        "expected_error": estimate.variance.sqrt() * (scales.error * units.deviation),
        "total_variance": total,
        "lower": reconstruction - reach * below,
        "upper": reconstruction + reach * above,
    }
    if estimate.parameter_variance is None:
        return maps
    scale = 1.0 if estimate.parameter_role == "beside" else scales.variance
    parameter = maps["parameter_variance"] = estimate.parameter_variance * (scale * squared_unit)
    if estimate.parameter_role != "only":
        # Raised, so that the parts are never negative and always sum to the total.
        maps["total_variance"] = torch.maximum(total, parameter)
        maps["bias_noise_variance"] = maps["total_variance"] - parameter
    return maps
