"""The one path from measurement to prediction, and how it is extended."""

import pickle
from collections import Counter
from dataclasses import replace
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import torch

import napari_uqrecon as uq
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.map_kinds import KINDS, MapKind
from napari_uqrecon.methods.base import Method, Networks, single_image
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.adaptive_cs import AdaptiveCsNet
from napari_uqrecon.networks.architectures import Architecture
from napari_uqrecon.networks.evidence import echo_displacement
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, Reconstruction, reconstruct
from napari_uqrecon.trust import maps
from napari_uqrecon.viewer.contributions import read_layers
from scans import assert_alike, make_kspace, rss, write_scan


def test_a_new_kind_of_map_is_one_entry_and_its_computation(uqrecon, unet, scan, tmp_path, monkeypatch):
    scaled_maps = maps.scaled_maps

    def with_reach(*arguments):
        found = scaled_maps(*arguments)
        return found | {"squared_reach": (found["upper"] - found["reconstruction"]) ** 2}

    monkeypatch.setitem(KINDS, "squared_reach", MapKind("Reach", "heat", power=2))
    monkeypatch.setattr(maps, "scaled_maps", with_reach)
    uqrecon("predict", scan, "-o", tmp_path, "--model", "unet")
    uqrecon("export", tmp_path / scan.name, "-o", tmp_path / "nifti", "--format", "nifti")
    result = uq.load_prediction(tmp_path / scan.name)
    expected = (result.upper - result.reconstruction) ** 2
    with h5py.File(tmp_path / scan.name) as file:
        exported = nibabel.load(tmp_path / "nifti" / "squared_reach.nii.gz").get_fdata().T[:, ::-1]
        for found in (result.squared_reach, file["uncertainty/squared_reach"][()], exported):
            assert_alike(found, expected)
    layers = {style["name"]: data for data, style, _ in read_layers(tmp_path / scan.name)}
    ratio = layers["Reach (% of bright tissue)"] / layers["Expected error (% of bright tissue)"]
    assert_alike(ratio[:, ::-1], (result.upper - result.reconstruction) / result.expected_error)


def test_a_new_backbone_says_what_it_reads(unet, scan):
    class ThreeSlices(Architecture):
        @property
        def reach(self):
            return 1

        @property
        def reads_kspace(self):
            return True

    class NextSlice(PhysicsNetwork):
        def forward(self, measurement):
            coils = torch.fft.fftshift(torch.fft.ifft2(measurement.gridded()[:, 2], norm="ortho"), (-2, -1))
            return Reconstruction(coils.abs().norm(dim=1, keepdim=True) - measurement.mean * measurement.gain)

    volume, method = uq.open_volume(scan), Method("", "", lambda networks, given: single_image(networks["n"], given))
    engine, card = (
        Engine(method, Networks({"n": NextSlice()}), unet.device),
        unet.card.model_copy(update={"backbone": ThreeSlices()}),
    )
    result = Predictor(
        volume, sampling_for(volume), card, unet.entry("distilled"), engine, unet.start(volume).provenance()
    ).collect()
    assert_alike(result.reconstruction, rss(make_kspace() * result.mask)[[1, 2, 2]])


def test_the_unrolled_backbone_names_its_clues_and_keeps_the_complex_image(tmp_path):
    adaptive = uq.load_model(Path(__file__).parent / "format_1" / "calibrated")  # which does not whiten the coils
    kspace = make_kspace((1, 4, 96, 96), noise=0.001)
    predictor = adaptive.start(uq.open_volume(write_scan(tmp_path / "a.h5", kspace, (80, 70))), acceleration=2)
    measurement, backbone = predictor.measure([0]), adaptive.card.backbone
    found = reconstruct(predictor.engine.networks["student"], measurement)
    widths = [sum(clue.shape[1] for clue in clues.values()) for clues in (found.evidence, found.features)]
    assert widths == [backbone.n_evidence, backbone.n_features]
    magnitude, reference = (found.complex_image.abs() * measurement.deviation)[:, 0].numpy(), rss(kspace, (80, 70))
    assert np.linalg.norm(magnitude - reference) < 0.1 * np.linalg.norm(reference)


@pytest.mark.parametrize("lines", [0, 2, -6])
def test_a_phase_slope_displaces_the_echo_by_its_lines_over_the_centres_half_width(lines):
    coils = torch.exp(2j * torch.pi * lines * torch.arange(48) / 48) * torch.tensor([1, 2j]).view(1, 2, 1, 1)
    mask = (torch.fft.fftfreq(48, 1 / 48).abs() < 4) | (torch.arange(48) % 8 == 0)
    found = echo_displacement(coils.expand(-1, -1, 8, -1), mask.float().view(1, 1, -1))
    np.testing.assert_allclose(found, abs(lines) / 4, atol=1e-4)


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (counts.update([name]), original(*arguments))[1])

    count(Measurement, "with_coil_maps")
    count(AdaptiveCsNet, "forward")
    return counts


def test_evaluate_prepares_each_slice_and_runs_each_member_once(uqrecon, scan, tmp_path, calls):
    uqrecon("evaluate", scan, "-o", tmp_path, "--model", "adaptive-cs")
    n_shown = 2  # the report's typical and worst slices
    n_tried = 2  # one slice scanned again, and with lesions under its first coil maps
    assert calls == {"with_coil_maps": 3 + n_tried - 1 + n_shown, "forward": (3 + n_tried) * (5 + 1) + n_shown * 5}


def test_a_prediction_survives_pickling_and_lacks_what_its_method_does(unet, scan):

    result = pickle.loads(pickle.dumps(unet.predict(scan, "quantile")))
    assert (result.parameter_variance, result.reference, result.done.all()) == (None, None, True)
    with pytest.raises(AttributeError):
        _ = result.expected_eror
    with pytest.raises(uq.UqreconError, match="not computed"):
        replace(result, done=~result.done).save(scan.with_name("r.h5"))
