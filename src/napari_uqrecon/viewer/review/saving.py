"""The Review panel's ways to save and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_uqrecon.export.results import export_result
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import export_reviews
from napari_uqrecon.viewer.controls import ask_save
from napari_uqrecon.viewer.workspace import Workspace

ENDINGS = {"html": "_report.html", "result": "_result.h5", "nifti": "_nifti", "dicom": "_dicom"}


def save_result(parent: QWidget, workspace: Workspace, kind: str, say: Callable[[str], object]) -> None:
    result, entry = workspace.reviewed, workspace.worklist.current
    if result is None or entry is None:
        raise UqreconError("Open a scan first.")
    prediction, marks = result.copy_to_save(), entry.review.marks if entry.review else ()
    if path := ask_save(parent, "Save as", str(result.path.with_name(result.path.stem + ENDINGS[kind]))):
        # The dialog has asked about this one file, and not about others beside it.
        export = partial(export_result, prediction, path, kind, marks=marks, overwrite=kind == "html")
        _write(workspace, path, partial(prediction.save, path) if kind == "result" else export, say)


def save_list(parent: QWidget, workspace: Workspace, say: Callable[[str], object]) -> None:
    worklist = workspace.worklist
    if not worklist.entries:
        raise UqreconError("Open a scan first.")
    if path := ask_save(parent, "Save the list as", "reviews.csv"):
        _write(workspace, path, partial(export_reviews, worklist.reviews(), path), say)


def _write(workspace: Workspace, path: Path, work: Callable[[], None], say: Callable[[str], object]) -> None:
    say("Saving…")
    workspace.call("review", work, lambda _: say(f"Wrote {path}"))
