"""From one slice of k-space to its zero-filled image, and to what is known of it without a reference."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import coil_power, cropped_positions
from napari_uqrecon.mri.spikes import spike_power

NOISE_SHARE_OF_KSPACE = 0.05
DENSITY_WINDOW = 7


@dataclass(frozen=True)
class ZeroFilled:
    """Intensities are in the file's units."""

    image: Floats  # (row, column)
    noise_level: float  # root mean square over all coils, from the edge of k-space
    missing_level: Floats  # (row,) root mean square of the unsampled signal, from its sampled neighbours
    spike_level: float  # root mean square that spikes in k-space add to the image


def zero_fill(kspace: Complexes, sampling: Sampling, shape: tuple[int, int]) -> ZeroFilled:
    """Root-sum-of-squares image of the measured part of (coil, row, column), cropped to `shape`."""
    return zero_fill_lines(sampling.take_lines(kspace), sampling, shape)


def zero_fill_lines(lines: Complexes, sampling: Sampling, shape: tuple[int, int]) -> ZeroFilled:
    """From (coil, row, measured column)."""
    n_rows, n_columns, columns = lines.shape[1], sampling.mask.shape[-1], sampling.measured_columns
    lines, peak = _normalised(lines)
    power = coil_power(lines)
    hybrid = _along_readout(lines, shape[0])
    image = _along_phase(hybrid, columns, n_columns, shape[1])

    if sampling.is_2d:
        density = ndimage.uniform_filter(sampling.measured.astype(np.float32), DENSITY_WINDOW)[:, columns]
        unsampled = np.maximum(1 / np.maximum(density, DENSITY_WINDOW**-2) - 1, 0)
        missing_power = np.full(shape[0], (power * unsampled).sum() / n_rows)
    else:
        spacing = np.gradient(columns) if len(columns) > 1 else np.ones(1)
        # A line also stands for its mirror image, where that is wanted and past the last measured one.
        mirrors = np.minimum(n_columns // 2 * 2 - columns, n_columns - 1)
        is_alone = ~sampling.known[mirrors] & ((mirrors < columns[0]) | (mirrors > columns[-1]))
        unsampled = spacing * (1 + is_alone) - 1
        missing_power = (coil_power(hybrid) * unsampled).sum(axis=1)
    return ZeroFilled(
        image=image * np.float32(peak),
        noise_level=peak * _edge_level(power, columns / n_columns - 0.5),
        missing_level=(peak * np.sqrt(missing_power / n_columns)).astype(np.float32),
        spike_level=peak * (spike_power(power, columns - n_columns // 2) / (n_rows * n_columns)) ** 0.5,
    )


def fully_sampled_image(kspace: Complexes, shape: tuple[int, int]) -> Floats:
    (lines, peak), n_columns = _normalised(np.ascontiguousarray(kspace, np.complex64)), kspace.shape[2]
    return _along_phase(_along_readout(lines, shape[0]), slice(None), n_columns, shape[1]) * np.float32(peak)


def _normalised(lines: Complexes) -> tuple[Complexes, float]:
    """A copy over its peak, and the peak. Squares of extreme samples would leave float32's range."""
    parts = lines.view(np.float32)
    peak = float(max(parts.max(), -parts.min())) or 1.0
    return lines * np.float32(1 / peak), peak


def _along_readout(lines: Complexes, n_kept: int) -> Complexes:
    hybrid = fft.ifft(lines, axis=1, norm="ortho", overwrite_x=True)
    return hybrid.take(cropped_positions(lines.shape[1], n_kept), axis=1)


def _along_phase(hybrid: Complexes, columns: np.ndarray | slice, n_columns: int, n_kept: int) -> Floats:
    power = np.zeros((hybrid.shape[1], n_columns), np.float32)
    grid = np.zeros((1, *power.shape), np.complex64)
    for coil in hybrid:  # one coil at a time stays in the cache
        grid[0][:, columns] = coil
        power += coil_power(fft.ifft(grid, norm="ortho"))
    return np.sqrt(power.take(cropped_positions(n_columns, n_kept), axis=1))


def _edge_level(power: Floats, column_frequencies: Floats) -> float:
    """The level of the measured points farthest from the centre, where noise outweighs anatomy."""
    held = power > 0
    if not held.any():
        return 0.0
    radius = (np.linspace(-0.5, 0.5, len(power))[:, None] ** 2 + column_frequencies**2)[held]
    return float(np.sqrt(power[held][radius >= np.quantile(radius, 1 - NOISE_SHARE_OF_KSPACE)].mean()))
