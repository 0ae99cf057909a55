"""Students of the ensemble's mean and spread, then an error network on the frozen students."""

from functools import partial

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.distilled import student_image, students
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training import losses, objectives
from uqrecon_training.methods.two_stage import ensemble_teacher, member_stages
from uqrecon_training.recipe import Recipe
from uqrecon_training.stage import Plan, Stage, Teacher, error_spec


def plan(recipe: Recipe) -> Plan:
    if recipe.members < 2:
        raise UqreconError("distilled needs an ensemble of at least two members")
    ensemble, budgets = ensemble_teacher(recipe), recipe.training.budgets
    image = Stage(
        {"student": NetworkSpec(architecture=recipe.backbone)},
        partial(objectives.ensemble_mean, losses.l1),
        pool="distillation",
        budget=budgets.student,
        teachers=(ensemble,),
        starts_from={"student": member_stages(recipe)[0]} if recipe.training.warm_student else {},
    )
    spread = Stage(
        {"student-spread": error_spec(recipe)},
        objectives.ensemble_spread,
        pool="error",
        budget=budgets.spread,
        teachers=(ensemble, Teacher(student_image, (image.name,))),
    )
    error = Stage(
        {"student-error": error_spec(recipe)},
        objectives.absolute_error,
        pool="error",
        budget=budgets.error,
        teachers=(Teacher(students, (image.name, spread.name)),),
    )
    return Plan([image, spread, error], groundwork=member_stages(recipe))


PLANS = {"distilled": plan}
