"""Train one stage on Lightning. Every step is a pure function of its number, so a resumed run is exact."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.base import Networks
from uqrecon_training.augmentation import random_strip
from uqrecon_training.checkpoint import load_checkpoint, save_checkpoint
from uqrecon_training.examples import Examples, cached
from uqrecon_training.monitor import Monitor
from uqrecon_training.objectives import Batch, frozen_maps
from uqrecon_training.optimisers import learning_rate_factor, make_optimiser
from uqrecon_training.run_folder import RunFolder
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.stage import Stage

MOST_GRADIENT_NORM = 1.0
WARM_START_RATE = 0.3  # of the learning rate, for a network that begins trained


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    devices: int = 1  # on each node
    nodes: int = 1
    workers: int = 0
    checkpoint_seconds: float = 60.0

    @property
    def world_size(self) -> int:
        return self.devices * self.nodes


@dataclass(frozen=True)
class Job:
    stage: Stage
    examples: Examples
    pool_size: int | None
    steps: int
    run: RunFolder

    @property
    def rows(self) -> int | None:
        data = self.examples.recipe.data
        return (self.stage.pool in ("error", "motion") and data.error_rows) or data.rows


class _Steps(Dataset[Any]):
    """Item `position` of the stage's endless stream of examples, with its number in the pool."""

    def __init__(self, job: Job) -> None:
        self._examples, self._pool_size, self._stage = job.examples, job.pool_size, job.stage.name

    def __getitem__(self, position: int) -> tuple[int, int, Batch] | UqreconError:
        number = position
        if self._pool_size:
            number = in_shuffled_epochs(position, self._pool_size, self._examples.recipe.seed, self._stage)
        try:
            return position, number, self._examples[number]
        except UqreconError as error:  # raised in a worker, it would gain a traceback
            return error


