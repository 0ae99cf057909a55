"""Rings around suspect regions, and regions that the reader draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from skimage.draw import polygon2mask

from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.review import Place
from napari_uqrecon.viewer.canvas import Canvas
from napari_uqrecon.viewer.layers import BLUE, displayed_row

RING, DRAWING = "ring", "drawing"
RING_MARGIN = 7  # pixels


def show_ring(canvas: Canvas, place: Place | None) -> None:
    if place is None or canvas.result is None:
        canvas.remove(RING)
        return
    centre = np.array([place.index, displayed_row(place.row, canvas.result), place.column])
    corners = np.array([(0, -1, -1), (0, -1, 1), (0, 1, 1), (0, 1, -1)]) * (place.diameter / 2 + RING_MARGIN)
    layer = canvas.shapes(RING, "Chosen region")
    layer.data = []
    layer.add_ellipses([centre + corners], edge_color=BLUE, edge_width=1, face_color="transparent")
    canvas.go_to(place.index)


def start_drawing(canvas: Canvas, on_drawn: Callable[[int, Flags], None]) -> None:
    """One rectangle. `on_drawn` gets its slice and its (row, column) pixels in the stored orientation."""
    canvas.remove(DRAWING)
    result, layer = canvas.result, canvas.shapes(DRAWING, "Drawn region", edge_color=BLUE, edge_width=1)
    assert result is not None

    def on_data(event: Any) -> None:
        if event.action in ("added", "changed") and layer.data:
            corners = layer.data[-1]
            if np.ptp(corners[:, 0]) == 0:  # not on a resliced view
                stored = np.column_stack([displayed_row(corners[:, 1], result), corners[:, 2]])
                on_drawn(round(float(corners[0, 0])), polygon2mask(result.shape[1:], stored))

    layer.events.data.connect(on_data)
    canvas.viewer.layers.selection.active = layer
    layer.mode = "add_rectangle"


def place_of(index: int, inside: Flags) -> Place:
    row, column = np.argwhere(inside).mean(axis=0).round().astype(int).tolist()
    return Place(index=index, row=row, column=column, diameter=float(np.round(2 * np.sqrt(inside.sum() / np.pi))))
