"""The papers' regression experiments, on short schedules."""

import json

import numpy as np
import pytest
import torch

from uqrecon_training.regression import curve, uci


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_two_labels_stand_for_many():
    x = torch.full((20_000, 1, 2), 0.4)
    labels = curve.labelled(x, torch.tensor([1.0, 10.0])) - curve.true_curve(x)
    variance = 0.02 + 0.02 * (1 - np.sin(1.6)) ** 2
    np.testing.assert_allclose(labels.square().mean(dim=(0, 1)), variance, rtol=0.03)
    np.testing.assert_allclose(labels.mean(dim=1).var(dim=0), [variance, variance / 10], rtol=0.03)


def test_two_stage_recovers_the_noise_variance_and_beats_kendall_and_gal():
    grid = torch.linspace(0, np.pi / 2, 50)
    true = (np.sin(4 * grid.numpy()) * np.sin(5 * grid.numpy()), 0.02 + 0.02 * (1 - np.sin(4 * grid.numpy())) ** 2)
    found = curve.hu_experiment(grid, repeats=3, label_counts=(10,), steps=1200)
    errors = {
        name: [np.abs(parts[i].numpy() - true[i][:, None, None]).mean() for i in (0, 1)]
        for name, parts in found.items()
    }
    assert errors["two-stage"][1] < 0.1 * true[1].mean()
    assert np.less(errors["two-stage"], errors["kendall-gal"]).all()


def test_multi_task_finds_the_noise_and_doubts_extrapolation():
    grid = torch.linspace(-np.pi / 2, np.pi / 2, 101)
    _, _, before, after = curve.james_experiment(grid, steps=1200)
    true, epistemic = curve.noise_variance(grid[50:]), after.parameter_variance.ravel()
    assert (after.variance.ravel()[50:] - true).abs().mean() < 0.2 * true.mean()
    assert before.variance.ravel()[50:].mean() < 0.1 * true.mean()
    assert epistemic[:25].mean() > 10 * epistemic[50:].mean()


def test_uci_recovers_a_known_noise_in_both_layouts(train, tmp_path, monkeypatch):
    monkeypatch.setattr(uci, "STEP_RANGE", (300, 300))
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(1500, 2)), np.full(1500, 288.0)])
    labels = 100 + 30 * features[:, 0] + 10 * np.abs(features[:, 1]) + rng.normal(0, 5, 1500)
    order = np.stack([rng.permutation(1500) for _ in range(2)])
    np.savez(
        tmp_path / "made.npz", X=features, y=labels, train_idx=order[:, :900], test_idx=order[:, 900:], n_hidden=20
    )
    text = {
        "data": np.column_stack([features, labels]),
        "index_features": [0, 1, 2],
        "index_target": [3],
        "n_splits": [2],
        "n_hidden": [20],
    }
    text |= {
        f"index_{part}_{n}": rows
        for n in (0, 1)
        for part, rows in (("train", order[n, :900]), ("test", order[n, 900:]))
    }
    (tmp_path / "yacht" / "data").mkdir(parents=True)
    for name, values in text.items():
        np.savetxt(tmp_path / "yacht" / "data" / f"{name}.txt", values)
    printed = train("reproduce", "uci", "--data", tmp_path, "--sets", "made", "yacht", "-o", tmp_path / "out").stdout
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["made"] == summary["yacht"]
    assert set(summary["made"]) == {"multi-task", "deep-ensemble", "mc-dropout", "two-stage"}
    for method, scores in summary["made"].items():
        assert scores["rmse"] == pytest.approx(5, rel=0.12)
        assert scores["nll"] == pytest.approx(
            np.log(5) + 0.5 * np.log(2 * np.pi * np.e), abs=0.3 if method == "mc-dropout" else 0.15
        )
    assert "1.58±0.48" in printed
