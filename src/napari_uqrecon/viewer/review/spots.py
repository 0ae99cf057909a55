"""The suspect regions and the reader's own spots, as one list."""

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QListWidget

from napari_uqrecon.io.contrast import DIAMETERS, LESION_DIAMETER
from napari_uqrecon.io.review import Place, Review
from napari_uqrecon.viewer.open_result import OpenResult

NONE_FOUND = "No region stands out. Click any spot to ask of it."


class SpotList(QListWidget):
    chosen = Signal(object)  # a Place

    def __init__(self) -> None:
        super().__init__(
            toolTip="Suspect regions, worst first. J and K step through them", focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QListWidget::item { margin: 0; padding: 0; }")
        self.setMinimumHeight(40)
        self._places: list[Place] = []
        self._texts: list[str] = []
        self.clicked.connect(lambda index: self._places and self.chosen.emit(self._places[index.row()]))

    def show_spots(self, result: OpenResult | None, review: Review, place: Place | None) -> None:
        labels = {
            Place(
                index=one.index, row=one.row, column=one.column, diameter=float(np.round(one.diameter))
            ): f"{rank}. Slice {one.index + 1}: {one}"
            for rank, one in enumerate(result.regions or () if result else (), start=1)
        }
        for mark in review.marks:
            if mark.place:
                label = labels.get(mark.place, f"Marked on slice {mark.place.index + 1}")
                labels[mark.place] = f"{label} ✓ {mark.verdict or 'note'}"
        self._places, is_searched = list(labels), bool(result and result.regions is not None)
        if (texts := list(labels.values()) or [NONE_FOUND] * is_searched) != self._texts:
            self._texts = texts
            self.clear()
            self.addItems(texts)
        self.setCurrentRow(self._places.index(place) if place in labels else -1)

    def step(self, step: int) -> None:
        if self._places:
            self.chosen.emit(self._places[(max(self.currentRow(), -1 if step > 0 else 0) + step) % len(self._places)])


def spot_at(result: OpenResult, position: tuple[int, int, int]) -> Place:
    """Of the size at which it stands out most."""
    found = {size: result.prediction.finding(*position, size) for size in DIAMETERS[:3]} if result.prediction else {}
    sizes = {size: abs(one.contrast) for size, one in found.items() if one}
    index, row, column = position
    return Place(
        index=index, row=row, column=column, diameter=max(sizes, key=sizes.__getitem__, default=LESION_DIAMETER)
    )
