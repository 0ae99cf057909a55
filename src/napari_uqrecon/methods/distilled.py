"""Hu et al. 3.3: students of the ensemble's mean and parameter variance, and the first one's own error.

One network has a head for the error and a head for the parameter variance.
"""

from dataclasses import replace

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors, single_image
from napari_uqrecon.networks.inputs import Inputs


def student_image(networks: Networks, inputs: Inputs) -> Estimate:
    return single_image(networks["student"], inputs)


def distilled(networks: Networks, inputs: Inputs) -> Estimate:
    frozen = student_image(networks, inputs)
    variances = log_errors(networks["student-error"], inputs, frozen)[:, :2].exp()
    return replace(frozen, variance=variances[:, :1], parameter_variance=variances[:, 1:])


METHODS = [Method("distilled", "Fast students of the ensemble, and their error", distilled)]
