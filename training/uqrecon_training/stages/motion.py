"""The stage that teaches the fit check to see motion."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from napari_uqrecon.networks.architectures import NetworkSpec
from napari_uqrecon.trust import motion
from uqrecon_training.data.example import Example
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import losses
from uqrecon_training.stages.methods.two_stage import first_member, member_stages
from uqrecon_training.stages.stage import Plan, Stage, Teacher


def with_motion_check(plan: Plan, recipe: Recipe) -> Plan:
    if recipe.training.budgets.motion is None:
        return plan
    member = member_stages(recipe)[0]
    spec = NetworkSpec(
        architecture=recipe.motion_network, reconstructs=False, outputs=2, evidence=recipe.backbone.n_evidence
    )
    teachers = (Teacher(first_member, (member.name,)),)
    stage = Stage({motion.NETWORK: spec}, objective, "motion", recipe.training.budgets.motion, teachers)
    return Plan([*plan.stages, stage], [*plan.groundwork, member])


def objective(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    frozen, moved = batch.frozen[0], batch.moved
    found = motion.look_for_motion(networks[0], batch.measurement, frozen.reconstruction)
    seen = functional.binary_cross_entropy_with_logits(found.score(batch.measurement.image), moved.flatten())
    locally = functional.binary_cross_entropy_with_logits(found.log_odds, moved.expand_as(found.log_odds))
    error = (batch.target - frozen.mean).abs()
    return seen + locally + losses.nmse((found.log_variance / 2).exp() * moved, error * moved)
