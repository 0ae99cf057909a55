"""Array types, and the image conventions that every package shares."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_uqrecon.io.errors import UqreconError

type Floats = NDArray[np.floating]
type Complexes = NDArray[np.complexfloating]
type Flags = NDArray[np.bool_]

BRIGHT_PERCENTILE = 99.5


def as_array(values: Any, name: str) -> np.ndarray:
    """Numbers from NumPy, from torch on any device, or from nested lists."""
    try:
        if hasattr(values, "detach"):
            values = (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy(force=True)
        array = np.asarray(values)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype.kind not in "biufc" or not array.ndim:
        raise UqreconError(f"{name} must be an array of numbers, not {type(values).__name__}")
    return array


def centre_crop[Array: Any](array: Array, shape: Sequence[int]) -> Array:
    """fastMRI's crop of the last two axes."""
    top, left = (array.shape[-2] - shape[0]) // 2, (array.shape[-1] - shape[1]) // 2
    return array[..., top : top + shape[0], left : left + shape[1]]


def centred_inverse(kspace: Complexes, axis: int) -> Complexes:
    """The orthonormal inverse Fourier transform along one axis, with the origin in the middle of both sides."""
    return np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(kspace, axis), axis=axis, norm="ortho"), axis)


def bright_level(image: Floats) -> float:
    """The intensity of bright tissue, robust to hot pixels. 1 for an empty image."""
    return float(np.percentile(image, BRIGHT_PERCENTILE)) or float(image.max()) or 1.0


def display_bright(zero_filled_at: Callable[[int], Floats], n_slices: int) -> float:
    """Bright tissue, from three zero-filled slices, so that it is known early and the same for every method."""
    sampled = np.stack([zero_filled_at(index) for index in {n_slices * n // 4 for n in (1, 2, 3)}])
    if not sampled.any():
        sampled = next((image for image in map(zero_filled_at, range(n_slices)) if image.any()), sampled)
    return bright_level(sampled)
