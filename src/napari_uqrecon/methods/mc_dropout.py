"""Gal and Ghahramani: the spread of one network's samples, with dropout left on."""

from dataclasses import replace
from functools import partial

from napari_uqrecon.methods.base import Estimate, Method, Networks, spread_of
from napari_uqrecon.mri.measurement import Measurement

RATES = {"mc-dropout-0.1": 0.1, "mc-dropout-0.2": 0.2}


def mc_dropout(name: str, networks: Networks, measurement: Measurement) -> Estimate:
    spread = spread_of(networks.dropout_samples(name, measurement))
    return replace(spread, parameter_variance=spread.variance, parameter_role="only")


METHODS = [
    Method(name, f"The spread of dropout samples at rate {rate}", partial(mc_dropout, name))
    for name, rate in RATES.items()
]
