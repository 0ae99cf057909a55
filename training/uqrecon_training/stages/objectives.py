"""What each kind of network minimises on a batch. The MRI and the regression experiments share these."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, log_errors
from napari_uqrecon.methods.multi_task import joined
from napari_uqrecon.methods.quantile import TAIL, bound_distances
from napari_uqrecon.networks.reconstruction import Reconstruction, reconstruct
from uqrecon_training.data.example import Example
from uqrecon_training.stages import losses

TYPICAL_OWN_LOG_ERROR = -2.5
ADVERSARIAL_STEP = 0.01  # of the input's range, as in Lakshminarayanan et al.


Loss = Callable[[Tensor, Tensor], Tensor]
Objective = Callable[[Sequence[nn.Module], Example], Tensor]


def reconstruction(loss: Loss, networks: Sequence[nn.Module], batch: Example, own_error: float = 0.0) -> Tensor:
    output = reconstruct(networks[0], batch.measurement)
    return loss(output.image, batch.target) + _own_error(own_error, output, batch.target)


def likelihood(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    return _nll(reconstruct(networks[0], batch.measurement), batch.target)


def adversarial_likelihood(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    """The likelihood of the input, and of its fast-gradient-sign neighbour."""
    name = "coil_images" if batch.measurement.coil_images.ndim else "image"

    def loss_with(signal: Any) -> Tensor:
        return likelihood(networks, replace(batch, measurement=replace(batch.measurement, **{name: signal})))

    signal = getattr(batch.measurement, name).detach().requires_grad_()
    clean = loss_with(signal)
    (gradient,) = torch.autograd.grad(clean, signal, retain_graph=True)
    signal = signal.detach()
    extent = signal.abs().std() if signal.is_complex() else signal.max() - signal.min()
    return (clean + loss_with(signal + ADVERSARIAL_STEP * extent * gradient.sgn())) / 2


def joint_likelihood(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    return _nll(joined(networks[0], networks[1], batch.measurement), batch.target)


def absolute_error(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    frozen = batch.frozen[0]
    return _error_loss(log_errors(networks[0], batch.measurement, frozen)[0], frozen, batch.target)


def residual_likelihood(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    """Hu 4.1: a variance network on the Gaussian likelihood of a frozen mean."""
    return losses.gaussian_nll(batch.frozen[0].mean, reconstruct(networks[0], batch.measurement).image, batch.target)


def ensemble_mean(loss: Loss, networks: Sequence[nn.Module], batch: Example, own_error: float = 0.0) -> Tensor:
    output = reconstruct(networks[0], batch.measurement)
    return loss(output.image, batch.frozen[0].mean) + _own_error(own_error, output, batch.target)


def error_and_spread(spread_weight: float, networks: Sequence[nn.Module], batch: Example) -> Tensor:
    """The frozen student's error, and Hu's Eq. 9 of the ensemble.

    NMSE alone has no gradient once a prediction has sunk far under Eq. 9's tiny target, and it then stays near 0.
    """
    student, spread = batch.frozen[0], batch.frozen[1].variance
    log_error, log_spread = log_errors(networks[0], batch.measurement, student)
    spread_loss = losses.nmse(log_spread.exp(), spread) + losses.relative_deviance(log_spread, spread)
    return _error_loss(log_error, student, batch.target) + spread_weight * spread_loss


def bounds(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    frozen = batch.frozen[0]
    below, above = bound_distances(networks[0], batch.measurement, frozen)
    error = batch.target - frozen.mean
    loss = losses.pinball(-below, error, TAIL) + losses.pinball(above, error, 1 - TAIL)
    return loss / (error.abs().mean() + 1e-3)


def _nll(output: Reconstruction, target: Tensor) -> Tensor:
    return losses.gaussian_nll(output.image, output.heads[1], target)


def _error_loss(log_error: Tensor, frozen: Estimate, target: Tensor) -> Tensor:
    """Hu 4.2.2: the root of the predicted squared error, against the absolute error."""
    return losses.nmse((log_error / 2).exp(), (target - frozen.mean).abs())


def _own_error(weight: float, output: Reconstruction, target: Tensor) -> Tensor | float:
    """An unrolled backbone's guess at its error is evidence, which it can learn for as long as it trains."""
    if not weight:
        return 0.0
    error = (output.image.detach() - target).abs()
    return weight * losses.relative_deviance(output.features["own_error"] + TYPICAL_OWN_LOG_ERROR, error)
