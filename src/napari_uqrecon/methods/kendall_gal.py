"""Kendall and Gal: dropout samples of a network with a mean and a log-variance head."""

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.networks.inputs import Inputs


def kendall_gal(networks: Networks, inputs: Inputs) -> Estimate:
    return gaussian_mixture(networks.dropout_samples("kendall-gal", inputs))


METHODS = [Method("kendall-gal", "Dropout samples of a mean-and-variance network", kendall_gal)]
