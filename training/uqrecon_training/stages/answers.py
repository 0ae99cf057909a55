"""The stage that teaches survival, the noise part, the squared error and the contrast's interval."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from napari_uqrecon.mri.measurement import N_DETAIL_FACTS
from napari_uqrecon.networks import answers
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.data.example import Example
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import losses
from uqrecon_training.stages.methods.two_stage import first_member, member_stages
from uqrecon_training.stages.stage import Plan, Stage, Teacher

SURVIVAL_WEIGHT, REACH_WEIGHT = 8.0, 3.0
AIR_WEIGHT = 0.2
LEAST_CONTRAST_ERROR = 1e-3


def with_answers(plan: Plan, recipe: Recipe) -> Plan:
    """For a method whose image comes from the members, since the first of them stands in for it."""
    member = member_stages(recipe)[0]
    used = {earlier.name for stage in (*plan.groundwork, *plan.stages) for earlier in stage.with_origins()}
    if recipe.training.budgets.answers is None or member.name not in used:
        return plan
    evidence = recipe.backbone.n_evidence + N_DETAIL_FACTS
    spec = NetworkSpec(
        architecture=recipe.answers_network, reconstructs=False, outputs=answers.N_OUTPUTS, evidence=evidence
    )
    teachers = (Teacher(first_member, (member.name,)),)
    stage = Stage({answers.NETWORK: spec}, objective, "answers", recipe.training.budgets.answers, teachers)
    return Plan([*plan.stages, stage], plan.groundwork)


def objective(networks: Sequence[nn.Module], batch: Example) -> Tensor:
    measurement, frozen, outcome = batch.measurement, batch.frozen[0], batch.outcome
    assert outcome is not None
    found = answers.answer(networks[0], measurement, frozen.reconstruction)
    weights = (3 * (batch.target + measurement.mean * measurement.gain)).clamp(AIR_WEIGHT, 1)
    # Least squares between the change that was shown and the predicted share of the planted one.
    planted, kept = weights * outcome.planted, weights * outcome.kept
    survival = (planted * found.survival.square() - 2 * kept * found.survival).sum() / (planted.sum() + losses.TINY)
    noise = losses.balanced_deviance(found.log_noise_variance, outcome.noise_square)
    error = losses.balanced_deviance(found.log_squared_error, (batch.target - frozen.mean).square())
    # In logarithms, so that easy and hard scans count alike. A quantile is the same there.
    excess = (batch.contrast_errors.abs() + LEAST_CONTRAST_ERROR).log() - found.log_reaches
    reaches = losses.pinball(torch.zeros_like(excess), weights * excess, answers.REACH_LEVEL) / weights.mean()
    return SURVIVAL_WEIGHT * survival + noise + error + REACH_WEIGHT * reaches
