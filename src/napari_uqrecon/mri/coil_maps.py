"""Coil sensitivities from the sampled centre, by ESPIRiT (Uecker et al. 2014), with two sets of maps.

The second set takes anatomy that wraps around the field of view.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from napari_uqrecon.io.arrays import Complexes, Floats

KERNEL_SHAPE = (6, 5)
SIGNAL_THRESHOLD = 0.006  # of the largest singular value
POWER_STEPS = 8
COARSE_STEP = 4  # pixels
WRAPPED_EIGENVALUE = 0.95
TINY = 1e-12


def estimate_maps(
    centre: Complexes, noise_level: float, rows: Floats, columns: Floats, least_wrapped: float = 0.0
) -> tuple[Complexes, Floats]:
    """Maps from (coil, row, column) central k-space, at positions given in fields of view from its middle.

    The maps are (set, coil, row, column), of unit norm over the coils. The (set, row, column) eigenvalues are near 1
    where the set holds signal. `noise_level` is the deviation of one sample of one coil. The first set carries
    the phase of the low-resolution image, so that the image under it is nearly real. The second is left out if it
    holds signal in less than `least_wrapped` of the image.
    """
    n_coils = len(centre)
    coarse = [np.linspace(axis[0], axis[-1], max(len(axis) // COARSE_STEP, 24)) for axis in (rows, columns)]
    windows = [np.hanning(n + 2)[1:-1] for n in centre.shape[1:]]
    low_resolution = _evaluated(centre * np.outer(*windows), *coarse)
    if n_coils == 1:
        sets, values = [_unit(low_resolution)], [np.ones(low_resolution.shape[1:], np.float32)]
    else:
        operator = _evaluated(_projection_kernels(centre, noise_level), *coarse)
        first, first_value = _leading_vector(operator, low_resolution)
        operator -= first_value * first[:, None] * first.conj()
        strongest = np.einsum("ccyx->cyx", operator).real.argmax(axis=0)
        second, second_value = _leading_vector(operator, np.take_along_axis(operator, strongest[None, None], 1)[:, 0])
        sets, values = [first, second], [first_value, second_value]
        if np.average(second_value > WRAPPED_EIGENVALUE, weights=_norm(low_resolution) + TINY) < least_wrapped:
            sets, values = sets[:1], values[:1]

    shape = (len(rows), len(columns))
    sensitivities = np.stack([_unit(_enlarged(maps, shape, align=index > 0)) for index, maps in enumerate(sets)])
    return sensitivities, _enlarged(np.stack(values), shape)


def _projection_kernels(centre: Complexes, noise_level: float) -> Complexes:
    """(coil, coil, row, column) k-space kernels of the projection on the patches' signal subspace."""
    n_coils = len(centre)
    kernel = tuple(min(most, (n + 1) // 2) for most, n in zip(KERNEL_SHAPE, centre.shape[1:], strict=True))
    patches = sliding_window_view(centre, kernel, axis=(1, 2)).transpose(0, 3, 4, 1, 2)
    patches = patches.reshape(n_coils * kernel[0] * kernel[1], -1)
    powers, vectors = linalg.eigh(patches @ patches.conj().T, driver="evd", check_finite=False)
    largest_of_noise = noise_level * np.sqrt(patches.shape).sum()
    threshold = np.clip(largest_of_noise**2, SIGNAL_THRESHOLD**2 * powers[-1], 0.01 * powers[-1])
    signal = vectors[:, powers > threshold]
    projection = (signal @ signal.conj().T).reshape(n_coils, *kernel, n_coils, *kernel)
    kernels = np.zeros((n_coils, n_coils, 2 * kernel[0] - 1, 2 * kernel[1] - 1), np.complex64)
    for row, column in np.ndindex(kernel):
        part = projection[:, row, column, :, ::-1, ::-1]
        kernels[..., row : row + kernel[0], column : column + kernel[1]] += part
    return kernels / (kernel[0] * kernel[1])


def _evaluated(coefficients: Complexes, rows: Floats, columns: Floats) -> Complexes:
    """The Fourier series with these centred coefficients, on a grid."""
    down, across = (
        np.exp(2j * np.pi * np.outer(positions, np.arange(n) - n // 2)).astype(np.complex64)
        for positions, n in zip((rows, columns), coefficients.shape[-2:], strict=True)
    )
    return down @ coefficients.astype(np.complex64) @ across.T


def _leading_vector(operator: Complexes, start: Complexes) -> tuple[Complexes, Floats]:
    vector = _unit(start)
    for _ in range(POWER_STEPS):
        product = operator[:, 0] * vector[0]
        for coil in range(1, len(vector)):
            product += operator[:, coil] * vector[coil]
        vector = _unit(product)
    return vector, _norm(product)


def _norm(vectors: Complexes) -> Floats:
    return np.sqrt((vectors.real**2 + vectors.imag**2).sum(axis=0))


def _unit(vectors: Complexes) -> Complexes:
    return vectors * (1 / (_norm(vectors) + np.float32(TINY)))


def _enlarged(maps: np.ndarray, shape: tuple[int, int], align: bool = False) -> np.ndarray:
    """Linear interpolation of (channel, row, column). `align` first gives neighbouring vectors one phase."""
    for axis in (2, 1):
        n = maps.shape[axis]
        if align:
            overlap = (maps.conj() * np.roll(maps, 1, axis)).sum(axis=0, keepdims=True)
            maps = maps * np.exp(1j * np.cumsum(np.angle(overlap), axis)).astype(np.complex64)
        distance = np.abs(np.linspace(0, n - 1, shape[axis - 1])[:, None] - np.arange(n))
        weights = np.maximum(1 - distance, 0).astype(np.float32)
        maps = maps @ weights.T if axis == 2 else (weights @ maps.view(np.float32)).view(maps.dtype)
    return maps
