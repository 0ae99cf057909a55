"""Lakshminarayanan et al.: a mixture of mean-and-variance networks."""

from functools import partial

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.networks.inputs import Inputs

SUMMARIES = {
    "deep-ensemble": "An ensemble of mean-and-variance networks",
    "deep-ensemble-at": "An adversarially trained ensemble of mean-and-variance networks",
}


def deep_ensemble(name: str, networks: Networks, inputs: Inputs) -> Estimate:
    return gaussian_mixture([inputs.through(member) for member in networks.group(name)])


METHODS = [Method(name, summary, partial(deep_ensemble, name)) for name, summary in SUMMARIES.items()]
