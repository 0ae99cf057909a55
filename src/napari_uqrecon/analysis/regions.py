"""Suspect regions: where structure inside tissue may be false or lost, ranked in 3-D."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import LESION_CONTRAST, LESION_DIAMETER, REACHES, noise_gain
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.trust.tissue import Tissue

RIM_SHARE = 0.2  # of the distance from the skin to the deepest point; about scalp and skull in a head
PEAK_PERCENTILE = 98.5
LEAST_PIXELS = 6
MOST_REGIONS = 20
LEAST_DOUBT = LESION_CONTRAST / 2  # of bright tissue; where less is in doubt, nothing is listed
DOUBT_DEVIATIONS, LEAST_SURVIVAL = 1.645, 0.25


@dataclass(frozen=True)
class Region:
    """The peak's position is in the stored orientation, and its doubt is a share of bright tissue."""

    index: int  # slice
    row: int
    column: int
    diameter: float  # pixels, in the peak's slice
    n_slices: int
    peak_doubt: float


def interior_of(image: Floats, tissue: Tissue) -> Flags:
    """The body in a (row, column) image, without its rim. Dark structures inside it count."""
    inside = tissue.in_slice(ndimage.uniform_filter(image, 3))[::2, ::2]
    body = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(inside, 2, "edge"), iterations=2))
    depth = ndimage.distance_transform_edt(np.pad(body[2:-2, 2:-2], 1))[1:-1, 1:-1]
    interior = depth > RIM_SHARE * depth.max()
    return interior.repeat(2, 0).repeat(2, 1)[: image.shape[0], : image.shape[1]]


def suspect_regions(prediction: Prediction, bright: float) -> list[Region]:
    """Worst first. Without the answers, they are the worst of the expected error, however small that is."""
    if prediction.survival is None:
        return regions_in(prediction.reconstruction, prediction.expected_error, bright)
    return regions_in(prediction.reconstruction, structure_doubt(prediction), bright, LEAST_DOUBT)


def structure_doubt(prediction: Prediction) -> Floats:
    """The true contrast of a small spot that could be lost or made up at each place, for reasons other than noise."""
    level, reach = prediction.provenance.interval_level, prediction.arrays[REACHES[LESION_DIAMETER]]
    deviation = reach / np.float32(NormalDist().inv_cdf((1 + level) / 2))
    noise = 0 if prediction.noise_variance is None else prediction.noise_variance * noise_gain(LESION_DIAMETER) ** 2
    return (
        DOUBT_DEVIATIONS
        * np.sqrt(np.maximum(deviation**2 - noise, 0))
        / np.maximum(prediction.survival, LEAST_SURVIVAL)
    )


def regions_in(reconstruction: Floats, doubt: Floats, bright: float, least: float = 0) -> list[Region]:
    """The peaks of `doubt` that exceed `least`, which is a share of bright tissue."""
    tissue = Tissue.of(reconstruction, bright=bright)
    interior = np.stack([interior_of(image, tissue) for image in reconstruction])
    error = ndimage.uniform_filter(doubt / np.float32(bright), (1, 3, 3)) * interior
    if not error.any():
        return []
    floor = max(float(np.percentile(error[interior], PEAK_PERCENTILE)), least)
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
