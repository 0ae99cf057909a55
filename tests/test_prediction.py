"""The shipped models, through the Python API."""

from argparse import Namespace
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from fastmri import evaluate

import napari_uqrecon as uq
from napari_uqrecon.inference import devices
from napari_uqrecon.inference.card import PRETRAINED
from napari_uqrecon.methods import all_methods
from scans import SHARED, anatomy, assert_alike, make_kspace, rss, write_raw, write_scan
from uqrecon_training.simulation.motion import with_motion

PARTS = {"quantile": (), "mc-dropout-0.1": ("parameter_variance",), "mc-dropout-0.2": ("parameter_variance",)}
NINE = ["two-stage", "distilled", "kendall-gal", "deep-ensemble", "deep-ensemble-at", "multi-task", *PARTS]


@pytest.fixture(autouse=True)
def two_threads():
    """So that slices run side by side, as they do for users."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def assert_sound(result):
    for name, values in result.arrays.items():
        assert (values.dtype, values.shape) == (np.float32, result.reconstruction.shape), name
        assert np.isfinite(values).all(), name
        assert "variance" not in name or values.min() >= 0
    assert (result.lower <= result.reconstruction).all()
    assert (result.reconstruction <= result.upper).all()
    if result.bias_noise_variance is not None:
        np.testing.assert_allclose(result.parameter_variance + result.bias_noise_variance, result.total_variance, 1e-5)


def assert_same(first, second, scale=1.0, tolerance=0.0):
    for name, values in first.arrays.items():
        factor = scale ** (2 if "variance" in name else 0 if name == "survival" else 1)
        found = second.arrays[name].astype(float) / factor
        np.testing.assert_allclose(found, values, rtol=0, atol=tolerance * values.max(), err_msg=name)


@pytest.mark.parametrize("method", NINE)
def test_every_method_beats_zero_filling_and_has_its_parts(unet, tmp_path, method):
    kspace = make_kspace((1, 4, 128, 128))
    result = unet.predict(write_scan(tmp_path / "a.h5", kspace), method)
    assert_sound(result)
    assert evaluate.psnr(rss(kspace), result.reconstruction) > evaluate.psnr(rss(kspace), result.zero_filled) + 1
    parts = PARTS.get(method, ("parameter_variance", "bias_noise_variance"))
    if method in ("two-stage", "distilled", "multi-task"):
        parts = (*parts, "bias_variance", "noise_variance")
    assert [name for name in result.arrays if name.endswith("variance") and "total" not in name] == list(parts)
    assert 0.5 < result.expected_error.mean() / np.abs(result.reconstruction - rss(kspace)).mean() < 2.5


def test_the_nine_are_all_there_are():
    assert sorted(all_methods()) == sorted(NINE)


@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e12])
def test_scaling_kspace_scales_everything(model, tmp_path, scale):
    kspace = make_kspace((1, 4, 64, 64))
    first, second = (
        model.predict(write_raw(tmp_path / str(n) / "a.h5", kspace=kspace * np.float32(factor)), "two-stage")
        for n, factor in enumerate((1, scale))
    )
    assert_same(first, second, scale, tolerance=2e-3)


def test_unsampled_kspace_changes_nothing(model, tmp_path):
    kspace = make_kspace((2, 4, 64, 64))
    first = model.predict(write_raw(tmp_path / "a.h5", kspace=kspace))
    changed = np.where(first.mask, kspace, -3 * make_kspace((2, 4, 64, 64), seed=5))
    assert_same(first, model.predict(write_raw(tmp_path / "other" / "a.h5", kspace=changed)))
    # Stored as already undersampled, it is used as acquired, and no second mask is laid over it.
    masked = write_raw(tmp_path / "b.h5", kspace=np.where(first.mask, kspace, np.nan), mask=first.mask)
    assert_same(first, model.predict(masked, acceleration=8))
    assert_same(first, model.predict(write_raw(tmp_path / "c.h5", kspace=kspace * first.mask)))


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_mask_and_scale(model, tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers((1, 1, 33, 48), (3, 13, 90, 100)))
    image_shape = tuple(rng.integers(24, np.array(shape[2:]) + 1))
    kspace = make_kspace(shape, seed, noise=10 ** rng.uniform(-3, -1), scale=10 ** rng.uniform(-10, 10))
    settings = {"mask": ("random", "equispaced_fraction", "random_2d", "magic")[seed % 4]}
    settings["acceleration"] = rng.integers(2, 9)
    for echo_offset in (rng.integers(-8, 9), 0):
        shifted = np.roll(kspace, echo_offset, axis=2)
        result = model.predict(write_scan(tmp_path / "a.h5", shifted, image_shape), **settings)
        assert_sound(result)
        expected = rss(shifted * result.mask, image_shape)
        np.testing.assert_allclose(result.zero_filled, expected, atol=1e-5 * expected.max())
    # Only with the echo in the centre: off it, on so small a matrix, the docs list a known failure.
    reference = rss(kspace, image_shape)
    assert evaluate.psnr(reference, result.reconstruction) > evaluate.psnr(reference, expected) - 1
    ratio = result.expected_error.mean() / np.abs(result.reconstruction - reference).mean()
    if seed == 9:  # its centre has two lines
        assert "narrower" in result.warnings[0]
    elif (model.name, settings["mask"]) == ("unet", "random_2d"):  # it may be too cautious, but not too sure
        assert ("The model is not calibrated for 2-D masks." in result.warnings, ratio > 0.6) == (True, True)
    else:
        assert 0.6 < ratio < 2


def test_four_centre_lines_empty_slices_and_noise(model, tmp_path):
    images = [anatomy((96, 96)), np.zeros((96, 96)), np.zeros((96, 96))]
    kspace = make_kspace((3, 4, 96, 96), images=images)
    kspace[1] = 0
    result = model.predict(write_scan(tmp_path / "a.h5", kspace), acceleration=8, mask="equispaced_fraction")
    assert_sound(result)
    assert not any(values[1].any() for values in result.arrays.values())
    assert result.reconstruction[2].max() < 0.2 * result.reconstruction[0].max()


def test_a_bright_block_stays_where_it_is_stored(model, tmp_path):
    image = anatomy((96, 80)) * 0.3
    image[20:30, 46:58] = 2
    result = model.predict(write_scan(tmp_path / "a.h5", make_kspace((1, 4, 96, 80), images=[image]), (71, 63)))
    centre = np.argwhere(result.reconstruction[0] > 1.2e-4).mean(axis=0)
    np.testing.assert_allclose(centre, (24.5 - 12, 51.5 - 8), atol=0.4)


@pytest.mark.parametrize("method", ["mc-dropout-0.1", "kendall-gal"])
def test_sampling_is_seeded_and_independent_of_batch_and_order(unet, scan, method):
    volume = uq.open_volume(scan)
    plain = unet.predict(volume, method, seed=3)
    predictor = unet.start(volume, method, seed=3)
    assert_alike(predictor.maps_of(predictor.measure([2]))["total_variance"], plain.total_variance[2])
    predictor.engine.batch_size = 3
    assert_same(plain, predictor.collect(), tolerance=1e-3)
    assert not np.allclose(unet.predict(volume, method, seed=4).total_variance, plain.total_variance, 0.01, 0)


def test_running_out_of_memory_shrinks_the_batch(model, scan):
    predictor = model.start(uq.open_volume(scan))
    estimate = predictor.engine.method.estimate

    def cramped(networks, inputs):
        if len(inputs.image) > room:
            raise torch.OutOfMemoryError
        return estimate(networks, inputs)

    predictor.engine.method, predictor.engine.batch_size, room = (
        replace(predictor.engine.method, estimate=cramped),
        8,
        2,
    )
    assert_same(model.predict(scan), predictor.collect(), tolerance=2e-3)
    room = 0
    with pytest.raises(uq.UqreconError, match="does not fit"):
        predictor.collect()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("method", ["two-stage", "distilled"])
def test_speed_changes_nothing_that_is_seen(model, tmp_path, device, method):
    kspace = make_kspace((2, 6, 120, 115))
    path = write_scan(tmp_path / "a.h5", kspace)
    exact, fast = model.predict(path, method), uq.load_model(model.name, device).predict(path, method)
    assert exact.provenance.precision == "float32"
    psnr = [evaluate.psnr(rss(kspace), result.reconstruction) for result in (exact, fast)]
    assert psnr[1] == pytest.approx(psnr[0], abs=0.05)
    assert fast.expected_error.mean() == pytest.approx(exact.expected_error.mean(), rel=0.02)
    assert fast.parameter_variance.mean() == pytest.approx(exact.parameter_variance.mean(), rel=0.05)


@pytest.mark.cuda
@pytest.mark.parametrize("method", NINE)
def test_cuda_agrees_with_the_cpu(unet, scan, method):
    assert_same(
        unet.predict(scan, method), uq.load_model("unet", "cuda", "float32").predict(scan, method), tolerance=0.02
    )


def test_a_device_that_computes_wrongly_is_not_used(monkeypatch, caplog):
    probe = devices._probe
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_probe", lambda device: probe("cpu") * (1.1 if device == "mps" else 1))
    monkeypatch.setattr(devices, "fault_of", devices.fault_of.__wrapped__)
    assert devices.choose_device().type == "cpu"
    assert "'mps' gives other results than the CPU, so it is not used" in caplog.text
    with pytest.raises(uq.UqreconError, match="other results than the CPU"):
        devices.choose_device("mps")


def test_higher_acceleration_and_level_widen_the_interval(model, tmp_path):
    path = write_scan(tmp_path / "a.h5", make_kspace((1, 4, 128, 128)))
    results = [model.predict(path, acceleration=r, level=level) for r, level in ((2, 0.9), (8, 0.9), (8, 0.99))]
    widths = [(result.upper - result.lower).mean() for result in results]
    assert widths[0] * 1.3 < widths[1] < widths[2] / 1.3


def test_fastmri_evaluate_accepts_results(model, scan, tmp_path):
    result = model.predict(scan)
    result.save(tmp_path / "out" / scan.name)
    # Its command line cannot print its scores under numpy 2.4, whatever the files hold.
    options = Namespace(target_path=scan.parent, predictions_path=tmp_path / "out", acquisition=None, acceleration=None)
    scores = evaluate.evaluate(options, "reconstruction_rss").means()
    with h5py.File(scan) as file:
        assert scores["PSNR"] == pytest.approx(evaluate.psnr(file["reconstruction_rss"][()], result.reconstruction))


def test_the_fit_check_names_the_cause_and_widens_the_maps(adaptive, tmp_path):
    clean = make_kspace((1, 6, 128, 128), noise=0.02)
    spiked, moved = clean.copy(), with_motion(clean[0], "jitter", np.random.default_rng(0))[None]
    spiked[..., 20, 64] += np.abs(clean).max()
    cases = {
        "": (clean, {}),
        "spike": (spiked, {}),
        "motion": (moved, {}),
        "acceleration": (clean, {"acceleration": 20}),
        "noisier": (make_kspace((1, 6, 128, 128), noise=0.5), {}),
    }
    errors = {}
    for cause, (kspace, options) in cases.items():
        result = adaptive.predict(write_raw(tmp_path / "a.h5", kspace=kspace), mask="equispaced_fraction", **options)
        assert (cause in " ".join(result.warnings), bool(result.warnings)) == (True, bool(cause)), result.warnings
        errors[cause] = result.expected_error.mean()
    assert min(errors["spike"], errors["motion"], errors["acceleration"]) > 2 * errors[""]


def test_the_shipped_weights_fit_their_budget():
    assert sum(path.stat().st_size for path in PRETRAINED.glob("*/*.safetensors")) < 32e6


@pytest.mark.skipif(not SHARED.exists(), reason="needs the evaluation data")
def test_measured_scans(model):
    gains = []
    for name in ("head_1coil", "brain_8coil", "brain_8coil_wrapped"):
        volume = uq.open_volume(SHARED / "evaluate-only" / "kspace" / f"{name}.h5")
        reference = uq.read_reference(volume)
        for acceleration in (4, 8):
            result = model.predict(volume, acceleration=acceleration)
            gains.append(evaluate.psnr(reference, result.reconstruction) - evaluate.psnr(reference, result.zero_filled))
            error = np.abs(reference - result.reconstruction)
            assert np.mean((error - result.expected_error) ** 2) < error.var()
            assert result.warnings == []
    assert np.mean(gains) > 2
