"""A slice's maps as people read them, and the one that leads: where structure cannot be trusted."""

from collections.abc import Collection, Mapping
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import LESION_CONTRAST, LESION_DIAMETER, REACHES, contrast_map, noise_gain
from napari_uqrecon.io.map_kinds import percent_maps
from napari_uqrecon.trust.tissue import Tissue

DOUBT_DEVIATIONS = 1.645
SMOOTHING = 1.5  # pixels


def leading_map(held: Collection[str]) -> str:
    return "risk" if {"risk", REACHES[LESION_DIAMETER]} & set(held) else "expected_error"


def shown_maps(maps: Mapping[str, Floats], bright: float, level: float) -> dict[str, Floats]:
    """In per cent, from one slice's (row, column) maps. What speaks of lesions is 0 in the air."""
    shown = percent_maps(maps, bright)
    if leading_map(maps) == "risk":
        body = body_of(maps["reconstruction"], Tissue.of(maps["reconstruction"][None], bright=bright))
        false = made_up(maps, level)
        if "own_image" in maps:
            false = false + np.abs(contrast_map(maps["reconstruction"] - maps["own_image"], LESION_DIAMETER))
        risk = np.maximum(false * np.float32(100 / (LESION_CONTRAST * bright)), shown.get("survival", 0))
        shown["risk"] = ndimage.gaussian_filter(risk, SMOOTHING) * ndimage.uniform_filter(body.astype(np.float32), 3)
        shown |= {"survival": shown["survival"] * body} if "survival" in shown else {}
    return shown


def made_up(maps: Mapping[str, Floats], level: float) -> Floats:
    """The contrast of a small spot that could be false at each place, for reasons other than noise."""
    deviation = maps[REACHES[LESION_DIAMETER]] / np.float32(NormalDist().inv_cdf((1 + level) / 2))
    noise = maps.get("noise_variance", 0) * np.float32(noise_gain(LESION_DIAMETER) ** 2)
    return DOUBT_DEVIATIONS * np.sqrt(np.maximum(deviation**2 - noise, 0))


def body_of(image: Floats, tissue: Tissue) -> Flags:
    """Dark places inside it count, since they may be lost signal."""
    inside = tissue.in_slice(ndimage.uniform_filter(image, 3))[::2, ::2]
    body = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(inside, 2, "edge"), iterations=2))[2:-2, 2:-2]
    return body.repeat(2, 0).repeat(2, 1)[: image.shape[0], : image.shape[1]]
