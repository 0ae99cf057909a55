"""Plain images of k-space, which need no model and no torch."""

import numpy as np
from scipy import fft

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import coil_power, cropped_positions


def zero_filled_image(kspace: Complexes, sampling: Sampling, shape: tuple[int, int]) -> Floats:
    """Of the measured part of (coil, row, column)."""
    return _image(sampling.take_lines(kspace), sampling.measured_columns, kspace.shape[2], shape)


def fully_sampled_image(kspace: Complexes, shape: tuple[int, int]) -> Floats:
    return _image(np.ascontiguousarray(kspace, np.complex64), slice(None), kspace.shape[2], shape)


def _image(lines: Complexes, columns: np.ndarray | slice, n_columns: int, shape: tuple[int, int]) -> Floats:
    """The root-sum-of-squares of (coil, row, line), cropped to `shape`."""
    parts = lines.view(np.float32)
    peak = float(max(parts.max(), -parts.min())) or 1.0  # squares of extreme samples would leave float32's range
    hybrid = fft.ifft(lines * np.float32(1 / peak), axis=1, norm="ortho", overwrite_x=True)
    power = np.zeros((shape[0], n_columns), np.float32)
    grid = np.zeros((1, *power.shape), np.complex64)
    for coil in hybrid.take(cropped_positions(lines.shape[1], shape[0]), axis=1):  # one at a time stays in the cache
        grid[0][:, columns] = coil
        power += coil_power(fft.ifft(grid, norm="ortho"))
    return np.sqrt(power.take(cropped_positions(n_columns, shape[1]), axis=1)) * np.float32(peak)
