"""Survival, findings, quality and the noise part: against their definitions, and through every interface."""

import csv
import io
import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from fastmri import evaluate
from scipy import stats

import napari_uqrecon as uq
from napari_uqrecon.analysis.lesions import Lesion, SliceProbe
from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.io.contrast import contrast_map, finding_in
from napari_uqrecon.mri.planting import noise_like
from napari_uqrecon.trust.trials import Trial
from scans import STORED, anatomy, fft2c, make_kspace, read_rows, rss, write_raw, write_scan

MASK = "equispaced_fraction"


def contrast(image, row, column, diameter):
    distance = np.hypot(*(np.indices(image.shape) - np.array([row, column])[:, None, None]))
    return image[distance <= diameter / 2].mean() - image[(distance > diameter / 2) & (distance <= diameter)].mean()


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Two slices of the sample's head, which no model has seen."""
    volume = uq.open_volume(uq.sample_path())
    kspace = np.stack([volume.read_kspace(index) for index in (4, 8)])
    return write_scan(tmp_path_factory.mktemp("sample") / "head.h5", kspace), rss(kspace)


@pytest.fixture(scope="module")
def results(adaptive, sample):
    return {acceleration: adaptive.predict(sample[0], None, acceleration, MASK) for acceleration in (4, 8)}


@pytest.mark.parametrize("diameter", [3, 4.5, 6, 11, 24])
@pytest.mark.parametrize(("row", "column"), [(30, 21), (0, 2), (49, 39)])
def test_contrast_is_the_disc_less_the_ring(row, column, diameter):
    image = np.random.default_rng(0).random((50, 40)).astype(np.float32)
    maps = {"reconstruction": image} | {f"contrast_reach_{d}": np.full_like(image, 1 / d) for d in (3, 6, 12, 24)}
    found, expected = finding_in(maps, row, column, diameter), contrast(image, row, column, diameter)
    assert (found.contrast, contrast_map(image, diameter)[row, column]) == pytest.approx((expected, expected), abs=1e-5)
    assert found.upper - found.contrast == pytest.approx(found.contrast - found.lower)
    assert found.upper - found.contrast == pytest.approx(1 / diameter, rel=0.2)


@pytest.mark.parametrize(
    "place", [(2, 9, 9, 6), (-1, 9, 9, 6), (0, -1, 9, 6), (0, 9, 999, 6), (0, 9, 9, 1), (0, 9, 9, np.nan)]
)
def test_a_finding_that_cannot_be_is_refused(results, place):
    with pytest.raises(uq.UqreconError):
        results[4].finding(*place)


def outcome_of(trial, predictor, measurement):
    return trial.outcome(measurement, predictor.estimate(measurement).mean, lambda one: predictor.estimate(one).mean)


def test_lesions_planted_together_survive_as_single_ones_do(model, sample):
    predictor = model.start(uq.open_volume(sample[0]), None, 8, MASK)
    measurement, volume = predictor.measure([0]), predictor.volume
    trial = Trial.of(model.card.backbone, predictor.kspaces(0), measurement, volume.acquired, np.random.default_rng(0))
    outcome = outcome_of(trial, predictor, measurement)
    (rows, together), (columns, _) = (
        outcome.survivals(axis, sample[1][0] > 1e-4) for axis in np.indices(volume.image_shape)
    )
    probe = SliceProbe(predictor, 0, np.percentile(measurement.zero_filled, 99.5))
    alone = [probe(Lesion(0, round(rows[n]), round(columns[n]), 6, 0.2)).survival for n in (2, 6, 10)]
    assert together[[2, 6, 10]] == pytest.approx(alone, abs=0.03)


@pytest.mark.parametrize(("shape", "scale"), [((4, 64, 64), 0), ((1, 16, 32), 1e-12), ((2, 17, 33), 1e12)])
def test_a_trial_is_finite_on_empty_and_tiny_slices(model, tmp_path, shape, scale):
    kspace = make_kspace((2, *shape), scale=scale or 1)
    kspace[0] *= bool(scale)
    predictor = model.start(uq.open_volume(write_raw(tmp_path / "a.h5", kspace=kspace)), None, 2, MASK)
    measurement, rng = predictor.measure([0]), np.random.default_rng(0)
    trial = Trial.of(model.card.backbone, predictor.kspaces(0), measurement, predictor.volume.acquired, rng)
    outcome = outcome_of(trial, predictor, measurement)
    assert all(part.isfinite().all() for part in (outcome.planted, outcome.kept, outcome.noise_square))


