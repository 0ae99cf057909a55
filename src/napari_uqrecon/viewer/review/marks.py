"""What the Review panel draws over the image: a ring around the chosen spot, and the ruler's line."""

import numpy as np

from napari_uqrecon.io.review import Place
from napari_uqrecon.viewer.canvas import Canvas
from napari_uqrecon.viewer.layers import BLUE, displayed_row

RING, RULER = "ring", "ruler"
RING_MARGIN = 7  # pixels

Position = tuple[int, int, int]


def show_ring(canvas: Canvas, place: Place | None) -> None:
    if place is None or canvas.result is None:
        canvas.remove(RING)
        return
    centre = np.array([place.index, displayed_row(place.row, canvas.result), place.column])
    corners = np.array([(0, -1, -1), (0, -1, 1), (0, 1, 1), (0, 1, -1)]) * (place.diameter / 2 + RING_MARGIN)
    layer = canvas.shapes(RING, "Chosen spot")
    layer.data = []
    layer.add_ellipses([centre + corners], edge_color=BLUE, edge_width=0.6, face_color="transparent")


def show_ruler(canvas: Canvas, start: Position, end: Position) -> str:
    """Returns the length in words."""
    result, layer = canvas.result, canvas.shapes(RULER, "Ruler")
    assert result is not None
    layer.data = []
    if start != end:
        ends = [(index, displayed_row(row, result), column) for index, row, column in (start, end)]
        layer.add_lines([np.array(ends)], edge_color=BLUE, edge_width=0.6)
    length = np.linalg.norm(np.subtract(end, start) * (result.spacing_mm or 1))
    return f"Ruler: {length:.1f} {'mm' if result.spacing_mm else 'pixels; the file gives no size'}."
