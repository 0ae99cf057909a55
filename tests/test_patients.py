"""A scan is known by its content, nothing is promised without real ids, and no id leaks."""

import hashlib
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_uqrecon as uq
from raw_files import lines_of, write_ismrmrd
from scans import STORED, make_kspace, read_rows, write_raw, write_scan

UNET = ("--model", "unet", "--method", "distilled")
TWO = (*UNET, "--method", "quantile")


def small(seed):
    return make_kspace((1, 2, 64, 64), seed)


def group_of(uqrecon, scans, folder):
    uqrecon("evaluate", *scans, "-o", folder, *TWO)
    (group,) = json.loads((folder / "summary.json").read_text())["groups"]
    return group["n_patients"], group["n_volumes"], {pair["verdict"] for pair in group["paired"]}


def test_one_scan_under_ten_names_is_one_patient(uqrecon, train, tmp_path):
    scans = [write_scan(tmp_path / "s" / f"{n}.h5", small(0) * np.float32(1 + n % 2)) for n in range(10)]
    assert "With 1 patient," in uqrecon("calibrate", *scans, "-o", tmp_path / "m", *UNET).stdout
    assert group_of(uqrecon, scans, tmp_path / "e") == (1, 10, {"too few patients"})
    refusal = train("fit", "smoke", "--data", tmp_path / "s", "-o", tmp_path / "t", "--dry-run", status=1)
    assert "holds 1 patient," in refusal.stderr


@pytest.mark.parametrize("has_ids", [False, True])
def test_scans_of_one_name_are_told_apart_and_only_ids_earn_a_promise(uqrecon, tmp_path, has_ids):
    scans = [
        write_raw(tmp_path / f"p{n}" / "t2.h5", {"patient_id": f"id{n}"} if has_ids else {}, kspace=small(n))
        for n in range(9)
    ]
    n_patients, n_volumes, verdicts = group_of(uqrecon, scans, tmp_path / "e")
    assert (n_patients, n_volumes, verdicts == {"patients unknown"}) == (9 if has_ids else None, 9, not has_ids)
    assert ("81 %" in uqrecon("calibrate", *scans, "-o", tmp_path / "m", *UNET).stdout) == has_ids
    assert uq.load_model(tmp_path / "m").predict(scans[0]).warnings == []


def test_file_names_are_not_patients(uqrecon, train, tmp_path):
    scans = [write_raw(tmp_path / "s" / f"{n}.h5", kspace=small(n)) for n in range(9)]
    assert "no guarantee" in uqrecon("calibrate", *scans, "-o", tmp_path / "m", *UNET).stdout
    printed = train(
        "fit", "smoke", "--data", tmp_path / "s", "-o", tmp_path / "t", "--dry-run", "--methods", "kendall-gal"
    )
    assert "no patient_id in 9 scans" in printed.stderr


def test_the_leakage_check_knows_renamed_scans_and_other_scans_of_a_patient(
    uqrecon, smoke, cohort, tmp_path, monkeypatch
):
    for number in range(6):
        with h5py.File(cohort / f"scan{number}.h5") as file:
            write_raw(tmp_path / "renamed" / f"{number}.h5", kspace=file["kspace"][()].astype(np.complex128))
        write_scan(tmp_path / "later" / f"{number}.h5", small(50 + number), patient_id=f"secret{number}")

    def seen(folder):
        options = ("--model", smoke, "--method", "kendall-gal", "--overwrite")
        printed = uqrecon("evaluate", tmp_path / folder, "-o", tmp_path / "e", *options).stderr
        return sorted(row["seen_in"] for row in read_rows(tmp_path / "e")), "another key" in printed

    everyone = ["calibration", *["training"] * 5]
    assert seen("renamed") == seen("later") == (everyone, False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "colleague"))
    assert (seen("renamed"), seen("later")) == ((everyone, True), ([""] * 6, True))


