"""The lesion probe. Its images stay in their own window, so they cannot be taken or saved for the patient's."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPixmap
from qtpy.QtWidgets import QDialog, QDoubleSpinBox, QLabel, QSpinBox, QWidget

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.contrast import LESION_CONTRAST, LESION_DIAMETER
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.io.review import Place
from napari_uqrecon.viewer.controls import Banner, PlainLabel, column, row
from napari_uqrecon.viewer.layers import AMBER
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.work import Work
from napari_uqrecon.viewer.workspace import Workspace

if TYPE_CHECKING:
    from napari_uqrecon.analysis.lesions import Probe

TITLES = ("Without the lesion", "If all of it survived", "As reconstructed")
PICTURE_SIDE, BAND_HEIGHT = 220, 17
LEAST_REACH = 28  # pixels around the lesion


class ProbeDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, windowTitle="Lesion probe: simulated")
        self._workspace = workspace
        self._work: Work | None = None
        self._again: Callable[[], None] = lambda: None
        self.size_box = QDoubleSpinBox(minimum=0.5, maximum=60, decimals=1, keyboardTracking=False)
        self.contrast = QSpinBox(
            minimum=-100,
            maximum=100,
            value=round(100 * LESION_CONTRAST),
            singleStep=10,
            suffix=" % of bright tissue",
            keyboardTracking=False,
        )
        self.outcome, banner = PlainLabel(), Banner()
        self._pictures = {title: QLabel(minimumWidth=PICTURE_SIDE, minimumHeight=PICTURE_SIDE) for title in TITLES}
        banner.say("The lesion is SIMULATED. It is not in this patient.")
        settings = row(QLabel("Diameter"), self.size_box, QLabel("Contrast"), self.contrast)
        column(self, banner, row(*map(QLabel, TITLES)), row(*self._pictures.values()), self.outcome, settings, margin=8)
        for box in (self.size_box, self.contrast):
            box.valueChanged.connect(lambda _: self._again())

    def forget(self) -> None:
        self._workspace.queue.cancel(self._work)
        self._again = lambda: None
        self.size_box.setSuffix("")
        self.close()

    def start(self, result: OpenResult, place: Place, window: tuple[float, float], view: Orientation) -> None:
        predictor, bright = result.predictor, result.bright
        if predictor is None or bright is None or predictor.image:
            raise UqreconError("The probe must reconstruct again, so it needs the scan and our own reconstruction.")
        from napari_uqrecon.analysis.lesions import Lesion, probe

        pixel_size = float(np.mean(result.spacing_mm[1:])) if result.spacing_mm else 1.0
        if not self.size_box.suffix():
            self.size_box.setSuffix(" mm" if result.spacing_mm else " pixels")
            self.size_box.setValue(LESION_DIAMETER * pixel_size)

        def again() -> None:
            self._workspace.queue.cancel(self._work)
            for picture in self._pictures.values():
                picture.clear()
            self.outcome.setText("Reconstructing again…")
            lesion = Lesion(
                place.index, place.row, place.column, self.size_box.value() / pixel_size, self.contrast.value() / 100
            )
            self._work = self._workspace.call(
                "review", partial(probe, predictor, lesion, bright), partial(self._show, window, view)
            )

        self._again = again
        again()
        self.show()

    def _show(self, window: tuple[float, float], view: Orientation, found: "Probe") -> None:
        reach, lesion = max(LEAST_REACH, round(found.lesion.diameter)), found.lesion
        around = tuple(slice(max(int(at) - reach, 0), int(at) + reach + 1) for at in (lesion.row, lesion.column))
        images = (found.before, found.before + found.planted, found.after)
        for number, (picture, image) in enumerate(zip(self._pictures.values(), images, strict=True)):
            picture.setPixmap(_picture(view.shown(image[around]), window, simulated=number > 0))
        self.outcome.setText(
            f"{found.survival:.0%} of the lesion's contrast survives on slice {lesion.index + 1}."
            if np.isfinite(found.survival)
            else "This lesion would change nothing here."
        )


def _picture(image: Floats, window: tuple[float, float], simulated: bool) -> QPixmap:
    grey = np.round(255 * np.clip((image - window[0]) / (window[1] - window[0]), 0, 1)).astype(np.uint8)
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
    return pixmap
