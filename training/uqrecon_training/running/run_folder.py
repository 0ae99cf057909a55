"""A model folder while it is trained: finished weights, and a `training` folder with all else."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import nn

from napari_uqrecon.inference.card import CARD_NAME, weights_path
from napari_uqrecon.inference.weights import load_network, save_network
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.schema import StoredSchema
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages.stage import Stage

SAMPLE_BYTES = 4096


class RunRecord(StoredSchema):
    """What must stay the same for as long as a run goes on."""

    recipe: Recipe
    world_size: int
    data: str
    adopted: tuple[str, ...] = ()  # hashes of the checkpoints that stand in for the members


class RunFolder:
    def __init__(self, folder: Path, recipe: Recipe, specs: Mapping[str, NetworkSpec]) -> None:
        self.folder, self._specs = folder, specs
        self._dtype = getattr(torch, recipe.training.weights)
        self._state = folder / "training"
        self.cache, self.logs = self._state / "cache", self._state / "logs"

    def begin(self, record: RunRecord) -> None:
        """Start a run here, or make sure that the one here is the same."""
        path = self._state / "run.json"
        with self.locked("run"):
            if not path.exists():
                if (self.folder / CARD_NAME).exists() or any(self.folder.glob("*.safetensors")):
                    raise UqreconError(f"{self.folder}: holds a model without its run; train into a new folder")
                record.write(path)
        changed = _differences(RunRecord.read(path).model_dump(), record.model_dump())
        if changed := [key for key in changed if key != "recipe.methods"]:
            raise UqreconError(
                f"{self.folder}: was begun with other settings or data ({', '.join(changed)}); "
                "undo the change, or train into a new folder"
            )

    def checkpoint(self, stage: str) -> Path:
        return self._state / "checkpoints" / f"{stage}.safetensors"

    def has(self, network: str) -> bool:
        return weights_path(self.folder, network).exists()

    def load(self, network: str) -> nn.Module:
        return load_network(self._specs[network], weights_path(self.folder, network))

    def finish_stage(self, stage: Stage, networks: Sequence[nn.Module]) -> None:
        for name, network in zip(stage.networks, networks, strict=True):
            save_network(network, weights_path(self.folder, name), self._dtype)
        self.checkpoint(stage.name).unlink(missing_ok=True)

    @contextmanager
    def locked(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Whether this process holds the lock. The system frees it when a process dies."""
        lock = FileLock(self._state / "locks" / name)
        try:
            Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=wait)
        except Timeout:
            pass
        except OSError as error:
            raise UqreconError(f"{self.folder}: cannot be written ({error.strerror})") from error
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def drop_cache(self) -> None:
        """Unless another job is still at work in this folder."""
        for path in sorted((self._state / "locks").glob("*")):
            with self.locked(path.name, wait=False) as free:
                if not free:
                    return
        shutil.rmtree(self.cache, ignore_errors=True)


def data_fingerprint(sources: Sequence[Source]) -> str:
    """Names, patients, sizes and samples of the content. Moving or copying the folder does not change it."""
    digest = hashlib.sha256()
    for source in sources:
        size = source.path.stat().st_size
        digest.update(repr((source.path.name, source.patient, size)).encode())
        with source.path.open("rb", buffering=0) as file:
            for eighth in range(8):
                file.seek(size * eighth // 8)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return [found for name in old for found in _differences(old[name], new[name], f"{key}.{name}")]
    return [] if old == new else [key.lstrip(".")]
