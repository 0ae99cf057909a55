"""The models and hardware that the benchmarks share."""

import hashlib
import platform
from pathlib import Path

import torch

from napari_uqrecon.inference.card import NetworkEntry, find_model, read_card, weights_path
from napari_uqrecon.inference.weights import save_network
from uqrecon_training.recipe import load_recipe
from uqrecon_training.stages.methods import plan_methods
from workloads import FOLDER


def model_folder(name: str) -> Path:
    """A shipped model, or untrained networks of a paper recipe's size, which take as long as trained ones."""
    if not name.startswith("paper-"):
        return find_model(name)
    folder, recipe = FOLDER / name, load_recipe(name)
    if not (folder / "model.json").exists():
        card, networks, methods = read_card(find_model("unet")), {}, {}
        for method, plan in plan_methods(recipe).items():
            specs = {network: spec for stage in plan.stages for network, spec in stage.networks.items()}
            methods[method] = card.methods[method].model_copy(
                update={"networks": tuple(specs), "reduced_precision": True, "answers": None}
            )
            for network, spec in specs.items():
                save_network(spec.build(), path := weights_path(folder, network), torch.float16)
                networks[network] = NetworkEntry(spec=spec, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
        card.model_copy(update={"backbone": recipe.backbone, "networks": networks, "methods": methods}).write(
            folder / "model.json"
        )
    return folder


def hardware(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()} {name}, {torch.get_num_threads()} threads, torch {torch.__version__}"
