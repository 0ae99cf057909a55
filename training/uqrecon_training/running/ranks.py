"""The processes that train a stage together, and how they stop together."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import environments

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.words import counted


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


class Ranks:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self._is_told_to_stop = hardware, False
        for name in ("lightning.fabric", "lightning.pytorch.utilities.rank_zero"):
            logging.getLogger(name).setLevel(logging.ERROR)
        indexed = hardware.device.index is not None and hardware.devices == 1
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")  # its guesses at how we were launched
            self.fabric = Fabric(
                accelerator=hardware.device.type,
                devices=[hardware.device.index] if indexed else hardware.devices,
                num_nodes=hardware.nodes,
                strategy="ddp" if hardware.world_size > 1 else "auto",
                plugins=_launcher(hardware),
            )

    @contextmanager
    def deferring_sigterm(self) -> Iterator[None]:
        """The handler only takes note. Talking to the other ranks from inside it could hang them all."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_told_to_stop", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, earlier)

    def must_stop(self) -> bool:
        """Whether any rank has had a SIGTERM. All must ask at the same point."""
        if self.hardware.world_size == 1:
            return self._is_told_to_stop
        return bool(self.fabric.all_reduce(torch.tensor(float(self._is_told_to_stop)), reduce_op="sum"))


def _launcher(hardware: Hardware) -> environments.ClusterEnvironment:
    """Who starts the ranks. Lightning would count on srun in any SLURM job, even one that started a single task."""
    if hardware.world_size > 1 and environments.TorchElasticEnvironment.detect():
        return environments.TorchElasticEnvironment()
    is_batch_script = os.environ.get("ENVIRONMENT") == "BATCH"  # which runs once, however many tasks its job has
    n_tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS") or is_batch_script or os.environ.get("SLURM_NTASKS", "1"))
    is_alone = n_tasks == 1 and (hardware.nodes == 1 or "SLURM_JOB_ID" not in os.environ)
    if hardware.world_size == 1 or is_alone:
        return environments.LightningEnvironment()
    if n_tasks != hardware.world_size:
        raise UqreconError(
            f"--devices {hardware.devices} on {counted(hardware.nodes, 'node')} needs {hardware.world_size} tasks, "
            "and SLURM "
            f"started {n_tasks}; run it under srun with --ntasks-per-node={hardware.devices}"
        )
    try:
        return environments.SLURMEnvironment(auto_requeue=False)
    except RuntimeError as error:
        raise UqreconError(f"under SLURM, give --ntasks-per-node={hardware.devices} in place of --ntasks") from error
