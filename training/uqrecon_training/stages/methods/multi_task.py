"""A copy of each member and a new variance network, fine-tuned together on the Gaussian likelihood."""

from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import objectives
from uqrecon_training.stages.methods.two_stage import member_stages
from uqrecon_training.stages.stage import Plan, Stage


def plan(recipe: Recipe) -> Plan:
    members = member_stages(recipe)
    variance = NetworkSpec(architecture=recipe.variance_network or recipe.backbone, reconstructs=False)
    stages = [
        Stage(
            {f"multi-task-{index}": member.networks[member.name], f"multi-task-variance-{index}": variance},
            objectives.joint_likelihood,
            budget=recipe.training.budgets.fine_tuning,
            starts_from={f"multi-task-{index}": member},
        )
        for index, member in enumerate(members)
    ]
    return Plan(stages)


PLANS = {"multi-task": plan}
