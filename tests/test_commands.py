"""`uqrecon predict`, `info`, `models` and `calibrate`, and what they never lose."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import napari_uqrecon as uq
from napari_uqrecon.inference.card import PRETRAINED
from scans import anatomy, column_mask, header, make_kspace, write_raw, write_scan

UNET = ("--model", "unet")


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_predict_writes_the_documented_file(uqrecon, unet, scan, tmp_path):
    options = ["--method", "two-stage", "--acceleration", 8, "--precision", "float32", "--device", "cpu"]
    uqrecon("predict", scan, "-o", tmp_path / "out", *UNET, *options)
    expected = unet.predict(scan, "two-stage", 8)
    with h5py.File(tmp_path / "out" / scan.name) as file:
        np.testing.assert_array_equal(file["reconstruction"], expected.reconstruction)
        for name in ("expected_error", "total_variance", "parameter_variance", "bias_noise_variance", "lower", "upper"):
            np.testing.assert_array_equal(file["uncertainty"][name], getattr(expected, name))
        wanted = {"format_version": 1, "method": "two-stage", "model": "unet", "source": "file1.h5", "seed": 0}
        wanted |= {"nominal_acceleration": 8, "true_acceleration": 64 / file["mask"][()].sum(), "interval_level": 0.9}
        assert {name: file.attrs[name] for name in wanted} == wanted
        assert json.loads(file.attrs["warnings"]) == expected.warnings
    assert uq.load_prediction(tmp_path / "out" / scan.name).provenance == expected.provenance


@pytest.mark.parametrize(("method", "model"), [("distilled", "adaptive-cs"), ("kendall-gal", "unet")])
def test_a_method_comes_from_the_first_model_that_has_it(uqrecon, scan, tmp_path, method, model):
    assert f"{method} on {model}" in uqrecon("predict", scan, "-o", tmp_path, "--method", method).stdout


def test_the_source_is_never_overwritten(uqrecon, unet, scan, tmp_path):
    before = scan.read_bytes()
    (tmp_path / "link").symlink_to(scan.parent)
    for folder in (scan.parent, tmp_path / "link"):
        assert "never overwritten" in uqrecon("predict", scan, "-o", folder, "--overwrite", *UNET, status=1).stderr
    with pytest.raises(uq.UqreconError, match="never overwritten"):
        unet.predict(scan).save(scan)
    assert scan.read_bytes() == before


def test_finished_files_are_skipped_and_other_results_kept(uqrecon, scan, tmp_path):
    command = ("predict", scan, "-o", tmp_path, *UNET)
    uqrecon(*command)
    assert "already done" in uqrecon(*command).stdout
    assert "--overwrite" in uqrecon(*command, "--acceleration", 8, status=1).stderr
    assert uq.load_prediction(tmp_path / scan.name).provenance.nominal_acceleration == 4
    uqrecon(*command, "--acceleration", 8, "--overwrite")
    assert uq.load_prediction(tmp_path / scan.name).provenance.nominal_acceleration == 8


def test_a_batch_goes_on_past_bad_files_and_twins(uqrecon, scan, tmp_path):
    (scan.parent / "a_broken.h5").write_bytes(b"junk")
    write_raw(
        scan.parent / "test_style.h5", {"acceleration": 4}, kspace=make_kspace() * column_mask(64), mask=column_mask(64)
    )
    twin = write_scan(tmp_path / "other" / scan.name, make_kspace((1, 2, 64, 64)))
    result = uqrecon("predict", scan.parent, twin, "-o", tmp_path / "out", "--overwrite", *UNET, status=1)
    errors = [line for line in result.stderr.splitlines() if line.startswith("error")]
    assert ["a_broken.h5: damaged" in errors[0], "same name" in errors[1], len(errors)] == [True, True, 2]
    assert "2 of 4 files done" in result.stdout
    assert len(uq.load_prediction(tmp_path / "out" / scan.name).reconstruction) == 3


def test_shards_cover_a_folder_once(uqrecon, cohort, tmp_path, monkeypatch):
    uqrecon("predict", cohort, "-o", tmp_path / "a", *UNET, "--shard", "0/2")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    uqrecon("predict", cohort, "-o", tmp_path / "b", *UNET)
    assert sorted(path.name for path in tmp_path.glob("*/*.h5")) == sorted(path.name for path in cohort.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "magic"], "unknown method"),
        (["--model", "adaptive-cs", "--method", "kendall-gal"], "'unet' has it"),
        (["--model", "nowhere"], "model.json"),
        (["--acceleration", 0], "acceleration"),
        (["--mask", "spiral"], "unknown mask"),
        (["--device", "tpu"], "unknown device"),
        (["--precision", "int8"], "unknown precision"),
        (["--level", 90], "interval level"),
        (["--level", "nan"], "interval level"),
        (["--acceleration", "nan"], "acceleration"),
    ],
)
def test_bad_options_are_one_line(uqrecon, scan, tmp_path, options, cause):
    (line,) = uqrecon("predict", scan, "-o", tmp_path / "out", *options, status=1).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 2', '"format_version": 3', "newer"),
        ('"channels": 16', '"channels": 12', "do not fit"),
        ('"channels": 16', '"channels": 512', "do not fit"),
        ('"sha256": "', '"sha256": "0', "damaged"),
        ('"student"', '"../student"', "pattern"),
        ("}", "", "not valid JSON"),
    ],
)
def test_damaged_model_folders(uqrecon, scan, tmp_path, old, new, cause):
    card = shutil.copytree(PRETRAINED / "unet", tmp_path / "model") / "model.json"
    card.write_text(card.read_text().replace(old, new))
    (line,) = uqrecon("predict", scan, "-o", tmp_path, "--model", card.parent, status=1).stderr.splitlines()
    assert cause in line


def test_a_newer_result_is_refused(unet, scan, tmp_path):
    unet.predict(scan).save(tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(uq.UqreconError, match="newer"):
        uq.load_prediction(tmp_path / "r.h5")


def test_a_full_disk_or_a_kill_leaves_the_old_result(unet, scan, tmp_path):
    path = tmp_path / "out" / "r.h5"
    unet.predict(scan).save(path)
    before = path.read_bytes()
    start = "import os, resource, sys, napari_uqrecon as uq; result = uq.load_prediction(sys.argv[1])\n"
    full = "for limit in (100, 30_000, 390_000):\n resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))\n"
    full += " try: result.save(sys.argv[1])\n except uq.UqreconError as error: print(error)"
    refused = python(start + full, path)
    assert (refused.stdout.count("cannot be written"), refused.stderr, refused.returncode) == (3, "", 0)
    assert list(path.parent.iterdir()) == [path]
    assert (
        python(start + "os.fsync = lambda _: os.kill(os.getpid(), 9); result.save(sys.argv[1])", path).returncode == -9
    )
    assert path.read_bytes() == before


def test_two_writers_leave_one_whole_file_even_while_it_is_open(unet, scan, tmp_path):
    results, path = [unet.predict(scan, acceleration=value) for value in (4, 8)], tmp_path / "r.h5"
    results[0].save(path)
    with h5py.File(path), ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda result: result.save(path), results * 5))
    found = uq.load_prediction(path)
    winner = results[found.provenance.nominal_acceleration == 8]
    np.testing.assert_array_equal(found.upper, winner.upper)


def test_memory_does_not_grow_with_the_slices(unet, tmp_path):
    peaks = []
    for n_slices in (8, 80):
        volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=make_kspace((1, 2, 64, 64)).repeat(n_slices, 0)))
        predictor = unet.start(volume)
        tracemalloc.start()
        predictor.save(tmp_path / "r.h5")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 72 * 64 * 64 * 4  # less than one map of the added slices


def test_info_and_models(uqrecon, unet, scan, tmp_path):
    unet.predict(scan).save(tmp_path / "r.h5")
    first, second = json.loads(uqrecon("info", scan, tmp_path / "r.h5", "--json").stdout)
    assert (first["slices"], first["coils"], first["fully_sampled"], first["spacing_mm"]) == (3, 4, True, [3, 2, 1.5])
    assert (second["kind"], second["method"]) == ("result", "distilled")
    assert "64 x 64" in uqrecon("info", scan).stdout
    assert all(name in uqrecon("models").stdout for name in ("adaptive-cs", "unet", *unet.methods))


def test_control_characters_in_a_file_do_not_reach_the_terminal(uqrecon, tmp_path):
    assert "\x1b" not in uqrecon("info", write_scan(tmp_path / "a.h5", acquisition="\x1b[2J")).stdout


def test_without_torch_files_open_and_prediction_gives_advice(unet, scan, tmp_path):
    unet.predict(scan).save(tmp_path / "r.h5")
    code = """