def test_new_noise_has_the_scans_covariance_and_spares_its_padding():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3))
    kspace = np.einsum("ab,brx->arx", mixing, rng.normal(size=(3, 300, 300, 2)) @ [1, 1j]) + 10 * fft2c(
        anatomy((300, 300))
    )
    kspace[..., :20] = 0
    noise = noise_like(kspace.astype(np.complex64), rng)
    expected = 2 * mixing @ mixing.conj().T
    np.testing.assert_allclose(np.cov(noise[..., 20:].reshape(3, -1)), expected, atol=0.06 * np.abs(expected).max())
    assert not noise[..., :20].any()


@pytest.mark.parametrize("acceleration", [4, 8])
def test_the_answers_hold_on_the_sample(adaptive, results, sample, acceleration):
    result, (path, reference), rng = results[acceleration], sample, np.random.default_rng(0)
    places = rng.permutation(np.argwhere(reference > 0.25 * reference.max()))
    for diameter in (3, 5, 12):
        found = [(result.finding(*at, diameter), contrast(reference[at[0]], *at[1:], diameter)) for at in places[:200]]
        assert 0.78 < np.mean([spot.lower <= true <= spot.upper for spot, true in found]) < 0.99
    assert result.quality.psnr == pytest.approx(evaluate.psnr(reference, result.reconstruction), abs=2)
    assert result.quality.ssim == pytest.approx(evaluate.ssim(reference, result.reconstruction).item(), abs=0.06)
    predictor = adaptive.start(uq.open_volume(path), None, acceleration, MASK)
    probe, places = SliceProbe(predictor, 0, predictor.bright()), places[places[:, 0] == 0][:6]
    probed = [probe(Lesion(*at, 6, 0.2)).survival for at in places]
    assert result.survival[tuple(places.T)].mean() == pytest.approx(np.mean(probed), abs=0.1)


def test_the_answers_follow_the_acceleration_and_the_level(adaptive, results, sample):
    four, eight = results[4].quality, results[8].quality
    assert (four.psnr > eight.psnr + 2, four.ssim > eight.ssim, four.survival > eight.survival + 0.1) == (True,) * 3
    assert min(one.psnr for one in four.slices) <= four.psnr <= max(one.psnr for one in four.slices)
    surer = adaptive.predict(sample[0], None, 4, MASK, level=0.99)
    margins = [one.psnr - one.psnr_lower for one in (surer.quality, four)]
    assert margins[0] / margins[1] == pytest.approx(stats.norm.ppf(0.99) / stats.norm.ppf(0.9))
    wide, narrow = (one.finding(0, 100, 90, 6) for one in (surer, results[4]))
    assert wide.upper - wide.lower > 1.4 * (narrow.upper - narrow.lower)


@pytest.mark.parametrize("noise", [0.02, 0.08])
def test_the_noise_part_is_the_variance_over_repeated_scans(adaptive, sample, tmp_path, noise):
    kspace = make_kspace((4, 6, 224, 192), noise=noise, scale=1, images=[sample[1][0] / sample[1].max()] * 4)
    result, reference = adaptive.predict(write_raw(tmp_path / "a.h5", kspace=kspace), None, 4, MASK), rss(kspace)
    tissue = sample[1][0] > 0.3 * sample[1].max()
    true = (result.reconstruction - reference).var(axis=0, ddof=1)[tissue].mean()
    assert result.noise_variance[0][tissue].mean() == pytest.approx(true, rel=0.25)
    np.testing.assert_allclose(result.bias_variance + result.noise_variance, result.bias_noise_variance, rtol=1e-5)
    assert min(result.bias_variance.min(), result.noise_variance.min()) >= 0


def test_regions_are_listed_for_a_smeared_scan_and_not_for_a_merely_noisy_one(adaptive, results, sample, tmp_path):
    kspace = make_kspace((1, 8, 224, 192), noise=0.04, scale=1, images=[sample[1][0] / sample[1].max()])
    noisy = adaptive.predict(write_raw(tmp_path / "a.h5", kspace=kspace), None, 2, MASK)
    counts = [len(suspect_regions(one, np.percentile(one.zero_filled, 99.5))) for one in (noisy, results[8])]
    assert counts[0] == 0 < counts[1]


def test_slices_with_no_tissue_have_no_survival_and_empty_ones_no_quality(adaptive, tmp_path):
    kspace = make_kspace((3, 4, 96, 96), images=[anatomy((96, 96)), *np.zeros((2, 96, 96))])
    kspace[2] = 0
    quality = adaptive.predict(write_raw(tmp_path / "a.h5", kspace=kspace)).quality
    assert [one and one.survival for one in quality.slices] == [quality.survival, None, None]


