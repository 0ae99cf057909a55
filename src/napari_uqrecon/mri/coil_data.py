"""One slice's measurements and coil maps, in the form that an unrolled network solves with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_maps import TINY, CoilMaps, estimate_maps
from napari_uqrecon.mri.fourier import coil_power

MOST_CENTRE_ROWS = 64  # over the kept rows' field of view
MOST_CENTRE_COLUMNS = 28
ROW_MARGIN = 0.1  # of the rows, at each end
MAP_STRIDE = 4  # columns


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

    # The maps are periodic. Without a margin, anatomy at both ends of the readout would pass for wrapped.
    margin = 0 if sampling.is_2d else round(ROW_MARGIN * n_rows)
    period = n_rows + 2 * margin
    centre_rows, centre_columns = _calibration_region(sampling, period)
    centre = np.pad(hybrid[..., np.searchsorted(columns, centre_columns)], ((0, 0), (margin, margin), (0, 0)))
    centre = _centred(fft.fft, centre, axis=1)[:, centre_rows]
    row_positions = (np.arange(n_rows) - n_rows // 2) / period
    column_positions = (np.arange(n_columns) - n_columns // 2) / n_columns
    noise = noise_level / unit * np.sqrt(n_rows / period / n_coils)
    grid = np.zeros((len(hybrid), n_rows, n_columns), np.complex64)
    grid[..., columns] = hybrid
    maps = estimate_maps(centre, noise, row_positions, column_positions)
    return CoilData(_centred(fft.ifft, grid, axis=2), maps, dropped_power)


def compressed_by_row(data: CoilData, n_kept: int) -> CoilData:
    """One row meets only a few of the coils' patterns, so each gets its own virtual coils."""
    if len(data.coil_images) <= n_kept:
        return data
    images = data.coil_images.transpose(1, 0, 2)  # (row, coil, column)
    maps = data.maps.sensitivities.transpose(0, 2, 1, 3)
    in_use = maps[..., ::MAP_STRIDE] * data.maps.eigenvalues[:, :, None, ::MAP_STRIDE] ** 4
    # The data count too, so that signal which the maps have missed is kept.
    patterns = _unit_covariance(np.concatenate(in_use, axis=2)) + _unit_covariance(images)
    rotation = np.linalg.eigh(patterns)[1][..., : -n_kept - 1 : -1].conj().transpose(0, 2, 1)
    kept = np.ascontiguousarray((rotation @ images).transpose(1, 0, 2))
    dropped = np.maximum(coil_power(data.coil_images).mean(axis=1) - coil_power(kept).mean(axis=1), 0)
    sensitivities = np.ascontiguousarray((rotation @ maps).transpose(0, 2, 1, 3))
    return CoilData(kept, CoilMaps(sensitivities, data.maps.eigenvalues), data.dropped_power + dropped)


def _unit_covariance(vectors: Complexes) -> Complexes:
    """(row, coil, sample) in, (row, coil, coil) with a trace of 1 out."""
    covariance = vectors @ vectors.conj().transpose(0, 2, 1)
    return covariance / (np.einsum("rcc->r", covariance).real[:, None, None] + np.float32(TINY))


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
