"""Find spikes: single k-space samples that tower over their neighbours."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from napari_uqrecon.mri.lines import beside

REACH = (12, 2)  # rows and measured lines on each side
ECHO_ROWS, ECHO_COLUMNS = 12, 4  # the true peak of k-space lies within this many of its middle
SPIKE_RATIO = 9.0  # of power, over the strongest neighbour


def spike_power(power: Tensor, column_offsets: np.ndarray) -> Tensor:
    """(item,) summed power of the spikes in (item, row, measured line). Offsets count from the middle of k-space."""
    n_rows, half = power.shape[1], REACH[0] // 2
    run = _largest(power, 1, range(1 - half, half))
    # A spike may smear over the next rows, so those do not count as neighbours.
    along = _largest(run, 1, (-half - 2, half + 2))
    aside = _largest(run, 2, tuple(shift for shift in range(-REACH[1], REACH[1] + 1) if shift))
    # Rounding error is no neighbourhood to stand out from.
    neighbours = torch.maximum(along, aside).clamp(min=1e-9 * power.amax((1, 2), keepdim=True))
    near_echo = (abs(np.arange(n_rows) - n_rows // 2) <= ECHO_ROWS)[:, None] & (abs(column_offsets) <= ECHO_COLUMNS)
    return (power * ((power > SPIKE_RATIO * neighbours) & beside(~near_echo, power))).sum((1, 2))


def _largest(values: Tensor, axis: int, shifts: range | tuple[int, ...]) -> Tensor:
    """Of the values at these distances along an axis. Past the ends there are zeros."""
    reach = max(shifts)
    padded = pad(values, (0, 0) * (2 - axis) + (reach, reach))
    return reduce(torch.maximum, (padded.narrow(axis, reach + shift, values.shape[axis]) for shift in shifts))
