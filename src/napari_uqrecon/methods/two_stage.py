"""Hu et al. 3.1 and 3.2: an ensemble, then a network that predicts the error of its frozen mean."""

from dataclasses import replace

import torch

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors, mean_and_variance
from napari_uqrecon.networks.inputs import Inputs


def ensemble(networks: Networks, inputs: Inputs) -> Estimate:
    """The members' mean, and Hu's Eq. 9 as its variance. One member has no parameter variance."""
    outputs = [inputs.through(member) for member in networks.group("member")]
    images = [output[:, :1] for output in outputs]
    mean, between = mean_and_variance(images)
    variance = between / len(images)
    evidence = torch.stack([output[:, 1:] for output in outputs]).mean(dim=0)
    return Estimate(mean, variance, variance if len(images) > 1 else None, samples=images, evidence=evidence)


def two_stage(networks: Networks, inputs: Inputs) -> Estimate:
    frozen = ensemble(networks, inputs)
    return replace(frozen, variance=log_errors(networks["error"], inputs, frozen)[:, :1].exp())


METHODS = [Method("two-stage", "An ensemble, and a network that predicts its error", two_stage)]
