"""No command loses a user's file, mixes two outputs, or passes off old work as new."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pydicom
import pytest

import napari_uqrecon as uq
from napari_uqrecon.inference.card import RELEASED_HASHES
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.io.review import Mark, load_review, save_mark
from scans import STORED, make_kspace, read_rows, write_scan

UNET = ("--model", "unet", "--method", "distilled")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def result(unet, scan, tmp_path):
    unet.predict(scan).save(tmp_path / "result.h5")
    return tmp_path / "result.h5"


@pytest.fixture
def cfl(tmp_path):
    (tmp_path / "k.hdr").write_text("# Dimensions\n64 64 1 4\n")
    make_kspace()[0].transpose(0, 2, 1).tofile(tmp_path / "k.cfl")
    return tmp_path / "k.cfl"


@pytest.fixture
def before_first_slice(monkeypatch):
    """Has something happen once, when a command has begun its work."""
    estimate, waiting = Engine.estimate, []

    def interrupted(*arguments):
        while waiting:
            waiting.pop()()
        return estimate(*arguments)

    monkeypatch.setattr(Engine, "estimate", interrupted)
    return waiting.append


@pytest.mark.parametrize("overwrite", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    ("command", "own_files"),
    [
        ("evaluate SCAN -o OUT --model unet --method distilled", "metrics.csv scores/mine.txt"),
        ("evaluate SCAN -o OUT --model unet --method distilled", "scores/evaluation"),
        ("calibrate SCAN -o OUT --model unet --method distilled", "student.safetensors"),
        ("export RESULT -o OUT/thesis.html --format html", "thesis.html"),
        ("export RESULT -o OUT/a.nii --format nifti", "a_upper.nii"),
        ("export RESULT -o OUT --format dicom", "image/0000.dcm"),
        ("convert CFL -o OUT/scan.h5", "scan.h5"),
    ],
)
def test_a_users_own_file_is_never_replaced(uqrecon, scan, result, cfl, tmp_path, command, own_files, overwrite):
    out = tmp_path / "out"
    for path in (out / name for name in own_files.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(scan.read_bytes() if path.suffix == ".h5" else b"mine")
    before, names = contents(out), {"SCAN": scan, "RESULT": result, "CFL": cfl}
    words = [names.get(word) or word.replace("OUT", str(out)) for word in command.split()]
    assert "never overwritten" in uqrecon(*words, *overwrite, status=1).stderr
    assert contents(out) == before


def test_training_commands_keep_a_users_files(train, cohort, scan, tmp_path):
    for name in ("training/cache/mine", "summary.json"):
        (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "out" / name).write_text("{}")
    shutil.copy(scan, tmp_path / "out" / "a.h5")
    before = contents(tmp_path / "out")
    train("simulate", STORED / "images" / "a.nii.gz", "-o", tmp_path / "out", "--overwrite", status=1)
    train("fit", "smoke", "--data", cohort, "-o", tmp_path / "out", "--methods", "kendall-gal", status=1)
    train("reproduce", "curve", "-o", tmp_path / "out", "--repeats", 2, "--overwrite", status=1)
    assert {name: content for name, content in contents(tmp_path / "out").items() if content} == before


def test_calibrate_replaces_a_copy_whole_and_never_a_trained_model(uqrecon, scan, tmp_path):
    trained = shutil.copytree(STORED / "model", tmp_path / "trained")
    uqrecon("calibrate", scan, "-o", trained, "--overwrite", "--method", "distilled", status=1)
    assert contents(trained) == contents(STORED / "model")
    copy = shutil.copytree(STORED / "calibrated", tmp_path / "copy")
    (copy / "notes.txt").write_text("mine")
    for options in (("--method", "distilled"), UNET):
        uqrecon("calibrate", scan, "-o", copy, "--overwrite", *options)
    assert {path.stem for path in copy.iterdir()} == {"answers", "model", "notes", "student", "student-error"}
    assert uq.load_model(copy).predict(scan).provenance.backbone == "unet"


def test_our_own_earlier_output_is_replaced_on_request(uqrecon, result, cfl, tmp_path):
    commands = [("export", result, "-o", tmp_path / kind, "--format", kind) for kind in ("html", "nifti", "dicom")]
    for command in [*commands, ("convert", cfl, "-o", tmp_path / "k.h5")]:
        uqrecon(*command)
        assert "--overwrite" in uqrecon(*command, status=1).stderr
        uqrecon(*command, "--overwrite")
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("name", ["out/a.nii.gz", "out"])
def test_a_nifti_export_keeps_none_of_the_last_results_maps(uqrecon, unet, scan, result, tmp_path, name):
    (fewer := unet.predict(scan, "quantile")).save(tmp_path / "fewer.h5")
    assert set(fewer.arrays) < set(uq.load_prediction(result).arrays)
    for source in (result, tmp_path / "fewer.h5"):
        uqrecon("export", source, "-o", tmp_path / name, "--format", "nifti", "--overwrite")
    headers = [nibabel.load(path).header["descrip"].item() for path in (tmp_path / "out").iterdir()]
    assert [b"quantile" in text for text in headers] == [True] * len(fewer.arrays)


@pytest.mark.parametrize("n_moves", [1, 2, 4, 8, 9, 10])
def test_a_killed_dicom_export_never_mixes_two_patients(uqrecon, result, tmp_path, n_moves):
    command = ["export", str(result), "-o", str(tmp_path / "d"), "--format", "dicom", "--overwrite"]
    uqrecon(*command)
    code = f"""
