"""Read fastMRI's networks from anyone's checkpoints, running no code that they hold."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.networks.architectures import (
    Backbone,
    CustomArchitecture,
    NetworkSpec,
    UnetArchitecture,
    VarnetArchitecture,
)
from napari_uqrecon.networks.reconstruction import PhysicsNetwork

FIRST_KERNEL = "down_sample_layers.0.layers.0.weight"
PATH_TYPES = [
    f"{module}.{pure}{system}Path"
    for module in ("pathlib", "pathlib._local")
    for pure in ("", "Pure")
    for system in ("", "Posix", "Windows")
]


class _Ignored:
    """Stands in for a path, which Lightning stores with its command line."""

    def __init__(self, *_: object) -> None: ...


class _OnlyNamed:
    """Stands in for any other class. A checkpoint may name one, as Lightning does its callbacks, but not call it."""

    def __new__(cls, *_: object) -> Self:
        raise pickle.UnpicklingError


def _load(path: Path) -> Any:
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    bases: dict[str, type] = {**dict.fromkeys(named, _OnlyNamed), **dict.fromkeys(PATH_TYPES, _Ignored)}
    stand_ins = [(type("StandIn", (base,), {}), name) for name, base in bases.items() if name != "argparse.Namespace"]
    with torch.serialization.safe_globals([argparse.Namespace, *stand_ins]):
        return torch.load(path, map_location="cpu", weights_only=True)


def read_checkpoint(path: Path, plugin: str | None = None) -> tuple[Backbone, nn.Module]:
    """fastMRI's U-Net or VarNet, or a plugin's network, from a state dict or Lightning checkpoint. No code runs."""
    try:
        stored = _load(path)
    except pickle.UnpicklingError as error:
        raise UqreconError(
            f"{path}: is damaged, or holds objects that could run code; if you trust it, load it yourself and "
            "save its state_dict alone"
        ) from error
    except Exception as error:  # a damaged pickle fails in many ways
        raise UqreconError(f"{path}: not a readable checkpoint ({str(error).partition(chr(10))[0][:120]})") from error
    state = stored.get("state_dict", stored) if isinstance(stored, Mapping) else {}
    weights = {str(key): value for key, value in state.items() if isinstance(value, Tensor)}
    backbone, weights = (CustomArchitecture(label=plugin), weights) if plugin else _recognise(weights, path)
    network = NetworkSpec(architecture=backbone).build()
    kind = f"is meant for {plugin!r}" if plugin else f"looks like fastMRI's {backbone.name}"
    if plugin:
        backbone = CustomArchitecture(label=plugin, takes_kspace=isinstance(network, PhysicsNetwork))
    expected = {name: value.shape for name, value in network.state_dict().items()}
    for name, shape in expected.items():
        if name not in weights or weights[name].shape != shape or not weights[name].isfinite().all():
            raise UqreconError(f"{path}: {kind}, but {name!r} is missing or does not fit")
    if extra := set(weights) - set(expected) - {"loss.w"}:
        raise UqreconError(f"{path}: {kind}, but also holds {min(extra)!r}")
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
