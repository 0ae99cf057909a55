"""Strips and mirror images of an example, which make a fixed pool go further."""

import numpy as np
from torch import Tensor

from uqrecon_training.objectives import Batch

# The CPU builds its kernels anew for every shape, so widths come in steps.
WIDTH_STEP = 16


def random_strip(example: Batch, n_rows: int, rng: np.random.Generator) -> Batch:
    """An example with k-space keeps its whole rows, which alias into themselves."""
    if not example.inputs.rows_are_independent:
        return example
    height, width = example.target.shape[-2:]
    top, kept_width = rng.integers(max(height - n_rows, 0) + 1), width - width % WIDTH_STEP
    left = rng.integers(width - kept_width + 1)
    flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
    whole_rows = bool(example.inputs.raw)

    def cut(maps: Tensor) -> Tensor:
        rows = slice(top, top + n_rows) if maps.shape[-2] > 1 else slice(None)
        columns = slice(left, left + kept_width) if maps.shape[-1] > 1 and not whole_rows else slice(None)
        return maps[..., rows, columns].flip([axis for axis in flips if axis == -2 or not whole_rows])

    return example.map(cut)
