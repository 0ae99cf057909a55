"""Undersampled slices with their targets. Each is a pure function of the recipe, its pool and its number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from napari_uqrecon.inference.preparation import PreparedSlice, prepare
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.mri.masks import CENTRE_SHARE_OF_SAMPLES, draw_sampling
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.networks.inputs import Inputs
from uqrecon_training.augmentation import random_strip
from uqrecon_training.objectives import Batch
from uqrecon_training.recipe import Recipe
from uqrecon_training.seeds import in_shuffled_epochs, seeded
from uqrecon_training.simulation.motion import MOTIONS, with_motion
from uqrecon_training.sources import Source


def undersample(
    recipe: Recipe,
    source: Source,
    index: int,
    mask: tuple[str, float, float],
    rng: np.random.Generator,
    motion: str | None = None,
) -> tuple[PreparedSlice, Floats]:
    """A slice and its (row, column) reference. `mask` is the kind, acceleration and centre share."""
    full = source.draw(index, recipe.data.simulation, rng)
    kind, acceleration, centre_share = mask
    try:
        seed = rng.integers(2**32, size=2).tolist()
        sampling = draw_sampling(full.acquired, full.kspace_at(0).shape[1], kind, acceleration, seed, centre_share)
    except UqreconError as error:
        raise UqreconError(f"{source.path}: {error}") from error
    reference = fully_sampled_image(full.kspace_at(0), full.image_shape)
    kspace = with_motion(full.kspace_at(0), motion, rng) if motion else full.kspace_at(0)
    return prepare(
        recipe.backbone, lambda step: full.kspace_at(step) if step else kspace, sampling, full.image_shape
    ), reference


def cached(path: Path | None, compute: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
    """The tensors in `path`, which are computed and stored on first use."""
    if path and path.exists():
        stored = safetensors.torch.load(path.read_bytes())
        return [stored[str(index)] for index in range(len(stored))]
    tensors = [tensor.detach().cpu().contiguous() for tensor in compute()]
    if path:
        write_bytes(path, safetensors.torch.save({str(index): t for index, t in enumerate(tensors)}))
    return tensors


@dataclass(frozen=True)
class Examples:
    name: str
    sources: list[Source]
    masks: tuple[str, ...]
    recipe: Recipe
    cache: Path | None  # a folder, if examples are reused
    with_motion: bool = False  # every other example moves, and says so in its target's second channel

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(source.n_slices for source in self.sources)])

    @property
    def n_slices(self) -> int:
        return int(self._starts[-1])

    def cache_path(self, number: int, part: str) -> Path | None:
        return self.cache / f"{self.name}-{number}-{part}.safetensors" if self.cache else None

    def __getitem__(self, number: int) -> Batch:
        image, context, target, *raw = cached(self.cache_path(number, "slice"), lambda: self._draw(number))
        return Batch(Inputs(image, context, tuple(raw)), target)

    def _draw(self, number: int) -> list[Tensor]:
        data, seed = self.recipe.data, self.recipe.seed
        rng = seeded(seed, self.name, number)
        place = in_shuffled_epochs(number, self.n_slices, seed, self.name, "slices")
        which = int(np.searchsorted(self._starts, place, side="right")) - 1
        centre_share = CENTRE_SHARE_OF_SAMPLES * np.exp(data.centre_jitter * rng.uniform(-0.5, 1))
        mask = (str(rng.choice(self.masks)), float(rng.choice(data.accelerations)), float(centre_share))
        motion = str(rng.choice(MOTIONS)) if self.with_motion and number % 2 else None
        prepared, reference = undersample(
            self.recipe, self.sources[which], place - self._starts[which], mask, rng, motion
        )
        target = prepared.units.apply(reference)
        if self.with_motion:
            target = torch.cat([target, torch.full_like(target, bool(motion))], dim=1)
        example = Batch(prepared.inputs, target)
        if data.pooled_rows:
            example = random_strip(example, data.pooled_rows, rng)
        assert example.inputs.context is not None
        return [example.inputs.image, example.inputs.context, example.target, *example.inputs.raw]
