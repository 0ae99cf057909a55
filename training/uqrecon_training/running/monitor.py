"""A stage's progress bar, loss curve and sample images."""

import sys
import time
from contextlib import ExitStack
from typing import Self

import numpy as np
import torch
from rich import progress
from rich.console import Console
from tensorboardX import SummaryWriter
from torch import nn

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.networks.reconstruction import reconstruct
from uqrecon_training.data.example import Example
from uqrecon_training.running.run_folder import RunFolder
from uqrecon_training.stages.stage import Stage

N_POINTS = 100
N_SAMPLES = 4


class Monitor:
    """Opens its outputs at the first step that it records, so that only one rank does."""

    def __init__(self, stage: Stage, steps: int, run: RunFolder) -> None:
        self._stage, self._steps, self._folder = stage, steps, run.logs
        self._losses: list[float] = []
        self._outputs = ExitStack()
        self._start: tuple[int, float] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outputs.close()

    def record(self, step: int, loss: float, network: nn.Module, batch: Example) -> None:
        """`step` counts the steps that are done."""
        self._losses.append(loss)
        try:
            first_step, first_time = self._start or self._open(step)
            if not self._is_due(step, N_POINTS):
                return
            loss, self._losses = float(np.mean(self._losses)), []
            self._curve.write(f"{step},{loss:.6g}\n")
            self._board.add_scalar("loss", loss, step)
        except OSError as error:
            raise UqreconError(f"{self._folder}: cannot be written ({error.strerror})") from error
        self._bar.update(self._task, completed=step, loss=loss)
        if self._is_due(step, N_SAMPLES):
            self._board.add_image("input, output, target", self._sample(network, batch), step, dataformats="HW")
            if self._bar.disable:
                left = (time.monotonic() - first_time) / max(step - first_step, 1) * (self._steps - step)
                print(f"{self._stage.name}: {step}/{self._steps}, loss {loss:.4g}, {left:.0f} s left", flush=True)

    def _is_due(self, step: int, times: int) -> bool:
        return step * times // self._steps > (step - 1) * times // self._steps

    def _open(self, step: int) -> tuple[int, float]:
        path = self._folder / f"{self._stage.name}.csv"
        self._folder.mkdir(parents=True, exist_ok=True)
        earlier = [row.partition(",") for row in (path.read_text().splitlines() if path.exists() else [])]
        kept = ["".join(row) + "\n" for row in earlier if row[0].isdigit() and row[2] and int(row[0]) < step]
        self._curve = self._outputs.enter_context(path.open("w", buffering=1))
        self._curve.writelines(["step,loss\n", *kept])
        self._board = self._outputs.enter_context(SummaryWriter(str(self._folder / self._stage.name), purge_step=step))
        columns = (*progress.Progress.get_default_columns(), progress.TextColumn("loss {task.fields[loss]:.4g}"))
        self._bar = progress.Progress(*columns, console=Console(), disable=not sys.stdout.isatty())
        if not self._bar.disable:
            self._outputs.enter_context(self._bar)
        self._task = self._bar.add_task(self._stage.name, total=self._steps, completed=step, loss=float("nan"))
        self._start = (step, time.monotonic())
        return self._start

    @torch.no_grad()
    def _sample(self, network: nn.Module, batch: Example) -> np.ndarray:
        reconstructs = self._stage.networks[self._stage.name].reconstructs
        output = reconstruct(network, batch.measurement).image if reconstructs else batch.frozen[0].mean
        picture = torch.cat([batch.measurement.image[0, 0], output[0, 0], batch.target[0, 0]], dim=1).cpu().numpy()
        return (picture - picture.min()) / (np.ptp(picture) or 1)
