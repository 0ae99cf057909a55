"""What a network learns from, and the strips and mirror images that make a fixed pool go further."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.contrast import DIAMETERS, contrast_map
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.mri.batched import Batched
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

    def tried(self, estimate: Estimate, reconstruct: Callable[[Measurement], Tensor]) -> Self:
        """One item with its trial's outcome, and without the coil images, which no longer matter."""
        assert self.trial is not None
        error = (estimate.mean - self.target)[0, 0].cpu().numpy()
        contrasts = torch.from_numpy(np.stack([contrast_map(error, diameter) for diameter in DIAMETERS]))
        return type(self)(
            self.measurement.without_coils(),
            self.target,
            (replace(estimate, reconstruction=replace(estimate.reconstruction, complex_image=None, features={})),),
            outcome=self.trial.outcome(self.measurement, estimate.mean, reconstruct),
            contrast_errors=contrasts[None].to(self.target.device),
        )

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
