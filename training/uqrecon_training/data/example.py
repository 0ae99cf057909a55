"""What a network learns from, and the strips and mirror images that make a fixed pool go further."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.measurement import ABSENT, Measurement

# The CPU builds its kernels anew for every shape, so widths come in steps.
WIDTH_STEP = 16


@dataclass(frozen=True, eq=False)
class Example(Batched):
    measurement: Measurement
    target: Tensor
    frozen: tuple[Estimate, ...] = ()  # from the stage's teachers
    moved: Tensor = ABSENT  # (item, 1, 1, 1), 1 where motion was added after the target was made

    def random_strip(self, n_rows: int, rng: np.random.Generator) -> Self:
        """An example with coil images keeps its whole rows, which alias into themselves."""
        if not self.measurement.rows_are_independent:
            return self
        height, width = self.target.shape[-2:]
        top, kept_width = rng.integers(max(height - n_rows, 0) + 1), width - width % WIDTH_STEP
        left = rng.integers(width - kept_width + 1)
        flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
        whole_rows = bool(self.measurement.coil_images.ndim)

        def cut(maps: Tensor) -> Tensor:
            rows = slice(top, top + n_rows) if maps.shape[-2] > 1 else slice(None)
            columns = slice(left, left + kept_width) if maps.shape[-1] > 1 and not whole_rows else slice(None)
            return maps[..., rows, columns].flip([axis for axis in flips if axis == -2 or not whole_rows])

        return self.map(cut)
