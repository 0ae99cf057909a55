"""A stage's state part-way through, as one safetensors file."""

from collections import defaultdict
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.schema import check_format_version

FORMAT_VERSION = 1


def save_checkpoint(path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {f"weights/{name}": value for name, value in networks.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    tensors |= {"step": torch.tensor(step), "format_version": torch.tensor(FORMAT_VERSION)}
    write_bytes(path, safetensors.torch.save({key: value.cpu().contiguous() for key, value in tensors.items()}))


def load_checkpoint(path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    """Restore the state if there is one. Returns the number of steps that are done."""
    if not path.exists():
        return 0
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        check_format_version(int(tensors.pop("format_version")), FORMAT_VERSION, path)
        step = int(tensors.pop("step"))
        networks.load_state_dict({name: tensors.pop(f"weights/{name}") for name in networks.state_dict()})
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise UqreconError(f"{path}: damaged; delete it to train this stage from its start") from error
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        _, index, name = key.split("/")
        # In the parameter's memory layout, as an uninterrupted run has it.
        like = parameters[int(index)]
        state[int(index)][name] = torch.empty_like(like).copy_(value) if value.ndim else value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return step
