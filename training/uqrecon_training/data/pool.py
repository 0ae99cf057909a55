"""Undersampled slices with their targets. Each is a pure function of the recipe, its pool and its number."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.masks import CENTRE_SHARE_OF_SAMPLES, draw_sampling
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.networks.reconstruction import Reconstruction
from napari_uqrecon.trust.trials import Outcome, Trial
from uqrecon_training.data.example import Example
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Recipe
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.simulation.motion import MOTIONS, with_motion
from uqrecon_training.simulation.scanner import SimulatedScan

Record = TypeVar("Record", bound=Batched)

torch.serialization.add_safe_globals([Example, Measurement, Estimate, Reconstruction, Outcome])


def undersample(
    recipe: Recipe,
    source: Source,
    index: int,
    mask: tuple[str, float, float],
    rng: np.random.Generator,
    motion: str | None = None,
) -> tuple[Measurement, Floats, Callable[..., Trial]]:
    """A slice, its (row, column) reference, and what makes a trial of it.

    `mask` is the kind, acceleration and centre share.
    """
    scan, backbone = source.scan(recipe.data.simulation, rng), recipe.backbone
    kspaces, (kind, acceleration, centre_share) = backbone.read_around(scan.read_kspace, index, source.n_slices), mask
    try:
        seed = rng.integers(2**32, size=2).tolist()
        sampling = draw_sampling(scan.acquired, scan.grid_shape[0], kind, acceleration, seed, centre_share)
    except UqreconError as error:
        raise UqreconError(f"{source.path}: {error}") from error
    reference = fully_sampled_image(kspaces[backbone.reach], scan.image_shape)
    if motion:
        kspaces[backbone.reach] = with_motion(kspaces[backbone.reach], motion, rng)
    measurement = backbone.measure(kspaces, sampling, scan.image_shape)

    def trial(varied: bool = False) -> Trial:
        repeat = scan.repeated(index, kspaces[backbone.reach]) if isinstance(scan, SimulatedScan) else None
        return Trial.of(backbone, kspaces, measurement, scan.acquired, rng, repeat, varied)

    return measurement, reference, trial


def cached(path: Path | None, compute: Callable[[], Record]) -> Record:
    """The record in `path`, which is computed and stored on first use. Loading it runs no code."""
    if path and path.exists():
        return torch.load(path, "cpu", weights_only=True)
    record = compute()
    if path:
        # A view would be stored with all that it was cut from.
        record = record.map(lambda tensor: tensor.clone(memory_format=torch.contiguous_format))
        torch.save(record, content := io.BytesIO())
        write_bytes(path, content.getvalue())
    return record


@dataclass(frozen=True)
class Pool:
    name: str
    sources: list[Source]
    masks: tuple[str, ...]
    recipe: Recipe
    size: int | None  # None draws a new example every time
    cache: Path | None  # the folder that keeps them
    with_motion: bool = False  # every other example moves
    with_trials: bool = False  # such an example is large, and so is kept only once it has been tried

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(source.n_slices for source in self.sources)])

    @property
    def n_slices(self) -> int:
        return int(self._starts[-1])

    def cache_path(self, number: int, part: str) -> Path | None:
        return self.cache / f"{self.name}-{number}-{part}.pt" if self.cache and self.size else None

    def __getitem__(self, number: int) -> Example:
        path = self.cache_path(number, "slice")
        return cached(None if self.with_trials and path and not path.exists() else path, lambda: self._draw(number))

    def _draw(self, number: int) -> Example:
        data, seed = self.recipe.data, self.recipe.seed
        rng = seeded(seed, self.name, number)
        place = in_shuffled_epochs(number, self.n_slices, seed, self.name, "slices")
        which = int(np.searchsorted(self._starts, place, side="right")) - 1
        centre_share = CENTRE_SHARE_OF_SAMPLES * np.exp(data.centre_jitter * rng.uniform(-0.5, 1))
        mask = (str(rng.choice(self.masks)), float(rng.choice(data.accelerations)), float(centre_share))
        motion = str(rng.choice(MOTIONS)) if self.with_motion and number % 2 else None
        source, index = self.sources[which], place - self._starts[which]
        measurement, reference, trial = undersample(self.recipe, source, index, mask, rng, motion)
        target, moved = measurement.normalised(reference), torch.full((1, 1, 1, 1), float(bool(motion)))
        tried = trial(varied=True) if self.with_trials else None
        example = Example(replace(measurement, sampling=None), target, moved=moved, trial=tried)

        return example.random_strip(data.pooled_rows, rng) if data.pooled_rows else example
