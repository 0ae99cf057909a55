"""Centred, orthonormal Fourier transforms over the last two axes, as fastMRI defines them."""

import numpy as np
from scipy import fft

from napari_uqrecon.io.arrays import Complexes, Floats

AXES = (-2, -1)


def to_kspace(image: Complexes) -> Complexes:
    return fft.fftshift(fft.fft2(fft.ifftshift(image, AXES), norm="ortho"), AXES)


def to_image(kspace: Complexes) -> Complexes:
    return fft.fftshift(fft.ifft2(fft.ifftshift(kspace, AXES), norm="ortho"), AXES)


def coil_power(coils: Complexes) -> Floats:
    """Squared magnitude of (coil, row, column), summed over the coils."""
    parts = np.ascontiguousarray(coils, np.complex64).view(np.float32)
    squares = np.einsum("crx,crx->rx", parts, parts)
    return squares[:, 0::2] + squares[:, 1::2]


def cropped_positions(length: int, kept: int) -> np.ndarray:
    """Where an unshifted inverse transform leaves the `kept` central pixels.

    The shift before the transform changes only the phase, so magnitude images need neither shift.
    """
    return (np.arange(kept) + (length - kept) // 2 - length // 2) % length
