"""Lower and upper bounds around the ensemble's frozen mean."""

from dataclasses import replace
from statistics import NormalDist

from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors
from napari_uqrecon.methods.two_stage import ensemble
from napari_uqrecon.mri.measurement import Measurement

TAIL = 0.05  # the share of pixels that each bound is trained to leave out
TAIL_DEVIATIONS = NormalDist().inv_cdf(1 - TAIL)


def bound_distances(network: nn.Module, measurement: Measurement, frozen: Estimate) -> tuple[Tensor, Tensor]:
    """How far below and above the reconstruction the bounds lie."""
    below, above = log_errors(network, measurement, frozen)
    return (below / 2).exp(), (above / 2).exp()


def quantile(networks: Networks, measurement: Measurement) -> Estimate:
    frozen = ensemble(networks, measurement)
    below, above = bound_distances(networks["quantile"], measurement, frozen)
    deviation = (below + above) / (2 * TAIL_DEVIATIONS)
    return replace(frozen, variance=deviation.square(), parameter_variance=None, half_widths=(below, above))


METHODS = [Method("quantile", "Learned lower and upper bounds on the ensemble's image", quantile)]
