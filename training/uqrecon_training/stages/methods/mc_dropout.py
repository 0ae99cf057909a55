"""One network with dropout, trained as a member is."""

from functools import partial

from napari_uqrecon.methods.mc_dropout import RATES
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.stage import Plan, Stage, image_loss


def plan(name: str, recipe: Recipe) -> Plan:
    spec = NetworkSpec(architecture=recipe.backbone, dropout=RATES[name])
    return Plan([Stage({name: spec}, partial(objectives.reconstruction, image_loss(recipe)))])


PLANS = {name: partial(plan, name) for name in RATES}
