"""A spot's contrast: the mean within `diameter / 2`, less the mean from there out to `diameter`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.errors import UqreconError

# The lesion that survival speaks of.
LESION_DIAMETER = 6  # pixels
LESION_CONTRAST = 0.2  # of bright tissue
DIAMETERS = (3, 6, 12, 24)  # pixels; a result holds the interval's reach for these
REACHES = {diameter: f"contrast_reach_{diameter}" for diameter in DIAMETERS}


@dataclass(frozen=True)
class Finding:
    """In the file's units. The bounds are for the fully sampled image's contrast, at the result's level."""

    contrast: float  # the reconstruction's
    lower: float
    upper: float


def finding_in(maps: Mapping[str, Floats], row: float, column: float, diameter: float) -> Finding:
    """From one slice's maps. Pixels past the image's edge do not count."""
    image = maps["reconstruction"]
    if not (0 <= row <= image.shape[0] - 1 and 0 <= column <= image.shape[1] - 1):
        raise UqreconError(f"row {row:g}, column {column:g} is not in the image of {image.shape[0]} x {image.shape[1]}")
    if not DIAMETERS[0] <= diameter <= DIAMETERS[-1]:
        raise UqreconError(f"the diameter must be from {DIAMETERS[0]} to {DIAMETERS[-1]} pixels, not {diameter:g}")
    rows, columns = (
        np.arange(max(int(at - diameter), 0), min(int(at + diameter) + 1, n))
        for at, n in zip((row, column), image.shape, strict=True)
    )
    disc, ring = _disc_and_ring(rows - row, columns - column, diameter)
    if not ring.any():
        raise UqreconError(f"a spot of {diameter:g} pixels leaves no surround in this image")
    patch = image[np.ix_(rows, columns)].astype(np.float64)
    own = maps.get("own_image", image)[np.ix_(rows, columns)].astype(np.float64)
    contrast, likeliest = (float(one[disc].mean() - one[ring].mean()) for one in (patch, own))
    # Between the stored diameters, the reach follows the number of pixels that are averaged.
    stored = [maps[name][round(row), round(column)] for name in REACHES.values()]
    reach = float(np.interp(-math.log(noise_gain(diameter)), [-math.log(noise_gain(d)) for d in DIAMETERS], stored))
    return Finding(contrast, likeliest - reach, likeliest + reach)


def contrast_map(image: Floats, diameter: float) -> Floats:
    """At every pixel of a (row, column) image."""
    from scipy.signal import fftconvolve  # slow to import

    disc, ring = (
        fftconvolve(image, part.astype(np.float32), "same") / count
        for part, count in zip(_kernels(diameter), _counts(image.shape, diameter), strict=True)
    )
    return disc - ring


def noise_gain(diameter: float) -> float:
    """The deviation of a contrast, in white noise of deviation 1."""
    return math.sqrt(sum(1 / int(part.sum()) for part in _kernels(diameter)))


def _disc_and_ring(down: np.ndarray, across: np.ndarray, diameter: float) -> tuple[Flags, Flags]:
    squared = down[:, None] ** 2 + across**2
    return squared <= diameter**2 / 4, (squared > diameter**2 / 4) & (squared <= diameter**2)


@lru_cache(maxsize=32)
def _kernels(diameter: float) -> tuple[Flags, Flags]:
    offsets = np.arange(-int(diameter), int(diameter) + 1)
    return _disc_and_ring(offsets, offsets, diameter)


@lru_cache(maxsize=16)
def _counts(shape: tuple[int, ...], diameter: float) -> list[Floats]:
    from scipy.signal import fftconvolve

    counts = (fftconvolve(np.ones(shape, np.float32), part.astype(np.float32), "same") for part in _kernels(diameter))
    return [np.maximum(count.round(), 1) for count in counts]
