"""See motion in a reconstruction, with a network that has learned its ghosts."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import bounded
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.error_network import TYPICAL_LOG_ERROR
from napari_uqrecon.networks.reconstruction import Reconstruction

NETWORK = "motion"


@dataclass(frozen=True, eq=False)
class Motion(Batched):
    log_odds: Tensor  # (item, 1, row, column) that the scan moved
    log_variance: Tensor  # of the error if it did

    def score(self, image: Tensor) -> Tensor:
        """(item,) mean log odds, in which the bright parts of the normalised `image` count most."""
        weights = (image + 0.7).clamp(0.1, 1)
        return (self.log_odds * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3))


def look_for_motion(network: nn.Module, measurement: Measurement, reconstruction: Reconstruction) -> Motion:
    """It sees no learned features, which would mean something else under each method."""
    output = network(measurement, replace(reconstruction, features={}), torch.zeros_like(reconstruction.image))
    log_odds, log_variance = output.split(1, dim=1)
    return Motion(log_odds - TYPICAL_LOG_ERROR, bounded(log_variance))
