"""Train one stage. Every step is a pure function of its number, so a resumed run is exact."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.base import Estimate, Networks
from napari_uqrecon.mri.batched import tensors_in
from napari_uqrecon.mri.measurement import Measurement
from uqrecon_training.data.example import Example
from uqrecon_training.data.pool import Pool, Record, cached
from uqrecon_training.running.checkpoint import load_checkpoint, save_checkpoint
from uqrecon_training.running.monitor import Monitor
from uqrecon_training.running.optimisers import decay_kernels, make_optimiser, set_learning_rate
from uqrecon_training.running.ranks import Ranks
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.stages.objectives import Objective
from uqrecon_training.stages.stage import Stage, Teacher

Member = TypeVar("Member")
MOST_GRADIENT_NORM = 1.0
WARM_START_RATE = 0.3  # of the learning rate, for a network that begins trained


@dataclass(frozen=True)
class Lesson(Dataset[Any]):
    """A stage with its examples and its length."""

    stage: Stage
    pool: Pool
    steps: int

    def __getitem__(self, position: int) -> tuple[int, int, Example] | UqreconError:
        """Item `position` of the stage's endless stream of examples, with its number in the pool."""
        size, seed = self.pool.size, self.pool.recipe.seed
        number = in_shuffled_epochs(position, size, seed, self.stage.name) if size else position
        try:
            return position, number, self.pool[number]
        except UqreconError as error:  # raised in a worker, it would gain a traceback
            return error

    def taught(
        self, examples: Mapping[int, Example], frozen: Mapping[str, nn.Module], device: torch.device
    ) -> dict[int, Example]:
        """Examples by their numbers, on the device, with what the frozen networks make of them."""

        def moved(record: Record) -> Record:
            return record.map(lambda tensor: tensor.to(device))

        def teach(teacher: Teacher, measurement: Measurement) -> Estimate:
            with torch.no_grad(), reduced_precision(device, self.pool.recipe.training.precision == "auto"):
                return replace(teacher.estimate(Networks(frozen), measurement), samples=())

        found = {number: moved(example) for number, example in examples.items()}
        if self.pool.with_trials:
            (tried,) = self.stage.teachers
            for number, example in found.items():
                if example.trial:
                    outcome = partial(example.tried, teach(tried, example.measurement), lambda m: teach(tried, m).mean)
                    found[number] = moved(cached(self.pool.cache_path(number, "slice"), outcome))
            return found
        for teacher in self.stage.teachers:
            paths = {number: self.pool.cache_path(number, teacher.estimate.__name__) for number in found}
            new = [number for number, path in paths.items() if not (path and path.exists())]
            estimates: dict[int, Estimate] = {}
            # The CPU gains nothing from a batch, and alone an example's values do not depend on its company.
            for alike in [[number] for number in new] if device.type == "cpu" else _alike(new, found.__getitem__):
                together = teach(teacher, Measurement.join([found[number].measurement for number in alike]))
                estimates |= {number: together.item(item) for item, number in enumerate(alike)}
            for number, path in paths.items():
                estimate = moved(cached(path, partial(estimates.__getitem__, number)))
                found[number] = replace(found[number], frozen=(*found[number].frozen, estimate))
        return found

    def cut(self, position: int, example: Example) -> Example:
        recipe = self.pool.recipe
        rows = (self.stage.judges and recipe.data.error_rows) or recipe.data.rows
        return example.random_strip(rows, seeded(recipe.seed, self.stage.name, "strip", position)) if rows else example


class _Loss(nn.Module):
    """The objective as one forward pass, which is what DDP watches."""

    def __init__(self, networks: nn.ModuleList, objective: Objective) -> None:
        super().__init__()
        self.networks, self.objective = networks, objective

    def forward(self, batch: list[Example]) -> Tensor:
        parts = [self.objective(list(self.networks), part) * len(part.target) for part in batch]
        return torch.stack(parts).sum() / sum(len(part.target) for part in batch)


