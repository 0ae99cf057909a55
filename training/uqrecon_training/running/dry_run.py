"""Say what a run would do and cost, from a few real steps of each kind of stage. Nothing is written."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import psutil
import torch

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.identity import count_patients
from napari_uqrecon.mri.batched import tensors_in
from uqrecon_training.running.lesson import Lesson
from uqrecon_training.running.optimisers import make_optimiser
from uqrecon_training.running.study import Study

N_TRIALS = 3


def describe(study: Study) -> Iterator[str]:
    for role in ("fit", "error", "calibration"):
        sources = getattr(study.split, role)
        known = [source.ids for source in sources if source.ids[0]]
        slices = sum(source.n_slices for source in sources)
        yield f"{role + ' set':<18}{count_patients(known)} known patients, {len(sources)} files, {slices} slices"

    yield f"\n{'stage':<24}{'parameters':>12}{'steps':>10}{'time':>20}"
    costs: dict[str, _Cost] = {}
    seconds, disk, drawn = 0.0, 0, set()
    for name, stage in study.stages.items():
        lesson = study.lesson(stage)
        kind = repr((list(stage.networks.values()), getattr(stage.objective, "func", stage.objective)))
        cost = costs[kind] = costs.get(kind) or _Cost(study, lesson)
        n_examples = lesson.steps * study.recipe.training.batch_size
        pool = (lesson.pool.name, stage.teachers)
        n_drawn = 0 if pool in drawn else min(lesson.pool.size or n_examples, n_examples // (lesson.reuse or 1))
        drawn.add(pool)
        own = 0 if study.is_done(stage) else n_examples * cost.step_seconds + n_drawn * cost.draw_seconds
        seconds += own
        disk += 4 * cost.n_parameters + (n_drawn * cost.example_bytes if lesson.pool.size else 0)
        state = "done" if study.is_done(stage) else str(timedelta(seconds=round(own)))
        yield f"{name:<24}{cost.n_parameters:>12,}{lesson.steps:>10,}{state:>20}"

    device = study.hardware.device
    memory = max(cost.memory_bytes for cost in costs.values())
    if device.type == "cuda":
        memory = torch.cuda.max_memory_allocated(device) * study.recipe.training.batch_size
    yield (
        f"\nEstimated on {device}, for one job: time {timedelta(seconds=round(seconds))} before calibration, "
        f"memory {memory / 1e9:.1f} GB, disk {disk / 1e9:.2f} GB"
    )


class _Cost:
    """Of one example, with untrained networks standing in for the frozen ones."""

    def __init__(self, study: Study, lesson: Lesson) -> None:
        stage, recipe, device = lesson.stage, study.recipe, study.hardware.device
        lesson = replace(lesson, pool=replace(lesson.pool, cache=None))
        networks = [spec.build().to(device) for spec in stage.networks.values()]
        frozen = {name: study.specs[name].build().to(device).eval() for t in stage.teachers for name in t.networks}
        optimiser = make_optimiser(recipe.training.optimiser, networks, [1e-6] * len(networks))
        self.n_parameters = sum(parameter.numel() for network in networks for parameter in network.parameters())
        self.draw_seconds = self.step_seconds = 0.0
        self.example_bytes = 0
        for trial in range(N_TRIALS + 1):
            weight = bool(trial) / N_TRIALS  # the first only warms up
            start = time.perf_counter()
            example = lesson.taught({trial: lesson.pool[trial]}, frozen, device)[trial]
            self.example_bytes += int(weight * sum(tensor.nbytes for tensor in tensors_in(example)))
            middle, example = time.perf_counter(), lesson.cut(trial, example)
            with reduced_precision(device, recipe.training.precision == "auto"):
                loss = stage.objective(networks, example)
            self.memory_bytes = psutil.Process().memory_info().rss
            loss.backward()
            optimiser.step()
            loss.item()  # waits for the device
            self.draw_seconds += weight * (middle - start)
            self.step_seconds += weight * (time.perf_counter() - middle)