import sys
class Broken:
    def find_spec(self, name, *_):
        if name == "torch":
            raise OSError("cannot load c10.dll")
sys.meta_path.insert(0, Broken())
from napari_uqrecon.viewer.contributions import read_layers
print([len(read_layers(path)) for path in sys.argv[1:3]])
from napari_uqrecon.cli.main import app
app(["predict", sys.argv[1], "-o", sys.argv[3]])
"""
    result = python(code, scan, tmp_path / "r.h5", tmp_path / "out")
    assert result.stdout == "[1, 9]\n"
    assert "c10.dll" in result.stderr
    assert "Reinstall" in result.stderr
    assert "Traceback" not in result.stderr


def test_outputs_carry_no_patient_identifiers(uqrecon, smoke, tmp_path):
    xml = header((64, 64), (64, 64), extra="<subjectInformation><patientName>secret</patientName></subjectInformation>")
    path = write_raw(tmp_path / "a.h5", {"patient_id": "secret9"}, kspace=make_kspace(), ismrmrd_header=xml)
    out = tmp_path / "out"
    uqrecon("predict", path, "-o", out, "--model", smoke)
    uqrecon("evaluate", path, "-o", out / "scores", "--model", smoke, "--method", "quantile")
    uqrecon("calibrate", path, "-o", out / "model", "--model", smoke, "--method", "quantile")
    for kind in ("html", "dicom"):
        uqrecon("export", out / "a.h5", "-o", out / kind, "--format", kind)
    written = [file for folder in (out, smoke) for file in folder.rglob("*") if file.is_file()]
    assert len(written) > 30
    assert not [file for file in written if b"secret" in file.read_bytes()]


def test_calibrated_copy_makes_the_interval_hold(uqrecon, smoke, tmp_path):
    def site(number):
        return write_scan(
            tmp_path / ("new" if number > 8 else "site") / f"{number}.h5",
            make_kspace((2, 4, 64, 64), 20 + number, noise=0.06),
        )

    paths = [site(number) for number in range(13)]
    command = ("calibrate", tmp_path / "site", "-o", tmp_path / "local", "--model", smoke, "--method", "two-stage")
    assert "at least 81 %" in uqrecon(*command, "--mask", "equispaced_fraction").stdout
    coverage, head = {}, anatomy((64, 64)) > 0.3
    for folder in (smoke, tmp_path / "local"):
        shares = []
        for path in paths[9:]:
            result = uq.load_model(folder).predict(path, "two-stage", mask="equispaced_fraction")
            reference = uq.read_reference(uq.open_volume(path))
            shares.append(((result.lower <= reference) & (reference <= result.upper))[:, head].mean())
        coverage[folder.name] = np.mean(shares)
    assert coverage["local"] == pytest.approx(0.9, abs=0.025)
    assert coverage["smoke"] != pytest.approx(0.9, abs=0.025)
    assert "--overwrite" in uqrecon(*command, status=1).stderr


def test_calibration_leaves_out_patients_that_were_trained_on(uqrecon, smoke, cohort, tmp_path):
    result = uqrecon("calibrate", cohort, "-o", tmp_path / "local", "--model", smoke, "--method", "quantile", status=1)
    assert "trained on this patient" in result.stderr
    assert "no guarantee" in result.stdout
    assert uq.load_model(tmp_path / "local").card.calibrated_on == uq.load_model(smoke).card.calibrated_on
