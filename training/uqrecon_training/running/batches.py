"""One rank's examples for each step of a stage, with those whose shapes agree stacked."""

import signal
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, Dataset

from napari_uqrecon.io.errors import UqreconError
from uqrecon_training.data.example import Example
from uqrecon_training.running.lesson import Frozen, Lesson, alike
from uqrecon_training.running.ranks import Ranks
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.seeds import seeded

FIRST_BATCHES, MOST_BATCHES = 8, 64  # that are on the device to be reused


def batches(lesson: Lesson, run: RunFolder, ranks: Ranks, first_step: int) -> Generator[list[Example]]:
    device = ranks.fabric.device
    frozen = {name: run.load(name).to(device) for teacher in lesson.stage.teachers for name in teacher.networks}
    return (_reused if lesson.reuse else _fresh)(lesson, frozen, ranks, range(first_step, lesson.steps))


def _fresh(lesson: Lesson, frozen: Frozen, ranks: Ranks, steps: range) -> Generator[list[Example]]:
    for step, numbered in zip(steps, _drawn(lesson.numbered, lesson, ranks, steps), strict=True):
        taught, positions = lesson.taught(dict(numbered), frozen, ranks.fabric.device), _positions(lesson, ranks, step)
        examples = [lesson.cut(at, taught[number]) for at, (number, _) in zip(positions, numbered, strict=True)]
        yield [Example.join(group) for group in alike(examples, lambda example: example)]


def _reused(lesson: Lesson, frozen: Frozen, ranks: Ranks, steps: range) -> Generator[list[Example]]:
    """A GPU learns faster than slices can be drawn. So each step cuts new strips from one of the latest batches."""
    reuse, device = lesson.reuse or 1, ranks.fabric.device
    n_taken = max(FIRST_BATCHES + steps.start // reuse - MOST_BATCHES, 0)
    new = _drawn(lesson.stacked, lesson, ranks, range(n_taken, FIRST_BATCHES + (steps.stop - 1) // reuse))
    latest: deque[list[Example]] = deque(maxlen=MOST_BATCHES)
    for step in steps:
        while n_taken < FIRST_BATCHES + step // reuse:
            latest.append([lesson.taught_batch(part.map(lambda one: one.to(device)), frozen) for part in next(new)])
            n_taken += 1
        position = _positions(lesson, ranks, step).start
        chosen = seeded(lesson.pool.recipe.seed, lesson.stage.name, "batch", position).integers(len(latest))
        yield [lesson.cut(position, part) for part in latest[chosen]]


def _positions(lesson: Lesson, ranks: Ranks, batch: int) -> range:
    size = lesson.pool.recipe.training.batch_size
    start = (batch * ranks.fabric.world_size + ranks.fabric.global_rank) * size
    return range(start, start + size)


def _drawn[Drawn](draw: Callable[[range], Drawn], lesson: Lesson, ranks: Ranks, numbers: range) -> Iterator[Drawn]:
    """The batches with these numbers, from the workers."""
    workers = ranks.hardware.workers
    loader = DataLoader(
        _Drawing(draw),
        batch_size=None,
        sampler=(_positions(lesson, ranks, number) for number in numbers),
        collate_fn=_unchanged,
        num_workers=workers,
        worker_init_fn=_ignore_sigterm,
        multiprocessing_context="spawn" if workers else None,
    )
    for batch in loader:
        if isinstance(batch, UqreconError):
            raise batch
        yield batch


@dataclass(frozen=True)
class _Drawing(Dataset[Any]):
    draw: Callable[[range], object]

    def __getitem__(self, positions: range) -> object:
        try:
            return self.draw(positions)
        except UqreconError as error:  # raised in a worker, it would gain a traceback
            return error


def _ignore_sigterm(_worker: int) -> None:
    """A scheduler signals every process of a job. A worker that died of it would cost the last checkpoint."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _unchanged(batch: Any) -> Any:
    return batch
