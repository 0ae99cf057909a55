"""Dark places that may be tissue whose echo has left the sampled centre of k-space.

The data fit such an image as well as the true one, so a network can show it with confidence. The constants are a fit
to how often a dark place in simulated scans had lost half of its depth.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_uqrecon.mri.steepness import LOCAL, blurred, in_cells

BRIGHT_QUANTILE = 0.97
DEPTHS = (0.15, 0.25)  # of bright tissue, over which a place comes to count as dark
SHARES = (0.4, 0.6)  # likewise, of the level around it
SIGNS = (0.03, 0.43)  # steepness times error, in bright tissue, over which the chance grows from 0 to 1
LIKELY = 0.3
TINY = 1e-6


class LostSignal(NamedTuple):
    error: Tensor  # (item, 1, row, column) that is to be expected of it, in the image's units
    area: Tensor  # (item,) share of the image in which it is likely


def lost_signal(image: Tensor, error: Tensor, steepness: Tensor) -> LostSignal:
    """From an (item, 1, row, column) magnitude and its expected error. `steepness` is a measurement's."""
    cells, errors = (blurred(in_cells(maps), LOCAL) for maps in (image, error))
    bright = cells.flatten(2).quantile(BRIGHT_QUANTILE, dim=2).view(-1, 1, 1, 1).clamp(min=TINY)
    around = (_rim(cells, 2) + _rim(cells, 3)) / 2
    depth = around - cells
    is_dark = _ramp(depth / bright, *DEPTHS) * _ramp(depth / around.clamp(min=TINY), *SHARES)
    chance = is_dark * _ramp(steepness.view(cells.shape) * errors / bright, *SIGNS)
    added = functional.interpolate(chance * depth, image.shape[2:], mode="bilinear")
    return LostSignal(added, (chance > LIKELY).float().mean((1, 2, 3)))


def _rim(cells: Tensor, axis: int) -> Tensor:
    """The lower of the highest levels on each cell's two sides."""
    return torch.minimum(cells.cummax(axis).values, cells.flip(axis).cummax(axis).values.flip(axis))


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
