"""A bar for each slice, as high as its expected error. Click one to go there."""

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_uqrecon.export.overlay import TOP_OVER_THRESHOLD
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.viewer.layers import AMBER


class SliceStrip(QWidget):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(34)
        self.setToolTip("Expected error of each slice. Hatched slices are not computed yet.")
        self._errors: Floats = np.zeros(0)
        self._index, self._threshold = 0, 1.0

    def show_errors(self, errors: Floats, index: int, threshold: float) -> None:
        """`errors` is (slice,) in per cent, and NaN where a slice is pending."""
        self._errors, self._index, self._threshold = errors.copy(), index, threshold
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        painter, height = QPainter(self), self.height() - 1
        width = (self.width() - 1) / max(len(self._errors), 1)
        top = max(TOP_OVER_THRESHOLD * self._threshold, np.nan_to_num(self._errors).max(initial=0))
        for index, error in enumerate(self._errors):
            if np.isnan(error):
                brush, share = QBrush(QColor("grey"), Qt.BrushStyle.BDiagPattern), 1.0
            else:
                brush, share = (QBrush(QColor(AMBER if error >= self._threshold else "grey")), max(error / top, 0.04))
            painter.fillRect(QRectF(index * width, height * (1 - share), max(width - 1, 1), height * share), brush)
        if len(self._errors):
            painter.setPen(QColor("white"))
            painter.drawRect(QRectF(self._index * width, 0, width, height))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        if event and len(self._errors):
            self.chosen.emit(int(event.position().x() / self.width() * len(self._errors)))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        self.mousePressEvent(event)
