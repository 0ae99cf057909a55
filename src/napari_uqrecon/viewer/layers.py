"""Descriptions of single layers. No Qt here.

Rows are flipped for display, because fastMRI stores its images upside down. Left and right are not established.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from napari_uqrecon.export.overlay import TOP_OVER_THRESHOLD, WHITE_OVER_BRIGHT, overlay_colours
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.map_kinds import UNIT, MapKind
from napari_uqrecon.viewer.open_result import OpenResult

_NAN = np.full((), np.nan, np.float32)  # one array, so that a pending layer is seen not to have changed
RESULT_KEY, SCAN_KEY = "uqrecon_result", "uqrecon_file"
AMBER, BLUE = "#ffb000", "#57b5e8"


@dataclass(frozen=True)
class LayerSpec:
    key: str
    data: np.ndarray  # (slice, row, column), as displayed
    style: dict[str, Any]  # arguments of napari's Image, which are also its attributes
    legend: bool = False  # show its colour bar on the canvas
    is_image: bool = False  # anatomy, which follows the window and level
    titled: bool = False  # show its name on the canvas
    result: OpenResult | None = None  # which saving it writes


def displayed(volume: np.ndarray) -> np.ndarray:
    return volume[:, ::-1]


def displayed_row(row: float, result: OpenResult) -> float:
    """Also the way back."""
    return result.shape[1] - 1 - row


def geometry(result: OpenResult) -> dict[str, Any]:
    """Every layer takes the same, or the slider would gain steps. Without a header there are no millimetres."""
    return {
        "scale": result.spacing_mm or (1, 1, 1),
        "units": ("mm" if result.spacing_mm else "pixel",) * 3,
        "axis_labels": ("slice", "row", "column"),
    }


def pending(result: OpenResult) -> Floats:
    return np.broadcast_to(_NAN, result.shape)


def image_spec(key: str, name: str, volume: Floats, bright: float, visible: bool = True) -> LayerSpec:
    grey = {"colormap": "gray", "contrast_limits": (0, WHITE_OVER_BRIGHT * bright), "interpolation2d": "linear"}
    return LayerSpec(key, displayed(volume), {"name": name, "visible": visible} | grey, is_image=True)


def overlay_spec(
    key: str,
    kind: MapKind,
    percent: Floats,
    threshold: float,
    visible: bool = True,
    opacity: float = 1,
    alone: bool = False,
) -> LayerSpec:
    """A map `alone` has its own cell, and so shows every value from 0."""
    style = {
        "name": kind.title.partition(":")[0] if alone else f"{kind.title} ({UNIT})",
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
    colours = {"name": f"uqrecon-{colour[1:]}", "colors": ["transparent", colour]}
    style = {"name": name, "colormap": colours, "contrast_limits": (0, 1)}
    return LayerSpec(key, displayed(lines.view(np.uint8)), style | {"visible": visible, "opacity": opacity})


def box_lines(boxes: Sequence[Box], shape: tuple[int, ...]) -> Flags:
    """(slice, row, column), true on a line around each box."""
    lines = np.zeros(shape, bool)
    for box in boxes:
        inside = np.zeros(shape[1:], np.float32)
        inside[box.rows, box.columns] = 1
        lines[box.index] |= outline_of(inside, 0.5)
    return lines


@cache
def _fading_colormap() -> dict[str, Any]:
    return {"name": "uqrecon-fading", "colors": overlay_colours().tolist()}
