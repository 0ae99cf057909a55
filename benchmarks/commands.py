"""Every command from a cold start, with its peak memory; and how time and memory grow with the slices.

python benchmarks/commands.py [--size knee]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from fastmri import evaluate

import napari_uqrecon as uq
from napari_uqrecon.mri.image_metrics import image_metrics
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.trust.fit_check import Readings
from workloads import SIZES, scan, seconds

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def command(label: str, *words: object) -> tuple[float, float]:
    """Seconds and gigabytes."""
    program, start = Path(sys.executable).with_name("uqrecon"), time.perf_counter()
    peak = subprocess.run(
        [sys.executable, "-c", MEASURE, program, *map(str, words)], check=True, stdout=subprocess.PIPE
    )
    cost = time.perf_counter() - start, int(peak.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{label:<44}{cost[0]:>7.2f} s{cost[1]:>7.2f} GB", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="knee", choices=SIZES)
    path = scan(parser.parse_args().size)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        command("--help", "--help")
        command("info", "info", path)
        command("predict, default", "predict", path, "-o", "default")
        for method in ("distilled", "two-stage"):
            command(f"predict, {method} on unet", "predict", path, "-o", method, "--model", "unet", "--method", method)
        for kind in ("html", "nifti", "dicom"):
            command(f"export {kind}", "export", Path("default") / path.name, "-o", kind, "--format", kind)
        command("evaluate, default method", "evaluate", path, "-o", "scores", "--method", "distilled")
        command("calibrate, default method", "calibrate", path, "-o", "model", "--method", "distilled")
        few, many = (
            command(f"predict on unet, {n} small slices", "predict", scan("small", n), "-o", n, "--model", "unet")
            for n in (32, 320)
        )
        print(f"Ten times the slices: {many[0] / few[0]:.1f}x the time, {many[1] / few[1]:.2f}x the memory")
        result, volume = uq.load_prediction(Path("default") / path.name), uq.open_volume(path)
        os.chdir(path.parent)

    reference, image = uq.read_reference(volume), result.reconstruction
    theirs = seconds(lambda: [metric(reference, image) for metric in evaluate.METRIC_FUNCS.values()], repeats=3)
    print(
        f"Image metrics: {theirs / seconds(lambda: image_metrics(reference, image), repeats=3):.1f}x fastmri.evaluate"
    )
    kspace, sampling = volume.read_kspace(0), sampling_for(volume)
    check = seconds(lambda: Readings.of(Measurement.of([[kspace]], sampling, volume.image_shape)), repeats=5)
    print(f"The zero-filled image with the fit check's readings: {np.round(1000 * check)} ms a slice")


if __name__ == "__main__":
    main()
