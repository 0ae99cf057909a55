"""The Review panel's ways to save and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_uqrecon.export.results import export_result
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import export_reviews, load_review
from napari_uqrecon.viewer.controls import PlainLabel, Problems, ask_save, column, row
from napari_uqrecon.viewer.workspace import Workspace

ENDINGS = {"result": "_result.h5", "html": "_report.html", "nifti": "_nifti", "dicom": "_dicom"}


class SavingTab(QWidget):
    def __init__(self, workspace: Workspace, problems: Problems, flush_notes: Callable[[], None]) -> None:
        super().__init__()
        self._workspace, self._flush_notes = workspace, flush_notes
        titles = {"result": "Result…", "html": "Report…", "nifti": "NIfTI…", "dicom": "DICOM…"}
        self.buttons = {kind: problems.button(title, partial(self._export, kind)) for kind, title in titles.items()}
        self.buttons["csv"] = problems.button("The worklist's reviews as CSV…", self._export_reviews)
        self.outcome = PlainLabel()
        first, second, third, fourth, last = self.buttons.values()
        column(self, row(first, second), row(third, fourth), last, self.outcome).addStretch()

    def _export(self, kind: str) -> None:
        result = self._workspace.reviewed
        if result is None:
            raise UqreconError("Open a scan first.")
        self._flush_notes()
        prediction, threshold = result.finished(), self._workspace.review_look.threshold
        if path := ask_save(self, "Save as", str(result.path.with_name(result.path.stem + ENDINGS[kind]))):
            if kind == "result":
                self._write(path, partial(prediction.save, path))
            else:  # the dialog has asked about this one file, and not about others beside it
                marks = load_review(result.path, result.content_id).marks if kind == "html" else ()
                self._write(path, partial(export_result, prediction, path, kind, threshold, marks, kind == "html"))

    def _export_reviews(self) -> None:
        self._flush_notes()
        if path := ask_save(self, "Save the reviews as", "reviews.csv"):
            self._write(path, partial(export_reviews, list(self._workspace.worklist.paths), path))

    def _write(self, path: Path, work: Callable[[], None]) -> None:
        self.outcome.setText("")
        self._workspace.call("review", work, lambda _: self.outcome.setText(f"Wrote {path}"))
