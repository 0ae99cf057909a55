"""A stage: networks that are trained together, and what they need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from napari_uqrecon.methods.base import Estimate, Networks
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import ContextArchitecture, NetworkSpec
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages import losses
from uqrecon_training.stages.objectives import Loss, Objective


@dataclass(frozen=True)
class Teacher:
    """Frozen networks whose output a stage learns from. It is computed once for each pooled slice."""

    estimate: Callable[[Networks, Measurement], Estimate]
    networks: tuple[str, ...]


@dataclass(frozen=True)
class Stage:
    networks: Mapping[str, NetworkSpec]
    objective: Objective
    pool: Literal["fit", "distillation", "error", "motion", "answers"] = "fit"
    budget: float = 1.0  # as a share of the recipe's steps
    teachers: tuple[Teacher, ...] = ()
    starts_from: Mapping[str, "Stage"] = field(default_factory=dict)  # a network here, and the stage it copies

    @property
    def judges(self) -> bool:
        """Whether it learns a frozen reconstruction's faults, and so needs data that the members never saw."""
        return self.pool in ("error", "motion", "answers")

    @property
    def name(self) -> str:
        return next(iter(self.networks))

    @property
    def needs(self) -> set[str]:
        """The trained networks that must exist first."""
        taught_by = {name for teacher in self.teachers for name in teacher.networks}
        return taught_by | {stage.name for stage in self.starts_from.values()}

    def with_origins(self) -> list["Stage"]:
        """The stages that this one starts from, in order, and then itself."""
        return [*(earlier for stage in self.starts_from.values() for earlier in stage.with_origins()), self]


@dataclass(frozen=True)
class Plan:
    """How one method is trained."""

    stages: list[Stage]  # whose networks it predicts with
    groundwork: list[Stage] = field(default_factory=list)  # needed only while training


def error_spec(recipe: Recipe, outputs: int = 1) -> NetworkSpec:
    evidence = (
        recipe.backbone.n_evidence + recipe.backbone.n_features
        if isinstance(recipe.error_network, ContextArchitecture)
        else 0
    )
    return NetworkSpec(architecture=recipe.error_network, reconstructs=False, outputs=outputs, evidence=evidence)


def image_loss(recipe: Recipe) -> Loss:
    ms_ssim_l1 = partial(losses.ms_ssim_l1, ssim_weight=recipe.training.ssim_weight)
    by_name: dict[str, Loss] = {"l1": losses.l1, "rms": losses.rms, "log-rms": losses.log_rms, "ms-ssim-l1": ms_ssim_l1}
    return by_name[recipe.training.loss]
