"""Add calibrated uncertainty to reconstructors that are already trained."""

import argparse
import hashlib
import pathlib
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_uqrecon.inference.devices import choose_device
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.networks.architectures import (
    Backbone,
    CustomArchitecture,
    NetworkSpec,
    UnetArchitecture,
    VarnetArchitecture,
    register_network,
)
from uqrecon_training.recipe import Recipe, load_recipe
from uqrecon_training.running.ranks import Hardware
from uqrecon_training.running.study import Study

METHODS = ("two-stage", "quantile", "multi-task")
FIRST_KERNEL = "down_sample_layers.0.layers.0.weight"
# Lightning stores its command line beside the weights. These types hold only data.
INERT_TYPES = [argparse.Namespace, pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath]


def adopt_checkpoints(paths: Sequence[Path], data: Path, output: Path, recipe: Recipe, hardware: Hardware) -> None:
    found = [read_checkpoint(path) for path in paths]
    for path, (backbone, _) in zip(paths, found, strict=True):
        if backbone != found[0][0]:
            raise UqreconError(f"{path}: is {backbone}, and {paths[0]} is {found[0][0]}; members must be alike")
    _adopt(found[0][0], [network for _, network in found], data, output, recipe, hardware)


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

    `build` makes an untrained one. Pass it and `label` to `register_network` before loading the model.
    """
    register_network(label, build)
    settings, hardware = load_recipe(recipe, overrides), Hardware(choose_device())
    _adopt(CustomArchitecture(label=label), trained, Path(data), Path(output), settings, hardware)


def read_checkpoint(path: Path) -> tuple[Backbone, nn.Module]:
    """A fastMRI U-Net or VarNet, from a bare state dict or a Lightning checkpoint. No code in it is run."""
    try:
        with torch.serialization.safe_globals(list(INERT_TYPES)):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UqreconError(
            f"{path}: is damaged, or holds objects that could run code; if you trust it, load it yourself and "
            "save its state_dict alone"
        ) from error
    except Exception as error:  # a damaged pickle fails in many ways
        raise UqreconError(f"{path}: not a readable checkpoint ({str(error).partition(chr(10))[0][:120]})") from error
    state = stored.get("state_dict", stored) if isinstance(stored, Mapping) else {}
    backbone, weights = _recognise({str(key): value for key, value in state.items() if isinstance(value, Tensor)}, path)
    network = NetworkSpec(architecture=backbone).build()
    expected = {name: value.shape for name, value in network.state_dict().items()}
    for name, shape in expected.items():
        if name not in weights or weights[name].shape != shape or not weights[name].isfinite().all():
            raise UqreconError(f"{path}: looks like fastMRI's {backbone.name}, but {name!r} is missing or does not fit")
    if extra := set(weights) - set(expected) - {"loss.w"}:
        raise UqreconError(f"{path}: looks like fastMRI's {backbone.name}, but also holds {min(extra)!r}")
    network.load_state_dict({name: weights[name] for name in expected})
    return backbone, network


def _recognise(state: Mapping[str, Tensor], path: Path) -> tuple[Backbone, dict[str, Tensor]]:
    """The architecture, and its weights without the prefix of whatever wrapped it."""
    sensitivity, cascade = "sens_net.norm_unet.unet.", "cascades.0.model.unet."
    for marker in (cascade + FIRST_KERNEL, FIRST_KERNEL):
        if key := next((key for key in state if key.endswith(marker)), None):
            prefix = key.removesuffix(marker)
            break
    else:
        raise UqreconError(f"{path}: holds neither fastMRI's U-Net nor its VarNet")
    weights = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}

    def count(pattern: str) -> int:
        return len({found[1] for key in weights if (found := re.match(rf"{pattern}\.(\d+)\.", key))})

    def unet(at: str, named: str = "") -> dict[str, int]:
        channels = len(weights.get(at + FIRST_KERNEL, ()))
        return {f"{named}channels": channels, f"{named}pools": count(f"{at}down_sample_layers")}

    if marker == FIRST_KERNEL:
        return UnetArchitecture.checked(unet(""), path), weights
    sizes = {"cascades": count("cascades")} | unet(cascade) | unet(sensitivity, "sensitivity_")
    return VarnetArchitecture.checked(sizes, path), weights


def _adopt(
    backbone: Backbone, members: Sequence[nn.Module], data: Path, output: Path, recipe: Recipe, hardware: Hardware
) -> None:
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
    study.run.begin(study.record)
    for index, member in enumerate(members):
        if not study.is_done(stage := study.stages[f"member-{index}"]):
            study.run.finish_stage(stage, [member])
    study.fit()


def _hash(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in network.state_dict().values():
        digest.update(value.cpu().float().numpy().tobytes())
    return digest.hexdigest()
