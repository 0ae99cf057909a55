"""The Review panel's ways to save and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from napari_uqrecon.export.results import export_result
from napari_uqrecon.io.discovery import HDF5_SUFFIXES
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import export_reviews, load_review
from napari_uqrecon.viewer.controls import PlainLabel, ask_save, column, row

if TYPE_CHECKING:
    from napari_uqrecon.viewer.review.panel import ReviewPanel

ENDINGS = {"result": "_result.h5", "html": "_report.html", "nifti": "_nifti", "dicom": "_dicom"}


class SavingTab(QWidget):
    def __init__(self, panel: "ReviewPanel") -> None:
        super().__init__()
        self._panel = panel
        titles = {"result": "Result…", "html": "Report…", "nifti": "NIfTI…", "dicom": "DICOM…"}
        self.buttons = {kind: panel.action_button(title, partial(self._export, kind)) for kind, title in titles.items()}
        self.buttons["csv"] = panel.action_button("The worklist's reviews as CSV…", self._export_reviews)
        self.outcome = PlainLabel()
        first, second, third, fourth, last = self.buttons.values()
        column(self, row(first, second), row(third, fourth), last, self.outcome).addStretch()

    def _export(self, kind: str) -> None:
        case = self._panel.case
        if case is None:
            raise UqreconError("Open a scan first.")
        self._panel.marks.flush()
        prediction, threshold = case.prediction(), self._panel.display.threshold.value()
        if path := ask_save(self, "Save as", str(case.path.with_name(case.path.stem + ENDINGS[kind]))):
            if kind == "result":
                self._write(path, partial(prediction.save, path))
            else:  # the dialog has asked about this one file, and not about others beside it
                marks = load_review(case.path).marks if kind == "html" else ()
                self._write(path, partial(export_result, prediction, path, kind, threshold, marks, kind == "html"))

    def _export_reviews(self) -> None:
        self._panel.marks.flush()
        if path := ask_save(self, "Save the reviews as", "reviews.csv"):
            if path.suffix.lower() in (*HDF5_SUFFIXES, ".json"):
                raise UqreconError(f"{path}: name a .csv file")
            self._write(path, partial(export_reviews, list(self._panel.worklist.paths), path))

    def _write(self, path: Path, work: Callable[[], None]) -> None:
        self.outcome.setText("")
        self._panel.jobs.call(work, lambda _: self.outcome.setText(f"Wrote {path}"))
