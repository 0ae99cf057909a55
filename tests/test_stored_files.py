"""Files of format version 1 still open, whole, and damaged copies of them never crash anything.

The files in format_1 stand for what users have stored. Never make them again: add a folder for a new version.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_uqrecon as uq
from napari_uqrecon.io.review import Mark, load_review, save_mark
from scans import STORED
from uqrecon_training.running.run_folder import RunRecord


def test_a_result():
    result = uq.load_prediction(STORED / "result.h5")
    with h5py.File(STORED / "result.h5") as file:
        assert set(file["uncertainty"]) | {"reconstruction", "zero_filled"} == set(result.arrays)
        np.testing.assert_array_equal(result.upper, file["uncertainty/upper"])
        assert set(file.attrs) <= {"format_version", *result.provenance.model_dump()}
    assert (result.provenance.method, result.provenance.spacing_mm) == ("two-stage", (3, 4, 3))


@pytest.mark.parametrize(("folder", "prefix"), [("model", ""), ("calibrated", "calibrated_")])
def test_a_model_folder_predicts_what_it_did(folder, prefix):
    stored, model = uq.load_prediction(STORED / f"{prefix}result.h5"), uq.load_model(STORED / folder, "cpu", "float32")
    result = model.predict(STORED / f"{prefix}scan.h5", mask=stored.provenance.mask_kind)
    assert result.provenance.model_hash == stored.provenance.model_hash
    for name, values in stored.arrays.items():
        np.testing.assert_allclose(result.arrays[name], values, atol=1e-3 * values.max())


def test_a_review():
    volume, region = load_review(STORED / "scan.h5").marks
    assert (volume.verdict, region.verdict, region.note, region.place.row) == ("doubtful", "rescan", "größe", 12)


def test_a_review_keeps_its_marks_when_one_is_added(tmp_path):
    for name in ("scan.h5", "scan.h5.review.json"):
        shutil.copy(STORED / name, tmp_path)
    save_mark(tmp_path / "scan.h5", Mark(note="new", place={"index": 0, "row": 1, "column": 1, "diameter": 3}))
    *old, _ = load_review(tmp_path / "scan.h5").marks
    assert [mark.model_copy(update={"scan": ""}) for mark in old] == list(load_review(STORED / "scan.h5").marks)


def test_a_run_keeps_the_split_that_it_began_with(train, tmp_path):
    run = shutil.copytree(STORED / "run_on_scans", tmp_path / "run")
    printed = train("fit", STORED / "recipe.yaml", "--data", STORED / "scans", "-o", run, "--device", "cpu")
    assert ("member-0" in printed.stdout, "members' patients" in printed.stderr) == (False, True)
    cohort = uq.load_model(run).card.calibrated_on
    assert [cohort.holds(uq.open_volume(STORED / "scans" / f"{name}.h5")) for name in "abcd"] == [0, 1, 0, 0]


def test_an_unfinished_run_goes_on_from_its_checkpoint(train, tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    assert RunRecord.read(run / "training" / "run.json").recipe.training.steps == 12
    printed = train("fit", STORED / "recipe.yaml", "--data", STORED / "images", "-o", run, "--device", "cpu").stdout
    assert printed.startswith("member-0: 9/12")
    assert uq.load_model(run).methods == ["two-stage"]


def test_500_corrupted_copies(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzzing.py"), STORED, tmp_path / "work", "500"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout[-100:]
    word, accepted, refused = result.stdout.splitlines()[-1].split()
    assert (word, int(accepted) + int(refused)) == ("done", 500)
    assert int(refused) > 250
