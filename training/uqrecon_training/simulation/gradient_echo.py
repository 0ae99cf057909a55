"""What an uneven field does to a gradient-echo image, which a spin echo would refocus."""

import numpy as np
from scipy import fft

from napari_uqrecon.io.arrays import Complexes, Floats

MOST_CAVITIES = 3
CAVITY_SIZES = (0.04, 0.2)  # of the width
CAVITY_PHASES = (3.0, 22.0)  # radians, at the longest echo time


def off_resonance(image: Floats, tissue: np.ndarray, shim: Floats, rng: np.random.Generator) -> Complexes:
    """A factor for a (row, column) image with bright tissue near 1. `shim` is a smooth field of about unit size."""
    echo_time, places = np.float32(rng.uniform(0.1, 1)), np.argwhere(tissue)
    y, x = (np.arange(n, dtype=np.float32) for n in image.shape)
    phase = np.float32(rng.uniform(0, 3)) * shim + np.float32(rng.uniform(0, 2) ** 2) * _own_field(image, tissue, rng)
    kept = np.ones_like(image)
    for _ in range(rng.integers(MOST_CAVITIES + 1) if len(places) else 0):
        # Air just outside the slice, as the sinuses and the ear canals are.
        row, column = places[rng.integers(len(places))].tolist()
        height, width = (rng.uniform(*CAVITY_SIZES) * len(x) * rng.uniform(0.7, 1.4, 2)).tolist()
        nearness = (1 + ((y[:, None] - row) / height) ** 2 + ((x - column) / width) ** 2) ** np.float32(-1.5)
        phase += np.float32(rng.uniform(*CAVITY_PHASES) * rng.choice([-1, 1])) * nearness
        kept *= np.exp(-((np.float32(rng.uniform(0, 1.2) ** 3) * echo_time * nearness) ** 2))  # across the slice
    phase *= echo_time
    # Scanners shim away the mean gradient, which would move the whole echo.
    for axis, positions in enumerate((y[:, None], x)):
        phase -= np.float32(np.average(np.gradient(phase, axis=axis), weights=image**2 + 1e-9)) * positions
    factor = kept * (np.cos(phase) + 1j * np.sin(phase))
    if rng.random() < 0.5:  # fat is out of phase with water, and they cancel where they share a pixel
        fat = np.clip((image - np.float32(rng.uniform(0.45, 0.8))) * np.float32(rng.uniform(4, 12)), 0, 1)
        factor *= 1 + fat * np.complex64(np.exp(2j * np.pi * rng.random()) - 1)
    return factor


def _own_field(image: Floats, tissue: np.ndarray, rng: np.random.Generator) -> Floats:
    """From the body's own susceptibility, with the magnet's axis at some angle in the slice."""
    susceptibility = tissue + np.float32(rng.normal(0, 0.3)) * image
    down, across = fft.fftfreq(image.shape[0])[:, None], fft.rfftfreq(image.shape[1])
    dipole = np.cos(2 * np.arctan2(down, across) + rng.uniform(0, 2 * np.pi)) * np.exp(-20 * (down**2 + across**2))
    return fft.irfft2(fft.rfft2(susceptibility) * dipole.astype(np.float32), image.shape)
