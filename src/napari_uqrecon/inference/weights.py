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
    # An outline costs no memory, whatever the spec says. A custom network may hold more than its weights.
    outlined = spec.architecture.name != "custom"
    with torch.device("meta" if outlined else "cpu"):
        network = spec.build()
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    if shapes != {name: value.shape for name, value in state.items()}:
        raise UqreconError(f"{path}: the weights do not fit the architecture {spec.architecture}")
    (network.to_empty(device="cpu") if outlined else network).load_state_dict(state)
    return network.eval().requires_grad_(False)
