"""A model folder while it is trained: finished weights, and a `training` folder with all else."""

import errno
import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import nn

from napari_uqrecon.cli.common import warn
from napari_uqrecon.inference.card import CARD_NAME, read_card, weights_path
from napari_uqrecon.inference.weights import load_network, save_network
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.schema import StoredSchema
from napari_uqrecon.networks.architectures import NetworkSpec
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Recipe
from uqrecon_training.stages.stage import Stage

SAMPLE_BYTES = 4096
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


class RunRecord(StoredSchema):
    """What must stay the same for as long as a run goes on."""

    FORMAT_VERSION = 2  # which splits its data by content

    recipe: Recipe
    world_size: int
    data: str
    adopted: tuple[str, ...] = ()  # hashes of the checkpoints that stand in for the members
    origin: str | None = None  # the hash of the model that is fine-tuned


class RunFolder:
    def __init__(
        self, folder: Path, recipe: Recipe, specs: Mapping[str, NetworkSpec], origin: Path | None = None
    ) -> None:
        self._origin, self.origin_card = origin, read_card(origin) if origin else None
        self.folder, self._specs = folder, specs
        self._dtype = getattr(torch, recipe.training.weights)
        self._state = folder / "training"
        self.cache, self.logs = self._state / "cache", self._state / "logs"
        self._record, self.takes_locks = self._state / "run.json", True

    @property
    def is_of_format_1(self) -> bool:
        return self._record.exists() and RunRecord.read(self._record).format_version == 1

    def begin(self, record: RunRecord) -> None:
        """Start a run here, or make sure that the one here is the same."""
        with self.locked("run"):
            taken = [*self.folder.glob("*.safetensors"), *self.folder.glob(CARD_NAME), *self._state.glob("[!.]*")]
            if not self._record.exists():  # asked last, since a job that takes no lock may be starting too
                if taken := [path for path in taken if path.name != "locks"]:
                    raise UqreconError(f"{taken[0]}: is no part of a training run; train into a new folder")
                record.write(self._record)
        changed = _differences(RunRecord.read(self._record).model_dump(), record.model_dump())
        # Format version 1 has no settings for the answers, which are added to such a run as methods are to any.
        changed = [key for key in changed if not ("answers" in key and self.is_of_format_1)]
        if changed := [key for key in changed if key not in ("recipe.methods", "format_version")]:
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

    def inherited(self, network: str) -> nn.Module | None:
        """The fine-tuned model's own. A calibrated copy may have only the student for the members to start from."""
        if not (self._origin and (card := self.origin_card)):
            return None
        names = ["member-0", "student"] if network == "common-start" else [network]
        if name := next(
            (name for name in names if name in card.networks and card.networks[name].spec == self._specs[network]), None
        ):
            return load_network(self._specs[network], weights_path(self._origin, name), card.networks[name].sha256)
        return None

    def finish_stage(self, stage: Stage, networks: Sequence[nn.Module]) -> None:
        for name, network in zip(stage.networks, networks, strict=True):
            save_network(network, weights_path(self.folder, name), self._dtype)
        self.checkpoint(stage.name).unlink(missing_ok=True)

    @contextmanager
    def locked(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Whether this process may go ahead. The system frees a lock when its process dies."""
        lock, is_free = FileLock(self._state / "locks" / name), True
        try:
            if self.takes_locks:
                Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
                lock.acquire(blocking=wait)
        except Timeout:
            is_free = False
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in NO_LOCKS:
                raise UqreconError(f"{self.folder}: cannot be written ({error.strerror})") from error
            self.takes_locks = False
            warn(f"{self.folder}: has no working file locks, so jobs that share it each need their own --stages")
        try:
            yield is_free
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
        digest.update(repr((source.path.name, source.label, size)).encode())
        with source.path.open("rb", buffering=0) as file:
            for eighth in range(8):
                file.seek(size * eighth // 8)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return [found for name in old for found in _differences(old[name], new[name], f"{key}.{name}")]
    return [] if old == new else [key.lstrip(".")]
