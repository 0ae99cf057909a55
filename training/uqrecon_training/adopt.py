"""Add calibrated uncertainty to reconstructors that are already trained."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from napari_uqrecon.cli.common import warn
from napari_uqrecon.inference.devices import choose_device
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.networks.architectures import Backbone, CustomArchitecture, UnetArchitecture, register_network
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, reconstruct
from uqrecon_training.foreign_weights import read_checkpoint
from uqrecon_training.recipe import Recipe, load_recipe
from uqrecon_training.running.ranks import Hardware
from uqrecon_training.running.study import Study

METHODS = ("two-stage", "quantile", "multi-task")
N_TRIALS = 4  # slices on which the networks are set against zero filling


def adopt_checkpoints(
    paths: Sequence[Path], data: Path, output: Path, recipe: Recipe, hardware: Hardware, network: str | None = None
) -> str | None:
    """`network` names a plugin's. Returns a warning if the networks do worse than zero filling."""
    found = [read_checkpoint(path, network) for path in paths]
    for path, (backbone, _) in zip(paths, found, strict=True):
        if backbone != found[0][0]:
            raise UqreconError(f"{path}: is {backbone}, and {paths[0]} is {found[0][0]}; members must be alike")
    return _adopt(found[0][0], [network for _, network in found], data, output, recipe, hardware)


def adopt_modules(
    label: str,
    build: Callable[[], nn.Module],
    trained: Sequence[nn.Module],
    data: str | Path,
    output: str | Path,
    recipe: str = "adopt",
    overrides: Sequence[str] = (),
) -> None:
    """Adopt any networks that map a normalised zero-filled (item, 1, row, column) image to its reconstruction.

    A `PhysicsNetwork` takes the measurement, with its k-space, instead.

    `build` makes an untrained one. Pass it and `label` to `register_network` before loading the model.
    """
    register_network(label, build)
    settings, hardware = load_recipe(recipe, overrides), Hardware(choose_device())
    _adopt(
        CustomArchitecture(label=label, takes_kspace=isinstance(trained[0], PhysicsNetwork)),
        trained,
        Path(data),
        Path(output),
        settings,
        hardware,
    )


def _adopt(
    backbone: Backbone, members: Sequence[nn.Module], data: Path, output: Path, recipe: Recipe, hardware: Hardware
) -> str | None:
    hashes = tuple(map(_hash, members))
    if len(set(hashes)) < len(hashes):
        raise UqreconError("two of the networks have the same weights, and their agreement would pass for certainty")
    values: dict[str, Any] = recipe.model_dump() | {"backbone": backbone, "members": len(members), "methods": METHODS}
    values["variance_network"] = recipe.variance_network or UnetArchitecture(channels=16, pools=2)
    # Exact weights and arithmetic, and all patients for the error networks, since no member learns here.
    values["training"] |= {"weights": "float32", "precision": "float32", "common_start": None}
    values["training"]["budgets"]["motion"] = None
    values["data"] |= {"error_share": 0, "rows": None, "error_rows": None, "pooled_rows": None}
    study = Study(Recipe.checked(values, "the recipe"), data, output, hardware, adopted=hashes)
    gain, residual_gain = _gains(study, members)
    if isinstance(backbone, UnetArchitecture) and residual_gain > max(gain, 0):
        # Its weights do not tell that a U-Net's output is a correction to its input. Its errors do.
        values["backbone"], gain = backbone.model_copy(update={"residual": True}), residual_gain
        study = Study(Recipe.checked(values, "the recipe"), data, output, hardware, adopted=hashes)
    loss = None
    if gain < 0:
        loss = f"a network does {-gain:.1f} dB worse than zero filling. Was it trained on fastMRI's normalised input?"
    for warning in filter(None, [*study.warnings, loss]):
        warn(warning)
    study.run.begin(study.record)
    for index, member in enumerate(members):
        if not study.is_done(stage := study.stages[f"member-{index}"]):
            study.run.finish_stage(stage, [member])
    study.fit()
    return loss


@torch.no_grad()
def _gains(study: Study, members: Sequence[nn.Module]) -> tuple[float, float]:
    """The worst member's decibels over zero filling: as it is, and with its input added to its output."""
    pool, device = replace(study.lesson(study.stages["member-0"]).pool, cache=None), study.hardware.device
    examples, gains = [pool[number].map(lambda tensor: tensor.to(device)) for number in range(N_TRIALS)], []
    for member in (copy.deepcopy(member).to(device).eval() for member in members):
        squares = np.full(3, 1e-12)
        for example in filter(lambda example: example.measurement.deviation, examples):
            before, after = example.measurement.image, reconstruct(member, example.measurement).image
            squares += [(image - example.target).square().mean().item() for image in (before, after, before + after)]
        gains.append(10 * np.log10(squares[0] / squares[1:]))
    plain, residual = np.min(gains, axis=0).tolist()
    return plain, residual


def _hash(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in network.state_dict().values():
        digest.update(value.cpu().float().numpy().tobytes())
    return digest.hexdigest()
