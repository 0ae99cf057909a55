"""Fewer, virtual coils for one slice, and their maps.

A hybrid is (coil, row, measured column): k-space that has been transformed along the readout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_maps import TINY, estimate_maps
from napari_uqrecon.mri.fourier import coil_power

MOST_CENTRE_ROWS = 64  # over the kept rows' field of view
MOST_CENTRE_COLUMNS = 28
ROW_MARGIN = 0.1  # of the rows, at each end
MAP_STRIDE = 4  # columns


class CoilLimits(NamedTuple):
    coils: int  # more are compressed to this many
    row_coils: int | None  # and then each row to this many
    least_wrapped: float  # the share of the signal that must wrap for a second set of maps


class VirtualCoils(NamedTuple):
    """Named as in a measurement."""

    compression: Complexes  # (virtual coil, row, coil)
    restoring: Complexes  # (virtual coil, row, virtual coil), back to the real coils' root-sum-of-squares
    maps: Complexes
    eigenvalues: Floats


def along_readout(lines: Complexes, n_rows: int) -> Complexes:
    top = (lines.shape[1] - n_rows) // 2
    return _centred(fft.ifft, lines, axis=1)[:, top : top + n_rows]


def fit_coils(
    hybrid: Complexes, whitening: Complexes | None, sampling: Sampling, noise: float, limits: CoilLimits
) -> VirtualCoils:
    """`whitening` is (coil, coil), and `noise` is what it leaves over all coils."""
    n_coils, n_rows, _ = hybrid.shape
    weights, samples = np.eye(n_coils, dtype=np.complex64), hybrid.reshape(n_coils, -1)
    white = weights if whitening is None else whitening
    if n_coils > limits.coils:
        covariance = white @ (samples @ samples.conj().T) @ white.conj().T
        weights = linalg.eigh(covariance, check_finite=False)[1][:, : -limits.coils - 1 : -1].conj().T
    hybrid = (weights @ white @ samples).reshape(-1, *hybrid.shape[1:])
    maps, eigenvalues = _maps(hybrid, sampling, noise / n_coils**0.5, limits.least_wrapped)
    if limits.row_coils and len(hybrid) > limits.row_coils and not sampling.is_2d:
        # One row meets only a few of the coils' patterns. The data count too, so that what the maps missed is kept.
        maps = maps.transpose(0, 2, 1, 3)
        in_use = maps[..., ::MAP_STRIDE] * eigenvalues[:, :, None, ::MAP_STRIDE] ** 4
        patterns = _unit_covariance(np.concatenate(in_use, axis=2)) + _unit_covariance(hybrid.transpose(1, 0, 2))
        by_row = np.linalg.eigh(patterns)[1][..., : -limits.row_coils - 1 : -1].conj().transpose(0, 2, 1)
        weights, maps = by_row @ weights, np.ascontiguousarray((by_row @ maps).transpose(0, 2, 1, 3))
    restoring = np.linalg.qr(np.linalg.inv(white) @ weights.conj().swapaxes(-1, -2)).R
    by_rows = (np.broadcast_to(w, (n_rows, *w.shape[-2:])).transpose(1, 0, 2) for w in (weights @ white, restoring))
    return VirtualCoils(*by_rows, maps=maps, eigenvalues=eigenvalues)  # type: ignore[misc]


def virtual_images(
    hybrid: Complexes, weights: Complexes, restoring: Complexes, sampling: Sampling
) -> tuple[Complexes, Floats]:
    """Zero-filled (virtual coil, row, column) images, and each row's mean power in a pixel that they leave out."""
    kept = _mixed(weights, hybrid)
    grid = np.zeros((*kept.shape[:2], sampling.mask.shape[-1]), np.complex64)
    grid[..., sampling.measured_columns] = kept
    dropped = np.maximum((coil_power(hybrid) - coil_power(_mixed(restoring, kept))).sum(axis=1), 0) / grid.shape[2]
    return _centred(fft.ifft, grid, axis=2), dropped


def _mixed(weights: Complexes, coils: Complexes) -> Complexes:
    return (np.ascontiguousarray(weights.transpose(1, 0, 2)) @ coils.transpose(1, 0, 2)).transpose(1, 0, 2)


def _maps(hybrid: Complexes, sampling: Sampling, coil_noise: float, least_wrapped: float) -> tuple[Complexes, Floats]:
    n_rows, n_columns = hybrid.shape[1], sampling.mask.shape[-1]
    # The maps are periodic. Without a margin, anatomy at both ends of the readout would pass for wrapped.
    margin = 0 if sampling.is_2d else round(ROW_MARGIN * n_rows)
    period = n_rows + 2 * margin
    centre_rows, centre_columns = _calibration_region(sampling, period)
    centre = hybrid[..., np.searchsorted(sampling.measured_columns, centre_columns)]
    centre = _centred(fft.fft, np.pad(centre, ((0, 0), (margin, margin), (0, 0))), axis=1)[:, centre_rows]
    row_positions = (np.arange(n_rows) - n_rows // 2) / period
    column_positions = (np.arange(n_columns) - n_columns // 2) / n_columns
    noise = coil_noise * np.sqrt(n_rows / period)
    return estimate_maps(centre, noise, row_positions, column_positions, least_wrapped)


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
