"""See motion in a reconstruction, with a network that has learned its ghosts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_uqrecon.methods.base import Estimate, bounded
from napari_uqrecon.networks.error_network import TYPICAL_LOG_ERROR, ErrorNetwork
from napari_uqrecon.networks.inputs import Inputs

NETWORK = "motion"


@dataclass(frozen=True)
class Motion:
    log_odds: Tensor  # (item, 1, row, column) that the scan moved
    log_variance: Tensor  # of the error if it did

    def score(self, image: Tensor) -> Tensor:
        """(item,) mean log odds, in which the bright parts of the normalised `image` count most."""
        weights = (image + 0.7).clamp(0.1, 1)
        return (self.log_odds * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3))


def look_for_motion(network: ErrorNetwork, inputs: Inputs, estimate: Estimate) -> Motion:
    """It sees only the physical evidence, which means the same under every method."""
    assert estimate.evidence is not None
    evidence = estimate.evidence[:, : network.n_evidence]
    output = network(inputs.image, inputs.context, estimate.mean, torch.zeros_like(estimate.mean), evidence)
    return Motion(output[:, :1] - TYPICAL_LOG_ERROR, bounded(output[:, 1:]))
