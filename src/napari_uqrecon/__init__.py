"""Calibrated uncertainty for accelerated MRI. Names are imported on first use, so that torch can wait."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_uqrecon.inference.loading import load_model
    from napari_uqrecon.inference.model import Model
    from napari_uqrecon.io.errors import UqreconError
    from napari_uqrecon.io.prediction import Prediction, load_prediction
    from napari_uqrecon.io.volume import Volume, open_volume
    from napari_uqrecon.mri.reference import read_reference
    from napari_uqrecon.mri.sample import sample_path
    from napari_uqrecon.networks.architectures import register_network

__all__ = [
    "Model",
    "Prediction",
    "UqreconError",
    "Volume",
    "load_model",
    "load_prediction",
    "open_volume",
    "read_reference",
    "register_network",
    "sample_path",
]

_HOMES = {
    "Model": "inference.model",
    "load_model": "inference.loading",
    "UqreconError": "io.errors",
    "Prediction": "io.prediction",
    "load_prediction": "io.prediction",
    "Volume": "io.volume",
    "open_volume": "io.volume",
    "read_reference": "mri.reference",
    "register_network": "networks.architectures",
    "sample_path": "mri.sample",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
