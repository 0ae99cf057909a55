"""Optimisers and learning-rate schedules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from napari_uqrecon.inference.devices import fast_dtype

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
MOMENTUM = 0.95
WIDE = 8  # channels


class ConvolutionMuon(torch.optim.Adam):
    """Muon for the wide convolution kernels, and Adam for everything else.

    Small networks on a short budget get much further with it. torch's own Muon takes only matrices.
    """

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        with torch.no_grad():
            for group in self.param_groups:
                for kernel in group["params"]:
                    if kernel.grad is not None and kernel.ndim == 4 and min(kernel.shape[:2]) >= WIDE:
                        self._update(kernel, group["lr"])
                        kernel.grad = None  # Adam then passes over it
        super().step()

    def _update(self, kernel: Any, rate: float) -> None:
        if not self.state[kernel]:
            self.state[kernel].update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
        momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
        update = _orthogonalised(kernel.grad.lerp(momentum, MOMENTUM).flatten(1))
        # This factor gives the update Adam's usual size, so that one learning rate serves both.
        kernel.sub_(update.reshape(kernel.shape), alpha=rate * 0.2 * max(update.shape) ** 0.5)


def make_optimiser(name: str, networks: Sequence[nn.Module], rates: Sequence[float]) -> torch.optim.Optimizer:
    groups = [
        {"params": list(network.parameters()), "lr": rate, "peak_lr": rate}
        for network, rate in zip(networks, rates, strict=True)
    ]
    return ConvolutionMuon(groups, betas=(0.9, 0.99)) if name == "muon" else torch.optim.Adam(groups)


def set_learning_rate(optimiser: torch.optim.Optimizer, schedule: str, step: int, steps: int) -> None:
    """`step`: a tenth for the last fifth, as in fastMRI. `linear`: a short rise, a plateau, a fall to 0."""
    linear = min((step + 1) / min(50, steps / 10 + 1), 1.0, (1 - step / steps) / 0.7)
    for group in optimiser.param_groups:
        group["lr"] = group["peak_lr"] * (linear if schedule == "linear" else 1.0 if step < 0.8 * steps else 0.1)


@torch.no_grad()
def decay_kernels(optimiser: torch.optim.Optimizer, decay: float) -> None:
    """Without it a long run's kernels keep growing, until a rare input sets an unrolled network diverging."""
    for group in optimiser.param_groups if decay else ():
        for kernel in (parameter for parameter in group["params"] if parameter.ndim == 4):
            kernel.mul_(1 - decay * group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = (matrix / (matrix.norm() + 1e-12)).to(fast_dtype(matrix.device) or matrix.dtype)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
