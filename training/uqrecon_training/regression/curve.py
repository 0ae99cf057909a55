"""Nix and Weigend's curve, as in Hu 4.1 and James 4.1. Tensors are (row, channel, model)."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from napari_uqrecon.methods.base import Estimate, Networks, bounded, spread_of
from napari_uqrecon.methods.kendall_gal import kendall_gal
from napari_uqrecon.methods.multi_task import multi_task
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.mlp import BatchedMlp
from napari_uqrecon.networks.reconstruction import reconstruct
from uqrecon_training.data.example import Example
from uqrecon_training.regression.fitting import N_MEMBERS, as_members, fit, with_frozen
from uqrecon_training.stages import losses, objectives

END = math.pi / 2
LABEL_COUNTS = (1, 10, 100)
STEPS, N_ROWS, RATE = 2500, 64, 0.02
N_JAMES_POINTS = 3750


def true_curve(x: Tensor) -> Tensor:
    return torch.sin(4 * x) * torch.sin(5 * x)


def noise_variance(x: Tensor) -> Tensor:
    return 0.02 + 0.02 * (1 - torch.sin(4 * x)) ** 2


def as_measurement(x: Tensor, n_models: int | None = None) -> Measurement:
    """Scaled to run from -1 to 1, as the hidden layer's first kinks do."""
    scaled = 2 * x / END - 1
    return Measurement(scaled if n_models is None else scaled[:, None, None].expand(-1, 1, n_models))


def labelled(x: Tensor, label_counts: Tensor) -> Tensor:
    """Two labels with the mean and variance of R noisy ones. Every loss here depends on those alone."""
    deviation = (noise_variance(x) / label_counts).sqrt()
    mean = true_curve(x) + deviation * torch.randn_like(x)
    chi_squared = torch.distributions.Chi2((label_counts - 1).clamp(min=1)).sample(x.shape[:2])
    spread = deviation * (chi_squared * (label_counts > 1)).sqrt()
    return torch.cat([mean - spread, mean + spread], dim=1)


def hu_experiment(
    grid: Tensor, repeats: int, label_counts: Sequence[int] = LABEL_COUNTS, steps: int = STEPS
) -> dict[str, tuple[Tensor, Tensor]]:
    """Each method's curve and noise variance on `grid`, as (point, label count, repeat)."""
    counts = torch.tensor(label_counts, dtype=torch.float32).repeat_interleave(repeats)
    n_models = len(counts)

    def draw(frozen: BatchedMlp | None = None, true_mean: bool = False) -> Example:
        x = torch.rand(N_ROWS, 1, n_models) * END
        batch = Example(as_measurement(x), labelled(x, counts))
        with torch.no_grad():
            mean = true_curve(x) if true_mean else frozen(batch.measurement.image) if frozen else None
        return batch if mean is None else with_frozen(batch, mean)

    joint, unbiased = (BatchedMlp(n_models, 1, 200, 2, dropout=0.2), BatchedMlp(n_models, 1, 200, 1, dropout=0.2))
    fit([joint], objectives.likelihood, draw, steps, [RATE])
    fit([unbiased], objectives.residual_likelihood, partial(draw, true_mean=True), steps, [RATE])
    mean, variance = BatchedMlp(n_models, 1, 100, 1), BatchedMlp(n_models, 1, 100, 1)
    fit([mean], partial(objectives.reconstruction, losses.mse), draw, steps, [RATE])
    fit([variance], objectives.residual_likelihood, partial(draw, mean), steps, [RATE])

    measurement, networks = (
        as_measurement(grid, n_models),
        Networks({"kendall-gal": joint, "unbiased": unbiased}, n_samples=50),
    )
    with torch.no_grad():
        sampled = kendall_gal(networks, measurement)
        assert sampled.parameter_variance is not None
        unbiased_variance = torch.stack(
            [bounded(s.image).exp() for s in networks.dropout_samples("unbiased", measurement)]
        )
        found = {
            "kendall-gal": (sampled.mean, sampled.variance - sampled.parameter_variance),
            "kendall-gal-no-bias": (true_curve(grid)[:, None, None].expand_as(sampled.mean), unbiased_variance.mean(0)),
            "two-stage": (mean(measurement.image), bounded(variance(measurement.image)).exp()),
        }
    shape = (len(grid), len(label_counts), repeats)
    return {name: (curve.reshape(shape), noise.reshape(shape)) for name, (curve, noise) in found.items()}


def james_experiment(grid: Tensor, steps: int = STEPS) -> tuple[Tensor, Tensor, Estimate, Estimate]:
    """The training points and labels, and on `grid`, the ensemble before and after multi-task fine-tuning."""
    x = torch.rand(N_JAMES_POINTS) * END
    y = true_curve(x) + noise_variance(x).sqrt() * torch.randn_like(x)

    def draw() -> Example:
        rows = torch.randint(len(x), (N_ROWS, 1, N_MEMBERS))
        return Example(as_measurement(x[rows]), y[rows])

    base, variance, measurement = (
        BatchedMlp(N_MEMBERS, 1, 100, 1),
        BatchedMlp(N_MEMBERS, 1, 100, 1),
        as_measurement(grid, 1),
    )
    fit([base], partial(objectives.reconstruction, losses.mse), draw, steps, [RATE])
    with torch.no_grad():
        before = spread_of(
            [reconstruct(member, measurement) for member in as_members({"member": base}).group("member")]
        )
    fit([base, variance], objectives.joint_likelihood, draw, steps, [RATE / 3, RATE])
    with torch.no_grad():
        return (
            x,
            y,
            before,
            multi_task(as_members({"multi-task": base, "multi-task-variance": variance}), measurement),
        )
