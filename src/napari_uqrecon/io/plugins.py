"""Methods and networks that other packages add through entry points. Their names are known without importing them."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from napari_uqrecon.io.errors import UqreconError

METHODS, NETWORKS = "napari_uqrecon.methods", "napari_uqrecon.networks"


@cache
def offered(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def load(group: str, name: str) -> Any:
    point = offered(group)[name]
    try:
        return point.load()
    except Exception as error:
        raise UqreconError(f"the plugin {name!r} ({point.value}) cannot be loaded: {error!r}") from error
