"""Training on knee-sized files, against fastmri's SliceDataset, transform and a plain loop. And 2,000 files.

python benchmarks/training.py [--epochs 6] [--device cuda]
"""

import argparse
import contextlib
import io
import os
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil
import torch
from fastmri.data import SliceDataset
from fastmri.data.subsample import RandomMaskFunc
from fastmri.data.transforms import UnetDataTransform
from fastmri.models import Unet

from napari_uqrecon.inference.devices import choose_device
from napari_uqrecon.methods.base import Networks
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import NetworkSpec
from napari_uqrecon.networks.error_network import N_FACTS
from networks import hardware
from uqrecon_training.data.example import Example
from uqrecon_training.recipe import load_recipe
from uqrecon_training.running.ranks import Hardware
from uqrecon_training.running.study import Study
from uqrecon_training.stages.stage import Stage
from workloads import scan, seconds

N_PATIENTS, N_SLICES, N_FILES = 3, 6, 2000


def plain_network(spec: NetworkSpec) -> torch.nn.Module:
    if spec.architecture.name == "unet":
        return Unet(1, spec.outputs, spec.architecture.channels, spec.architecture.pools)
    return spec.build().to(memory_format=torch.contiguous_format)


def plain_stage(study: Study, stage: Stage, data: Path) -> None:
    """The same steps of the same networks, with every slice transformed and every frozen network run anew."""
    device = study.hardware.device
    networks = [plain_network(spec).to(device) for spec in stage.networks.values()]
    frozen = Networks(
        {name: plain_network(study.specs[name]).to(device).eval() for t in stage.teachers for name in t.networks}
    )
    optimiser = torch.optim.Adam(networks[0].parameters())
    dataset = SliceDataset(
        data, "multicoil", UnetDataTransform("multicoil", RandomMaskFunc([0.08], [4]), use_seed=False)
    )
    for step in range((lesson := study.lesson(stage)).steps):
        if study.recipe.backbone.name == "unet":
            sample = dataset[step % len(dataset)]
            inputs = Measurement(sample.image[None, None], torch.zeros(1, N_FACTS, len(sample.image), 1))
            batch = Example(inputs, sample.target[None, None])
        else:  # fastmri has no coil maps to give
            batch = lesson.pool[step]
        batch = batch.map(lambda tensor: tensor.to(device))
        with torch.no_grad():
            taught = tuple(teacher.estimate(frozen, batch.measurement) for teacher in stage.teachers)
        optimiser.zero_grad()
        loss = stage.objective(networks, Example(batch.measurement, batch.target, taught))
        loss.backward()
        optimiser.step()
        loss.item()


def many_files(folder: Path, device: Hardware) -> None:
    content = scan("small", 1).read_bytes()
    (data := folder / "many").mkdir()
    for number in range(N_FILES):
        (data / f"{number}.h5").write_bytes(content)
        with h5py.File(data / f"{number}.h5", "r+") as file:  # copies of one scan would be one patient
            file["kspace"][0, 0, 0] = np.random.default_rng(number).normal(0, 1e-6, file["kspace"].shape[-1]) + 0j
    studies, recipe = [], load_recipe("smoke", ["data.pools={}"])
    print(f"Indexing {N_FILES} files: {seconds(lambda: studies.append(Study(recipe, data, folder, device))):.1f} s")
    examples, process, sizes = studies[0].lesson(studies[0].stages["member-0"]).pool, psutil.Process(os.getpid()), []
    for number in range(N_FILES):
        examples[number]
        sizes.append(process.memory_info().rss / 1e6)
    print(f"Memory after 100 and {N_FILES} reads: {sizes[99]:.0f} and {sizes[-1]:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    paths = [scan("knee", N_SLICES, patient) for patient in range(N_PATIENTS)]
    data, device = (paths[0].parent, Hardware(choose_device(options.device)))
    print(hardware(device.device))
    cases = {"unet": (options.epochs, "[two-stage,distilled]"), "adaptive-cs": (1, "[two-stage]")}
    with tempfile.TemporaryDirectory() as name:
        for recipe, (epochs, methods) in cases.items():
            settings = [f"methods={methods}", f"training={{epochs: {epochs}, budgets: {{answers: null}}}}", "data={}"]
            study = Study(load_recipe(recipe, [*settings, "members=2"]), data, Path(name) / recipe, device)
            n_steps = sum(study.lesson(stage).steps for stage in study.stages.values())
            plain = sum(seconds(partial(plain_stage, study, stage, data)) for stage in study.stages.values())
            with contextlib.redirect_stdout(io.StringIO()):
                ours = seconds(partial(study.fit, only=list(study.stages)))
            print(f"{recipe}: {n_steps / ours:.1f} slices/s, {plain / ours:.2f}x the plain loop", flush=True)
        many_files(Path(name), device)


if __name__ == "__main__":
    main()
