"""James and James, Algorithm 1: trained members, each fine-tuned together with a new variance network."""

from dataclasses import replace

from torch import nn

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.reconstruction import Reconstruction, reconstruct


def joined(base: nn.Module, variance: nn.Module, measurement: Measurement) -> Reconstruction:
    """The two networks as one with a variance head."""
    return replace(reconstruct(base, measurement), log_variance=reconstruct(variance, measurement).image)


def multi_task(networks: Networks, measurement: Measurement) -> Estimate:
    pairs = zip(networks.group("multi-task"), networks.group("multi-task-variance"), strict=True)
    return gaussian_mixture([joined(base, variance, measurement) for base, variance in pairs])


METHODS = [Method("multi-task", "Members fine-tuned together with variance networks", multi_task)]
