"""Networks to and from safetensors files. Nothing is unpickled."""

import hashlib
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.networks.architectures import NetworkSpec


def save_network(network: nn.Module, path: Path, dtype: torch.dtype) -> None:
    state = {
        name: value.to("cpu", dtype if value.is_floating_point() else None).contiguous()
        for name, value in network.state_dict().items()
    }
    write_bytes(path, safetensors.torch.save(state))


def load_network(spec: NetworkSpec, path: Path, sha256: str | None = None) -> nn.Module:
    """In float32 and evaluation mode, on the CPU."""
    try:
        content = path.read_bytes()
        if sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise UqreconError(f"{path}: damaged, or not the weights that the model was calibrated with")
        state = safetensors.torch.load(content)
    except (OSError, SafetensorError) as error:
        raise UqreconError(f"{path}: the weights cannot be read ({error})") from error
    misfit = UqreconError(f"{path}: the weights do not fit the architecture {spec.architecture}")
    if spec.architecture.least_parameters > sum(value.numel() for value in state.values()):
        raise misfit  # before a damaged description can fill the memory
    with torch.random.fork_rng(devices=[]):
        network = spec.build()
    if _shapes(network.state_dict()) != _shapes(state):
        raise misfit
    network.load_state_dict(state)
    return network.eval().requires_grad_(False)


def _shapes(state: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in state.items()}
