"""Lakshminarayanan et al.: a mixture of mean-and-variance networks."""

from functools import partial

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.reconstruction import reconstruct

SUMMARIES = {
    "deep-ensemble": "An ensemble of mean-and-variance networks",
    "deep-ensemble-at": "An adversarially trained ensemble of mean-and-variance networks",
}


def deep_ensemble(name: str, networks: Networks, measurement: Measurement) -> Estimate:
    return gaussian_mixture([reconstruct(member, measurement) for member in networks.group(name)])


METHODS = [Method(name, summary, partial(deep_ensemble, name)) for name, summary in SUMMARIES.items()]
