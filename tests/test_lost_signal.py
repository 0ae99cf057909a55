"""A dark place that steep phase has emptied is warned of and widened. One that is really dark is not."""

import json
import shutil

import numpy as np
import pytest
from scipy import ndimage

import napari_uqrecon as uq
from napari_uqrecon.inference.card import PRETRAINED
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.measurement import Measurement
from scans import fft2c, make_kspace, rss, write_scan

SIDE = 128
Y, X = (np.indices((SIDE, SIDE)) - SIDE // 2) / SIDE
BODY = (np.hypot(Y, X) < 0.42) * 0.7
SETTINGS = {"acceleration": 8, "mask": "equispaced_fraction"}


def beside_a_cavity():
    phase = 25 * (1 + (Y**2 + X**2) / 0.17**2) ** -1.5
    return make_kspace((1, 4, SIDE, SIDE), images=[BODY * np.exp(1j * phase)])


@pytest.mark.parametrize(("centre_lines", "echo_offset"), [(5, 0), (5, 7), (11, 0)])
def test_steepness_is_the_echos_distance_over_half_the_centre(centre_lines, echo_offset):
    image = np.exp(2j * np.pi * (3 * np.abs(Y) + echo_offset * Y))  # its halves' echoes are three samples off
    mask = np.abs(np.arange(SIDE) - SIDE // 2) <= centre_lines // 2
    measurement = Measurement.of([[fft2c(image)[None].astype(np.complex64)]], Sampling(mask, mask), (SIDE, SIDE))
    assert measurement.steepness.view(40, 40)[[10, 30]].numpy() == pytest.approx(3 / (centre_lines / 2), rel=0.01)


def test_an_emptied_place_is_warned_of_and_is_the_brightest_part_of_the_map(model, tmp_path):
    result = model.predict(write_scan(tmp_path / "a.h5", kspace := beside_a_cavity()), **SETTINGS)
    is_lost = result.reconstruction[0] < rss(kspace)[0] / 2
    assert is_lost[BODY > 0].mean() > 0.05
    assert any("lost signal" in warning for warning in result.warnings)
    assert result.provenance.widened_slices == (0,)
    assert (is_lost & (BODY > 0)).flat[ndimage.gaussian_filter(result.expected_error[0], 3).argmax()]


def test_a_place_that_is_really_dark_raises_no_such_warning(model, tmp_path):
    kspace = make_kspace((1, 4, SIDE, SIDE), images=[BODY * (np.hypot(Y, X) > 0.15)])
    result = model.predict(write_scan(tmp_path / "a.h5", kspace), **SETTINGS)
    assert not any("lost signal" in warning for warning in result.warnings)


def test_a_calibration_that_does_not_count_it_keeps_its_maps_and_warns(adaptive, tmp_path):
    card = shutil.copytree(PRETRAINED / "adaptive-cs", tmp_path / "earlier") / "model.json"
    values = json.loads(card.read_text())
    del values["methods"]["distilled"]["fit_ranges"]["counts_lost_signal"]
    card.write_text(json.dumps(values))
    path, models = (
        write_scan(tmp_path / "a.h5", beside_a_cavity()),
        (adaptive, uq.load_model(card.parent, "cpu", "float32")),
    )
    shipped, earlier = (one.predict(path, **SETTINGS) for one in models)
    growth = shipped.expected_error / earlier.expected_error
    assert shipped.warnings == earlier.warnings
    assert (growth.min(), np.median(growth)) == pytest.approx((1, 1))
    assert growth.max() > 1.2
