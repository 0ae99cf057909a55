"""Metrics against independent answers, and `uqrecon evaluate`."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from fastmri import evaluate
from scipy import ndimage, stats

import napari_uqrecon as uq
from napari_uqrecon.analysis.alpha import AlphaSums, cross_validated
from napari_uqrecon.analysis.lesions import Lesion, probe
from napari_uqrecon.analysis.map_metrics import MapSums, pixel_terms
from napari_uqrecon.analysis.regions import regions_in
from napari_uqrecon.analysis.summary import bootstrap_interval
from napari_uqrecon.mri.image_metrics import image_metrics
from scans import anatomy, column_mask, crop, make_kspace, read_rows, rss, write_raw, write_scan


@pytest.mark.parametrize(("shape", "scale"), [((40, 40), 1e-4), ((61, 37), 120)])
def test_image_metrics_are_fastmris(shape, scale):
    reference = (
        np.stack([anatomy(shape, seed) * dim for seed, dim in enumerate((1, 0.05, 0))]).astype(np.float32) * scale
    )
    image = reference + np.random.default_rng(0).normal(0, 0.03 * scale, reference.shape).astype(np.float32)
    square = [crop(volume, (shape[1],) * 2) for volume in (reference, image)]
    expected = {name: getattr(evaluate, name)(*square).item() for name in ("nmse", "psnr", "ssim")}
    assert image_metrics(reference, image) == pytest.approx(expected, rel=2e-5)


def gaussian_maps(deviation, claimed):
    error = np.random.default_rng(0).normal(0, deviation).astype(np.float32)
    reach = stats.norm.ppf(0.95) * claimed
    arrays = {"reconstruction": 0 * error, "expected_error": claimed * np.sqrt(2 / np.pi), "total_variance": claimed**2}
    return error, arrays | {"lower": -reach, "upper": reach}


def map_metrics(arrays, reference):
    sums = MapSums(reference.size)
    for index, image in enumerate(reference):
        sums.add(pixel_terms({name: values[index] for name, values in arrays.items()}, image, 1.0), index)
    return sums.metrics(1.0)


def test_a_perfect_map_of_gaussian_error():
    deviation = np.linspace(0.1, 2, 2 * 300 * 300).reshape(2, 300, 300)
    error, arrays = gaussian_maps(deviation, deviation)
    found = map_metrics(arrays, error)
    true, expected = np.abs(error), arrays["expected_error"]
    blurred = [np.stack([ndimage.gaussian_filter(one, 2) for one in maps]).ravel() for maps in (true, expected)]
    wanted = {
        "map_nmse": 1 - 2 / np.pi,
        "map_l1": np.abs(true - expected).mean(),
        "map_mse": np.mean((true - expected) ** 2),
        "constant_nmse": true.var() / np.mean(true**2),
        "pearson": stats.pearsonr(true.ravel(), expected.ravel())[0],
        "blurred_pearson": stats.pearsonr(*blurred)[0],
        "spearman": stats.spearmanr(true.ravel(), expected.ravel())[0],
        "error_ratio": 1,
        "coverage": 0.9,
        "width": 2 * 1.645 * 1.05,
        "nll": -stats.norm.logpdf(error, 0, deviation).mean(),
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=0.01)


def test_sparsification_error_of_the_oracle_and_of_a_blind_map():
    error = np.random.default_rng(0).random((1, 400, 400)).astype(np.float32)
    arrays = gaussian_maps(error, 0 * error + 1)[1]
    # Blind removal leaves the mean at 1. The oracle leaves 1 - share, so the area to 0.95 is 0.95^2 / 2.
    assert map_metrics(arrays, error)["ause"] == pytest.approx(0.95**2 / 2, abs=0.005)
    assert map_metrics(arrays | {"expected_error": error}, error)["ause"] == 0


def test_alpha_is_fitted_on_other_patients():
    rng = np.random.default_rng(0)
    maps = rng.random((4, 5000))
    errors = np.abs(rng.normal(0, maps * [[1], [2], [3], [4]]))
    found = cross_validated([AlphaSums.of(d, u) for d, u in zip(errors, maps, strict=True)], ["a", "a", "b", "c"])[0]
    (alpha,), *_ = np.linalg.lstsq(maps[2:].reshape(-1, 1), errors[2:].ravel())
    miss = errors[0] - alpha * maps[0]
    expected = (alpha, np.abs(miss).mean(), np.mean(miss**2), np.sum(miss**2) / np.sum(errors[0] ** 2))
    assert tuple(found.values()) == pytest.approx(expected, rel=1e-3)


def test_the_bootstrap_interval_is_near_students_and_needs_patients():
    differences = np.random.default_rng(0).normal(0.3, 1, 100)
    assert bootstrap_interval(differences) == pytest.approx(
        stats.ttest_1samp(differences, 0).confidence_interval(), abs=0.02
    )
    assert np.isnan(bootstrap_interval(differences[:3])).all()


def test_regions_rank_tissue_above_scalp_and_join_slices():
    images = np.stack([anatomy((128, 128))] * 4)
    error = 0.01 + 0.5 * (images > 0.8) * (
        ndimage.distance_transform_edt(ndimage.binary_fill_holes(images[0] > 0.2)) < 6
    )
    error[:, :6, :6] = 1
    y, x = np.indices((128, 128))
    error[1:3] += 0.1 * np.exp(-((y - 40) ** 2 + (x - 70) ** 2) / 30)
    error[3] += 0.05 * np.exp(-((y - 90) ** 2 + (x - 50) ** 2) / 30)
    first, second = regions_in(images, error, 1.0)[:2]
    assert [(r.row, r.column, r.n_slices) for r in (first, second)] == [(40, 70, 2), (90, 50, 1)]


@pytest.mark.parametrize("contrast", [0.4, -0.2])
def test_a_probed_lesion_survives_as_one_that_is_really_there(adaptive, tmp_path, contrast):
    image, (y, x) = anatomy((128, 128)), np.indices((128, 128))
    disc = np.clip(3.5 - np.hypot(y - 90, x - 52), 0, 1)
    paths = [
        write_scan(
            tmp_path / str(n) / "a.h5", make_kspace((1, 6, 128, 128), images=[image + n * contrast * disc]), (120, 110)
        )
        for n in (0, 1)
    ]
    found = probe(adaptive.start(uq.open_volume(paths[0])), Lesion(0, 90 - 4, 52 - 9, 6, contrast), 1e-4)
    disc = crop(disc, (120, 110))
    change = (adaptive.predict(paths[1]).reconstruction - adaptive.predict(paths[0]).reconstruction)[0]
    assert found.survival == pytest.approx((change * disc**2).sum() / (contrast * 1e-4 * disc**3).sum(), abs=0.05)
    assert 0.3 < found.survival < 1.2


@pytest.fixture(scope="module")
def evaluated(uqrecon, smoke, cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    return folder, uqrecon("evaluate", cohort, "-o", folder, "--model", smoke, "--acceleration", 4, "--acceleration", 8)


def test_evaluate_scores_every_method_by_acquisition(evaluated, smoke, cohort):
    folder, printed = evaluated
    rows, summary = read_rows(folder), json.loads((folder / "summary.json").read_text())
    assert len(rows) == 7 * 9 * 2
    row = next(r for r in rows if (r["volume"], r["method"], r["acceleration"]) == ("scan1.h5", "kendall-gal", "8.0"))
    result = uq.load_model(smoke).predict(cohort / "scan1.h5", "kendall-gal", 8)
    reference = uq.read_reference(uq.open_volume(cohort / "scan1.h5"))
    assert float(row["psnr"]) == pytest.approx(evaluate.psnr(reference, result.reconstruction), abs=1e-3)
    groups = [(group["acquisition"], group["acceleration"], group["n_volumes"]) for group in summary["groups"]]
    assert groups == [("AXFLAIR", 4, 5), ("AXFLAIR", 8, 5), ("AXT2", 4, 2), ("AXT2", 8, 2)]
    assert {pair["verdict"] for pair in summary["groups"][2]["paired"]} == {"too few patients"}
    same = next(p for p in summary["groups"][0]["paired"] if (p["method"], p["metric"]) == ("quantile", "psnr"))
    assert same["verdict"] == "no clear difference"
    assert {seen["seen_in"] for seen in summary["seen_by_model"]} == {"training", "calibration"}
    assert "training set" in printed.stderr
    page = (folder / "report.html").read_text()
    assert all(text in page for text in ("0.363", "zero-filled", "constant map", "Worst slice", "Typical slice"))
    assert page.count('src="') == page.count('src="data:image/png') == 4 + 2


def test_two_processes_shard_to_the_same_figures(evaluated, smoke, cohort, tmp_path):
    words = ["evaluate", cohort, "-o", tmp_path, "--model", smoke, "--acceleration", "4", "--acceleration", "8"]
    command = ["env", "OMP_NUM_THREADS=1", sys.executable, "-m", "napari_uqrecon.cli", *words]
    processes = [subprocess.Popen([*command, "--shard", f"{rank}/2"]) for rank in (0, 1)]
    assert [process.wait(200) for process in processes] == [0, 0]
    for one, other in zip(read_rows(evaluated[0]), read_rows(tmp_path), strict=True):
        for name in ("psnr", "map_nmse", "alpha_map_nmse", "tissue_coverage"):
            assert float(other[name]) == pytest.approx(float(one[name]), rel=2e-3)


def test_another_evaluation_is_not_overwritten(uqrecon, evaluated, scan):
    assert "--overwrite" in uqrecon("evaluate", scan, "-o", evaluated[0], "--method", "quantile", status=1).stderr


def test_names_stay_text_and_a_missing_reference_is_said(uqrecon, tmp_path):
    scans, kspace = tmp_path / "scans", make_kspace((1, 2, 64, 64))
    write_scan(scans / "=1+1 <script>$x^$.h5", kspace, acquisition="@<b>")
    write_scan(scans / "skipped.h5", kspace, acquisition="AXT1")
    write_raw(scans / "test.h5", {"acquisition": "@<b>"}, kspace=kspace * column_mask(64), mask=column_mask(64))
    options = ("--model", "unet", "--method", "distilled", "--acquisition", "@<b>", "--lesions")
    assert "test.h5: has no reference" in uqrecon("evaluate", scans, "-o", tmp_path, *options).stderr
    rows, page = read_rows(tmp_path), (tmp_path / "report.html").read_text()
    assert [(row["volume"][:3], row["acquisition"], bool(row["psnr"])) for row in rows] == [
        ("'=1", "'@<b>", True),
        ("tes", "'@<b>", False),
    ]
    assert "<script>" not in page
    assert "<b>" not in page
    assert "test.h5 has no reference" in page
    lesions = json.loads((tmp_path / "summary.json").read_text())["lesions"]
    survival = {d: np.mean([row["survival"] for row in lesions if row["diameter"] == d]) for d in (3, 12)}
    assert survival[3] < survival[12]


def test_only_unscored_files_still_give_a_report(uqrecon, tmp_path):
    kspace = make_kspace((1, 2, 64, 64))
    path = write_raw(tmp_path / "test.h5", kspace=kspace * column_mask(64))
    uqrecon("evaluate", path, "-o", tmp_path, "--model", "unet", "--method", "distilled")
    assert json.loads((tmp_path / "summary.json").read_text())["without_reference"] == ["test.h5"]


def test_methods_are_never_ranked_across_backbones_unasked(uqrecon, tmp_path):
    def pairs(*options):
        uqrecon("evaluate", write_scan(tmp_path / "a.h5", make_kspace((1, 2, 64, 64))), "-o", tmp_path, *options)
        (group,) = json.loads((tmp_path / "summary.json").read_text())["groups"]
        return {(f"{pair['model']}/{pair['method']}", pair["against"]) for pair in group["paired"]}

    plain = pairs()
    assert {(method.split("/")[0], against) for method, against in plain} == {
        ("adaptive-cs", "adaptive-cs/two-stage"),
        ("unet", "unet/two-stage"),
    }
    two = ("--method", "two-stage", "--method", "multi-task", "--overwrite")
    assert pairs(*two) == {("unet/multi-task", "unet/two-stage")}
    asked = pairs(*two, "--model", "adaptive-cs", "--model", "unet")
    assert asked == {("unet/multi-task", "unet/two-stage"), ("unet/two-stage", "adaptive-cs/two-stage")}


def test_one_methods_refusal_leaves_the_others_their_scores(uqrecon, adopted_varnet, scan, tmp_path):
    models = ("--model", adopted_varnet[1], "--model", "unet", "--method", "two-stage")
    printed = uqrecon("evaluate", scan, "-o", tmp_path, *models, "--mask", "random_2d", status=1)
    assert "column masks only" in printed.stderr
    assert [row["model"] for row in read_rows(tmp_path)] == ["unet"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda target: target, None),
        (lambda target: target[:, ::-1], "flipped top to bottom"),
        (lambda target: target[:, :, ::-1], "flipped left to right"),
        (lambda target: target[::-1], "reverse order"),
        (lambda target: target.swapaxes(1, 2), "transposed"),
        (lambda target: target * 100, "scaled"),
        (lambda target: target * 0.8, "scaled"),
        (lambda target: np.fft.fftshift(target, (1, 2)), "not an image of"),
    ],
)
def test_an_undersampled_scans_target_must_match_it(uqrecon, tmp_path, change, cause):
    kspace, mask = make_kspace((3, 4, 96, 96)), column_mask(96)
    path = write_raw(tmp_path / "a.h5", kspace=kspace * mask, reconstruction_rss=change(rss(kspace)))
    printed = uqrecon("evaluate", path, "-o", tmp_path, "--model", "unet", "--method", "distilled").stderr
    assert cause in printed if cause else "reference" not in printed
    assert (read_rows(tmp_path)[0]["has_reference"] == "True") == (cause is None)


def test_evaluate_needs_a_few_bytes_a_voxel(uqrecon, tmp_path):
    peaks = []
    for n_slices in (2, 24, 88):
        path = write_raw(tmp_path / "a.h5", kspace=make_kspace((1, 1, 128, 128)).repeat(n_slices, 0))
        tracemalloc.start()
        uqrecon("evaluate", path, "-o", tmp_path / str(n_slices), "--model", "unet", "--method", "distilled")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / (64 * 128 * 128) < 12
