"""`uqrecon-train simulate` and `fit`."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from fastmri.data import SliceDataset
from PIL import Image

import napari_uqrecon as uq
from napari_uqrecon.inference.card import PRETRAINED, read_card
from napari_uqrecon.io.identity import keyed, plain_hash
from napari_uqrecon.methods import all_methods
from napari_uqrecon.mri.coils import draw_coil_array
from scans import anatomy, column_mask, fft2c, ifft2c, make_kspace, rss, write_raw, write_scan
from uqrecon_training.recipe import Recipe, load_recipe, shipped_recipes
from uqrecon_training.running import batches, checkpoint
from uqrecon_training.running.optimisers import decay_kernels, make_optimiser
from uqrecon_training.running.ranks import Hardware
from uqrecon_training.running.study import Study
from uqrecon_training.simulation.anatomy import Anatomy
from uqrecon_training.simulation.gradient_echo import off_resonance
from uqrecon_training.simulation.measured_coils import with_measured_coils
from uqrecon_training.simulation.scanner import SimulatedScan, SimulationRanges
from uqrecon_training.stages import losses

CPU = Hardware(torch.device("cpu"))
ADAPTIVE = "backbone={name: adaptive-cs, blocks: 2, channels: 8, pools: 1, slices: 3, solver_steps: 2}"
COMMAND = ["env", "OMP_NUM_THREADS=1", sys.executable, "-m", "uqrecon_training", "fit", "smoke", "--device", "cpu"]


def weights(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.safetensors")}


def assert_tells_its_error(result, scan, within):
    """Inside tissue. However little a network has learned, it keeps the anatomy, and calibration sizes its error."""
    reference = uq.read_reference(uq.open_volume(scan))
    tissue = reference > 0.3e-4
    ratio = result.expected_error[tissue].mean() / np.abs(result.reconstruction - reference)[tissue].mean()
    assert 1 / within < ratio < within, result
    assert np.corrcoef(result.reconstruction.ravel(), reference.ravel())[0, 1] > 0.5, result


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for number, name in enumerate(("a_T1.nii.gz", "a_T2.nii", "b_T1.NII.GZ", "c.nii.gz")):
        volume = np.stack([anatomy((80, 80), number + index) for index in range(3)], axis=2)
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([1, 1, 5, 1])), folder / name)
    for place in ("one", "two"):
        (folder / place).mkdir()
        Image.fromarray((anatomy((64, 64)) * 160).astype(np.uint8)).convert("RGB").save(folder / place / "1.png")
    return folder


def test_simulated_files_load_in_fastmri_and_keep_their_subjects(train, images, tmp_path):
    train("simulate", images, "-o", tmp_path, "--set", "coils=[2,4]", "columns=[48,64]")
    volumes = {path.stem: uq.open_volume(path) for path in tmp_path.iterdir()}
    patients = {"a_T1": "a", "a_T2": "a", "b_T1": "b", "c": "c", "1_one": "unknown", "1_two": "unknown"}
    assert {name: volume.patient_id for name, volume in volumes.items()} == patients
    assert all(volume.is_simulated and volume.sampling is None for volume in volumes.values())
    for kspace, _, target, attributes, *_ in SliceDataset(tmp_path, "multicoil"):
        np.testing.assert_allclose(target, rss(kspace[None], target.shape)[0], atol=1e-4)
        held = np.flatnonzero(kspace.any(axis=(0, 1)))
        assert (attributes["padding_left"], attributes["padding_right"]) == (held[0], held[-1] + 1)
    assert "--overwrite" in train("simulate", images / "c.nii.gz", "-o", tmp_path, status=1).stderr


def test_the_simulation_is_wide():
    source, ranges = Anatomy(anatomy((64, 64))[None].astype(np.float32)), SimulationRanges(columns=(48, 64))
    scans = [SimulatedScan(source, ranges, np.random.default_rng(seed)) for seed in range(120)]
    assert {1, 2, 4, 8, 12} <= {scan.n_coils for scan in scans} <= set(range(1, 17))
    assert 20 < sum(not scan.acquired.all() for scan in scans) < 80
    kspaces = [np.abs(scan.read_kspace(0)) for scan in scans]
    noise = [kspace[:, :2].mean() / kspace.max() for kspace in kspaces]
    assert max(noise) > 8 * min(noise)
    assert max(abs(kspace.max(axis=(0, 2)).argmax() - kspace.shape[1] // 2) for kspace in kspaces) >= 4


def test_pulsation_lays_ghosts_along_a_few_rows():
    source = Anatomy(anatomy((64, 64))[None].astype(np.float32))
    ranges = SimulationRanges(coil_counts=(3,), columns=(96, 96), noise=(1e-6, 1e-6), pulsation=1e-9)
    still, beating = (
        SimulatedScan(source, each, np.random.default_rng(2)).read_kspace(0)
        for each in (ranges, ranges.model_copy(update={"pulsation": 1}))
    )
    assert len(still) == 3
    ghosts = rss(beating - still)
    touched = ghosts > 0.01 * ghosts.max()
    assert touched.any(axis=1).mean() < 0.3 < 0.9 < touched.any(axis=0).mean()


def test_gradient_echo_moves_some_signal_far_from_the_centre_of_k_space():
    image, lost = anatomy((96, 96)).astype(np.float32), []
    for seed in range(30):
        factor = off_resonance(image, image > 0.1, np.zeros_like(image), np.random.default_rng(seed))
        assert np.abs(factor).max() < 1 + 1e-5
        centres = [np.abs(ifft2c(fft2c(one) * (abs(np.arange(96) - 48) <= 3))) for one in (image * factor, image)]
        lost.append(np.mean((centres[0] < 0.3 * centres[1])[image > 0.3]))
    assert min(lost) < 0.01 < 0.1 < max(lost)


def test_measured_coils_keep_the_drawn_shading(tmp_path):
    path, rng = write_scan(tmp_path / "a.h5", make_kspace((1, 4, 64, 64))), np.random.default_rng(0)
    drawn = draw_coil_array(rng, 4, (40, 56), reach=0.5, shading=0.5)
    found = with_measured_coils(drawn, path, rng).sensitivities
    np.testing.assert_allclose(*(np.linalg.norm(one, axis=0) for one in (found, drawn.sensitivities)), rtol=0.01)
    assert np.abs(found - drawn.sensitivities).mean() > 0.2
    more = draw_coil_array(rng, 5, (40, 56), reach=0.5, shading=0.5)
    assert with_measured_coils(more, path, rng) is more


def test_kernels_decay_and_biases_do_not():
    layer = torch.nn.Conv2d(8, 8, 3)
    weight, bias = layer.weight.clone(), layer.bias.clone()
    decay_kernels(make_optimiser("muon", [layer], [0.5]), 0.1)
    torch.testing.assert_close([layer.weight, layer.bias], [0.95 * weight, bias])


def test_smoke_trains_all_nine_on_patients_kept_apart(smoke, cohort):
    model = uq.load_model(smoke)
    assert sorted(model.methods) == sorted(all_methods())
    scan = next(path for path in sorted(cohort.iterdir()) if model.card.calibrated_on.holds(uq.open_volume(path)))
    for method in model.methods:
        assert_tells_its_error(model.predict(scan, method), scan, within=1.5)
    trained, calibrated = set(model.card.trained_on.patients), set(model.card.calibrated_on.patients)
    assert (len(trained), len(calibrated)) == (5, 1)
    assert trained | calibrated == {keyed(plain_hash(f"secret{number}")) for number in range(6)}
    assert len(set(weights(smoke).values())) == len(model.card.networks)
    assert (smoke / "training/logs/member-0.csv").read_text().count("\n") == 13
    assert (
        b"input, output, target".replace(b", ", b"__") in next((smoke / "training/logs/error").iterdir()).read_bytes()
    )
    assert not (smoke / "training/cache").exists()


def test_every_method_trains_on_the_unrolled_backbone_from_images(train, images, scan, tmp_path):
    settings = (
        ADAPTIVE,
        "training={steps: 2, batch_size: 2, loss: ms-ssim-l1, optimiser: muon}",
        "calibration.slices=1",
        "training.budgets.motion=1",
    )
    train("fit", "smoke", "--data", images, "-o", tmp_path / "m", "--device", "cpu", "--set", *settings)
    model = uq.load_model(tmp_path / "m")
    for method in all_methods():
        assert_tells_its_error(model.predict(scan, method, mask="random_2d"), scan, within=6)
    assert model.card.calibrated_on.is_simulated


def test_training_learns(train, cohort, tmp_path):
    settings = (
        "members=1",
        "training={steps: 150, optimiser: muon, learning_rate: 0.015, schedule: linear}",
        "backbone.channels=8",
    )
    train(
        "fit", "smoke", "--data", cohort, "-o", tmp_path, "--methods", "two-stage", "--set", *settings, "data.pools={}"
    )
    kspace = make_kspace(seed=50)
    result = uq.load_model(tmp_path).predict(write_scan(tmp_path / "new.h5", kspace))
    error = np.abs(result.reconstruction - rss(kspace))
    assert error.mean() < 0.8 * np.abs(result.zero_filled - rss(kspace)).mean()
    assert np.corrcoef(error.ravel(), result.expected_error.ravel())[0, 1] > 0.3


def test_the_split_never_divides_a_patient(cohort, tmp_path):
    for seed in range(8):
        split = Study(load_recipe("smoke", [f"seed={seed}"]), cohort, tmp_path, CPU).split
        roles = [{source.patient_id for source in role} for role in (split.fit, split.error, split.calibration)]
        assert sum(map(len, roles)) == len(set.union(*roles)) == 6
    flair = Study(load_recipe("smoke", ["data.acquisitions=[AXFLAIR]"]), cohort, tmp_path, CPU)
    assert len(flair.sources) == 5


def test_masks_differ_across_steps_epochs_and_members(cohort, tmp_path):
    study = Study(load_recipe("smoke", ["data={masks: [random]}"]), cohort, tmp_path, CPU)
    first, second = (study.lesson(study.stages[f"member-{index}"]).pool for index in (0, 1))
    drawn = [examples[number].measurement.image for examples in (first, second) for number in range(2 * first.n_slices)]
    drawn = [image.numpy().tobytes() for image in drawn if image.any()]
    assert len(set(drawn)) == len(drawn) > 24
    assert torch.equal(first[3].measurement.image, first[3].measurement.image)


def test_more_methods_train_only_what_they_need_and_changes_are_noticed(train, smoke, cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    command = ("fit", "smoke", "--data", data, "-o", tmp_path / "m", "--device", "cpu")
    assert "Left for other jobs" in train(*command, "--stages", "member-1").stdout
    assert "member-1" not in train(*command, "--methods", "two-stage").stdout
    printed = train(*command, "--methods", "two-stage", "quantile").stdout
    assert {line.split(":")[0] for line in printed.splitlines()[:-1]} == {"quantile"}
    assert weights(tmp_path / "m").items() <= weights(smoke).items()
    assert "recipe.training.steps" in train(*command, "--set", "training.steps=13", status=1).stderr
    write_scan(data / "scan2.h5", make_kspace(seed=9))
    assert "(data)" in train(*command, status=1).stderr


def test_a_run_killed_at_random_moments_ends_the_same(cohort, tmp_path):
    settings = ["training={steps: 40, optimiser: muon, schedule: linear}", "backbone.channels=8"]
    command = [*COMMAND, "--data", cohort, "--methods", "two-stage", "kendall-gal", "--set", *settings]
    whole = subprocess.Popen([*command, "-o", tmp_path / "whole"], stdout=subprocess.DEVNULL)
    rng, resumed = random.Random(0), [*command, "-o", tmp_path / "killed", "--checkpoint-seconds", "0"]
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        with subprocess.Popen(resumed, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            for _ in range(rng.randint(1, 4)):
                process.stdout.readline()
            time.sleep(rng.uniform(0, 0.05))
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode != 0
    last = subprocess.run(resumed, capture_output=True, text=True, check=True)
    assert whole.wait(120) == 0
    assert last.stdout.count("/40") < 16
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")
    assert read_card(tmp_path / "killed") == read_card(tmp_path / "whole")


def test_a_full_disk_and_a_non_finite_loss_keep_the_last_good_state(train, smoke, cohort, tmp_path, monkeypatch):
    command = ("fit", "smoke", "--data", cohort, "-o", tmp_path, "--device", "cpu", "--stages", "member-0")
    l1, fsync, calls = losses.l1, os.fsync, iter(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(losses, "l1", lambda a, b: l1(a, b) * (np.nan if next(calls) == 5 else 1))
        assert "non-finite at step 5" in train(*command, status=1).stderr

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in train(*command, "--checkpoint-seconds", 0, status=1).stderr
    monkeypatch.setattr(os, "fsync", fsync)
    assert "3/12" not in train(*command).stdout
    assert weights(tmp_path)["member-0.safetensors"] == weights(smoke)["member-0.safetensors"]


def test_two_processes_train_as_one_with_twice_the_batch(train, cohort, tmp_path):
    common = ["--data", cohort, "--methods", "multi-task", "--set", "members=1", "training.precision=float32"]
    loopback = os.environ | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*COMMAND, *common, "-o", tmp_path / "two", "--devices", "2"], env=loopback, check=True, timeout=200)
    train("fit", "smoke", *common, "training.batch_size=2", "-o", tmp_path / "one", "--device", "cpu")
    one, two = (
        uq.load_model(tmp_path / name, precision="float32").predict(cohort / "scan0.h5") for name in ("one", "two")
    )
    # Adam makes 0.0004 of their rounding, and half the batch would give 0.008.
    assert np.abs(two.reconstruction - one.reconstruction).mean() < 0.002 * one.reconstruction.max()


def test_jobs_share_a_folder_and_spawned_workers_change_nothing(smoke, cohort, tmp_path):
    study = Study(load_recipe("smoke", ["methods=[two-stage]"]), cohort, tmp_path, replace(CPU, workers=1))
    with study.run.locked("member-0"):  # as another job would hold it
        assert study.fit() == ["member-0", "error", "answers", "calibrate-two-stage"]
    assert weights(tmp_path) == {"member-1.safetensors": weights(smoke)["member-1.safetensors"]}


@pytest.mark.cuda
@pytest.mark.parametrize("settings", [[], [ADAPTIVE]])
def test_training_on_cuda(train, cohort, scan, tmp_path, settings):
    train(
        "fit",
        "smoke",
        "--data",
        cohort,
        "-o",
        tmp_path,
        "--device",
        "cuda",
        "--workers",
        0,
        "--set",
        "seed=1",
        *settings,
    )
    assert_tells_its_error(uq.load_model(tmp_path, "cuda").predict(scan), scan, within=6)


def test_bad_files_are_all_named_before_training(train, cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    (data / "scan1.h5").write_bytes((data / "scan1.h5").read_bytes()[:9000])
    write_raw(data / "masked.h5", kspace=make_kspace() * column_mask(64))
    (data / "._scan0.h5").write_text("junk")
    errors = train("fit", "smoke", "--data", data, "-o", tmp_path / "m", status=1).stderr
    assert ["scan1.h5: damaged" in errors, "masked.h5: is already undersampled" in errors, "._" in errors] == [
        True,
        True,
        False,
    ]
    assert not (tmp_path / "m").exists()


def test_a_dry_run_writes_nothing(train, cohort, tmp_path):
    printed = train("fit", "smoke", "--data", cohort, "-o", tmp_path / "m", "--dry-run").stdout
    assert all(word in printed for word in ("calibration set   1 known", "multi-task-1", "time", "memory", "disk"))
    assert not (tmp_path / "m").exists()


RECIPE = "# größe\nbackbone:\n  name: unet\n  channels: 8\n  pools: 2\ntraining:\n  learning_rate: 1e-3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_recipes_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "r.yaml").write_text(RECIPE, encoding, newline="\r\n")
    recipe = load_recipe(str(tmp_path / "r.yaml"))
    assert (recipe.backbone.channels, recipe.training.learning_rate) == (8, 0.001)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RECIPE.replace("learning_rate", "learnig_rate"), "did you mean 'learning_rate'"),
        (RECIPE.replace("channels", "chanels"), "did you mean 'channels'"),
        (RECIPE + "  learning_rate: 1\n", "line 8: 'learning_rate' is given twice"),
        (RECIPE.replace("  pools", "\tpools"), "line 5"),
        (RECIPE.replace("1e-3", "0,001"), "learning_rate: .*number"),
        (RECIPE + "data: {accelerations: [1]}", "above 1"),
        ("", "mapping"),
    ],
    ids=range(7),
)
def test_bad_recipes(tmp_path, text, cause):
    (tmp_path / "r.yaml").write_text(text, "utf-8")
    with pytest.raises(uq.UqreconError, match=f"r.yaml: .*{cause}"):
        load_recipe(str(tmp_path / "r.yaml"))


@pytest.mark.parametrize("name", ["unet", "adaptive-cs"])
def test_shipped_models_were_made_by_their_recipes(name):
    recipe, stored = load_recipe(name), Recipe.model_validate(read_card(PRETRAINED / name).recipe)
    assert stored == recipe.model_copy(update={"methods": tuple(sorted(recipe.methods))})


def test_paper_recipes_have_the_papers_sizes(cohort, tmp_path):
    assert {"smoke", "paper-unet", "paper-adaptive-cs"} <= set(shipped_recipes())
    sizes = {}
    for name in ("paper-unet", "paper-adaptive-cs"):
        member = Study(load_recipe(name), cohort, tmp_path, CPU).specs["member-4"].build()
        sizes[name] = sum(parameter.numel() for parameter in member.parameters()) / 1e6
    assert sizes == pytest.approx({"paper-unet": 31.0, "paper-adaptive-cs": 11.35}, rel=0.02)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    network = torch.nn.Linear(2, 2)
    (tmp_path / "c").write_bytes(b"junk")
    with pytest.raises(uq.UqreconError, match="damaged"):
        checkpoint.load_checkpoint(tmp_path / "c", network, torch.optim.Adam(network.parameters()))


REUSED = (ADAPTIVE, "data={reuse: {fit: 3, error: 2, answers: 2}, rows: 16, partial_fourier: 0.3}")
SMALL_SCANS = "data.simulation={coil_counts: [1, 2, 4], columns: [48, 64], column_step: 16, wrapped: 0.5}"


def test_a_batch_of_scans_with_other_coils_has_the_mean_of_their_own_losses(images, tmp_path):
    settings = [*REUSED, SMALL_SCANS, "backbone.least_wrapped=0.004", "training.batch_size=6"]
    study = Study(load_recipe("smoke", settings), images, tmp_path, CPU)
    lesson, networks = study.lesson(stage := study.stages["member-0"]), [study.specs["member-0"].build()]
    alone, stacks = [lesson.pool[number] for number in range(6)], lesson.stacked(range(6))
    assert len({example.measurement.maps.shape for example in alone}) > len(stacks)
    together = sum(stage.objective(networks, batch) * len(batch.target) for batch in stacks)
    assert together.item() == pytest.approx(sum(stage.objective(networks, one).item() for one in alone), rel=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_run_that_reuses_batches_goes_on_where_it_stopped(train, images, scan, tmp_path, monkeypatch, device):
    monkeypatch.setattr(batches, "FIRST_BATCHES", 1)
    monkeypatch.setattr(batches, "MOST_BATCHES", 2)
    command = ("fit", "smoke", "--data", images, "--device", device, "--workers", 0, "--methods", "two-stage", "--set")
    command += (*REUSED, SMALL_SCANS, "members=1", "training.batch_size=2", "-o")
    train(*command, tmp_path / "whole")
    l1, calls = losses.l1, iter(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(losses, "l1", lambda a, b: l1(a, b) * (np.nan if next(calls) == 10 else 1))
        train(*command, tmp_path / "stopped", status=1)
    train(*command, tmp_path / "stopped")
    assert_tells_its_error(uq.load_model(tmp_path / "stopped", device).predict(scan), scan, within=6)
    if device == "cpu":  # a GPU's sums have no fixed order
        assert weights(tmp_path / "stopped") == weights(tmp_path / "whole")
