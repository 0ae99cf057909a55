"""From one slice of k-space to its zero-filled image, and to what is known of it without a reference."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import coil_power, cropped_positions

NOISE_SHARE_OF_KSPACE = 0.05
DENSITY_WINDOW = 7


@dataclass(frozen=True)
class ZeroFilled:
    """Intensities are in the file's units."""

    image: Floats  # (row, column)
    noise_level: float  # root mean square over all coils, from the edge of k-space
    missing_level: Floats  # (row,) root mean square of the unsampled signal, from its sampled neighbours
    n_coils: int
    sampling: Sampling


def zero_fill(kspace: Complexes, sampling: Sampling, shape: tuple[int, int]) -> ZeroFilled:
    """Root-sum-of-squares image of the measured part of (coil, row, column), cropped to `shape`."""
    n_coils, n_rows, n_columns = kspace.shape
    columns = np.flatnonzero(np.atleast_2d(sampling.measured).any(axis=0))
    lines = kspace.take(columns, axis=2)
    if sampling.is_2d:
        lines = np.where(sampling.measured[:, columns], lines, 0)
    # Squares of very small or large samples would leave float32's range.
    peak = float(np.abs(lines.view(np.float32)).max()) or 1.0
    lines *= np.float32(1 / peak)
    power = coil_power(lines)

    hybrid = fft.ifft(lines, axis=1, norm="ortho", overwrite_x=True)
    hybrid = hybrid.take(cropped_positions(n_rows, shape[0]), axis=1)
    image_power = np.zeros((shape[0], n_columns), np.float32)
    grid = np.zeros((1, shape[0], n_columns), np.complex64)
    for coil in hybrid:  # one coil at a time stays in the cache
        grid[0][:, columns] = coil
        image_power += coil_power(fft.ifft(grid, norm="ortho"))
    image = np.sqrt(image_power.take(cropped_positions(n_columns, shape[1]), axis=1))

    if sampling.is_2d:
        density = ndimage.uniform_filter(sampling.measured.astype(np.float32), DENSITY_WINDOW)[:, columns]
        unsampled = np.maximum(1 / np.maximum(density, DENSITY_WINDOW**-2) - 1, 0)
        missing_power = np.full(shape[0], (power * unsampled).sum() / n_rows)
    else:
        unsampled = np.gradient(columns) - 1 if len(columns) > 1 else np.zeros(1)
        missing_power = (coil_power(hybrid) * unsampled).sum(axis=1)
    return ZeroFilled(
        image=image * np.float32(peak),
        noise_level=peak * _edge_level(power, columns / n_columns - 0.5),
        missing_level=(peak * np.sqrt(missing_power / n_columns)).astype(np.float32),
        n_coils=n_coils,
        sampling=sampling,
    )


def fully_sampled_image(kspace: Complexes, shape: tuple[int, int]) -> Floats:
    everything = np.ones(kspace.shape[-1], bool)
    return zero_fill(kspace, Sampling(everything, everything), shape).image


def _edge_level(power: Floats, column_frequencies: Floats) -> float:
    """The level of the measured points farthest from the centre, where noise outweighs anatomy."""
    held = power > 0
    if not held.any():
        return 0.0
    radius = (np.linspace(-0.5, 0.5, len(power))[:, None] ** 2 + column_frequencies**2)[held]
    return float(np.sqrt(power[held][radius >= np.quantile(radius, 1 - NOISE_SHARE_OF_KSPACE)].mean()))
