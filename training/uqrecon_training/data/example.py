"""What a network learns from, and the strips and mirror images that make a fixed pool go further."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import ceil
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.contrast import DIAMETERS, contrast_map
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.batched import Batched, combined
from napari_uqrecon.mri.measurement import ABSENT, Measurement
from napari_uqrecon.trust.trials import Outcome, Trial

# The CPU builds its kernels anew for every shape, so widths come in steps.
WIDTH_STEP = 16


@dataclass(frozen=True, eq=False)
class Example(Batched):
    measurement: Measurement
    target: Tensor
    frozen: tuple[Estimate, ...] = ()  # from the stage's teachers
    moved: Tensor = ABSENT  # (item, 1, 1, 1), 1 where motion was added after the target was made
    # For the answers. Teaching turns the first into the others.
    trial: Trial | None = None
    outcome: Outcome | None = None
    contrast_errors: Tensor = ABSENT  # (item, diameter, row, column)

    @classmethod
    def stacked(cls, examples: Sequence[Self]) -> list[Self]:
        """In as few batches as their shapes allow. Coils and sets of maps that an example lacks are zeros."""

        def shapes(example: Self) -> list[tuple[int, ...]]:
            measurement = example.measurement
            parts = (example.target, measurement.mask, measurement.known, measurement.kspace)
            return [*(tuple(part.shape) for part in parts), tuple(measurement.coil_images.shape[-2:])]

        return [combined(_padded_together, *group) for _, group in groupby(sorted(examples, key=shapes), key=shapes)]

    def tried(self, estimate: Estimate, reconstruct: Callable[[Measurement], Tensor]) -> Self:
        """With its trial's outcome, and without the coil images, which no longer matter."""
        assert self.trial is not None
        errors = (estimate.mean - self.target)[:, 0].cpu().numpy()
        contrasts = np.array([[contrast_map(error, diameter) for diameter in DIAMETERS] for error in errors])
        return type(self)(
            self.measurement.without_coils(),
            self.target,
            (replace(estimate, reconstruction=replace(estimate.reconstruction, complex_image=None, features={})),),
            outcome=self.trial.outcome(self.measurement, estimate.mean, reconstruct),
            contrast_errors=torch.from_numpy(contrasts).to(self.target.device),
        )

    def random_strip(self, n_rows: int, rng: np.random.Generator) -> Self:
        """An example with coil images keeps its whole rows, which alias into themselves.

        Where the rows are tied together, fewer items stand in for fewer rows.
        """
        height, width = self.target.shape[-2:]
        if not self.measurement.rows_are_independent:
            items = torch.from_numpy(rng.permutation(len(self.target))[: ceil(len(self.target) * n_rows / height)])
            return self.map(partial(torch.index_select, dim=0, index=items.to(self.target.device)))
        tops, kept_width = rng.integers(max(height - n_rows, 0) + 1, size=len(self.target)), width - width % WIDTH_STEP
        left = rng.integers(width - kept_width + 1)
        down, across = (-1 if rng.random() < 0.5 else 1 for _ in range(2))
        rows = torch.from_numpy(tops[:, None] + np.arange(min(n_rows, height))[::down]).to(self.target.device)
        whole_rows = bool(self.measurement.coil_images.ndim)

        def cut(maps: Tensor) -> Tensor:
            if maps.shape[-2] > 1:
                places = rows.view(len(rows), *[1] * (maps.ndim - 3), -1, 1)
                maps = maps.gather(-2, places.expand(*maps.shape[:-2], -1, maps.shape[-1]))
            if whole_rows or maps.shape[-1] == 1:
                return maps
            maps = maps[..., left : left + kept_width]
            return maps.flip(-1) if across < 0 else maps

        return self.map(cut)


def _padded_together(*parts: Tensor) -> Tensor:
    whole = parts[0].new_zeros(len(parts), *np.max([part.shape[1:] for part in parts], axis=0))
    for place, part in zip(whole, parts, strict=True):
        place[tuple(map(slice, part.shape[1:]))] = part[0]
    return whole
