"""Feeds corrupted copies of files to the product, under caps on memory and time. The tests run it."""

import faulthandler
import random
import resource
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil
from scipy.io import savemat

import napari_uqrecon as uq
from napari_uqrecon.export.results import export_result
from napari_uqrecon.io.review import export_reviews, load_review
from raw_files import lines_of, write_cfl, write_ismrmrd, write_twix
from scans import SHARED, make_kspace

SECONDS_A_CASE = 20
SPARE_BYTES = 3 * 2**30


def corrupted(content, rng):
    damaged, kind = bytearray(content), rng.choice(["cut", "flip", "start", "start", "zero", "digit"])
    if kind == "cut":
        return content[: rng.randrange(len(content))]
    if kind == "zero":
        start = rng.randrange(len(content))
        damaged[start : start + 64] = bytes(64)
    digits = [place for place, byte in enumerate(content[:20_000]) if 48 <= byte <= 57]
    for _ in range(0 if kind == "zero" else rng.choice([1, 2, 8])):
        if kind == "digit" and digits:
            damaged[rng.choice(digits)] = rng.choice(b"0123456789-e")
        else:
            damaged[rng.randrange(min(len(content), 3000) if kind == "start" else len(content))] = rng.randrange(256)
    return damaged


def finite(result):
    assert all(np.isfinite(values).all() for values in result.arrays.values())


def own_files(_, folder, model):
    """What to do with each file, once it is in `folder`."""
    scan = folder / "scan.h5"
    return {
        "scan.h5": lambda: (finite(model.predict(scan)), uq.read_reference(uq.open_volume(scan))),
        "result.h5": lambda: export_result(
            uq.load_prediction(folder / "result.h5"), folder / "out", "nifti", overwrite=True
        ),
        "model/model.json": lambda: finite(uq.load_model(folder / "model", "cpu").predict(scan)),
        "model/error.safetensors": lambda: finite(uq.load_model(folder / "model", "cpu").predict(scan)),
        "scan.h5.review.json": lambda: export_reviews([(scan.name, load_review(scan))], folder / "out.csv"),
    }


def other_formats(stored, folder, model):
    kspace = make_kspace((2, 2, 48, 40))
    lines = [line for index in range(2) for line in lines_of(kspace[index], position=(0, 0, 5 * index), slice=index)]
    np.save(stored / "a.npy", kspace)
    savemat(stored / "v5.mat", {"kspace": kspace})
    savemat(stored / "v7.mat", {"kspace": kspace}, do_compression=True)
    with h5py.File(stored / "v73.mat", "w", userblock_size=512) as file:
        file["kspace"] = kspace.T
    write_ismrmrd(stored / "a.mrd", lines)
    write_twix(stored / "vb.dat", lines, 24, (20, 0))
    write_cfl(stored / "k.cfl", np.resize(kspace, (16, 2, 48, 40)).transpose(0, 2, 3, 1))
    if (real := SHARED / "evaluate-only/raw/phantom_ve.dat").exists():
        shutil.copyfile(real, stored / "ve.dat")

    def use(name):
        volume = uq.open_volume(folder / name)
        predictor = model.start(volume)
        assert all(np.isfinite(maps).all() for maps in predictor.maps_of(predictor.measure([0])).values())
        assert volume.fingerprint

    return {path.name: partial(use, path.name) for path in sorted(stored.iterdir())}


def main(stored, folder, n_cases):
    model, uses_of = uq.load_model("unet", "cpu"), own_files
    if stored.name == "formats":
        stored, uses_of = folder.with_name("formats"), other_formats
        stored.mkdir()
    uses = uses_of(stored, folder, model)
    shutil.copytree(stored, folder)
    finite(model.predict(uq.from_array(make_kspace())))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES, -1))
    outcomes = Counter()
    for case in range(n_cases):
        name = list(uses)[case % len(uses)]
        print(case, name, flush=True)
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        (folder / name).write_bytes(corrupted((stored / name).read_bytes(), random.Random(case)))
        try:
            uses[name]()
            outcomes["accepted"] += 1
        except uq.UqreconError as error:
            assert str(folder) in str(error) or "model" in str(error), error
            outcomes["refused"] += 1
        shutil.copy(stored / name, folder / name)
    print("done", outcomes["accepted"], outcomes["refused"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
