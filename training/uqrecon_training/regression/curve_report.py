"""The figures and summary of the curve experiments."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from napari_uqrecon.export.figures import save_figure
from napari_uqrecon.io.atomic import write_text
from uqrecon_training.regression.curve import (
    END,
    LABEL_COUNTS,
    hu_experiment,
    james_experiment,
    noise_variance,
    true_curve,
)

TRUTH: dict[str, Any] = {"color": "black", "linestyle": ":", "label": "true"}


def reproduce_curve(output: Path, repeats: int, seed: int) -> Iterator[str]:
    """Yields lines for the user."""
    torch.manual_seed(seed)
    grid = torch.linspace(0, END, 100)
    found = hu_experiment(grid, repeats)
    truth = {"bias": true_curve(grid), "noise_variance_error": noise_variance(grid)}
    summary: dict[str, dict[str, dict[str, float]]] = {name: {f"R={n}": {} for n in LABEL_COUNTS} for name in found}
    comparison = Figure(figsize=(9, 3.5), layout="constrained")
    for part, (panel, (measure, true)) in enumerate(zip(comparison.subplots(1, 2), truth.items(), strict=True)):
        for name, parts in found.items():
            errors = (parts[part] - true[:, None, None]).abs().mean(dim=0)
            means, standard_errors = errors.mean(dim=1), errors.std(dim=1) / repeats**0.5
            panel.errorbar(LABEL_COUNTS, means, standard_errors, label=name, marker=".")
            for row, mean, error in zip(summary[name].values(), means, standard_errors, strict=True):
                row |= {measure: mean.item(), f"{measure}_standard_error": error.item()}
        panel.set(xscale="log", xlabel="Labels for each point, R", ylabel=f"Mean absolute {measure.replace('_', ' ')}")
    panel.legend()
    save_figure(_variance_figure(grid, found), output / "hu_figure_1.png")
    save_figure(comparison, output / "hu_figure_2.png")
    james = _james_figures(output)
    write_text(output / "summary.json", json.dumps({"hu": summary, "james": james}, indent=1))
    for name, rows in summary.items():
        for count, row in rows.items():
            yield f"{name:<22}{count:<7}bias {row['bias']:.4f}, noise variance error {row['noise_variance_error']:.4f}"
    yield "multi-task: " + ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in james.items())


def _variance_figure(grid: Tensor, found: dict[str, tuple[Tensor, Tensor]]) -> Figure:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    for place, panel in enumerate(figure.subplots(1, len(LABEL_COUNTS), sharey=True)):
        for name, (_, variance) in found.items():
            panel.plot(grid, variance[:, place].mean(dim=1), label=name)
        panel.plot(grid, noise_variance(grid), **TRUTH)
        panel.set(title=f"R = {LABEL_COUNTS[place]}", xlabel="x", ylabel="Noise variance")
    panel.legend()
    return figure


def _james_figures(output: Path) -> dict[str, float]:
    grid = torch.linspace(-END, END, 401)
    x, y, before, after = james_experiment(grid)
    assert after.parameter_variance is not None
    inside, mean, epistemic = grid >= 0, after.mean.flatten(), after.parameter_variance.flatten()
    total = after.variance.flatten()
    variances = {
        2: (before.mean.flatten(), {"ensemble": before.variance.flatten()}),
        3: (mean, {"total": total, "aleatoric": total - epistemic, "epistemic": epistemic}),
    }
    for number, (curve, parts) in variances.items():
        figure = Figure(figsize=(9, 3.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        left.plot(x, y, ",", color="silver")
        left.plot(grid[inside], curve[inside], label="predicted")
        for name, values in parts.items():
            right.plot(grid[inside], values[inside], label=name)
        for panel, true, name in ((left, true_curve, "y"), (right, noise_variance, "Variance")):
            panel.plot(grid[inside], true(grid[inside]), **TRUTH)
            panel.set(xlabel="x", ylabel=name)
            panel.legend()
        save_figure(figure, output / f"james_figure_{number}.png")

    figure = Figure(figsize=(7, 4), layout="constrained")
    panel = figure.subplots()
    panel.fill_between(grid, mean - 3 * total.sqrt(), mean + 3 * total.sqrt(), alpha=0.3, label="three deviations")
    panel.plot(x, y, ",", color="grey")
    panel.plot(grid, mean, label="predicted")
    panel.plot(grid, true_curve(grid), **TRUTH)
    panel.set(xlabel="x", ylabel="y")
    panel.legend()
    save_figure(figure, output / "james_figure_4.png")
    covered = (mean - true_curve(grid)).abs() <= 3 * total.sqrt()
    return {
        "bias": (mean - true_curve(grid))[inside].abs().mean().item(),
        "noise_variance_error": (total - epistemic - noise_variance(grid))[inside].abs().mean().item(),
        "epistemic_inside": epistemic[inside].mean().item(),
        "epistemic_outside": epistemic[~inside].mean().item(),
        "curve_covered_outside": covered[~inside].float().mean().item(),
    }
