"""Lower and upper bounds around the ensemble's frozen mean."""

from dataclasses import replace
from statistics import NormalDist

from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors
from napari_uqrecon.methods.two_stage import ensemble
from napari_uqrecon.networks.inputs import Inputs

TAIL = 0.05  # the share of pixels that each bound is trained to leave out
TAIL_DEVIATIONS = NormalDist().inv_cdf(1 - TAIL)


def bound_distances(network: nn.Module, inputs: Inputs, frozen: Estimate) -> tuple[Tensor, Tensor]:
    """How far below and above the reconstruction the bounds lie."""
    distances = (log_errors(network, inputs, frozen) / 2).exp()
    return distances[:, :1], distances[:, 1:2]


def quantile(networks: Networks, inputs: Inputs) -> Estimate:
    frozen = ensemble(networks, inputs)
    below, above = bound_distances(networks["quantile"], inputs, frozen)
    deviation = (below + above) / (2 * TAIL_DEVIATIONS)
    return replace(frozen, variance=deviation.square(), parameter_variance=None, half_widths=(below, above))


METHODS = [Method("quantile", "Learned lower and upper bounds on the ensemble's image", quantile)]
