"""Gal and Ghahramani: the spread of one network's samples, with dropout left on."""

from functools import partial

import torch

from napari_uqrecon.methods.base import Estimate, Method, Networks, mean_and_variance
from napari_uqrecon.networks.inputs import Inputs

RATES = {"mc-dropout-0.1": 0.1, "mc-dropout-0.2": 0.2}


def mc_dropout(name: str, networks: Networks, inputs: Inputs) -> Estimate:
    outputs = networks.dropout_samples(name, inputs)
    images = [output[:, :1] for output in outputs]
    mean, variance = mean_and_variance(images)
    evidence = torch.stack([output[:, 1:] for output in outputs]).mean(dim=0)
    return Estimate(mean, variance, variance, "only", samples=images, evidence=evidence)


METHODS = [
    Method(name, f"The spread of dropout samples at rate {rate}", partial(mc_dropout, name))
    for name, rate in RATES.items()
]
