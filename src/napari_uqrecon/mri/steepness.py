"""How steep the phase is, beside what the sampled centre of k-space can hold.

A slope of the phase moves a place's echo in k-space. Along the phase encoding, an echo that leaves the centre cannot be
seen to have left. The readout is sampled whole, and an uneven field slopes both ways, so it is measured there.
"""

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.lines import beside

GRID = (40, 40)  # cells over the image
LOCAL, AROUND = 0.02, 0.06  # deviations of the two blurs, as shares of the image
MOST_STEEPNESS = 2.0


def steepness_of(hybrid: Tensor, sampling: Sampling, n_kept: int) -> Tensor:
    """(item, 1, *GRID): how far the echoes around each cell are moved, with 1 at the distance of the centre's edge.

    `hybrid` is (item, coil, row, measured column), and the image keeps `n_kept` of the columns.
    """
    n_columns, reach = sampling.mask.shape[-1], max(sampling.centre_lines, 1) / 2
    offsets = sampling.measured_columns - n_columns // 2
    central = np.flatnonzero(np.abs(offsets) <= reach)
    places = ((np.arange(GRID[1]) + 0.5) / GRID[1] - 0.5) * n_kept / n_columns
    waves = np.exp(2j * np.pi * np.outer(offsets[central], places))
    coils = hybrid.index_select(3, beside(central, hybrid)) @ beside(waves, hybrid)
    turns = (coils.roll(-1, 2) * coils.conj()).sum(1, keepdim=True)
    # An echo that is off centre as a whole says nothing of the field.
    turns = turns * turns.sum((2, 3), keepdim=True).sgn().conj()
    real, imaginary = (blurred(in_cells(part), LOCAL) for part in (turns.real, turns.imag))
    moved = torch.atan2(imaginary, real) * n_columns / (2 * np.pi * reach)
    weights = torch.hypot(real, imaginary).sqrt()
    squares = weights * moved.square().clamp(max=MOST_STEEPNESS**2)
    return (blurred(squares, AROUND) / (blurred(weights, AROUND) + 1e-20)).sqrt()


def in_cells(images: Tensor) -> Tensor:
    """(item, 1, row, column), averaged over the cells of the grid. MPS may refuse to pool sides that do not divide."""
    down, across = (beside(_cell_weights(*sides), images) for sides in zip(images.shape[2:], GRID, strict=True))
    return down @ images @ across.T


def _cell_weights(n_pixels: int, n_cells: int) -> np.ndarray:
    """(cell, pixel). A cell takes every pixel that it touches."""
    cells, pixels = np.ogrid[:n_cells, :n_pixels]
    touches = ((pixels + 1) * n_cells > cells * n_pixels) & (pixels * n_cells < (cells + 1) * n_pixels)
    return np.asarray(touches / touches.sum(axis=1, keepdims=True))


def blurred(cells: Tensor, deviation: float) -> Tensor:
    places = np.arange(cells.shape[-1]) / cells.shape[-1]
    weights = np.exp(-(((places[:, None] - places) / deviation) ** 2) / 2)
    kernel = beside(weights / weights.sum(axis=1, keepdims=True), cells)
    return kernel @ cells @ kernel.T
