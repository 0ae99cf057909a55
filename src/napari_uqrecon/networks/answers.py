"""One network's answers to a reader's questions about a reconstruction, before calibration."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from napari_uqrecon.io.contrast import DIAMETERS
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.measurement import LEAST_LEVEL, Measurement
from napari_uqrecon.networks.error_network import TYPICAL_LOG_ERROR
from napari_uqrecon.networks.reconstruction import Reconstruction

NETWORK = "answers"
N_OUTPUTS = 3 + len(DIAMETERS)
REACH_LEVEL = 0.9  # the share of contrasts that a raw reach is trained to hold
TYPICAL_SURVIVAL, TYPICAL_LOG_REACH, TYPICAL_LOG_NOISE_SHARE = 0.6, -2.5, -1.5
MOST_LOG = 8.0


@dataclass(frozen=True, eq=False)
class Answers(Batched):
    """Each is (item, 1, row, column), in normalised units."""

    survival: Tensor
    log_noise_variance: Tensor
    log_squared_error: Tensor  # its mean, which a sum over the image needs; the error networks give a typical one
    log_reaches: Tensor  # (item, diameter, row, column) of a contrast's error


def answer(network: nn.Module, measurement: Measurement, reconstruction: Reconstruction) -> Answers:
    """It sees no learned features, so it serves every reconstructor that gives much the same image."""
    image = reconstruction.image
    mask_facts = {"sampled_detail": measurement.sampled_detail.expand(-1, -1, *image.shape[2:])}
    output = network(measurement, replace(reconstruction, features=mask_facts), torch.zeros_like(image))
    survival, noise, error, reaches = (output - TYPICAL_LOG_ERROR).clamp(max=MOST_LOG).tensor_split((1, 2, 3), dim=1)
    return Answers(
        TYPICAL_SURVIVAL + survival / 4,
        noise + 2 * (measurement.noise + LEAST_LEVEL).log() + TYPICAL_LOG_NOISE_SHARE,
        error + TYPICAL_LOG_ERROR,
        reaches + TYPICAL_LOG_REACH,
    )
