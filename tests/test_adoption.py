"""Networks that were made with the fastmri package keep their output when they are adopted."""

import argparse
import os
import sys
import types
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from fastmri.data import transforms
from fastmri.data.subsample import RandomMaskFunc
from fastmri.models import Unet
from lightning.pytorch.callbacks import ModelCheckpoint

import napari_uqrecon as uq
from napari_uqrecon.networks.architectures import CUSTOM_BUILDERS
from scans import make_kspace, write_scan
from uqrecon_training import adopt
from uqrecon_training.adopt import adopt_modules

SMOKE = ("--recipe", "smoke", "--set", "training.steps=2", "--device", "cpu")


@pytest.fixture
def cropped(tmp_path):
    kspace = make_kspace((1, 3, 96, 70))
    return write_scan(tmp_path / "file7.h5", kspace, (60, 57))


def fastmri_sample(transform, path):
    with h5py.File(path) as file:
        attributes = {"max": 1, "padding_left": 0, "padding_right": 70, "recon_size": (60, 57)}
        return transform(file["kspace"][0], None, file["reconstruction_rss"][0], attributes, path.name, 0)


@torch.no_grad()
def fastmri_unet(network, path):
    sample = fastmri_sample(transforms.UnetDataTransform("multicoil", RandomMaskFunc([0.08], [4])), path)
    return (network.eval()(sample.image[None, None])[0] * sample.std + sample.mean).numpy()


def assert_reproduces(folder, path, expected):
    for method in ("two-stage", "quantile"):
        found = uq.load_model(folder).predict(path, method).reconstruction
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_unets_make_an_ensemble(train, cohort, cropped, tmp_path):
    torch.manual_seed(0)
    first, second = Unet(1, 1, 5, 3), Unet(1, 1, 5, 3)
    torch.save(first.state_dict(), tmp_path / "a.pt")
    hyper = {"args": argparse.Namespace(data=Path("data"))}
    lightning = {"state_dict": {f"unet.{k}": v for k, v in second.state_dict().items()}, "hyper_parameters": hyper}
    torch.save(lightning, tmp_path / "b.ckpt")
    train("adopt", tmp_path / "a.pt", tmp_path / "b.ckpt", "--data", cohort, "-o", tmp_path / "m", *SMOKE)
    outputs = np.stack([fastmri_unet(network, cropped) for network in (first, second)])
    assert_reproduces(tmp_path / "m", cropped, outputs.mean(axis=0))
    result = uq.load_model(tmp_path / "m").predict(cropped)
    np.testing.assert_allclose(
        result.parameter_variance, outputs.var(axis=0) / 2, atol=1e-3 * outputs.var(axis=0).max()
    )


def test_one_varnet_has_no_parameter_uncertainty(adopted_varnet, cropped):
    network, folder = adopted_varnet
    sample = fastmri_sample(transforms.VarNetDataTransform(RandomMaskFunc([0.08], [4])), cropped)
    with torch.no_grad():
        expected = transforms.center_crop(network(sample.masked_kspace[None], sample.mask[None]), (60, 57)).numpy()
    assert_reproduces(folder, cropped, expected)
    for method in ("two-stage", "multi-task"):
        assert uq.load_model(folder).predict(cropped, method).parameter_variance is None


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_checkpoints_are_refused_and_no_code_is_run(train, cohort, tmp_path):
    small = Unet(1, 1, 4, 2).state_dict()
    cases = {
        "could run code": [{"state_dict": small, "extra": RunsCode(tmp_path / "ran")}],
        "neither": [{"weight": torch.ones(2)}],
        "does not fit": [Unet(2, 2, 4, 2).state_dict()],
        "must be alike": [small, Unet(1, 1, 6, 2).state_dict()],
        "same weights": [small, small],
    }
    for cause, contents in cases.items():
        paths = [tmp_path / f"{number}.pt" for number in range(len(contents))]
        for content, path in zip(contents, paths, strict=True):
            torch.save(content, path)
        (line,) = train("adopt", *paths, "--data", cohort, "-o", tmp_path / "m", *SMOKE, status=1).stderr.splitlines()
        assert cause in line
    assert not (tmp_path / "ran").exists()


def test_any_module(cohort, cropped, tmp_path):
    def build():
        return torch.nn.Sequential(
            torch.nn.Conv2d(1, 4, 3, padding=1), torch.nn.BatchNorm2d(4), torch.nn.Conv2d(4, 1, 1)
        )

    network = build()
    adopt_modules("mine", build, [network], cohort, tmp_path / "m", "smoke", ["training.steps=2"])
    assert_reproduces(tmp_path / "m", cropped, fastmri_unet(network, cropped))
    CUSTOM_BUILDERS.clear()
    with pytest.raises(uq.UqreconError, match="register_network"):
        uq.load_model(tmp_path / "m").predict(cropped)


def test_our_own_residual_unet_is_adopted_as_one(train, unet, cohort, cropped, tmp_path):
    torch.save(safetensors.torch.load_file(unet.folder / "student.safetensors"), tmp_path / "ours.pt")
    printed = train("adopt", tmp_path / "ours.pt", "--data", cohort, "-o", tmp_path / "m", *SMOKE)
    assert_reproduces(tmp_path / "m", cropped, unet.predict(cropped).reconstruction)
    assert ("trained and calibrated" in printed.stdout, printed.stderr) == (True, "")


def test_a_network_that_loses_to_zero_filling_is_not_passed_as_good(train, cohort, tmp_path):
    torch.save(Unet(1, 1, 4, 2).state_dict(), tmp_path / "untrained.pt")
    printed = train("adopt", tmp_path / "untrained.pt", "--data", cohort, "-o", tmp_path / "m", *SMOKE)
    assert "dB worse than zero filling" in printed.stderr
    assert "trained and calibrated" not in printed.stdout


def test_callback_classes_and_paths_of_any_python_are_harmless(tmp_path, monkeypatch):
    state, module = Unet(1, 1, 4, 2).state_dict(), types.ModuleType("pathlib._local")
    module.PosixPath = type(
        "PosixPath", (), {"__module__": "pathlib._local", "__reduce__": lambda s: (type(s), ("d",))}
    )
    with monkeypatch.context() as patch:  # as Python 3.13 pickles a path
        patch.setitem(sys.modules, "pathlib._local", module)
        stored = {"state_dict": state, "callbacks": {ModelCheckpoint: {"dirpath": module.PosixPath()}}}
        torch.save(stored, tmp_path / "a.ckpt")
    torch.testing.assert_close(dict(adopt.read_checkpoint(tmp_path / "a.ckpt")[1].state_dict()), dict(state))
