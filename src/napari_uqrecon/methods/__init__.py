"""One file a method: network outputs in, image and variances out.

Each public module here lists its methods in `METHODS`, and is found by that alone.
"""

import importlib
import pkgutil
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from napari_uqrecon.io import plugins
from napari_uqrecon.io.errors import check_type

if TYPE_CHECKING:
    from napari_uqrecon.methods.base import Method


@cache
def all_methods() -> "dict[str, Method]":
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return {method.name: method for module in modules for method in getattr(module, "METHODS", ())}


def find_method(name: str) -> "Method | None":
    """One of ours, or else a plugin's."""
    from napari_uqrecon.methods.base import Method

    if name in all_methods() or name not in plugins.offered(plugins.METHODS):
        return all_methods().get(name)
    method = plugins.load(plugins.METHODS, name)
    check_type(method, f"the plugin {name!r}", Method, "a Method")
    return replace(method, name=name)
