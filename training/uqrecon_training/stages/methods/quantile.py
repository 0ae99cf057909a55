"""A network for the bounds around the ensemble's frozen mean, on the pinball loss."""

from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.methods.two_stage import ensemble_teacher, member_stages
from uqrecon_training.stages.stage import Plan, Stage, error_spec


def plan(recipe: Recipe) -> Plan:
    bounds = Stage(
        {"quantile": error_spec(recipe, outputs=2)},
        objectives.bounds,
        pool="error",
        budget=recipe.training.budgets.error,
        teachers=(ensemble_teacher(recipe),),
    )
    return Plan([*member_stages(recipe), bounds])


PLANS = {"quantile": plan}
