"""The way in to inference, which can be imported where torch is missing or broken."""

import importlib
import os
from typing import TYPE_CHECKING

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.io.errors import UqreconError

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model


def load_model(model: str | os.PathLike[str] | None = None, device: str = "auto", precision: str = "auto") -> "Model":
    """A shipped model by name, or a model folder. With neither, the default model."""
    folder = find_model(model)
    require_torch()
    from napari_uqrecon.inference.model import Model

    return Model(folder, device, precision)


def require_torch() -> None:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise UqreconError(
            f"PyTorch cannot be imported ({error}). Reinstall it with `pip install --force-reinstall torch`; "
            "on Windows, also start with `uqrecon view`, which loads it before Qt. Files still open without it."
        ) from error
