"""The fully sampled image that a reconstruction is scored against."""

from collections.abc import Callable

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.zero_filled import fully_sampled_image, zero_filled_image

TARGET_TOLERANCE = 0.01  # relative error
# Against the zero-filled image, where that is all there is. Unlikeness is 1 less the correlation.
MOST_UNLIKENESS, CLEARLY_CLOSER, SCALE_TOLERANCE = 0.6, 0.95, 1.08


def reference_reader(volume: Volume) -> Callable[[int], Floats] | None:
    """Gives a slice's (row, column) reference. None if the scan has none.

    A home-made target may be scaled, flipped or of another scan, so it serves only if it matches the k-space.
    """
    if volume.sampling is not None:
        return volume.read_target if volume.target_name and not target_fault(volume) else None

    def computed(index: int) -> Floats:
        return fully_sampled_image(volume.read_kspace(index), volume.image_shape)

    def matches(index: int) -> bool:
        expected = computed(index).astype(np.float64)
        return bool(np.linalg.norm(volume.read_target(index) - expected) <= TARGET_TOLERANCE * np.linalg.norm(expected))

    # It saves a transform. The middle slice alone would not show slices in the wrong order.
    checked = {volume.n_slices // 2, volume.n_slices // 4}
    return volume.read_target if volume.target_name and all(map(matches, checked)) else computed


def read_reference(volume: Volume) -> Floats | None:
    """(slice, row, column)."""
    if (read := reference_reader(volume)) is None:
        return None
    reference = np.empty((volume.n_slices, *volume.image_shape), np.float32)
    for index in range(volume.n_slices):
        reference[index] = read(index)
    return reference


def target_fault(volume: Volume) -> str | None:
    """Why an undersampled scan's stored target cannot be the image of its k-space."""
    if volume.sampling is None or volume.target_name is None:
        return None
    indices = sorted({volume.n_slices * n // 4 for n in (1, 2, 3)})
    kspaces, sampling = list(map(volume.read_kspace, indices)), volume.sampling

    def zero_filled(weights: Floats | float) -> Floats:
        images = [zero_filled_image(kspace * weights, sampling, volume.image_shape) for kspace in kspaces]
        return np.stack(images, dtype=np.float64)

    images, target = zero_filled(1), np.stack(list(map(volume.read_target, indices)), dtype=np.float64)
    if not np.ptp(images):
        return None
    others = {
        "is flipped top to bottom": target[:, ::-1],
        "is flipped left to right": target[:, :, ::-1],
        "is turned upside down": target[:, ::-1, ::-1],
        "has its slices in the reverse order": np.stack([volume.read_target(volume.n_slices - 1 - i) for i in indices]),
    } | ({"is transposed": target.swapaxes(1, 2)} if len(set(volume.image_shape)) == 1 else {})
    unlike = {fault: _unlikeness(images, other) for fault, other in others.items()}
    fault, as_stored = min(unlike, key=unlike.__getitem__), _unlikeness(images, target)
    if unlike[fault] < min(CLEARLY_CLOSER * as_stored, MOST_UNLIKENESS):
        return f"its {volume.target_name} {fault}"
    if as_stored > MOST_UNLIKENESS:
        return f"its {volume.target_name} is not an image of its k-space"
    # By Parseval, the full image has the measured power and that of the lines in between.
    in_between = np.zeros(volume.grid_shape, np.float32)
    in_between[:, sampling.measured_columns] = sampling.unsampled_neighbours
    measured, missing = np.mean(images**2), np.mean(zero_filled(np.sqrt(in_between)) ** 2)
    ratio = np.sqrt(np.mean(target**2) / measured)
    if not 1 / SCALE_TOLERANCE < ratio < SCALE_TOLERANCE * np.sqrt(1 + 2 * missing / measured):
        return f"its {volume.target_name} is scaled by about {ratio:.2g} against its k-space"
    return None


def _unlikeness(first: Floats, second: Floats) -> float:
    return 1 - float(np.corrcoef(first.ravel(), second.ravel())[0, 1]) if np.ptp(second) else 1.0
