"""From a case to descriptions of layers. No Qt here.

Rows are flipped for display, because fastMRI stores its images upside down. Left and right are not established.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from napari.utils import Colormap

from napari_uqrecon.analysis.percent import TITLES, TOP_OVER_THRESHOLD, UNIT
from napari_uqrecon.export.overlay import WHITE_OVER_BRIGHT, overlay_colours
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.viewer.case import Case

IMAGE_TITLES = {"reference": "Reference", "zero_filled": "Zero-filled", "reconstruction": "Reconstruction"}
CASE_KEY, SCAN_KEY = "uqrecon_case", "uqrecon_file"
AMBER, BLUE = "#ffb000", "#57b5e8"


@dataclass(frozen=True)
class LayerSpec:
    key: str
    data: np.ndarray  # (slice, row, column), as displayed
    style: dict[str, Any]  # arguments of napari's Image, which are also its attributes
    legend: bool = False  # show its colour bar on the canvas
    is_image: bool = False  # anatomy, which follows the window and level
    titled: bool = False  # show its name on the canvas


def displayed(volume: np.ndarray) -> np.ndarray:
    return volume[:, ::-1]


def displayed_row(row: float, case: Case) -> float:
    """Also the way back."""
    return case.shape[1] - 1 - row


def geometry(case: Case) -> dict[str, Any]:
    """Every layer takes the same, or the slider would gain steps. Without a header there are no millimetres."""
    return {
        "scale": case.spacing_mm or (1, 1, 1),
        "units": ("mm" if case.spacing_mm else "pixel",) * 3,
        "axis_labels": ("slice", "row", "column"),
    }


def pending(case: Case) -> Floats:
    return np.broadcast_to(np.float32(np.nan), case.shape)


def image_spec(key: str, name: str, volume: Floats, level: float, visible: bool = True, **style: Any) -> LayerSpec:
    grey = {
        "colormap": "gray",
        "contrast_limits": (0, WHITE_OVER_BRIGHT * level),
        "interpolation2d": "linear",
    }
    return LayerSpec(key, displayed(volume), {"name": name, "visible": visible} | grey | style, is_image=True)


def overlay_spec(
    key: str,
    title: str,
    percent: Floats,
    threshold: float,
    visible: bool = True,
    opacity: float = 1,
    alone: bool = False,
) -> LayerSpec:
    """A map `alone` has its own cell, and so shows every value from 0."""
    style = {
        "name": title.partition(":")[0] if alone else f"{title} ({UNIT})",
        "colormap": "inferno" if alone else _fading_colormap(),
        "contrast_limits": (0 if alone else threshold, TOP_OVER_THRESHOLD * threshold),
        "interpolation2d": "linear",
        "opacity": 1 if alone else opacity,
        "visible": visible,
    }
    return LayerSpec(key, displayed(percent), style, legend=True, titled=True)


def outline_of(percent: Floats, threshold: float) -> Flags:
    """The pixels just outside each flagged area, so that the line covers none of it."""
    flagged = percent >= threshold
    grown = flagged.copy()
    grown[..., 1:, :] |= flagged[..., :-1, :]
    grown[..., :-1, :] |= flagged[..., 1:, :]
    grown[..., 1:] |= flagged[..., :-1]
    grown[..., :-1] |= flagged[..., 1:]
    # Where the flagged area reaches the image's edge there is no outside, so the edge itself is drawn.
    flagged[..., [0, -1], :] = flagged[..., [0, -1]] = False
    return grown & ~flagged


def line_spec(key: str, name: str, lines: Flags, colour: str, visible: bool, opacity: float = 1) -> LayerSpec:
    style = {"name": name, "colormap": _line_colormap(colour), "contrast_limits": (0, 1)}
    return LayerSpec(key, displayed(lines.view(np.uint8)), style | {"visible": visible, "opacity": opacity})


def case_keys(case: Case) -> list[str]:
    """The layers of a case, bottom first. Before its first slice, it is taken to have every part."""
    images = [key for key in IMAGE_TITLES if key != "reference" or case.has_reference]
    maps = [key for key in TITLES if key != "missed" and (key != "true_error" or case.has_reference)]
    return images + [key for key in reversed(maps) if key in case.percent or not case.percent]


def case_specs(case: Case, level: float, threshold: float, shown: set[str], **overlay: Any) -> list[LayerSpec]:
    return [
        image_spec(key, IMAGE_TITLES[key], case.arrays.get(key, pending(case)), level, key in shown)
        if key in IMAGE_TITLES
        else overlay_spec(key, TITLES[key], case.percent.get(key, pending(case)), threshold, key in shown, **overlay)
        for key in case_keys(case)
    ]


@cache
def _fading_colormap() -> Colormap:
    return Colormap(overlay_colours(), name="uqrecon-fading")


@cache
def _line_colormap(colour: str) -> Colormap:
    return Colormap(["transparent", colour], name=f"uqrecon-{colour[1:]}")
