"""James and James, Algorithm 1: trained members, each fine-tuned together with a new variance network."""

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.networks.inputs import Inputs


def joined(base: nn.Module, variance: nn.Module, inputs: Inputs) -> Tensor:
    """The two networks as one with a mean channel and a log-variance channel."""
    output = inputs.through(base)
    return torch.cat([output[:, :1], inputs.through(variance)[:, :1], output[:, 1:]], dim=1)


def multi_task(networks: Networks, inputs: Inputs) -> Estimate:
    pairs = zip(networks.group("multi-task"), networks.group("multi-task-variance"), strict=True)
    return gaussian_mixture([joined(base, variance, inputs) for base, variance in pairs])


METHODS = [Method("multi-task", "Members fine-tuned together with variance networks", multi_task)]
