"""Array types, and the image conventions that every package shares."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Complexes = NDArray[np.complexfloating]
Flags = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)

BRIGHT_PERCENTILE = 99.5
TISSUE_SHARE_OF_BRIGHT = 0.1


def centre_crop(array: NDArray[Scalar], shape: tuple[int, int]) -> NDArray[Scalar]:
    """fastMRI's crop of the last two axes."""
    top, left = (array.shape[-2] - shape[0]) // 2, (array.shape[-1] - shape[1]) // 2
    return array[..., top : top + shape[0], left : left + shape[1]]


def bright_level(image: Floats) -> float:
    """The intensity of bright tissue, robust to hot pixels. 1 for an empty image."""
    return float(np.percentile(image, BRIGHT_PERCENTILE)) or float(image.max()) or 1.0


def tissue_of(reference: Floats) -> Flags:
    return reference > TISSUE_SHARE_OF_BRIGHT * bright_level(reference)
