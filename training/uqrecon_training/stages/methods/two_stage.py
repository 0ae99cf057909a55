"""The members, then an error network on their frozen mean."""

from functools import partial

from napari_uqrecon.methods.base import Estimate, Networks, single_image
from napari_uqrecon.methods.two_stage import ensemble
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.stage import Plan, Stage, Teacher, error_spec, image_loss


def member_stages(recipe: Recipe) -> list[Stage]:
    objective = partial(objectives.reconstruction, image_loss(recipe), own_error=recipe.training.own_error)
    spec = NetworkSpec(architecture=recipe.backbone)
    names, share = [f"member-{index}" for index in range(recipe.members)], recipe.training.common_start
    if not share:
        return [Stage({name: spec}, objective) for name in names]
    start = Stage({"common-start": spec}, objective, budget=share)
    return [Stage({name: spec}, objective, starts_from={name: start}) for name in names]


def ensemble_teacher(recipe: Recipe) -> Teacher:
    return Teacher(ensemble, tuple(stage.name for stage in member_stages(recipe)))


def first_member(networks: Networks, measurement: Measurement) -> Estimate:
    return single_image(networks["member-0"], measurement)


def plan(recipe: Recipe) -> Plan:
    error = Stage(
        {"error": error_spec(recipe)},
        objectives.absolute_error,
        pool="error",
        budget=recipe.training.budgets.error,
        teachers=(ensemble_teacher(recipe),),
    )
    return Plan([*member_stages(recipe), error])


PLANS = {"two-stage": plan}
