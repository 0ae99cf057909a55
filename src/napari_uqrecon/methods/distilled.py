"""Hu et al. 3.3: students of the ensemble's mean and parameter variance, and the first one's own error.

One network has a head for the error and a head for the parameter variance.
"""

from dataclasses import replace

from napari_uqrecon.methods.base import Estimate, Method, Networks, log_errors, single_image
from napari_uqrecon.mri.measurement import Measurement


def student_image(networks: Networks, measurement: Measurement) -> Estimate:
    return networks.once("student", lambda: single_image(networks["student"], measurement))


def distilled(networks: Networks, measurement: Measurement) -> Estimate:
    frozen = student_image(networks, measurement)
    error, spread = log_errors(networks["student-error"], measurement, frozen)
    return replace(frozen, variance=error.exp(), parameter_variance=spread.exp())


METHODS = [Method("distilled", "Fast students of the ensemble, and their error", distilled)]
