"""Calibration is fitted on tissue and on still scans, and the fit check says what it widens."""

import json
import shutil

import numpy as np
import pytest

import napari_uqrecon as uq
from napari_uqrecon.inference.card import PRETRAINED
from napari_uqrecon.mri.masks import draw_sampling
from napari_uqrecon.trust.fitting import Sample, fit_scales
from scans import anatomy, make_kspace, read_rows, rss, write_scan
from uqrecon_training.simulation.motion import with_motion

MASK = ("--mask", "equispaced_fraction")


def with_noise_slices(seed, n_noise, shape=(64, 64)):
    """The same first slice, whatever follows it."""
    images = [anatomy(shape, seed), *[np.zeros(shape)] * n_noise]
    return np.concatenate([make_kspace((1, 4, *shape), seed + n, 0.03, images=[one]) for n, one in enumerate(images)])


def moved(seed):
    return with_motion(make_kspace((1, 6, 128, 128), seed, noise=0.02)[0], "jitter", np.random.default_rng(seed))[None]


def entry(folder, method="distilled"):
    return json.loads((folder / "model.json").read_text())["methods"][method]


@pytest.mark.parametrize(("n_coils", "noise"), [(1, 0.002), (1, 0.1), (4, 0.08), (16, 0.05), (32, 0.03)])
def test_air_is_not_tissue_in_any_noise(n_coils, noise):
    from napari_uqrecon.trust.tissue import Tissue

    disc = np.hypot(*np.indices((96, 96)) - 48)
    reference = rss(make_kspace((2, n_coils, 96, 96), noise=noise, images=[0.7 * (disc < 30), 0 * disc]))
    tissue = Tissue.of(reference, n_coils)
    assert tissue.in_slice(reference[0])[disc < 28].mean() > 0.99
    assert tissue.in_slice(reference[0])[disc > 33].mean() < 0.01
    assert tissue.in_slice(reference[1]).mean() < 0.01


def test_clean_scans_and_fields_without_air_keep_all_above_a_tenth():
    from napari_uqrecon.trust.tissue import Tissue

    for image in (anatomy((96, 96)), 0.5 + 0.2 * anatomy((96, 96))):
        reference = rss(make_kspace((1, 4, 96, 96), images=[image]))
        plain = reference[0] > 0.1 * np.percentile(reference, 99.5)
        assert np.mean(Tissue.of(reference, 4).in_slice(reference[0]) != plain) < 0.001


def test_tissue_scores_leave_out_noisy_air(uqrecon, unet, tmp_path):
    disc = np.hypot(*np.indices((96, 96)) - 48)
    kspace = make_kspace((1, 4, 96, 96), noise=0.08, images=[0.7 * (disc < 24)])
    uqrecon(
        "evaluate",
        path := write_scan(tmp_path / "a.h5", kspace),
        "-o",
        tmp_path,
        "--model",
        "unet",
        "--method",
        "distilled",
    )
    result = uq.load_model("unet").predict(path)
    miss = np.abs(np.abs(result.reconstruction - rss(kspace)) - result.expected_error)[0]
    assert float(read_rows(tmp_path)[0]["tissue_map_l1"]) == pytest.approx(miss[disc < 25].mean(), rel=0.05)


def test_slices_of_noise_change_nothing_that_calibrate_fits(uqrecon, tmp_path):
    for n_noise in (0, 1):
        scans = [write_scan(tmp_path / f"s{n_noise}" / f"{n}.h5", with_noise_slices(10 * n, n_noise)) for n in range(3)]
        uqrecon("calibrate", *scans, "-o", tmp_path / f"m{n_noise}", "--method", "distilled", *MASK)
    clean, ending = entry(tmp_path / "m0"), entry(tmp_path / "m1")
    assert ending["fit_ranges"] == clean["fit_ranges"]
    assert ending["calibration"]["knots"][0]["variance"] == pytest.approx(
        clean["calibration"]["knots"][0]["variance"], rel=0.05
    )


def test_slices_of_noise_are_not_calibrated_on_in_training(train, tmp_path):
    for n in range(3):
        write_scan(tmp_path / "s" / f"{n}.h5", with_noise_slices(10 * n, 1))
    train("fit", "smoke", "--data", tmp_path / "s", "-o", tmp_path / "m", "--methods", "kendall-gal", "--device", "cpu")
    assert entry(tmp_path / "m", "kendall-gal")["fit_ranges"]["most_noise"] < 0.2  # a slice of noise gives over 1


