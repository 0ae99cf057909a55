"""Independent mean-and-variance networks on the Gaussian likelihood."""

from functools import partial

from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.stage import Plan, Stage

OBJECTIVES = {"deep-ensemble": objectives.likelihood, "deep-ensemble-at": objectives.adversarial_likelihood}


def plan(name: str, recipe: Recipe) -> Plan:
    spec = NetworkSpec(architecture=recipe.backbone, outputs=2)
    return Plan([Stage({f"{name}-{index}": spec}, OBJECTIVES[name]) for index in range(recipe.members)])


PLANS = {name: partial(plan, name) for name in OBJECTIVES}
