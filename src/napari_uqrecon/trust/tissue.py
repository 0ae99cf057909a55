"""Which pixels are tissue. Calibration, scores, regions and the fit check all ask here.

Tissue is above a tenth of the volume's bright level, in a neighbourhood that stands out from the noise of its air.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats, bright_level
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.reference import reference_reader

SHARE_OF_BRIGHT = 0.1
WINDOW = 5  # pixels
AIR_QUANTILE = 0.05
LEAST_SHARE = 0.02  # of a slice that counts as holding tissue
MOST_VOXELS = 2**24  # a larger volume is judged by slices that are spread over it
MOST_SURVEYED = 16  # slices
MANY_COILS = 32


@dataclass(frozen=True)
class Tissue:
    """Both levels are in the images' units."""

    bright: float
    air: float = 0.0  # the most that noise alone lifts a window's mean to

    @classmethod
    def of(cls, images: Floats, n_coils: int = MANY_COILS, bright: float | None = None) -> Self:
        """From a whole (slice, row, column) volume. Give the volume's `bright` with only a part of it."""
        images = images[:: math.ceil(images.size / MOST_VOXELS)]
        bright, means = bright or bright_level(images), window_means(images)
        if not (means > 0).any():
            return cls(bright)
        floor = float(np.quantile(means[means > 0], AIR_QUANTILE))
        darkest = _windows(images)[(means > 0) & (means <= floor)] / np.float32(bright)
        # Second differences along the readout hold the noise, and little of any anatomy.
        scatter = bright * math.sqrt(float(np.mean(np.diff(darkest, 2, axis=1) ** 2)) / 6)
        # Air's root-sum-of-squares lies about 2 sqrt(coils) deviations above 0. A field with no air lies far higher.
        is_air = floor < max(3 * math.sqrt(n_coils) * scatter, 0.25 * bright)
        return cls(bright, is_air * (floor + max(1.8 * scatter, 0.25 * floor)))

    @property
    def least(self) -> float:
        """What a window of even tissue must exceed."""
        return max(SHARE_OF_BRIGHT * self.bright, self.air)

    def in_slice(self, image: Floats) -> Flags:
        return (image > SHARE_OF_BRIGHT * self.bright) & (ndimage.uniform_filter(image, WINDOW) > self.air)


def window_means(images: Floats) -> Floats:
    """(slice, window's row, window's column)."""
    return np.einsum("srcyx->src", _windows(images)) / WINDOW**2


def body_level(image: Floats) -> float:
    """A (row, column) slice holds tissue if this exceeds its volume's `Tissue.least`."""
    return float(np.quantile(window_means(image[None]), 1 - LEAST_SHARE))


@lru_cache(maxsize=1024)
def survey(volume: Volume) -> tuple[Tissue, list[int]]:
    """A fully sampled scan's tissue, and slices that hold some."""
    read, indices = reference_reader(volume), spread(range(volume.n_slices), MOST_SURVEYED)
    assert read is not None
    images = np.stack([read(index) for index in indices])
    tissue = Tissue.of(images, volume.n_coils)
    return tissue, [index for index, image in zip(indices, images, strict=True) if body_level(image) > tissue.least]


def spread(indices: range | list[int], most: int) -> list[int]:
    return sorted({indices[int((place + 0.5) * len(indices) / most)] for place in range(most if indices else 0)})


def _windows(images: Floats) -> Floats:
    n_rows, n_columns = (side // WINDOW for side in images.shape[1:])
    tiled = images[:, : n_rows * WINDOW, : n_columns * WINDOW]
    return tiled.reshape(len(images), n_rows, WINDOW, n_columns, WINDOW).swapaxes(2, 3)