def test_a_model_without_them_gives_none():
    result = uq.load_model(STORED / "calibrated").predict(STORED / "calibrated_scan.h5")
    assert [result.survival, result.noise_variance, result.quality, result.finding(0, 9, 9, 6)] == [None] * 4


def test_a_saved_result_answers_without_torch(results, tmp_path):
    results[8].save(tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5") as file:
        assert {"survival", "bias_variance", "noise_variance"} < set(file["uncertainty"])
    code = "import sys, napari_uqrecon as uq; r = uq.load_prediction(sys.argv[1])\n"
    code += "print(r.finding(1, 99, 80, 7), repr(r.quality), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, tmp_path / "r.h5"], capture_output=True, text=True).stdout
    assert printed == f"{results[8].finding(1, 99, 80, 7)} {results[8].quality!r} False\n"


def test_the_commands_give_the_quality(uqrecon, sample, tmp_path):
    shutil.copy(sample[0], odd := tmp_path / "=a,b.h5")
    printed = uqrecon("predict", odd, "-o", out := tmp_path / "out", "--acceleration", 8).stdout
    quality = uq.load_prediction(out / odd.name).quality
    shutil.copy(STORED / "result.h5", out)
    uqrecon("export", out / odd.name, "-o", tmp_path / "r.html", "--format", "html")
    assert f"PSNR {quality.psnr:.1f} dB" in printed
    assert all(text in (tmp_path / "r.html").read_text() for text in (str(quality), "would keep", "contrast in doubt"))
    new, old = csv.DictReader(io.StringIO(uqrecon("info", out, "--csv").stdout))
    assert (float(new["psnr"]), float(new["survival"]), new["source"]) == (quality.psnr, quality.survival, "'=a,b.h5")
    assert (old["psnr"], old["method"]) == ("", "two-stage")
    assert json.loads(uqrecon("info", out / odd.name, "--json").stdout)[0]["quality"]["ssim"] == quality.ssim
    assert "predicted psnr" in uqrecon("info", out / odd.name).stdout


def test_calibrate_refits_them_and_evaluate_scores_them(uqrecon, sample, tmp_path):
    card = shutil.copytree(uq.load_model().folder, tmp_path / "spoilt") / "model.json"
    values = json.loads(card.read_text())
    wrong = {"survival_offset": -0.3, "noise": 0.2, "psnr_offset": 5, "reaches": [[0.3] * 8] * 4}
    values["methods"]["distilled"]["answers"] |= wrong
    card.write_text(json.dumps(values))
    options = ("--method", "distilled", "--mask", MASK, "--acceleration", 4)
    uqrecon("calibrate", sample[0], "-o", tmp_path / "mended", "--model", card.parent, *options)
    uqrecon("evaluate", sample[0], "-o", tmp_path, "--model", card.parent, "--model", tmp_path / "mended", *options)
    names = ("survival_excess", "noise_ratio", "psnr_miss", "contrast_coverage_6", "psnr_bound_holds")
    spoilt, mended = ([float(row[name]) for name in names] for row in read_rows(tmp_path))
    assert (spoilt[0] < -0.2, spoilt[1] < 0.4, spoilt[2] > 3, spoilt[3] < 0.6, spoilt[4]) == (True, True, True, True, 0)
    assert np.less(np.abs(np.subtract(mended, (0, 1, 0, 0.9, 1))), (0.07, 0.15, 0.4, 0.02, 0.5)).all(), mended
    assert "need no reference" in (tmp_path / "report.html").read_text()


def test_fit_and_adopt_train_them_for_any_backbone(smoke, adopted_varnet, cohort):
    for model in map(uq.load_model, (smoke, adopted_varnet[1])):
        path = next(path for path in sorted(cohort.iterdir()) if model.card.calibrated_on.holds(uq.open_volume(path)))
        result, reference = model.predict(path), uq.read_reference(uq.open_volume(path))
        margin = result.quality.psnr - result.quality.psnr_lower  # wide, for a network that has had a few steps
        assert result.quality.psnr == pytest.approx(evaluate.psnr(reference, result.reconstruction), abs=2 * margin)
        np.testing.assert_allclose(result.bias_variance + result.noise_variance, result.bias_noise_variance, rtol=1e-5)
        assert result.survival.shape == reference.shape
