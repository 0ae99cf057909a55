"""A stage with its examples, and what its frozen networks make of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import torch
from torch import nn

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.methods.base import Estimate, Networks
from napari_uqrecon.mri.batched import Batched, tensors_in
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import ContextArchitecture
from uqrecon_training.data.example import Example
from uqrecon_training.data.pool import Pool, cached
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.stages.stage import Stage, Teacher

Frozen = Mapping[str, nn.Module]


@dataclass(frozen=True)
class Lesson:
    stage: Stage
    pool: Pool
    steps: int

    @property
    def reuse(self) -> int | None:
        """Steps for each new batch, where batches stay on the device."""
        return getattr(self.pool.recipe.data.reuse, self.stage.pool)

    def numbered(self, positions: range) -> list[tuple[int, Example]]:
        """These items of the stage's endless stream of examples, with their numbers in the pool."""
        size, seed = self.pool.size, self.pool.recipe.seed
        numbers = [in_shuffled_epochs(at, size, seed, self.stage.name) if size else at for at in positions]
        return [(number, self.pool[number]) for number in numbers]

    def stacked(self, positions: range) -> list[Example]:
        """In the pool's own order, in which neighbours have one shape."""
        return Example.stacked([self.pool[at % self.pool.size if self.pool.size else at] for at in positions])

    def taught(self, examples: Mapping[int, Example], frozen: Frozen, device: torch.device) -> dict[int, Example]:
        """Examples by their numbers, on the device, with what the frozen networks make of them. The pool keeps that."""

        def moved[Record: Batched](record: Record) -> Record:
            return record.map(lambda tensor: tensor.to(device))

        found = {number: moved(example) for number, example in examples.items()}
        if self.pool.with_trials:
            for number, example in found.items():
                if example.trial:
                    outcome = partial(self.taught_batch, example, frozen)
                    found[number] = moved(cached(self.pool.cache_path(number, "slice"), outcome))
            return found
        for teacher in self.stage.teachers:
            paths = {number: self.pool.cache_path(number, teacher.estimate.__name__) for number in found}
            new = [number for number, path in paths.items() if not (path and path.exists())]
            estimates: dict[int, Estimate] = {}
            # The CPU gains nothing from a batch, and alone an example's values do not depend on its company.
            for group in [[number] for number in new] if device.type == "cpu" else alike(new, found.__getitem__):
                together = self._ask(teacher, frozen, Measurement.join([found[number].measurement for number in group]))
                estimates |= {number: together.item(item) for item, number in enumerate(group)}
            for number, path in paths.items():
                estimate = moved(cached(path, partial(estimates.__getitem__, number)))
                found[number] = replace(found[number], frozen=(*found[number].frozen, estimate))
        return found

    def taught_batch(self, batch: Example, frozen: Frozen) -> Example:
        """One that is on the device. It sheds the coil images where nothing reads them any more."""
        estimates = tuple(self._ask(teacher, frozen, batch.measurement) for teacher in self.stage.teachers)
        if batch.trial:
            return batch.tried(estimates[0], lambda other: self._ask(self.stage.teachers[0], frozen, other).mean)
        reads_none = all(isinstance(spec.architecture, ContextArchitecture) for spec in self.stage.networks.values())
        measurement = batch.measurement.without_coils() if reads_none else batch.measurement
        return replace(batch, measurement=measurement, frozen=estimates)

    def cut(self, position: int, example: Example) -> Example:
        recipe = self.pool.recipe
        rows = (self.stage.judges and recipe.data.error_rows) or recipe.data.rows
        return example.random_strip(rows, seeded(recipe.seed, self.stage.name, "strip", position)) if rows else example

    def _ask(self, teacher: Teacher, frozen: Frozen, measurement: Measurement) -> Estimate:
        may_reduce = self.pool.recipe.training.precision == "auto"
        with torch.no_grad(), reduced_precision(measurement.image.device, may_reduce):
            return replace(teacher.estimate(Networks(frozen), measurement), samples=())


def alike[Member](members: Sequence[Member], example_of: Callable[[Member], Example]) -> list[list[Member]]:
    """In groups whose examples can be joined as they are."""

    def shapes(member: Member) -> list[tuple[int, ...]]:
        return [tuple(tensor.shape) for tensor in tensors_in(example_of(member).measurement)]

    return [list(group) for _, group in groupby(sorted(members, key=shapes), key=shapes)]
