"""The way in to inference, which can be imported where torch is missing or broken."""

import importlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from napari_uqrecon.inference.card import find_model, shipped_models
from napari_uqrecon.io.errors import UqreconError, check_type

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model


def load_model(
    model: "str | os.PathLike[str] | Model | None" = None, device: str = "auto", precision: str = "auto"
) -> "Model":
    """A shipped model by name, or a model folder. With neither, the default model."""
    if hasattr(model, "card"):
        return cast("Model", model)
    folder = find_model(cast(str, model))
    check_type(device, "device", str, "a name, such as 'cpu' or 'cuda'")
    require_torch()
    from napari_uqrecon.inference.model import Model

    return Model(folder, device, precision)


def contenders_of(
    names: Sequence[Any], methods: Sequence[str], device: str, precision: str
) -> "list[tuple[Model, str]]":
    """Each model's methods. Methods that are named without a model all come from one, so that they compare."""
    models = [load_model(name, device, precision) for name in names or shipped_models().values()]
    if len({model.name for model in models}) < len(models):
        raise UqreconError("two of the models have the same name; rename one folder")
    known = list(dict.fromkeys(method for model in models for method in model.methods))
    if unknown := [method for method in methods if method not in known]:
        raise UqreconError(f"unknown method {unknown[0]!r}; choose from {', '.join(known)}")
    if methods and not names:
        models = [model for model in models if set(methods) <= set(model.methods)][:1] or models
    contenders = [
        (model, name) for model in models for name in dict.fromkeys(methods or known) if name in model.methods
    ]
    if not methods:  # a plugin's method may need networks that only some of the models have
        contenders = [(model, name) for model, name in contenders if model.can_run(name)]
    for model, method in contenders:
        model.engine(method)
    return contenders


def require_torch() -> None:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise UqreconError(
            f"PyTorch cannot be imported ({error}). Reinstall it with `pip install --force-reinstall torch`; "
            "on Windows, also start with `uqrecon view`, which loads it before Qt. Files still open without it."
        ) from error
