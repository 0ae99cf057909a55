"""One network with dropout and a log-variance head, on the Gaussian likelihood."""

from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.stage import Plan, Stage

DROPOUT = 0.1


def plan(recipe: Recipe) -> Plan:
    spec = NetworkSpec(architecture=recipe.backbone, outputs=2, dropout=DROPOUT)
    return Plan([Stage({"kendall-gal": spec}, objectives.likelihood)])


PLANS = {"kendall-gal": plan}
