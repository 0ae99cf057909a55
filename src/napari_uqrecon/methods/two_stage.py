"""Hu et al. 3.1 and 3.2: an ensemble, then a network that predicts the error of its frozen mean."""

from dataclasses import replace

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors, spread_of
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.reconstruction import reconstruct


def ensemble(networks: Networks, measurement: Measurement) -> Estimate:
    """The members' mean, and Hu's Eq. 9 as its variance. One member has no parameter variance."""
    members = networks.group("member")
    spread = networks.once("members", lambda: spread_of([reconstruct(member, measurement) for member in members]))
    variance = spread.variance / len(members)
    return replace(spread, variance=variance, parameter_variance=variance if len(members) > 1 else None)


def two_stage(networks: Networks, measurement: Measurement) -> Estimate:
    frozen = ensemble(networks, measurement)
    return replace(frozen, variance=log_errors(networks["error"], measurement, frozen)[0].exp())


METHODS = [Method("two-stage", "An ensemble, and a network that predicts its error", two_stage)]
