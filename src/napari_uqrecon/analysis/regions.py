"""Suspect regions: where the expected error peaks inside tissue, ranked in 3-D."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.trust.tissue import Tissue

RIM_SHARE = 0.2  # of the distance from the skin to the deepest point; about scalp and skull in a head
PEAK_PERCENTILE = 98.5
LEAST_PIXELS = 6
MOST_REGIONS = 20


@dataclass(frozen=True)
class Region:
    """The peak's position is in the stored orientation, and errors are shares of bright tissue."""

    index: int  # slice
    row: int
    column: int
    diameter: float  # pixels, in the peak's slice
    n_slices: int
    peak_error: float


def interior_of(image: Floats, tissue: Tissue) -> Flags:
    """The body in a (row, column) image, without its rim. Dark structures inside it count."""
    inside = tissue.in_slice(ndimage.uniform_filter(image, 3))[::2, ::2]
    body = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(inside, 2, "edge"), iterations=2))
    depth = ndimage.distance_transform_edt(np.pad(body[2:-2, 2:-2], 1))[1:-1, 1:-1]
    interior = depth > RIM_SHARE * depth.max()
    return interior.repeat(2, 0).repeat(2, 1)[: image.shape[0], : image.shape[1]]


def suspect_regions(reconstruction: Floats, expected_error: Floats, bright: float) -> list[Region]:
    """Worst first. They are the worst of this volume, however small its errors are."""
    tissue = Tissue.of(reconstruction, bright=bright)
    interior = np.stack([interior_of(image, tissue) for image in reconstruction])
    error = ndimage.uniform_filter(expected_error / np.float32(bright), (1, 3, 3)) * interior
    if not error.any():
        return []
    floor = np.percentile(error[interior], PEAK_PERCENTILE)
    labels, _ = ndimage.label(error >= floor)
    scored = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        inside = labels[box] == label
        if inside.sum() >= LEAST_PIXELS:
            values = error[box] * inside
            peak = np.unravel_index(values.argmax(), values.shape)
            index, row, column = (int(axis.start + at) for axis, at in zip(box, peak, strict=True))
            diameter = float(2 * np.sqrt(inside[peak[0]].sum() / np.pi))
            region = Region(index, row, column, diameter, len(inside), float(values.max()))
            scored.append((float((values[inside] - floor).sum()), region))
    return [region for _, region in sorted(scored, key=lambda pair: -pair[0])[:MOST_REGIONS]]
