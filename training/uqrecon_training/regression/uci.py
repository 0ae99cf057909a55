"""James's Table 1: four methods on one data set, with every split and member in one batched model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.methods.base import Estimate, Networks
from napari_uqrecon.methods.deep_ensemble import deep_ensemble
from napari_uqrecon.methods.mc_dropout import mc_dropout
from napari_uqrecon.methods.multi_task import multi_task
from napari_uqrecon.methods.two_stage import ensemble, two_stage
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.mlp import BatchedMlp
from uqrecon_training.data.example import Example
from uqrecon_training.regression.fitting import N_MEMBERS, as_members, fit, with_frozen
from uqrecon_training.regression.uci_data import Benchmark
from uqrecon_training.stages import losses, objectives
from uqrecon_training.stages.objectives import Objective

VALIDATION_SHARE = 0.1  # of each split's training rows
N_ROWS, RATE, DROPOUT = 64, 0.02, 0.05
STEP_RANGE, EPOCHS = (2000, 8000), 50


def run_benchmark(data: Benchmark, steps: int | None = None) -> dict[str, dict[str, np.ndarray]]:
    """Each method's `rmse` and full `nll` on every split's test rows, in the labels' units."""
    train, validation, test, deviation = _standardised(data)
    n_rows, n_features, n_splits = train.measurement.image.shape
    n_steps = steps or int(np.clip(EPOCHS * n_rows // N_ROWS, *STEP_RANGE))

    def network(members: int, outputs: int = 1, dropout: float = 0) -> BatchedMlp:
        return BatchedMlp(members * n_splits, n_features, data.n_hidden, outputs, dropout)

    def train_on(
        rows: Example, checked: Example, objective: Objective, *networks: BatchedMlp, first_rate: float = RATE
    ) -> None:
        members = len(networks[0].hidden_weight) // n_splits

        def draw() -> Example:
            chosen = torch.randint(n_rows, (members, N_ROWS))
            return rows.map(lambda values: values[chosen].permute(1, 2, 0, 3).flatten(2))

        rates = [first_rate, RATE][: len(networks)]
        fit(networks, objective, draw, n_steps, rates, checked.map(lambda values: values.repeat(1, 1, members)))

    squared_error = partial(objectives.reconstruction, losses.mse)
    base, variance, heads = network(N_MEMBERS), network(N_MEMBERS), network(N_MEMBERS, outputs=2)
    error, dropped = network(1), network(1, dropout=DROPOUT)
    train_on(train, validation, squared_error, base)
    members = as_members({"member": base})
    with torch.no_grad():
        residuals = [with_frozen(rows, ensemble(members, rows.measurement).mean) for rows in (train, validation)]
    train_on(residuals[0], residuals[1], objectives.residual_likelihood, error)
    train_on(train, validation, objectives.joint_likelihood, base, variance, first_rate=RATE / 5)
    train_on(train, validation, objectives.likelihood, heads)
    train_on(train, validation, squared_error, dropped)

    with torch.no_grad():
        sampling = Networks({"dropout": dropped}, n_samples=100)
        # Dropout's variance needs a constant for the noise, which the validation rows give.
        checked, sampled = (mc_dropout("dropout", sampling, rows.measurement) for rows in (validation, test))
        squares = (checked.mean - validation.target).square().mean(dim=0)
        noise = torch.maximum(squares - checked.variance.mean(dim=0), squares / 10)
        estimates = {
            "multi-task": multi_task(
                as_members({"multi-task": base, "multi-task-variance": variance}), test.measurement
            ),
            "deep-ensemble": deep_ensemble("head", as_members({"head": heads}), test.measurement),
            "mc-dropout": replace(sampled, variance=sampled.variance + noise),
            "two-stage": _at_least_parameter(
                two_stage(Networks({**members.by_name, "error": error}), test.measurement)
            ),
        }
    return {name: regression_scores(estimate, test.target, deviation) for name, estimate in estimates.items()}


def regression_scores(estimate: Estimate, target: Tensor, deviation: Tensor) -> dict[str, np.ndarray]:
    """For each split. `deviation` is (1, 1, split), and undoes the labels' standardisation."""
    squares, variance = ((estimate.mean - target) * deviation).square(), estimate.variance * deviation**2
    nll = 0.5 * (torch.log(2 * math.pi * variance) + squares / variance)
    return {"rmse": squares.mean(dim=(0, 1)).sqrt().numpy(), "nll": nll.mean(dim=(0, 1)).numpy()}


def _at_least_parameter(estimate: Estimate) -> Estimate:
    assert estimate.parameter_variance is not None
    return replace(estimate, variance=torch.maximum(estimate.variance, estimate.parameter_variance))


def _standardised(data: Benchmark) -> tuple[Example, Example, Example, Tensor]:
    """Training, validation and test rows in each split's training statistics, and the labels' deviation."""
    shuffled = data.train_rows[:, torch.randperm(data.train_rows.shape[1]).numpy()]
    n_validation = round(VALIDATION_SHARE * shuffled.shape[1])
    table = torch.from_numpy(np.column_stack([data.labels, data.features]).astype(np.float64))
    parts = [
        table[rows].permute(1, 2, 0)
        for rows in (shuffled[:, n_validation:], shuffled[:, :n_validation], data.test_rows)
    ]
    mean, deviation = parts[0].mean(dim=0, keepdim=True), parts[0].std(dim=0, keepdim=True)
    deviation = torch.where(deviation > 1e-9 * mean.abs(), deviation, torch.inf)  # a constant feature becomes 0
    train, validation, test = (
        Example(Measurement(scaled[:, 1:].contiguous()), scaled[:, :1].contiguous())
        for scaled in (((part - mean) / deviation).float() for part in parts)
    )
    return train, validation, test, deviation[:, :1].float()
