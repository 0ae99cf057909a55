"""Work out the stages that a recipe's methods need, and run those that are not done."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from napari_uqrecon.io.errors import UqreconError
from uqrecon_training.examples import Examples
from uqrecon_training.finishing import calibrate_method, is_calibrated
from uqrecon_training.methods import plan_methods
from uqrecon_training.motion_stage import with_motion_check
from uqrecon_training.recipe import Recipe
from uqrecon_training.run_folder import RunFolder, RunRecord, data_fingerprint
from uqrecon_training.sources import index_sources
from uqrecon_training.split import split_sources
from uqrecon_training.stage import Stage
from uqrecon_training.trainer import Hardware, Job, train_stage


@dataclass(frozen=True)
class _Task:
    name: str
    needs: Iterable[str]  # networks
    is_done: Callable[[], bool]
    run: Callable[[], None]


class Study:
    """One recipe on one data set, trained into one model folder."""

    def __init__(
        self, recipe: Recipe, data: Path, output: Path, hardware: Hardware, adopted: tuple[str, ...] = ()
    ) -> None:
        self.recipe, self.hardware, self._adopted = recipe, hardware, adopted
        self.plans = {name: with_motion_check(plan, recipe) for name, plan in plan_methods(recipe).items()}
        wanted = [stage for plan in self.plans.values() for stage in (*plan.groundwork, *plan.stages)]
        every = [earlier for stage in wanted for earlier in stage.with_origins()]
        self.stages = {stage.name: stage for stage in every}
        self.specs = {name: spec for stage in every for name, spec in stage.networks.items()}
        self.sources = index_sources(data, recipe.data.acquisitions)
        self.split = split_sources(self.sources, recipe.data, recipe.seed)
        self.run = RunFolder(output.expanduser(), recipe, self.specs)
        least_side = max(spec.architecture.least_side for spec in self.specs.values())
        for source in self.sources:
            if source.volume and min(source.volume.image_shape) < least_side:
                raise UqreconError(f"{source.path}: the networks need images of at least {least_side} pixels a side")

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord(
            recipe=self.recipe,
            world_size=self.hardware.world_size,
            data=data_fingerprint(self.sources),
            adopted=self._adopted,
        )

    def job(self, stage: Stage) -> Job:
        name, sources, masks = "fit", self.split.fit, self.recipe.data.masks
        if stage.pool in ("error", "motion"):
            name, sources, masks = stage.pool, self.split.error, self.recipe.data.error_masks or masks
        pool_size = getattr(self.recipe.data.pools, stage.pool)
        # Without a pool, every stage draws its own masks and order.
        examples = Examples(
            name if pool_size else stage.name,
            sources,
            masks,
            self.recipe,
            self.run.cache if pool_size else None,
            with_motion=stage.pool == "motion",
        )
        training = self.recipe.training
        per_step = training.batch_size * self.hardware.world_size
        steps = training.steps or training.epochs * sum(source.n_slices for source in self.split.fit) / per_step
        return Job(stage, examples, pool_size, max(1, round(steps * stage.budget)), self.run)

    def is_done(self, stage: Stage) -> bool:
        return all(map(self.run.has, stage.networks))

    def fit(self, only: Iterable[str] = (), keep_cache: bool = False) -> list[str] | None:
        """Run every task that is free, or only the named stages. Returns those left, or None on a helping rank.

        Several processes may share a folder: each takes the next task that no other holds.
        """
        if unknown := set(only) - set(self.stages):
            raise UqreconError(f"unknown stage {min(unknown)!r}; this recipe has {', '.join(self.stages)}")
        self.run.begin(self.record)
        training = [
            _Task(
                name,
                stage.needs,
                partial(self.is_done, stage),
                partial(train_stage, self.job(stage), self.hardware),
            )
            for name, stage in self.stages.items()
        ]
        calibration = []
        for method, plan in self.plans.items():
            specs = {name: spec for stage in plan.stages for name, spec in stage.networks.items()}
            work = partial(calibrate_method, method, specs, self.recipe, self.split, self.run, self.hardware.device)
            calibration.append(_Task(f"calibrate-{method}", specs, partial(is_calibrated, self.run, method), work))
        chosen = [task for task in training if task.name in only] if only else training

        if self.hardware.world_size > 1:
            self._in_step_with_other_ranks(chosen)
            if rank_zero_only.rank:  # type: ignore[attr-defined]
                return None
        # A method is calibrated as soon as it can be, so that it is usable while others train.
        tasks = chosen if only else calibration + training
        while any(self._try(task) for task in tasks):
            pass
        left = [task.name for task in training + calibration if not task.is_done()]
        if not left and not keep_cache:
            self.run.drop_cache()
        return left

    def _is_ready(self, task: _Task) -> bool:
        return not task.is_done() and all(map(self.run.has, task.needs))

    def _try(self, task: _Task) -> bool:
        if not self._is_ready(task):
            return False
        with self.run.locked(task.name, wait=False) as claimed:
            if claimed and not task.is_done():
                task.run()
                return True
        return False

    def _in_step_with_other_ranks(self, tasks: list[_Task]) -> None:
        """Ranks must agree on the order, so the first one claims every stage at the start."""
        with ExitStack() as claims:
            for task in [] if rank_zero_only.rank else tasks:  # type: ignore[attr-defined]
                if not claims.enter_context(self.run.locked(task.name, wait=False)):
                    raise UqreconError(f"{task.name}: another job is training it; give each job its own --stages")
            for task in tasks:
                if self._is_ready(task):
                    task.run()
