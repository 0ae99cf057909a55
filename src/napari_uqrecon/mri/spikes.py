"""Find spikes: single k-space samples that tower over their neighbours."""

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Floats

REACH = (12, 2)  # rows and measured lines on each side
ECHO_ROWS, ECHO_COLUMNS = 12, 4  # the true peak of k-space lies within this many of its middle
SPIKE_RATIO = 9.0  # of power, over the strongest neighbour


def spike_power(power: Floats, column_offsets: np.ndarray) -> float:
    """The summed power of the spikes in (row, measured line). Offsets count from the middle of k-space."""
    n_rows = len(power)
    # A spike may smear over the next rows, so those do not count as neighbours.
    run = ndimage.maximum_filter1d(power, REACH[0] - 1, axis=0, mode="constant")
    reach = REACH[0] // 2 + 2
    padded = np.pad(run, ((reach, reach), (0, 0)))
    along = np.maximum(padded[:n_rows], padded[-n_rows:])
    padded = np.pad(run, ((0, 0), (REACH[1], REACH[1])))
    beside = [padded[:, shift : shift + power.shape[1]] for shift in range(2 * REACH[1] + 1) if shift != REACH[1]]
    neighbours = np.maximum.reduce([along, *beside])

    near_echo = (abs(np.arange(n_rows) - n_rows // 2) <= ECHO_ROWS)[:, None] & (abs(column_offsets) <= ECHO_COLUMNS)
    # Rounding error is no neighbourhood to stand out from.
    ratio = np.where(near_echo, 0, power / np.maximum(neighbours, 1e-9 * power.max() + 1e-30))
    return float(power[ratio > SPIKE_RATIO].sum())
