"""Train one stage. Every step is a pure function of its number, so a resumed run is exact."""

import time
from contextlib import closing

import torch
from torch import Tensor, nn

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import UqreconError
from uqrecon_training.data.example import Example
from uqrecon_training.running.batches import batches
from uqrecon_training.running.checkpoint import load_checkpoint, save_checkpoint
from uqrecon_training.running.lesson import Lesson
from uqrecon_training.running.monitor import Monitor
from uqrecon_training.running.optimisers import decay_kernels, make_optimiser, set_learning_rate
from uqrecon_training.running.ranks import Ranks
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.seeds import seeded
from uqrecon_training.stages.objectives import Objective

MOST_GRADIENT_NORM = 1.0
WARM_START_RATE = 0.3  # of the learning rate, for a network that begins trained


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

    stream = batches(lesson, run, ranks, first_step)
    with ranks.deferring_sigterm(), Monitor(stage, lesson.steps, run) as monitor, closing(stream):
        for step, batch in enumerate(stream, first_step):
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
