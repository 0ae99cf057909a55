"""Other people's methods: stored results, plugins, and the notebook's functions."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from fastmri import evaluate

import napari_uqrecon as uq
from scans import assert_alike, column_mask, make_kspace, read_rows, rss, write_raw, write_scan

UNET = ("--model", "unet", "--method", "distilled")


def test_stored_results_are_scored_beside_ours_on_the_masks_that_were_written_out(uqrecon, cohort, tmp_path):
    scans = [cohort / "scan0.h5", cohort / "scan5.h5"]
    uqrecon("undersample", *scans, "-o", tmp_path / "masked", "--acceleration", 3)
    uqrecon("predict", *scans, "-o", tmp_path / "ours", "--acceleration", 3, *UNET)
    for scan in scans:
        masked = uq.open_volume(tmp_path / "masked" / scan.name)
        image = rss(np.stack([masked.read_kspace(n) for n in range(2)]))
        write_raw(tmp_path / "plain_50%" / scan.name, reconstruction=image[:, None])
        maps = {
            "uncertainty/total_variance": np.full_like(image, (0.1 * image.max()) ** 2),
            "mask": masked.sampling.mask,
        }
        write_raw(tmp_path / "mapped" / scan.name, reconstruction=image, **maps)
    folders = [tmp_path / name for name in ("ours", "plain_50%", "mapped")]
    uqrecon("evaluate", *scans, "-o", tmp_path / "e", "--acceleration", 3, *UNET, "--pool", "--results", *folders)
    run, ours, plain, mapped = (row for row in read_rows(tmp_path / "e") if row["volume"] == "scan0.h5")
    for name in ("psnr", "map_nmse", "tissue_coverage"):
        assert float(ours[name]) == pytest.approx(float(run[name]), rel=1e-2)
    assert float(plain["psnr"]) == pytest.approx(float(run["zero_filled_psnr"]), abs=1e-3)
    assert (plain["model"], plain["map_nmse"], 0 < float(mapped["tissue_coverage"]) < 1) == ("plain_50%", "", True)

    summary = json.loads((tmp_path / "e/summary.json").read_text())
    assert (len(summary["groups"]), summary["seed"], list(summary["models"])) == (1, 0, ["unet"])
    assert r"stored on plain\_50\%" in (tmp_path / "e/tables.tex").read_text()
    assert len((tmp_path / "e/tables.csv").read_text().splitlines()) == 1 + 4
    assert sorted(path.name for path in (tmp_path / "e/figures").iterdir()) == [
        "curves-1.pdf",
        "typical-slice.pdf",
        "worst-slice.pdf",
    ]
    refused = uqrecon("evaluate", scans[0], "-o", tmp_path / "f", *UNET, "--results", folders[2], status=1).stderr
    assert "another mask" in refused


def test_a_changed_result_is_scored_again(uqrecon, scan, tmp_path):
    reference = uq.read_reference(uq.open_volume(scan))
    for factor in (0.9, 0.5):
        write_raw(tmp_path / "r" / scan.name, reconstruction=factor * reference)
        printed = uqrecon("evaluate", scan, "-o", tmp_path / "e", *UNET, "--results", tmp_path / "r")
        assert float(read_rows(tmp_path / "e")[1]["psnr"]) == pytest.approx(
            evaluate.psnr(reference, factor * reference), abs=1e-3
        )
    assert "own units" in printed.stderr


def test_a_plugins_methods_are_in_every_command(uqrecon, toy_plugin, cohort, scan, tmp_path):
    assert "toy-kspace" in uqrecon("models").stdout
    printed = uqrecon("predict", scan, "-o", tmp_path, "--method", "toy-kspace")
    result = uq.load_prediction(tmp_path / scan.name)
    assert_alike(result.reconstruction, rss(make_kspace() * result.mask))
    assert "not calibrated" in printed.stderr
    uqrecon(
        "evaluate", scan, "-o", tmp_path / "e", "--model", "unet", "--method", "toy-members", "--method", "two-stage"
    )
    assert len({round(float(row["psnr"]), 1) for row in read_rows(tmp_path / "e")}) == 1
    uqrecon("calibrate", cohort, "-o", tmp_path / "m", "--model", "unet", "--method", "toy-kspace")
    assert "not calibrated" not in " ".join(uq.load_model(tmp_path / "m").predict(scan).warnings)
    assert (
        "plugin 'toy-broken' failed"
        in uqrecon("predict", scan, "-o", tmp_path / "b", "--method", "toy-broken", status=1).stderr
    )


def test_a_plugins_network_is_adopted_and_found_by_a_new_process(train, toy_plugin, cohort, scan, tmp_path):
    torch.save({"gain": torch.tensor(0.9)}, tmp_path / "toy.pt")
    settings = ("--recipe", "smoke", "--set", "training.steps=2", "--device", "cpu")
    train("adopt", tmp_path / "toy.pt", "--network", "toy", "--data", cohort, "-o", tmp_path / "lab", *settings)
    command = [Path(sys.executable).with_name("uqrecon"), "predict", scan, "-o", tmp_path, "--model", tmp_path / "lab"]
    subprocess.run(command, check=True, capture_output=True)
    result = uq.load_prediction(tmp_path / scan.name)
    assert_alike(result.reconstruction, 0.9 * result.zero_filled)


@pytest.mark.parametrize("form", [np.asarray, torch.from_numpy, lambda k: torch.view_as_real(torch.from_numpy(k))])
def test_an_array_gives_what_its_file_does(unet, scan, form):
    volume = uq.from_array(form(kspace := make_kspace()), spacing_mm=(3, 2, 1.5), name=scan.name)
    kspace *= 0  # it took a copy
    assert_alike(unet.predict(volume).upper, unet.predict(scan).upper)
    assert volume.spacing_mm == (3, 2, 1.5)


def test_masks_as_arrays(unet, scan):
    mask = column_mask(64)
    expected = unet.predict(uq.from_array(make_kspace() * mask))
    for result in (
        unet.predict(scan, mask=torch.from_numpy(mask).float()[None, :, None]),
        unet.predict(uq.from_array(make_kspace(), mask)),
    ):
        assert_alike(result.upper, expected.upper)
    over_rows = unet.predict(scan, mask=mask[:, None])
    assert_alike(over_rows.zero_filled, rss(make_kspace() * mask[:, None]))
    assert uq.evaluate(scan, model=unet, method="distilled", mask=mask)["true_acceleration"].item() == 64 / mask.sum()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model, scan: uq.from_array(np.ones((2, 2, 32, 32))), "must be complex"),
        (lambda model, scan: uq.from_array(make_kspace()[0]), r"kspace\[None\]"),
        (lambda model, scan: uq.from_array(scan), "array of numbers"),
        (lambda model, scan: uq.from_array(make_kspace(), spacing_mm=(1, 1)), "three positive"),
        (lambda model, scan: model.predict(make_kspace()), "from_array"),
        (lambda model, scan: model.predict(scan, acceleration="4"), "acceleration must be a number"),
        (lambda model, scan: model.predict(scan, mask=np.ones(7)), "does not fit"),
        (lambda model, scan: model.predict(scan, mask=np.arange(64) < 9), "centre"),
        (lambda model, scan: model.predict(scan, mask=4), "array of numbers"),
        (lambda model, scan: model.predict(scan, level="high"), "level must be"),
        (lambda model, scan: model.predict(scan, seed=0.5), "seed must be"),
        (lambda model, scan: model.predict(scan, method=["distilled"]), "method must be"),
        (lambda model, scan: model.predict(scan, image={}), "array of numbers"),
        (lambda model, scan: model.predict(scan).plot(7), "slice 7"),
        (lambda model, scan: model.predict(scan).finding(0.5, 1, 1, 6), "whole number"),
        (lambda model, scan: uq.evaluate(make_kspace()), "from_array"),
        (lambda model, scan: uq.calibrate(scan, None), "output must be"),
        (lambda model, scan: uq.load_model(3), "model must be"),
        (lambda model, scan: uq.load_prediction(None), "path must be"),
    ],
)
def test_wrong_types_are_named(unet, scan, call, cause):
    with pytest.raises(uq.UqreconError, match=cause):
        call(unet, scan)


def test_the_example_script_runs(tmp_path):
    script = Path(__file__).parents[1] / "examples" / "own_reconstruction.py"
    printed = subprocess.run([sys.executable, script], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "tissue_coverage" in printed
    assert (tmp_path / "checked.png").read_bytes().startswith(b"\x89PNG")


def test_fine_tuning_starts_from_the_model_and_says_if_it_is_no_better(train, unet, tmp_path):
    for number in range(7):
        write_scan(tmp_path / "site" / f"{number}.h5", make_kspace((1, 4, 64, 64), number), patient_id=f"p{number}")
    still = ("training.steps=1", "training.common_start=1", "training.learning_rate=1e-9", "calibration.slices=1")
    command = (
        "fit",
        "fine-tune",
        "--from",
        "unet",
        "--data",
        tmp_path / "site",
        "-o",
        tmp_path / "m",
        "--device",
        "cpu",
    )
    printed = train(*command, "--set", *still).stdout
    assert all(text in printed for text in ("1 patient held out", "4x before", "8x after", "no better than unet"))
    assert (tmp_path / "m" / "fine-tuning.txt").read_text() in printed
    tuned, scan = uq.load_model(tmp_path / "m", precision="float32"), uq.open_volume(tmp_path / "site/0.h5")
    before, after = unet.predict(scan, "two-stage").reconstruction, tuned.predict(scan).reconstruction
    assert np.linalg.norm(after - before) < 0.15 * np.linalg.norm(before)
    seen = [
        cohort.holds(uq.open_volume(path))
        for path in (tmp_path / "site").iterdir()
        for cohort in (tuned.card.trained_on, tuned.card.calibrated_on)
    ]
    assert sum(seen) == 6
