"""Hu et al. 3.3: students of the ensemble's mean and parameter variance, and the first one's own error."""

from dataclasses import replace

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors, single_image
from napari_uqrecon.networks.inputs import Inputs


def student_image(networks: Networks, inputs: Inputs) -> Estimate:
    return single_image(networks["student"], inputs)


def students(networks: Networks, inputs: Inputs) -> Estimate:
    image = student_image(networks, inputs)
    variance = log_errors(networks["student-spread"], inputs, image)[:, :1].exp()
    return replace(image, variance=variance, parameter_variance=variance)


def distilled(networks: Networks, inputs: Inputs) -> Estimate:
    frozen = students(networks, inputs)
    return replace(frozen, variance=log_errors(networks["student-error"], inputs, frozen)[:, :1].exp())


METHODS = [Method("distilled", "Fast students of the ensemble, and their error", distilled)]
