"""The stage that teaches the fit check to see motion."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from napari_uqrecon.calibration import motion
from napari_uqrecon.methods.base import Estimate, Networks, single_image
from napari_uqrecon.networks.architectures import ContextArchitecture, NetworkSpec
from napari_uqrecon.networks.error_network import ErrorNetwork
from napari_uqrecon.networks.inputs import Inputs
from uqrecon_training import losses
from uqrecon_training.methods.two_stage import member_stages
from uqrecon_training.objectives import Batch
from uqrecon_training.recipe import Recipe
from uqrecon_training.stage import Plan, Stage, Teacher

ARCHITECTURE = ContextArchitecture(channels=16, pools=3)


def with_motion_check(plan: Plan, recipe: Recipe) -> Plan:
    if recipe.training.budgets.motion is None:
        return plan
    member = member_stages(recipe)[0]
    spec = NetworkSpec(architecture=ARCHITECTURE, reconstructs=False, outputs=2, evidence=recipe.backbone.n_physical)
    teachers = (Teacher(first_member, (member.name,)),)
    stage = Stage({motion.NETWORK: spec}, objective, "motion", recipe.training.budgets.motion, teachers)
    return Plan([*plan.stages, stage], [*plan.groundwork, member])


def first_member(networks: Networks, inputs: Inputs) -> Estimate:
    return single_image(networks["member-0"], inputs)


def objective(networks: Sequence[nn.Module], batch: Batch) -> Tensor:
    """The target's channels are the still image, and 1 everywhere if the scan moved."""
    frozen, (still, moved) = batch.frozen_estimate(), batch.target.split(1, dim=1)
    assert isinstance(networks[0], ErrorNetwork)
    found = motion.look_for_motion(networks[0], batch.inputs, frozen)
    seen = functional.binary_cross_entropy_with_logits(found.score(batch.inputs.image), moved[:, 0, 0, 0])
    locally = functional.binary_cross_entropy_with_logits(found.log_odds, moved)
    return seen + locally + losses.nmse((found.log_variance / 2).exp() * moved, (still - frozen.mean).abs() * moved)
