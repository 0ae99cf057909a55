"""The fully sampled image that a reconstruction is scored against."""

from collections.abc import Callable

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.zero_filled import fully_sampled_image

TARGET_TOLERANCE = 0.01  # relative error


def reference_reader(volume: Volume) -> Callable[[int], Floats] | None:
    """Gives a slice's (row, column) reference. None if the scan has none.

    The stored target saves a transform, but a home-made one may be scaled or flipped. So it serves a
    fully sampled scan only if it matches the k-space.
    """
    if volume.sampling is not None:
        return volume.read_target if volume.target_name else None

    def computed(index: int) -> Floats:
        return fully_sampled_image(volume.read_kspace(index), volume.image_shape)

    if volume.target_name:
        middle = volume.n_slices // 2
        expected = computed(middle).astype(np.float64)
        if np.linalg.norm(volume.read_target(middle) - expected) < TARGET_TOLERANCE * np.linalg.norm(expected):
            return volume.read_target
    return computed


def read_reference(volume: Volume) -> Floats | None:
    """(slice, row, column)."""
    read = reference_reader(volume)
    return np.stack([read(index) for index in range(volume.n_slices)]) if read else None