def test_a_model_of_format_1_still_knows_its_patients_and_its_copy_does_too(uqrecon, tmp_path):
    known = write_scan(tmp_path / "a.h5", small(1), patient_id="MRN0000003")
    assert (
        "calibration set" in uqrecon("evaluate", known, "-o", tmp_path / "e", "--model", STORED / "calibrated").stderr
    )
    uqrecon("calibrate", known, "-o", tmp_path / "copy", "--model", STORED / "model")
    hashes = json.loads((STORED / "model" / "model.json").read_text())["trained_on"]["patients"]
    assert not any(old in (tmp_path / "copy" / "model.json").read_text() for old in hashes)
    refused = [
        "trained on"
        in uqrecon("calibrate", scan, "-o", tmp_path / name, "--model", tmp_path / "copy", status=None).stderr
        for name in "abc"
        if (scan := write_scan(tmp_path / "later.h5", small(2), patient_id=name))
    ]
    assert sum(refused) == len(hashes) > 0


def test_nothing_that_is_shared_depends_on_an_id_alone_or_holds_a_folder(uqrecon, smoke, tmp_path, monkeypatch):
    """What two users with different keys both write could be found by guessing."""
    data = tmp_path / "secret_folder"
    scan, written = write_scan(data / "a.h5", small(0), patient_id="MRN1234567"), []
    raw = write_ismrmrd(tmp_path / "raw.h5", lines_of(make_kspace((1, 2, 48, 40))[0]))
    (data / "broken.h5").write_text("junk")
    write_raw(data / "tiny.h5", kspace=small(1) * np.float32(1e-20))
    for user in (tmp_path / "first", tmp_path / "second"):
        monkeypatch.setenv("XDG_DATA_HOME", str(user / "home"))
        uqrecon("calibrate", scan, "-o", user / "out", *UNET)
        uqrecon("evaluate", data, "-o", user / "out", *UNET, status=1)
        uqrecon("predict", scan, "-o", user / "out", *UNET)
        uqrecon("convert", raw, "-o", user / "out" / "converted.h5")
        card = json.loads((user / "out" / "model.json").read_text())
        written.append({*card["calibrated_on"]["patients"], uq.open_volume(user / "out" / "converted.h5").patient_id})
    assert len(written[0] | written[1]) == 4
    assert read_rows(user / "out")[0]["patient"] == "patient 1"
    assert len(json.loads((user / "out" / "summary.json").read_text())["refused"]) == 2
    telling = [b"secret", b"MRN", str(tmp_path.parent).encode()]
    telling += [
        hashlib.sha256(f"uqrecon:{name}".encode()).hexdigest()[:16].encode() for name in ("MRN1234567", "secret0")
    ]
    for path in [path for folder in (user / "out", smoke) for path in folder.rglob("*") if path.is_file()]:
        assert not [text for text in telling if text in path.read_bytes().split(b"base64")[0]], path


@pytest.mark.parametrize("recipe", ["unet", "adaptive-cs"])
def test_error_networks_get_patients_of_their_own_from_scans(train, cohort, tmp_path, recipe):
    small_networks = ("backbone={name: unet, channels: 2, pools: 1}", "training={}", "members=1", "methods=[two-stage]")
    printed = train("fit", recipe, "--data", cohort, "-o", tmp_path, "--dry-run", "--set", *small_networks).stdout
    assert sum(int(line.split()[2]) for line in printed.splitlines()[:3]) == 6


def test_fit_follows_linked_folders_and_refuses_those_that_it_cannot_read(train, cohort, tmp_path, monkeypatch):
    data = tmp_path / "data"
    write_scan(data / "own" / "a.h5", small(30))
    (data / "linked").symlink_to(shutil.copytree(cohort, tmp_path / "elsewhere"))
    (data / "own" / "circle").symlink_to(data)
    command = ("fit", "smoke", "--data", data, "-o", tmp_path / "m", "--dry-run", "--methods", "kendall-gal")
    assert sum(int(line.split()[2]) for line in train(*command).stdout.splitlines()[:3]) == 7
    iterdir = Path.iterdir

    def guarded(folder):  # permissions do not bind root
        if folder.name == "own":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", guarded)
        assert "own: cannot be listed" in train(*command, status=1).stderr
    shutil.rmtree(tmp_path / "elsewhere")
    assert "linked: is a link that leads nowhere" in train(*command, status=1).stderr
