"""Kendall and Gal: dropout samples of a network with a mean and a log-variance head."""

from napari_uqrecon.methods.base import Estimate, Method, Networks, gaussian_mixture
from napari_uqrecon.mri.measurement import Measurement


def kendall_gal(networks: Networks, measurement: Measurement) -> Estimate:
    return gaussian_mixture(networks.dropout_samples("kendall-gal", measurement))


METHODS = [Method("kendall-gal", "Dropout samples of a mean-and-variance network", kendall_gal)]
