"""A student of the ensemble's mean, then one network for the frozen student's error and the ensemble's spread."""

from functools import partial

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.distilled import student_image
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import losses, objectives
from uqrecon_training.stages.methods.two_stage import ensemble_teacher, member_stages
from uqrecon_training.stages.stage import Plan, Stage, Teacher, error_spec

OWN_ERROR_TO_L1 = 0.02  # the student's L1 is this much smaller than the members' loss


def plan(recipe: Recipe) -> Plan:
    if recipe.members < 2:
        raise UqreconError("distilled needs an ensemble of at least two members")
    ensemble, budgets = ensemble_teacher(recipe), recipe.training.budgets
    image = Stage(
        {"student": NetworkSpec(architecture=recipe.backbone)},
        partial(objectives.ensemble_mean, losses.l1, own_error=recipe.training.own_error * OWN_ERROR_TO_L1),
        pool="distillation",
        budget=budgets.student,
        teachers=(ensemble,),
        starts_from={"student": member_stages(recipe)[0]} if recipe.training.warm_student else {},
    )
    error = Stage(
        {"student-error": error_spec(recipe, outputs=2)},
        partial(objectives.error_and_spread, budgets.spread),
        pool="error",
        budget=budgets.error,
        teachers=(Teacher(student_image, (image.name,)), ensemble),
    )
    return Plan([image, error], groundwork=member_stages(recipe))


PLANS = {"distilled": plan}
