"""Suspect regions: where structure inside tissue may be false or lost, ranked in 3-D."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_uqrecon.analysis.shown_maps import body_of, made_up
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import LESION_CONTRAST
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.trust.tissue import Tissue

RIM_SHARE = 0.2  # of the distance from the skin to the deepest point; about scalp and skull in a head
PEAK_PERCENTILE = 98.5
LEAST_PIXELS = 6
MOST_REGIONS = 20
LEAST_DOUBT = LESION_CONTRAST / 2  # of bright tissue; where less is in doubt, nothing is listed
LEAST_CONTRADICTION = 0.02
LEAST_SURVIVAL = 0.25


@dataclass(frozen=True)
class Region:
    """The peak's position is in the stored orientation, and its doubt is a share of bright tissue."""

    index: int  # slice
    row: int
    column: int
    diameter: float  # pixels, in the peak's slice
    n_slices: int
    peak_doubt: float
    measure: str = ""

    def __str__(self) -> str:
        return f"{self.measure} {100 * self.peak_doubt:.0f} %"


def interior_of(image: Floats, tissue: Tissue) -> Flags:
    """The body in a (row, column) image, without its rim."""
    depth = ndimage.distance_transform_edt(np.pad(body_of(image, tissue)[::2, ::2], 1))[1:-1, 1:-1]
    interior = depth > RIM_SHARE * depth.max()
    return interior.repeat(2, 0).repeat(2, 1)[: image.shape[0], : image.shape[1]]


def suspect_regions(prediction: Prediction, bright: float) -> list[Region]:
    """Worst first. Without the answers, they are the worst of the expected error, however small that is."""
    images = prediction.reconstruction
    if prediction.contradiction is not None:
        return regions_in(images, prediction.contradiction, bright, "contradicts the data by", LEAST_CONTRADICTION)
    if prediction.survival is None:
        return regions_in(images, prediction.expected_error, bright, "expected error of")
    return regions_in(images, structure_doubt(prediction), bright, "contrast in doubt by", LEAST_DOUBT)


def structure_doubt(prediction: Prediction) -> Floats:
    """The true contrast of a small spot that could be lost or made up at each place, for reasons other than noise."""
    return made_up(prediction.arrays, prediction.provenance.interval_level) / np.maximum(
        prediction.survival, LEAST_SURVIVAL
    )


def regions_in(
    reconstruction: Floats, doubt: Floats, bright: float, measure: str = "", least: float = 0
) -> list[Region]:
    """The peaks of `doubt` that exceed `least`, which is a share of bright tissue."""
    tissue = Tissue.of(reconstruction, bright=bright)
    interior = np.stack([interior_of(image, tissue) for image in reconstruction])
    error = ndimage.uniform_filter(doubt / np.float32(bright), (1, 3, 3)) * interior
    if not error.any():
        return []
    floor = max(float(np.percentile(error[interior], PEAK_PERCENTILE)), least)
    labels, _ = ndimage.label(error >= floor)
    regions = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        inside = labels[box] == label
        if inside.sum() >= LEAST_PIXELS:
            values = error[box] * inside
            peak = np.unravel_index(values.argmax(), values.shape)
            index, row, column = (int(axis.start + at) for axis, at in zip(box, peak, strict=True))
            diameter = float(2 * np.sqrt(inside[peak[0]].sum() / np.pi))
            regions.append(Region(index, row, column, diameter, len(inside), float(values.max()), measure))
    return sorted(regions, key=lambda region: -region.peak_doubt)[:MOST_REGIONS]