def test_slices_of_noise_raise_no_warning(model, tmp_path):
    path = write_scan(tmp_path / "a.h5", with_noise_slices(0, 3, (96, 96)))
    assert model.predict(path, mask="equispaced_fraction").warnings == []


def test_a_moved_scan_is_named_and_not_calibrated_on(uqrecon, tmp_path):
    still = [write_scan(tmp_path / f"{n}.h5", make_kspace((1, 6, 128, 128), n, noise=0.02)) for n in range(2)]
    shaken, options = write_scan(tmp_path / "shaken.h5", moved(8)), ("--method", "distilled", *MASK)
    uqrecon("calibrate", *still, "-o", tmp_path / "without", *options)
    (line,) = uqrecon("calibrate", *still, shaken, "-o", tmp_path / "with", *options).stderr.splitlines()
    assert all(words in line for words in ("shaken.h5", "motion", "left out"))
    assert entry(tmp_path / "with") == entry(tmp_path / "without")
    assert "no still scan" in uqrecon("calibrate", shaken, "-o", tmp_path / "alone", *options, status=1).stderr

    assert (
        "shaken.h5: There are ghosts like those of motion in 1 slice"
        in uqrecon("evaluate", shaken, "-o", tmp_path / "e", *options).stderr
    )
    assert "fit check of adaptive-cs failed on shaken.h5" in (tmp_path / "e" / "report.html").read_text()


def test_a_spike_is_named_and_not_calibrated_on(uqrecon, tmp_path):
    kspace = make_kspace((2, 4, 64, 64))
    kspace[1, :, 8, 32] = np.abs(kspace).max()
    for name, slices in (("first", kspace[:1]), ("both", kspace)):
        scan = write_scan(tmp_path / name / "a.h5", slices)
        printed = uqrecon("calibrate", scan, "-o", tmp_path / name, "--model", "unet", "--method", "distilled").stderr
    assert "spike" in printed
    first, both = (entry(tmp_path / name)["calibration"]["knots"][0]["variance"] for name in ("first", "both"))
    assert both == pytest.approx(first, rel=0.05)


def test_a_few_widened_slices_are_recorded(uqrecon, tmp_path):
    kspace = make_kspace((6, 6, 128, 128), noise=0.02)
    kspace[4] = moved(0)[0]
    printed = uqrecon("predict", write_scan(tmp_path / "s" / "a.h5", kspace), "-o", tmp_path, *MASK)
    assert ("widened on slice 5." in printed.stdout, printed.stderr) == (True, "")
    assert uq.load_prediction(tmp_path / "a.h5").provenance.widened_slices == (4,)
    uqrecon("export", tmp_path / "a.h5", "-o", tmp_path / "r.html", "--format", "html")
    assert "slice 5." in (tmp_path / "r.html").read_text()


def test_the_widening_for_motion_does_not_follow_the_methods_scale(adaptive, tmp_path):
    card = shutil.copytree(PRETRAINED / "adaptive-cs", tmp_path / "halved") / "model.json"
    values = json.loads(card.read_text())
    for knot in values["methods"]["distilled"]["calibration"]["knots"]:
        knot |= {
            "error": knot["error"] / 2,
            "variance": knot["variance"] / 4,
            "intervals": [x / 2 for x in knot["intervals"]],
        }
    card.write_text(json.dumps(values))
    path, models = write_scan(tmp_path / "a.h5", moved(0)), (adaptive, uq.load_model(card.parent, "cpu", "float32"))
    shipped, halved = (one.predict(path, mask="equispaced_fraction") for one in models)
    assert "motion" in shipped.warnings[0]
    for name in ("expected_error", "total_variance"):
        assert np.median(halved.arrays[name] / shipped.arrays[name]) == pytest.approx(1, abs=0.01)


def test_a_comb_is_calibrated_with_the_masks_that_are_as_fast_as_it_really_is():
    def sample(kind, acceleration, error):
        sampling = draw_sampling(np.ones(192, bool), 1, kind, acceleration, [0])
        return Sample("one", sampling, np.array([[error], [1], [error]], np.float32))

    samples = [sample("equispaced_fraction", 4, 1), sample("equispaced_fraction", 8, 3), sample("comb", 8, 1)]
    found = [(knot.acceleration, knot.error) for knot in fit_scales(samples).knots]
    np.testing.assert_allclose(found, [(4.1, 1), (8, 3)], rtol=0.06)
