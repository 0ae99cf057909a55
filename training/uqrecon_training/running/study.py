"""Work out the stages that a recipe's methods need, and run those that are not done."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.identity import key_name
from napari_uqrecon.io.words import counted
from uqrecon_training.data.pool import Pool
from uqrecon_training.data.sources import index_sources
from uqrecon_training.data.split import split_of_format_1, split_sources
from uqrecon_training.recipe import Recipe
from uqrecon_training.running.finishing import calibrate_methods, is_calibrated
from uqrecon_training.running.lesson import Lesson
from uqrecon_training.running.ranks import Hardware, Ranks
from uqrecon_training.running.run_folder import RunFolder, RunRecord, data_fingerprint
from uqrecon_training.running.trainer import train_stage
from uqrecon_training.stages.answers import with_answers
from uqrecon_training.stages.methods import plan_methods
from uqrecon_training.stages.motion import with_motion_check
from uqrecon_training.stages.stage import Stage


@dataclass(frozen=True)
class _Task:
    name: str
    needs: Iterable[str]  # networks
    is_done: Callable[[], bool]
    run: Callable[[], None]


class Study:
    """One recipe on one data set, trained into one model folder."""

    def __init__(
        self,
        recipe: Recipe,
        data: Path,
        output: Path,
        hardware: Hardware,
        adopted: tuple[str, ...] = (),
        origin: Path | None = None,
    ) -> None:
        """`origin` is a model folder whose networks these start from."""
        self.recipe, self.hardware, self._adopted = recipe, hardware, adopted
        self.plans = {
            name: with_motion_check(with_answers(plan, recipe), recipe) for name, plan in plan_methods(recipe).items()
        }
        wanted = [stage for plan in self.plans.values() for stage in (*plan.groundwork, *plan.stages)]
        every = [earlier for stage in wanted for earlier in stage.with_origins()]
        self.stages = {stage.name: stage for stage in every}
        self.specs = {name: spec for stage in every for name, spec in stage.networks.items()}
        self._networks_of = {
            method: {name: spec for stage in plan.stages for name, spec in stage.networks.items()}
            for method, plan in self.plans.items()
        }
        self.sources = index_sources(data, recipe.data.acquisitions)
        self.run = RunFolder(output.expanduser(), recipe, self.specs, origin)
        if self.run.is_of_format_1:
            self.split = split_of_format_1(self.sources, recipe.data, recipe.seed)
        else:
            self.split = split_sources(self.sources, recipe.data, recipe.seed, members_learn=not adopted)
        least_side = max(spec.architecture.least_side for spec in self.specs.values())
        for source in self.sources:
            if source.volume and min(source.volume.image_shape) < least_side:
                raise UqreconError(f"{source.path}: the networks need images of at least {least_side} pixels a side")

    @property
    def warnings(self) -> list[str]:
        found = []
        if n_unnamed := sum(not source.patient_id for source in self.sources):
            found.append(
                f"no patient_id in {counted(n_unnamed, 'scan')}, so a patient may be on both sides of the split"
            )
        if not self._adopted and any(source.volume for source in set(self.split.fit) & set(self.split.error)):
            found.append("this run began with its error networks on the members' patients; a new folder avoids that")
        return found

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord(
            recipe=self.recipe,
            world_size=self.hardware.world_size,
            data=data_fingerprint(self.sources),
            adopted=self._adopted,
            origin=self.run.origin_card.hash if self.run.origin_card else None,
        )

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.hardware)

    def lesson(self, stage: Stage) -> Lesson:
        name, sources, masks = "fit", self.split.fit, self.recipe.data.masks
        if stage.judges:
            name, sources, masks = stage.pool, self.split.error, self.recipe.data.error_masks or masks
        size = getattr(self.recipe.data.pools, stage.pool)
        # With no fixed size, every stage draws its own masks and order.
        name = name if size else stage.name
        training, moves, tries = self.recipe.training, stage.pool == "motion", stage.pool == "answers"
        n_alike = training.batch_size if getattr(self.recipe.data.reuse, stage.pool) else 1
        pool = Pool(name, sources, masks, self.recipe, size, self.run.cache, moves, tries, n_alike)
        per_step = training.batch_size * self.hardware.world_size
        steps = training.steps or training.epochs * sum(source.n_slices for source in self.split.fit) / per_step
        return Lesson(stage, pool, max(1, round(steps * stage.budget)))

    def is_done(self, stage: Stage) -> bool:
        return all(map(self.run.has, stage.networks))

    def fit(self, only: Iterable[str] = (), keep_cache: bool = False) -> list[str] | None:
        """Run every task that is free, or only the named stages. Returns those left, or None on a helping rank.

        Several processes may share a folder: each takes the next task that no other holds.
        """
        if unknown := set(only) - set(self.stages):
            raise UqreconError(f"unknown stage {min(unknown)!r}; this recipe has {', '.join(self.stages)}")
        self.run.takes_locks = not only  # whoever names stages has shared them out
        key_name()  # so that a key that cannot be kept is refused before the work
        self.run.begin(self.record)
        training = [
            _Task(name, stage.needs, partial(self.is_done, stage), partial(self._train, stage))
            for name, stage in self.stages.items()
        ]
        calibration = [
            _Task(f"calibrate-{method}", specs, partial(is_calibrated, self.run, method, specs), self._calibrate)
            for method, specs in self._networks_of.items()
        ]
        chosen = [task for task in training if task.name in only] if only else training

        if self.hardware.world_size > 1:
            self._in_step_with_other_ranks(chosen)
            if not self.ranks.fabric.is_global_zero:
                return None
        # A method is calibrated as soon as it can be, so that it is usable while others train.
        tasks = chosen if only else calibration + training
        while any(self._try(task) for task in tasks):
            pass
        left = [task.name for task in training + calibration if not task.is_done()]
        if not (left or keep_cache or only):
            self.run.drop_cache()
        return left

    def _train(self, stage: Stage) -> None:
        train_stage(self.lesson(stage), self.run, self.ranks)

    def _calibrate(self) -> None:
        """Every method that is trained and waits for it."""
        waiting = {
            method: specs
            for method, specs in self._networks_of.items()
            if all(map(self.run.has, specs)) and not is_calibrated(self.run, method, specs)
        }
        if waiting:
            calibrate_methods(waiting, self.recipe, self.split, self.run, self.hardware.device)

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
        fabric = self.ranks.fabric
        with ExitStack() as claims, self.ranks.deferring_sigterm():
            for task in tasks if fabric.is_global_zero else []:
                if not claims.enter_context(self.run.locked(task.name, wait=False)):
                    raise UqreconError(f"{task.name}: another job is training it; give each job its own --stages")
            fabric.launch()
            for task in tasks:
                if fabric.broadcast(self._is_ready(task)):
                    task.run()
