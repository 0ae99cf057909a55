"""Add lesions or fresh noise to a slice's k-space, as if it had been measured so."""

from functools import cached_property

import numpy as np
import torch

from napari_uqrecon.io.arrays import Complexes, Flags, Floats, bright_level, centre_crop
from napari_uqrecon.io.contrast import LESION_DIAMETER
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import coil_power, to_image, to_kspace
from napari_uqrecon.mri.noise import coil_covariance

# Aliasing runs along the rows, so each lesion has its rows to itself, and lies aside from the one above.
LANE_HEIGHT, LEAST_GAP = 9, 20  # pixels


class Planter:
    def __init__(self, kspace: Complexes, sampling: Sampling, acquired: Flags) -> None:
        """`kspace` is (coil, row, column), and `acquired` is false in its zero padding."""
        self._kspace, self._sampling, self._acquired = kspace, sampling, acquired.copy()
        self._acquired[sampling.measured_columns[0] : sampling.measured_columns[-1] + 1] = True

    def plant(self, lesions: Floats) -> tuple[Complexes, Floats]:
        """The k-space with this (row, column) change to its image, and what a perfect reconstruction shows of it.

        Zero padding blurs a lesion in the fully sampled image too, which is no fault of the model.
        """
        wanted = np.zeros(self._kspace.shape[1:], np.complex64)
        centre_crop(wanted, lesions.shape)[:] = lesions
        shown = centre_crop(to_image(to_kspace(wanted) * self._acquired).real, lesions.shape)
        return self._kspace + to_kspace(self._coil_weights * wanted).astype(np.complex64), shown

    @cached_property
    def _coil_weights(self) -> Complexes:
        """Each coil's share of the tissue's signal, with its phase, from the sampled centre."""
        sampling, centre = self._sampling.by_columns, np.where(self._sampling.measured, self._kspace, 0)
        widths = (max(sampling.centre_lines, 2 if sampling.is_2d else 32), sampling.centre_lines)
        for axis, width in enumerate(widths[::-1] if sampling.is_transposed else widths, start=1):
            offsets = (np.arange(centre.shape[axis]) - centre.shape[axis] // 2) / (width / 2 + 0.5)
            window = np.cos(np.pi / 2 * offsets.clip(-1, 1)).astype(np.float32)
            centre = centre * np.expand_dims(window, 2 - axis)
        coils = to_image((centre / (np.abs(centre).max() or 1)).astype(np.complex64))
        return coils / (np.sqrt(coil_power(coils)) + 1e-12)


def disc(down: np.ndarray, across: np.ndarray, diameter: float) -> Floats:
    """1 inside, with a soft edge, at these offsets from its centre."""
    return np.clip(diameter / 2 + 0.5 - np.hypot(down, across), 0, 1)


def scattered(image: Floats, rng: np.random.Generator, varied: bool) -> Floats:
    """Lesions of height 1 and about LESION_DIAMETER, mostly where the (row, column) `image` is bright.

    `varied` ones are ovals at any angle.
    """
    lesions, reach, last = np.zeros(image.shape, np.float32), LANE_HEIGHT // 2, -LEAST_GAP
    (down, across), bright = np.mgrid[-reach : reach + 1, -reach : reach + 1], bright_level(image)
    columns = np.arange(reach, image.shape[1] - reach)
    for row in range(reach + rng.integers(min(LANE_HEIGHT, len(image) - 2 * reach)), len(image) - reach, LANE_HEIGHT):
        odds = np.clip(4.0 * image[row, columns] / bright, 0.1, 1) ** 2 * np.where(
            abs(columns - last) < LEAST_GAP, 1e-6, 1
        )
        last, (stretch, size) = (
            rng.choice(columns, p=odds / odds.sum()),
            np.exp(rng.uniform(-1, 1, 2) * (0.25, 0.12) * varied),
        )
        turned = (down + 1j * across) * np.exp(2j * np.pi * rng.random())
        place = np.s_[row - reach : row + reach + 1, last - reach : last + reach + 1]
        lesions[place] += disc(turned.real * stretch, turned.imag / stretch, LESION_DIAMETER * size)
    return lesions


def noise_like(kspace: Complexes, rng: np.random.Generator) -> Complexes:
    """New noise for fully sampled (coil, row, column) k-space, with the covariance of its farthest samples."""
    held = kspace.any(axis=0)
    peak = np.abs(kspace).max() or np.float32(1)
    covariance = coil_covariance(torch.from_numpy(kspace / peak)[None], np.linspace(-0.5, 0.5, held.shape[1]))
    powers, vectors = np.linalg.eigh(covariance[0].numpy())
    white = rng.standard_normal((len(kspace), held.size, 2), np.float32).view(np.complex64)[..., 0]
    mixing = (peak * vectors * np.sqrt(np.maximum(powers, 0) / 2)).astype(np.complex64)
    return (mixing @ white).reshape(kspace.shape) * held