import itertools, os, sys
from napari_uqrecon.cli.main import app
count = itertools.count(1)
sys.addaudithook(lambda event, _: event == "os.rename" and next(count) == {n_moves} and os._exit(9))
app(sys.argv[1:])
"""
    subprocess.run([sys.executable, "-c", code, *command], check=False)
    files = list((tmp_path / "d").glob("[io]*/*.dcm"))
    assert len({pydicom.dcmread(path).PatientID for path in files}) <= 1
    assert len(files) % 3 == 0


def test_a_full_disk_leaves_the_last_evaluation_whole(uqrecon, scan, tmp_path, monkeypatch):
    command, write_bytes = ("evaluate", scan, "-o", tmp_path / "out", *UNET, "--overwrite"), Path.write_bytes
    uqrecon(*command)
    before = {name: content for name, content in contents(tmp_path / "out").items() if len(name.parts) == 1}

    def until_full(path, content):
        if len(content) > 100_000:
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    assert "No space left" in uqrecon(*command, "--acceleration", 8, status=1).stderr
    assert before.items() <= contents(tmp_path / "out").items()


@pytest.mark.parametrize("command", ["predict", "evaluate", "calibrate"])
def test_of_two_runs_on_one_output_only_one_succeeds(uqrecon, scan, tmp_path, before_first_slice, command):
    words, written = [command, scan, "-o", tmp_path / "out", *UNET], {}

    def other_run():
        subprocess.run([sys.executable, "-m", "napari_uqrecon.cli", *words, "--acceleration", "8"], check=True)
        written.update(contents(tmp_path / "out"))

    before_first_slice(other_run)
    assert "meanwhile" in uqrecon(*words, status=1).stderr
    assert {n: c for n, c in written.items() if not str(n).startswith(".")}.items() <= contents(
        tmp_path / "out"
    ).items()


@pytest.mark.parametrize("command", ["predict", "evaluate", "calibrate"])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(uqrecon, scan, before_first_slice, command):
    before_first_slice(lambda: pytest.fail("the work has begun"))
    assert "cannot be written" in uqrecon(command, scan, "-o", scan / "out", *UNET, status=1).stderr


def test_a_scan_is_known_by_its_samples_and_not_by_its_time(uqrecon, scan, tmp_path):
    command = ("predict", scan, "-o", tmp_path / "out", *UNET)
    uqrecon(*command)
    os.utime(scan, (1, 1))
    assert "already done" in uqrecon(*command).stdout
    with h5py.File(scan, "r+") as file:
        file["kspace"][0, 1, 3, 3] *= 2
    os.utime(scan, (1, 1))
    assert "other data" in uqrecon(*command, status=1).stderr


def test_evaluate_scores_again_on_request_after_an_upgrade_and_for_changed_samples(
    uqrecon, scan, tmp_path, monkeypatch
):
    command = ("evaluate", scan.parent, "-o", tmp_path / "out", *UNET)
    assert [": scored" in uqrecon(*command, *more).stdout for more in ((), (), ("--overwrite",))] == [True, False, True]
    write_scan(scan.with_name("more.h5"), make_kspace(seed=1))
    assert uqrecon(*command).stdout.count(": scored") == 1
    with h5py.File(scan, "r+") as file:
        file["kspace"][0] *= 2
    assert uqrecon(*command).stdout.count(": scored") == 1
    monkeypatch.setattr("napari_uqrecon.analysis.evaluation.__version__", "99")
    assert uqrecon(*command).stdout.count(": scored") == 2
    assert len(list((tmp_path / "out" / "scores").glob("*.json"))) == 2


def test_a_result_of_another_version_is_made_again_and_keeps_its_review(uqrecon, scan, tmp_path):
    command, path = ("predict", scan, "-o", tmp_path, *UNET), tmp_path / scan.name
    uqrecon(*command)
    with h5py.File(path, "r+") as file:  # as the first release wrote it
        for name in {"version", "source_id", "widened_slices"} & set(file.attrs):
            del file.attrs[name]
        file.attrs["source_fingerprint"] = f"{scan.stat().st_size}-{scan.stat().st_mtime_ns}"
        file.attrs["model_hash"] = RELEASED_HASHES[1]
    shutil.copy(STORED / "scan.h5.review.json", f"{path}.review.json")
    assert "already done" not in uqrecon(*command).stdout
    assert uq.load_prediction(path).provenance.version == uq.__version__
    assert len(load_review(path).marks) == 2


def test_an_old_result_of_a_users_model_with_a_shipped_name_is_kept(uqrecon, scan, tmp_path):
    uqrecon(*(command := ("predict", scan, "-o", tmp_path, *UNET)))
    with h5py.File(tmp_path / scan.name, "r+") as file:
        file.attrs.update(version="0.1.0", model_hash="0123456789abcdef")
    assert "--overwrite" in uqrecon(*command, status=1).stderr


def test_every_output_records_the_version(uqrecon, scan, result, cfl, tmp_path):
    out = tmp_path / "out"
    uqrecon("evaluate", scan, "-o", out, *UNET)
    uqrecon("calibrate", scan, "-o", out, *UNET)
    uqrecon("convert", cfl, "-o", out / "k.h5")
    for kind in ("nifti", "dicom"):
        uqrecon("export", result, "-o", out, "--format", kind)
    found = [
        read_rows(out)[0]["version"],
        *(json.loads((out / name).read_text())["version"] for name in ("summary.json", "model.json")),
        pydicom.dcmread(out / "image" / "0000.dcm").SoftwareVersions,
    ]
    with h5py.File(out / "k.h5") as converted, h5py.File(result) as predicted:
        assert {*found, converted.attrs["uqrecon_version"], predicted.attrs["version"]} == {uq.__version__}
    assert uq.__version__ in (out / "report.html").read_text()
    assert uq.__version__.encode() in gzip.decompress((out / "upper.nii.gz").read_bytes())[:348]


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_review_stays_with_its_scan(uqrecon, tmp_path, is_format_1):
    first, second = (write_scan(tmp_path / f"p{n}" / "t2.h5", make_kspace(seed=n)) for n in (1, 2))
    result = tmp_path / "out" / "t2.h5"

    def report_after(scan):
        uqrecon("predict", scan, "-o", result.parent, *UNET, "--overwrite")
        uqrecon("export", result, "-o", tmp_path / "r.html", "--format", "html", "--overwrite")
        return (tmp_path / "r.html").read_text()

    report_after(first)
    if is_format_1:
        shutil.copy(STORED / "scan.h5.review.json", f"{result}.review.json")
    else:
        save_mark(result, Mark(note="größe"))
    assert "größe" not in report_after(second)
    assert "größe" in report_after(first)


def test_a_verdict_replaces_only_its_readers_own_on_the_same_image(scan, monkeypatch):
    given = [("a", "8x", "rescan"), ("a", "2x", "doubtful"), ("a", "2x", "acceptable"), ("b", "8x", "doubtful")]
    for reader, shown, verdict in given:
        monkeypatch.setenv("LOGNAME", reader)
        save_mark(scan, Mark(verdict=verdict, shown=shown))
    del given[1]
    assert [(mark.shown, mark.verdict) for mark in load_review(scan).marks] == [one[1:] for one in given]
    assert [mark.reader for mark in load_review(scan).marks] == ["a", "a", "b"]


@pytest.mark.parametrize(("model", "spare_gigabytes"), [("unet", 2), ("adaptive-cs", 4)])
def test_a_slice_that_does_not_fit_in_memory_is_one_refusal(scan, tmp_path, model, spare_gigabytes):
    with h5py.File(scan.with_name("a_large.h5"), "w") as file:
        file["kspace"] = np.random.default_rng(0).random((1, 4096, 4096, 2), np.float32)
    code = f"""
import resource, sys, psutil, fastmri.data
from napari_uqrecon.cli.main import app
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + {spare_gigabytes} * 2**30, -1))
app(sys.argv[1:])
"""
    words = ["predict", scan.parent, "-o", tmp_path / "out", "--model", model, "--device", "cpu"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert "a_large.h5" in line
    assert "does not fit in memory" in line
    assert [path.name for path in (tmp_path / "out").iterdir()] == [scan.name]
