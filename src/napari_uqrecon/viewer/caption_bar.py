"""The caption and the colour scale, under the canvas, where they cover no anatomy."""

import numpy as np
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from napari_uqrecon.viewer.controls import PlainLabel, column, row
from napari_uqrecon.viewer.layers import AMBER
from napari_uqrecon.viewer.readout import Caption, Legend

HEIGHT, LEGEND_WIDTH, BAR_HEIGHT, MARGIN = 70, 250, 11, 14


class CaptionBar(QDockWidget):
    """It is light on black in every theme, as the images are."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__("Caption", window, objectName="uqrecon caption")
        self.setTitleBarWidget(QWidget())
        self.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        self.text, self.hover, self.legend = PlainLabel(), PlainLabel(), LegendBar()
        for label in (self.text, self.hover):
            label.setWordWrap(False)
        words = QWidget()
        column(words, self.text, self.hover, margin=2).setSpacing(0)
        self.setWidget(holder := row(words, self.legend))
        holder.setStyleSheet("QWidget { background: black; color: #c8c8c8; font-size: 12px; }")
        holder.setFixedHeight(HEIGHT)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self)

    def show_caption(self, caption: Caption | None) -> None:
        self.setVisible(caption is not None)
        if caption:
            self.text.setText(text := "\n".join(caption.lines))
            self.text.setToolTip(PlainLabel.as_tip(text))
            if (style := f"color: {AMBER if caption.is_alarming else 'white'};") != self.text.styleSheet():
                self.text.setStyleSheet(style)
            self.legend.show_legend(caption.legend)


class LegendBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(LEGEND_WIDTH)
        self.shown: Legend | None = None

    def show_legend(self, legend: Legend | None) -> None:
        self.shown = legend
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter, line = QPainter(self), self.fontMetrics().height()
        painter.fillRect(self.rect(), QColor("black"))
        if self.shown is None:
            return
        colours, bar = (
            np.ascontiguousarray(self.shown.colours),
            QRect(MARGIN, line + 4, self.width() - 2 * MARGIN, BAR_HEIGHT),
        )
        painter.drawImage(bar, QImage(colours.tobytes(), colours.shape[1], 1, QImage.Format.Format_RGB888))
        painter.setPen(QColor("white"))
        painter.drawText(QRect(0, 2, self.width(), line), Qt.AlignmentFlag.AlignCenter, self.shown.title)
        for place, text in self.shown.ticks:
            under = QRect(round(bar.left() + place * bar.width()) - 20, bar.bottom() + 1, 40, line)
            painter.drawText(under, Qt.AlignmentFlag.AlignCenter, text)
        painter.drawText(
            QRect(0, bar.bottom() + line, self.width(), line), Qt.AlignmentFlag.AlignCenter, self.shown.unit
        )
