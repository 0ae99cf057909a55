"""The lesion probe. Its images stay in their own window, so they cannot be taken or saved for the patient's."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPixmap
from qtpy.QtWidgets import QDialog, QDoubleSpinBox, QLabel, QSpinBox, QWidget

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.viewer.controls import Banner, PlainLabel, button, column, form, row
from napari_uqrecon.viewer.layers import AMBER
from napari_uqrecon.viewer.open_result import OpenResult

if TYPE_CHECKING:
    from napari_uqrecon.analysis.lesions import Probe

PICTURE_SIDE, BAND_HEIGHT = 220, 17
LEAST_REACH = 28  # pixels around the lesion


class ProbeTab(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.size_box = QDoubleSpinBox(minimum=0.5, maximum=60, value=5, decimals=1)
        self.contrast = QSpinBox(minimum=-100, maximum=100, value=30, singleStep=10, suffix=" % of bright tissue")
        self.arm = button("Click a place to probe it", None)
        self.arm.setCheckable(True)
        self.outcome = PlainLabel(
            "Would a lesion have shown here? One is added to the measured data, and reconstructed again."
        )
        settings = QWidget()
        form(settings, Diameter=self.size_box, Contrast=self.contrast)
        column(self, settings, self.arm, self.outcome).addStretch()
        self.dialog: ProbeDialog | None = None

    def fit_to(self, result: OpenResult) -> None:
        self.size_box.setSuffix(" mm" if result.spacing_mm else " pixels")
        self.arm.setChecked(False)
        if self.dialog:
            self.dialog.close()
            self.outcome.setText("")

    def work(self, result: OpenResult, position: tuple[int, int, int]) -> Callable[[], "Probe"]:
        """What a worker must do for a click at `position`."""
        predictor, bright = result.predictor, result.bright
        if predictor is None or bright is None:
            raise UqreconError("The probe needs k-space: open the scan, not a saved result, and run it.")
        if not self.contrast.value():
            raise UqreconError("Give the lesion a contrast other than 0.")
        from napari_uqrecon.analysis.lesions import Lesion, probe

        pixel_size = float(np.mean(result.spacing_mm[1:])) if result.spacing_mm else 1.0
        lesion = Lesion(*position, self.size_box.value() / pixel_size, self.contrast.value() / 100)
        self.arm.setChecked(False)
        self.outcome.setText("Reconstructing again…")
        return lambda: probe(predictor, lesion, bright)

    def show_probe(self, found: "Probe", window: tuple[float, float]) -> None:
        text = "There is no signal here for a dark lesion to take away."
        if np.isfinite(found.survival):
            text = (
                f"{found.survival:.0%} of the lesion's contrast survives on slice {found.lesion.index}. "
                f"The expected error there changes by {found.error_rise - 1:+.0%}."
            )
        self.outcome.setText(text)
        if self.dialog:
            self.dialog.deleteLater()
        self.dialog = ProbeDialog(self, found, window, text)
        self.dialog.show()


class ProbeDialog(QDialog):
    def __init__(self, parent: QWidget, found: "Probe", window: tuple[float, float], outcome: str) -> None:
        super().__init__(parent, windowTitle="Lesion probe: simulated")
        reach = max(LEAST_REACH, round(found.lesion.diameter))
        around = tuple(
            slice(max(int(at) - reach, 0), int(at) + reach + 1) for at in (found.lesion.row, found.lesion.column)
        )
        banner = Banner()
        banner.say("The lesion is SIMULATED. It is not in this patient.")
        pictures = [
            _picture(found.before[around], window, "Without the lesion", False),
            _picture((found.before + found.planted)[around], window, "If all of it survived", True),
            _picture(found.after[around], window, "As reconstructed", True),
        ]
        column(self, banner, row(*pictures), PlainLabel(outcome), margin=8)


def _picture(image: Floats, window: tuple[float, float], title: str, simulated: bool) -> QWidget:
    grey = np.round(255 * np.clip((image[::-1] - window[0]) / (window[1] - window[0]), 0, 1)).astype(np.uint8)
    picture = QImage(grey.tobytes(), grey.shape[1], grey.shape[0], grey.shape[1], QImage.Format.Format_Grayscale8)
    pixmap = QPixmap.fromImage(picture.convertToFormat(QImage.Format.Format_RGB32)).scaled(
        PICTURE_SIDE, PICTURE_SIDE, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )
    if simulated:  # in the pixels, so that a screenshot says so too
        painter = QPainter(pixmap)
        painter.fillRect(0, pixmap.height() - BAND_HEIGHT, pixmap.width(), BAND_HEIGHT, QColor("black"))
        painter.setPen(QColor(AMBER))
        painter.drawText(
            pixmap.rect(), Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignHCenter, "SIMULATED LESION"
        )
        painter.end()
    holder = QWidget()
    column(holder, QLabel(title), QLabel(pixmap=pixmap), margin=0)
    return holder