class _StageModule(lightning.LightningModule):
    def __init__(self, job: Job, hardware: Hardware, monitor: Monitor) -> None:
        super().__init__()
        self.job, self.hardware, self.monitor, self.recipe = job, hardware, monitor, job.examples.recipe
        stage, training = job.stage, self.recipe.training
        torch.manual_seed(int(seeded(self.recipe.seed, stage.name).integers(2**62)))
        self.networks = nn.ModuleList(spec.build() for spec in stage.networks.values())
        self.rates = []
        for (name, spec), network in zip(stage.networks.items(), self.networks, strict=True):
            rate = (not spec.reconstructs and training.error_learning_rate) or training.learning_rate
            if name in stage.starts_from:
                network.load_state_dict(job.run.load(stage.starts_from[name].name).state_dict())
                rate *= WARM_START_RATE
            self.rates.append(rate)
        # A plain dict, so that Lightning neither trains nor synchronises them.
        self.frozen = {name: job.run.load(name) for teacher in stage.teachers for name in teacher.networks}
        self.optimiser = make_optimiser(training.optimiser, list(self.networks), self.rates)
        self.first_step = load_checkpoint(job.run.checkpoint(stage.name), self.networks, self.optimiser)
        self.saved_at = time.monotonic()

    @property
    def step(self) -> int:
        return self.first_step + self.global_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimiser.load_state_dict(self.optimiser.state_dict())  # moves its state to the device
        return self.optimiser

    def train_dataloader(self) -> DataLoader[Any]:
        size, world = self.recipe.training.batch_size, self.trainer.world_size
        starts = range((self.step * world + self.global_rank) * size, self.job.steps * world * size, world * size)
        workers = self.hardware.workers
        return DataLoader(
            _Steps(self.job),
            batch_sampler=[list(range(start, start + size)) for start in starts],
            collate_fn=list,
            num_workers=workers,
            multiprocessing_context="spawn" if workers else None,
        )

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> list[Batch]:
        """Adds the frozen outputs, and stacks the examples whose shapes agree."""
        if faults := [item for item in batch if isinstance(item, UqreconError)]:
            raise faults[0]
        examples = sorted((self._completed(*item) for item in batch), key=_shapes)
        return [Batch.join(list(alike)) for _, alike in groupby(examples, key=_shapes)]

    def training_step(self, batch: list[Batch], batch_idx: int) -> Tensor:
        training = self.recipe.training
        torch.default_generator.manual_seed(
            int(seeded(self.recipe.seed, self.job.stage.name, self.step, self.global_rank).integers(2**62))
        )
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * learning_rate_factor(training.schedule, self.step, self.job.steps)
        with reduced_precision(self.device, training.precision == "auto", training=True):
            parts = [self.job.stage.objective(list(self.networks), part) * len(part.target) for part in batch]
        self.loss = torch.stack(parts).sum() / training.batch_size
        return self.loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Ranks share their gradients, so all of them stop here together.
        if not nn.utils.clip_grad_norm_(self.parameters(), MOST_GRADIENT_NORM).isfinite():
            self.save()
            raise UqreconError(
                f"{self.job.stage.name}: the loss became non-finite at step {self.step}; the last good state "
                f"is kept in {self.job.run.checkpoint(self.job.stage.name)}"
            )

    def on_train_batch_end(self, outputs: Any, batch: list[Batch], batch_idx: int) -> None:
        if self.trainer.is_global_zero:
            self.monitor.record(self.step, self.loss.item(), list(self.networks), batch[0])
        due = time.monotonic() - self.saved_at > self.hardware.checkpoint_seconds
        if due or self.trainer.received_sigterm:
            self.save()

    def save(self) -> None:
        if self.trainer.is_global_zero:
            save_checkpoint(self.job.run.checkpoint(self.job.stage.name), self.networks, self.optimiser, self.step)
        self.saved_at = time.monotonic()

    def _completed(self, position: int, number: int, example: Batch) -> Batch:
        example = example.map(lambda tensor: tensor.to(self.device))
        frozen = []
        for teacher in self.job.stage.teachers:
            path = self.job.examples.cache_path(number, teacher.estimate.__name__)
            frozen += cached(path, self._teaching(teacher.estimate, example))
        example = Batch(example.inputs, example.target, tuple(maps.to(self.device) for maps in frozen))
        if self.job.rows:
            rng = seeded(self.recipe.seed, self.job.stage.name, "strip", position)
            return random_strip(example, self.job.rows, rng)
        return example

    def _teaching(self, estimate: Callable[..., Any], example: Batch) -> Callable[[], list[Tensor]]:
        def compute() -> list[Tensor]:
            networks = Networks({name: network.to(self.device) for name, network in self.frozen.items()})
            with torch.no_grad(), reduced_precision(self.device, self.recipe.training.precision == "auto"):
                return [frozen_maps(estimate(networks, example.inputs))]

        return compute


def train_stage(job: Job, hardware: Hardware) -> None:
    """Train, or finish training, and store the networks in the run's folder."""
    with _quiet_lightning(), Monitor(job.stage, job.steps, job.run) as monitor:
        module = _StageModule(job, hardware, monitor)
        indexed = hardware.device.index is not None and hardware.devices == 1
        trainer = lightning.Trainer(
            accelerator=hardware.device.type,
            devices=[hardware.device.index] if indexed else hardware.devices,
            num_nodes=hardware.nodes,
            strategy="ddp" if hardware.world_size > 1 else "auto",
            plugins=None if hardware.world_size > 1 else lightning.fabric.plugins.environments.LightningEnvironment(),
            max_epochs=1,
            use_distributed_sampler=False,
            barebones=True,
        )
        try:
            trainer.fit(module)
        except SIGTERMException:
            raise UqreconError(f"{job.stage.name}: stopped at step {module.step}; run again to go on") from None
    if trainer.is_global_zero:
        job.run.finish_stage(job.stage, list(module.networks))
    trainer.strategy.barrier()
    if trainer.received_sigterm:  # Lightning lets one that comes during the last step pass
        raise UqreconError(f"{job.stage.name}: finished, then stopped; run again to go on")


def _shapes(example: Batch) -> list[tuple[int, ...]]:
    return [tuple(tensor.shape) for tensor in (example.target, *example.inputs.raw)]


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its banners and tips would repeat at every stage."""
    for name in ("lightning.pytorch", "lightning.fabric", "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield
