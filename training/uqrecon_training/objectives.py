"""What each kind of network minimises on a batch. The MRI and the regression experiments share these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, log_errors
from napari_uqrecon.methods.multi_task import joined
from napari_uqrecon.methods.quantile import TAIL, bound_distances
from napari_uqrecon.networks.inputs import Inputs
from uqrecon_training import losses

TYPICAL_OWN_LOG_ERROR = -2.5
ADVERSARIAL_STEP = 0.01  # of the input's range, as in Lakshminarayanan et al.


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    target: Tensor
    # Frozen networks' outputs, each with the channels: mean, parameter variance, evidence.
    frozen: tuple[Tensor, ...] = ()

    def frozen_estimate(self, position: int = 0) -> Estimate:
        maps = self.frozen[position]
        return Estimate(maps[:, :1], maps[:, 1:2], evidence=maps[:, 2:])

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(self.inputs.map(change), change(self.target), tuple(map(change, self.frozen)))

    @classmethod
    def join(cls, items: Sequence[Self]) -> Self:
        frozen = tuple(torch.cat(parts) for parts in zip(*(item.frozen for item in items), strict=True))
        return cls(Inputs.join([item.inputs for item in items]), torch.cat([i.target for i in items]), frozen)


def frozen_maps(estimate: Estimate) -> Tensor:
    maps = [estimate.mean, estimate.variance]
    return torch.cat(maps if estimate.evidence is None else [*maps, estimate.evidence], dim=1)


Loss = Callable[[Tensor, Tensor], Tensor]
Objective = Callable[[Sequence[nn.Module], Batch], Tensor]


def reconstruction(loss: Loss, networks: Sequence[nn.Module], batch: Batch, own_error: float = 0.0) -> Tensor:
    output = batch.inputs.through(networks[0])
    return loss(output[:, :1], batch.target) + _own_error(own_error, output, batch.target)


def likelihood(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    return losses.gaussian_nll(batch.inputs.through(networks[0]), batch.target)


def adversarial_likelihood(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    """The likelihood of the input, and of its fast-gradient-sign neighbour."""
    signal = batch.inputs.signal.detach().requires_grad_()
    clean = likelihood(networks, Batch(batch.inputs.with_signal(signal), batch.target))
    (gradient,) = torch.autograd.grad(clean, signal, retain_graph=True)
    signal = signal.detach()
    extent = signal.abs().std() if signal.is_complex() else signal.max() - signal.min()
    attacked = batch.inputs.with_signal(signal + ADVERSARIAL_STEP * extent * gradient.sgn())
    return (clean + likelihood(networks, Batch(attacked, batch.target))) / 2


def joint_likelihood(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    return losses.gaussian_nll(joined(networks[0], networks[1], batch.inputs), batch.target)


def absolute_error(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    frozen = batch.frozen_estimate()
    return _error_loss(log_errors(networks[0], batch.inputs, frozen), frozen, batch.target)


def residual_likelihood(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    """Hu 4.1: a variance network on the Gaussian likelihood of a frozen mean."""
    output = torch.cat([batch.frozen_estimate().mean, batch.inputs.through(networks[0])], dim=1)
    return losses.gaussian_nll(output, batch.target)


def ensemble_mean(loss: Loss, networks: Sequence[nn.Module], batch: Batch, own_error: float = 0.0) -> Tensor:
    output = batch.inputs.through(networks[0])
    return loss(output[:, :1], batch.frozen_estimate().mean) + _own_error(own_error, output, batch.target)


def error_and_spread(spread_weight: float, networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    """The frozen student's error, and Hu's Eq. 9 of the ensemble.

    NMSE alone has no gradient once a prediction has sunk far under Eq. 9's tiny target, and it then stays near 0.
    """
    student, spread = batch.frozen_estimate(), batch.frozen_estimate(1).variance
    predicted = log_errors(networks[0], batch.inputs, student)
    log_spread = predicted[:, 1:2]
    spread_loss = losses.nmse(log_spread.exp(), spread) + losses.relative_deviance(log_spread, spread)
    return _error_loss(predicted, student, batch.target) + spread_weight * spread_loss


def bounds(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    frozen = batch.frozen_estimate()
    below, above = bound_distances(networks[0], batch.inputs, frozen)
    error = batch.target - frozen.mean
    loss = losses.pinball(-below, error, TAIL) + losses.pinball(above, error, 1 - TAIL)
    return loss / (error.abs().mean() + 1e-3)


def _error_loss(predicted: Tensor, frozen: Estimate, target: Tensor) -> Tensor:
    """Hu 4.2.2: the root of the predicted squared error, against the absolute error."""
    return losses.nmse((predicted[:, :1] / 2).exp(), (target - frozen.mean).abs())


def _own_error(weight: float, output: Tensor, target: Tensor) -> Tensor | float:
    """An unrolled backbone's guess at its error is evidence, which it can learn for as long as it trains."""
    if not weight:
        return 0.0
    error = (output[:, :1].detach() - target).abs()
    return weight * losses.relative_deviance(output[:, -1:] + TYPICAL_OWN_LOG_ERROR, error)
