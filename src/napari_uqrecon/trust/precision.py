"""Decide whether reduced precision changes anything that a reader would see."""

import numpy as np
from torch import Tensor

from napari_uqrecon.methods.base import Estimate

# Mean squared error (0.05 dB), mean expected error and mean parameter variance.
TOLERANCES = np.array([10**0.005 - 1, 0.02, 0.05])


def agree(exact: Estimate, reduced: Estimate, target: Tensor) -> bool:
    """Whether two estimates of one slice are within the tolerances."""
    wanted, found = _summary(exact, target), _summary(reduced, target)
    return bool((np.abs(found - wanted) <= TOLERANCES * wanted).all())


def _summary(estimate: Estimate, target: Tensor) -> np.ndarray:
    parameter = estimate.variance if estimate.parameter_variance is None else estimate.parameter_variance
    maps = ((estimate.mean - target.to(estimate.mean.device)).square(), estimate.variance.sqrt(), parameter)
    return np.array([values.mean().item() for values in maps])
