"""One slice's measurements and coil maps, in the form that an unrolled network solves with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_maps import CoilMaps, estimate_maps
from napari_uqrecon.mri.fourier import coil_power

MOST_CENTRE_ROWS = 28  # over the kept rows' field of view
MOST_CENTRE_COLUMNS = 28


@dataclass(frozen=True)
class CoilData:
    """With a column mask, rows are independent, so the readout is transformed and cropped at once."""

    coil_images: Complexes  # (coil, row, column), zero-filled
    maps: CoilMaps
    dropped_power: Floats  # (row,) mean power in a pixel of the coils that compression left out


def coil_data(
    kspace: Complexes, sampling: Sampling, n_rows: int, most_coils: int, unit: float, noise_level: float
) -> CoilData:
    """`kspace` is (coil, row, column). It and `noise_level`, which is over all coils, are divided by `unit`."""
    n_coils, grid_rows, n_columns = kspace.shape
    columns = sampling.measured_columns
    lines = sampling.take_lines(kspace) * np.float32(1 / unit)
    n_rows = grid_rows if sampling.is_2d else n_rows
    top = (grid_rows - n_rows) // 2
    hybrid = _centred(fft.ifft, lines, axis=1)[:, top : top + n_rows]

    dropped_power = np.zeros(n_rows, np.float32)
    if n_coils > most_coils:
        samples = hybrid.reshape(n_coils, -1)
        rotation = linalg.eigh(samples @ samples.conj().T, check_finite=False)[1][:, ::-1].conj().T
        rotated = (rotation @ samples).reshape(hybrid.shape)
        hybrid = rotated[:most_coils]
        dropped_power = coil_power(rotated[most_coils:]).sum(axis=1) / n_columns

    centre_rows, centre_columns = _calibration_region(sampling, n_rows)
    centre = _centred(fft.fft, hybrid[..., np.searchsorted(columns, centre_columns)], axis=1)[:, centre_rows]
    row_positions, column_positions = ((np.arange(n) - n // 2) / n for n in (n_rows, n_columns))
    noise = noise_level / unit / np.sqrt(n_coils)
    grid = np.zeros((len(hybrid), n_rows, n_columns), np.complex64)
    grid[..., columns] = hybrid
    maps = estimate_maps(centre, noise, row_positions, column_positions)
    return CoilData(_centred(fft.ifft, grid, axis=2), maps, dropped_power)


def _centred(transform: Callable[..., Complexes], lines: Complexes, axis: int) -> Complexes:
    return fft.fftshift(transform(fft.ifftshift(lines, axis), axis=axis, norm="ortho"), axis)


def _calibration_region(sampling: Sampling, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the largest fully measured box that is centred on the origin of k-space."""
    n_columns = sampling.mask.shape[-1]
    measured = np.broadcast_to(sampling.measured, (n_rows, n_columns))

    def around(length: int, n: int) -> np.ndarray:
        return np.arange(n) + length // 2 - n // 2

    def box(n: int) -> tuple[np.ndarray, np.ndarray]:
        return around(n_rows, min(n_rows, n if sampling.is_2d else MOST_CENTRE_ROWS)), around(n_columns, n)

    sizes = range(min(MOST_CENTRE_COLUMNS, n_columns), 0, -1)
    return box(next((n for n in sizes if measured[np.ix_(*box(n))].all()), 1))
