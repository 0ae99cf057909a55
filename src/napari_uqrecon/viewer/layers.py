"""Descriptions of single layers. No Qt here.

Their rows are flipped, because fastMRI stores its images upside down. Any other turn is the camera's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from napari_uqrecon.export.overlay import WHITE_OVER_BRIGHT, ColourScale, overlay_colours
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.map_kinds import MapKind
from napari_uqrecon.viewer.open_result import OpenResult

_NAN = np.full((), np.nan, np.float32)  # one array, so that a pending layer is seen not to have changed
RESULT_KEY, SCAN_KEY = "uqrecon_result", "uqrecon_file"
SOURCE_PERCENTILE = 99.5
AMBER, BLUE = "#ffb000", "#57b5e8"


@dataclass(frozen=True)
class LayerSpec:
    key: str
    data: np.ndarray  # (slice, row, column), as displayed
    style: dict[str, Any]  # arguments of napari's Image, which are also its attributes
    is_image: bool = False  # anatomy, which follows the window and level
    titled: bool = False  # show its name on the canvas
    is_next: bool = False  # hidden until the first slice is computed, and then shown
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


def overlay_spec(key: str, scale: ColourScale, percent: Floats, visible: bool = True) -> LayerSpec:
    style = {"name": scale.label, "colormap": _fading_colormap(scale), "contrast_limits": (scale.start, scale.top)}
    return LayerSpec(key, displayed(percent), style | {"interpolation2d": "linear", "visible": visible})


def source_spec(key: str, kind: MapKind, percent: Floats) -> LayerSpec:
    """A map in a cell of its own, on its own scale from 0, so that a small source can be read too."""
    values = percent[:, ::4, ::4][np.isfinite(percent[:, 0, 0])]
    top = float(f"{np.percentile(values, SOURCE_PERCENTILE):.2g}") if values.size else 0.0
    style = {
        "name": f"{kind.title.partition(':')[0]}: 0 to {top:g} %",
        "colormap": "inferno",
        "contrast_limits": (0, top or 1),
    }
    return LayerSpec(key, displayed(percent), style | {"interpolation2d": "linear", "visible": True}, titled=True)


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
def _fading_colormap(scale: ColourScale) -> dict[str, Any]:
    controls = ((scale.values - scale.start) / (scale.top - scale.start)).clip(0, 1).round(9).tolist()
    return {
        "name": f"uqrecon-{scale.top / scale.start:.3g}",
        "colors": overlay_colours().tolist(),
        "controls": controls,
    }
