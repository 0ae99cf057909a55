"""One file a method: network outputs in, image and variances out.

Each public module here lists its methods in `METHODS`, and is found by that alone.
"""

import importlib
import pkgutil
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_uqrecon.methods.base import Method


@cache
def all_methods() -> "dict[str, Method]":
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return {method.name: method for module in modules for method in getattr(module, "METHODS", ())}
