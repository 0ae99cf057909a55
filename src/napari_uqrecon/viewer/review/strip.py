"""A bar for each slice, as high as its mean on the leading map. Click one to go there."""

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_uqrecon.export.overlay import ColourScale
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.viewer.layers import AMBER, BLUE

AXIS_WIDTH = 44
TOP_OVER_START = 2.5


class SliceStrip(QWidget):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(40)
        self._levels: Floats = np.zeros(0)
        self._index, self._start = 0, 1.0

    @property
    def labels(self) -> tuple[str, str]:
        """Of the top, and of the dashed line where colour starts."""
        return f"{self._top:.0f} %", f"{self._start:g} %"

    @property
    def _top(self) -> float:
        return float(max(TOP_OVER_START * self._start, np.nan_to_num(self._levels).max(initial=0)))

    def show_levels(self, levels: Floats, index: int, scale: ColourScale) -> None:
        """`levels` is (slice,) in per cent, and NaN where a slice is pending."""
        self._levels, self._index, self._start = levels.copy(), index, scale.start
        self.setToolTip(f"{scale.label}, averaged over each slice. Hatched slices are not computed yet.")
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not len(self._levels):
            return
        painter, height, ink = QPainter(self), self.height() - 1, self.palette().color(self.foregroundRole())
        width, line = (self.width() - AXIS_WIDTH - 1) / len(self._levels), height * (1 - self._start / self._top)
        for index, level in enumerate(self._levels):
            if np.isnan(level):
                brush, share = QBrush(QColor("grey"), Qt.BrushStyle.BDiagPattern), 1.0
            else:
                brush, share = QBrush(QColor(AMBER if level >= self._start else "grey")), max(level / self._top, 0.04)
            painter.fillRect(
                QRectF(AXIS_WIDTH + index * width, height * (1 - share), max(width - 1, 1), height * share), brush
            )
        painter.setPen(QPen(ink, 1, Qt.PenStyle.DashLine))
        painter.drawLine(AXIS_WIDTH, round(line), self.width(), round(line))
        for text, top in zip(self.labels, (-2, max(line - 8, 11)), strict=True):
            painter.drawText(QRectF(0, top, AXIS_WIDTH - 4, 16), Qt.AlignmentFlag.AlignRight, text)
        painter.setPen(QPen(QColor(BLUE), 2))
        painter.drawRect(QRectF(AXIS_WIDTH + self._index * width, 1, width, height - 1))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and len(self._levels):
            self.chosen.emit(int((event.position().x() - AXIS_WIDTH) / (self.width() - AXIS_WIDTH) * len(self._levels)))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)
