"""Undersampled slices with their targets. Each is a pure function of the recipe, its pool and its number."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.masks import CENTRE_SHARE_OF_SAMPLES, POINT_MASKS
from napari_uqrecon.mri.measurement import ABSENT, Measurement
from napari_uqrecon.networks.reconstruction import Reconstruction
from napari_uqrecon.trust.trials import Outcome
from uqrecon_training.data.example import Example
from uqrecon_training.data.sources import Source
from uqrecon_training.data.undersampling import Protocol, undersample
from uqrecon_training.recipe import Recipe
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.simulation.motion import MOTIONS

torch.serialization.add_safe_globals([Example, Measurement, Estimate, Reconstruction, Outcome])


def cached[Record: Batched](path: Path | None, compute: Callable[[], Record]) -> Record:
    """The record in `path`, which is computed and stored on first use. Loading it runs no code."""
    if path and path.exists():
        return torch.load(path, "cpu", weights_only=True, mmap=True)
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
    n_alike: int = 1  # examples in a row that are simulated with the same shapes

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
        data, rng = self.recipe.data, seeded(self.recipe.seed, self.name, number)
        centre_share = float(CENTRE_SHARE_OF_SAMPLES * np.exp(data.centre_jitter * rng.uniform(-0.5, 1)))
        masks, frame = self.masks, None
        if self.n_alike > 1:
            frame = seeded(self.recipe.seed, self.name, "frame", number // self.n_alike)
            is_2d = frame.choice(masks) in POINT_MASKS
            masks = tuple(mask for mask in masks if (mask in POINT_MASKS) == is_2d)
        mask, acceleration = str(rng.choice(masks)), float(rng.choice(data.accelerations))
        motion = str(rng.choice(MOTIONS)) if self.with_motion and number % 2 else None
        protocol = Protocol(mask, acceleration, data.partial_fourier, centre_share, motion, data.pooled_rows)
        measurement, reference, trial = undersample(self.recipe, *self._slice(number, rng), protocol, rng, frame)
        target, moved = measurement.normalised(reference), torch.full((1, 1, 1, 1), float(bool(motion)))
        tried = trial(varied=True) if self.with_trials else None
        example = Example(replace(measurement, sampling=None, steepness=ABSENT), target, moved=moved, trial=tried)
        return example.random_strip(data.pooled_rows, rng) if data.pooled_rows else example

    def _slice(self, number: int, rng: np.random.Generator) -> tuple[Source, int]:
        if self.recipe.data.parts is None:
            place = in_shuffled_epochs(number, self.n_slices, self.recipe.seed, self.name, "slices")
        else:
            place = int(rng.choice(self.n_slices, p=self._chances))
        which = int(np.searchsorted(self._starts, place, side="right")) - 1
        return self.sources[which], place - self._starts[which]

    @cached_property
    def _chances(self) -> np.ndarray:
        """Of each slice, when the parts are weighed."""
        parts = np.repeat([source.part for source in self.sources], np.diff(self._starts))
        names, which, counts = np.unique(parts, return_inverse=True, return_counts=True)
        weights = np.array([(self.recipe.data.parts or {}).get(name, 1.0) for name in names])
        return (weights / weights.sum() / counts)[which]
