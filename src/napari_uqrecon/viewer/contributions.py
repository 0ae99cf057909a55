"""The reader, writer and sample that napari.yaml offers. None of them imports torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_warning

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.array_files import npy_array
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.map_kinds import KINDS
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.open_result import OpenResult, Preview
from napari_uqrecon.viewer.scene import review_scene
from napari_uqrecon.viewer.workspace import ReviewLook

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | Sequence[str]) -> Callable[..., list[LayerData]] | None:
    """Declines other programs' HDF5. A damaged file is taken, so that reading it can say what is wrong."""
    try:
        return None if any(kind_of(one) == "other" or _is_plain_array(one) for one in _paths(path)) else read_layers
    except UqreconError:
        return read_layers


def read_layers(path: str | Sequence[str]) -> list[LayerData]:
    return [layer for one in _paths(path) for layer in _layers_of(OpenResult.open(one))]


def sample_layers() -> list[LayerData]:
    return read_layers(str(sample_path()))


def write_layers(path: str, data: Sequence[LayerData]) -> list[str]:
    """Save the one result that these layers show, in its own units and orientation."""
    results = {attributes["metadata"].get(layers.RESULT_KEY) for _, attributes, kind in data if kind == "image"} - {
        None
    }
    if len(results) != 1:
        raise UqreconError(f"{path}: not written; select layers of exactly one uqrecon result")
    results.pop().copy_to_save().save(path)
    return [path]


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    return write_layers(path, [(data, attributes, "image")])


def _is_plain_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and not npy_array(path).is_complex


def _paths(path: str | Sequence[str]) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))


def _layers_of(result: OpenResult) -> list[LayerData]:
    metadata: dict[str, Any] = {layers.SCAN_KEY: str(result.path)}
    if result.volume:
        whole = Preview.of(result.volume, range(result.shape[0]))
        specs: Sequence[LayerSpec] = [
            layers.image_spec(whole.kind, KINDS[whole.kind].title, whole.images, whole.bright)
        ]
    else:
        specs = review_scene(result, ReviewLook()).layers
        metadata[layers.RESULT_KEY] = result
        for warning in result.finished().warnings:
            show_warning(f"The maps may not hold for this scan. {warning}")
    shared = layers.geometry(result) | {"rgb": False}
    return [(spec.data, spec.style | shared | {"metadata": dict(metadata)}, "image") for spec in specs]