def train_stage(lesson: Lesson, run: RunFolder, ranks: Ranks) -> None:
    """Train, or finish training, and store the networks in the run's folder."""
    stage, recipe, fabric, path = lesson.stage, lesson.pool.recipe, ranks.fabric, run.checkpoint(lesson.stage.name)
    networks, rates = _initial_networks(lesson, run)
    optimiser = make_optimiser(recipe.training.optimiser, list(networks.to(fabric.device)), rates)
    first_step, saved_at = load_checkpoint(path, networks, optimiser), time.monotonic()
    loss_of = fabric.setup_module(_Loss(networks, stage.objective))

    def save(step: int) -> float:
        if fabric.is_global_zero:
            save_checkpoint(path, networks, optimiser, step)
        return time.monotonic()

    with ranks.deferring_sigterm(), Monitor(stage, lesson.steps, run) as monitor:
        for step, batch in enumerate(_batches(lesson, run, ranks, first_step), first_step):
            seed = seeded(recipe.seed, stage.name, step, fabric.global_rank).integers(2**62)
            torch.default_generator.manual_seed(int(seed))
            set_learning_rate(optimiser, recipe.training.schedule, step, lesson.steps)
            optimiser.zero_grad()
            with reduced_precision(fabric.device, recipe.training.precision == "auto"):
                loss = loss_of(batch)
            fabric.backward(loss)
            # Ranks share their gradients, so all of them stop here together.
            if not nn.utils.clip_grad_norm_(networks.parameters(), MOST_GRADIENT_NORM).isfinite():
                save(step)
                raise UqreconError(
                    f"{stage.name}: the loss became non-finite at step {step}; the last good state is kept in {path}"
                )
            optimiser.step()
            decay_kernels(optimiser, recipe.training.weight_decay)
            if fabric.is_global_zero:
                monitor.record(step + 1, loss.item(), networks[0], batch[0])
            must_stop = ranks.must_stop()
            if must_stop or time.monotonic() - saved_at > ranks.hardware.checkpoint_seconds:
                saved_at = save(step + 1)
            if must_stop:
                fabric.barrier()  # a launcher may kill every rank as soon as one has gone
                raise UqreconError(f"{stage.name}: stopped at step {step + 1}; run again to go on")
        if fabric.is_global_zero:
            run.finish_stage(stage, list(networks))
    if ranks.must_stop():  # the other ranks also wait here for the weights
        raise UqreconError(f"{stage.name}: finished, then stopped; run again to go on")


def _initial_networks(lesson: Lesson, run: RunFolder) -> tuple[nn.ModuleList, list[float]]:
    """With the learning rate of each."""
    stage, recipe, rates = lesson.stage, lesson.pool.recipe, []
    torch.manual_seed(int(seeded(recipe.seed, stage.name).integers(2**62)))
    networks = nn.ModuleList(spec.build() for spec in stage.networks.values())
    for (name, spec), network in zip(stage.networks.items(), networks, strict=True):
        rates.append((not spec.reconstructs and recipe.training.error_learning_rate) or recipe.training.learning_rate)
        if (
            start := run.load(stage.starts_from[name].name) if name in stage.starts_from else run.inherited(name)
        ) is not None:
            network.load_state_dict(start.state_dict())
            rates[-1] *= WARM_START_RATE
    return networks, rates


def _batches(lesson: Lesson, run: RunFolder, ranks: Ranks, first_step: int) -> Iterator[list[Example]]:
    """This rank's examples for each step, with those whose shapes agree stacked."""
    fabric, size, workers = ranks.fabric, lesson.pool.recipe.training.batch_size, ranks.hardware.workers
    frozen = {name: run.load(name).to(fabric.device) for teacher in lesson.stage.teachers for name in teacher.networks}
    stride = fabric.world_size * size
    starts = range(first_step * stride + fabric.global_rank * size, lesson.steps * stride, stride)
    loader = DataLoader(
        lesson,
        batch_sampler=(list(range(start, start + size)) for start in starts),
        collate_fn=list,
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,
    )
    for items in loader:
        if faults := [item for item in items if isinstance(item, UqreconError)]:
            raise faults[0]
        taught = lesson.taught({number: example for _, number, example in items}, frozen, fabric.device)
        examples = [lesson.cut(position, taught[number]) for position, number, _ in items]
        yield [Example.join(alike) for alike in _alike(examples, lambda example: example)]


def _alike(members: Sequence[Member], example_of: Callable[[Member], Example]) -> list[list[Member]]:
    """In groups whose examples can be stacked."""

    def shapes(member: Member) -> list[tuple[int, ...]]:
        return [tuple(tensor.shape) for tensor in tensors_in(example_of(member).measurement)]

    return [list(group) for _, group in groupby(sorted(members, key=shapes), key=shapes)]
