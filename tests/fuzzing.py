"""Feeds corrupted copies of our own files to the product. Run by test_stored_files.py, under its caps."""

import faulthandler
import random
import resource
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

import napari_uqrecon as uq
from napari_uqrecon.export.results import export_result
from napari_uqrecon.io.review import export_reviews, load_review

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
        if kind == "digit":
            damaged[rng.choice(digits)] = rng.choice(b"0123456789-e")
        else:
            damaged[rng.randrange(min(len(content), 3000) if kind == "start" else len(content))] = rng.randrange(256)
    return damaged


def finite(result):
    assert all(np.isfinite(values).all() for values in result.arrays.values())


def main(stored, folder, n_cases):
    shutil.copytree(stored, folder)
    scan, model = folder / "scan.h5", uq.load_model("unet", "cpu")
    finite(model.predict(scan))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES, -1))
    uses = {
        "scan.h5": lambda: (finite(model.predict(scan)), uq.read_reference(uq.open_volume(scan))),
        "result.h5": lambda: export_result(
            uq.load_prediction(folder / "result.h5"), folder / "out", "nifti", overwrite=True
        ),
        "model/model.json": lambda: finite(uq.load_model(folder / "model", "cpu").predict(scan)),
        "model/error.safetensors": lambda: finite(uq.load_model(folder / "model", "cpu").predict(scan)),
        "scan.h5.review.json": lambda: (load_review(scan), export_reviews([scan], folder / "out.csv")),
    }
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
