"""One file a method: the stages that train it.

Each module here maps its methods' names to their planners in `PLANS`, and is found by that alone.
"""

import importlib
import pkgutil

from napari_uqrecon.io.errors import UqreconError
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages.stage import Plan


def plan_methods(recipe: Recipe) -> dict[str, Plan]:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    planners = {name: planner for module in modules for name, planner in module.PLANS.items()}
    if unknown := [name for name in recipe.methods if name not in planners]:
        raise UqreconError(f"unknown method {unknown[0]!r}; choose from {', '.join(planners)}")
    return {name: planners[name](recipe) for name in recipe.methods}
