"""The reader, writer and sample that napari.yaml offers. None of them imports torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_warning

from napari_uqrecon.analysis.percent import DEFAULT_THRESHOLD
from napari_uqrecon.io.arrays import bright_level
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.hdf5 import kind_of
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.case import Case, plain_reader

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | Sequence[str]) -> Callable[..., list[LayerData]] | None:
    """Declines other programs' HDF5. A damaged file is taken, so that reading it can say what is wrong."""
    try:
        return None if any(kind_of(one) == "other" for one in _paths(path)) else read_layers
    except UqreconError:
        return read_layers


def read_layers(path: str | Sequence[str]) -> list[LayerData]:
    return [layer for one in _paths(path) for layer in _layers_of(Case.open(one))]


def sample_layers() -> list[LayerData]:
    return read_layers(str(sample_path()))


def write_layers(path: str, data: Sequence[LayerData]) -> list[str]:
    """Save the one result that these layers show, in its own units and orientation."""
    cases = {attributes["metadata"].get(layers.CASE_KEY) for _, attributes, kind in data if kind == "image"} - {None}
    if len(cases) != 1:
        raise UqreconError(f"{path}: not written; select layers of exactly one uqrecon result")
    cases.pop().prediction().save(path)
    return [path]


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    return write_layers(path, [(data, attributes, "image")])


def _paths(path: str | Sequence[str]) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))


def _layers_of(case: Case) -> list[LayerData]:
    metadata: dict[str, Any] = {layers.SCAN_KEY: str(case.path)}
    if case.volume:
        key, read = plain_reader(case.volume)
        images = np.stack([read(index) for index in range(case.shape[0])])
        specs = [layers.image_spec(key, layers.IMAGE_TITLES[key], images, bright_level(images[:, ::2, ::2]))]
    else:
        assert case.level is not None and case.provenance is not None
        specs = layers.case_specs(case, case.level, DEFAULT_THRESHOLD, {"reconstruction", "expected_error"})
        metadata[layers.CASE_KEY] = case
        for warning in case.provenance.warnings:
            show_warning(f"The maps may not hold for this scan. {warning}")
    shared = layers.geometry(case) | {"rgb": False}
    return [(spec.data, spec.style | shared | {"metadata": dict(metadata)}, "image") for spec in specs]
