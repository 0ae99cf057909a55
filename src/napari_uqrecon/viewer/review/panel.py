"""The Review panel: a list of scans, and for each one sentence, its suspect spots and a verdict."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLineEdit, QSizePolicy, QWidget

from napari_uqrecon.analysis.sentences import spot_text
from napari_uqrecon.analysis.shown_maps import leading_map
from napari_uqrecon.export.overlay import ColourScale
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import Place, Review, Verdict, keep_reader
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer import readout
from napari_uqrecon.viewer.controls import (
    BANNER_STYLE,
    Banner,
    PlainLabel,
    ask_folder,
    ask_image,
    ask_open,
    column,
    row,
)
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.panel import Panel
from napari_uqrecon.viewer.review import marks, saving
from napari_uqrecon.viewer.review.display import DisplayControls
from napari_uqrecon.viewer.review.intake import Intake
from napari_uqrecon.viewer.review.probe import ProbeDialog
from napari_uqrecon.viewer.review.spots import SpotList, spot_at
from napari_uqrecon.viewer.review.strip import SliceStrip
from napari_uqrecon.viewer.review.table import ScanTable
from napari_uqrecon.viewer.review.verdicts import Subject, VerdictBox
from napari_uqrecon.viewer.scene import kinds_of
from napari_uqrecon.viewer.worklist import Entry, Worklist
from napari_uqrecon.viewer.workspace import LEADING, SIDE_BY_SIDE

HINT = "Keys: A, D, R verdict. T note. N, U scans. J, K regions. Wheel or arrows: slices. Hold H: no colour."
HEADLINE_STYLE = "font-weight: bold; padding: 4px;"


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "review")
        self.place: Place | None = None
        self._progress: str | None = None
        self._home = self.workspace.worklist.home_of_marks
        self._intake = Intake(self, self.canvas.viewer, lambda: self.is_current)
        self._intake.arrived.connect(lambda paths: self.problem.attempt(partial(self.open_paths, paths)))
        self._rerun = QTimer(self, singleShot=True, interval=0)  # a new model changes the method too
        self._rerun.timeout.connect(lambda: self.problem.attempt(self.run))
        self._make_list()
        self._make_scan()
        self._make_marks()
        layout = column(
            self,
            row(self.open_button, self.save_button, self.reader),
            *(self.table, self.status, self.problem, self.settings_line, self.chooser, self.headline, self.warning),
            *(
                self.strip,
                self.display,
                row(self.ruler, self.flip, self.turn),
                self.spots,
                self._spot_part,
                self.scan_marks,
            ),
        )
        layout.addWidget(self.hint)
        layout.setStretchFactor(self.table, 3)
        layout.setStretchFactor(self.spots, 1)
        self.desk.hovered.connect(self.on_cursor)
        self.desk.clicked.connect(self.on_click)
        self.desk.measured.connect(self._on_measured)
        if self.result and self.result.settings:
            self.chooser.apply(self.result.settings)
        self.chooser.changed.connect(self._rerun.start)
        self.show_state()

    @property
    def result(self) -> OpenResult | None:
        return self.workspace.reviewed

    def key_actions(self) -> dict[str, Callable[[], object]]:
        actions: dict[str, Callable[[], object]] = {
            "j": partial(self.spots.step, 1),
            "k": partial(self.spots.step, -1),
            "n": partial(self.step_scan, 1),
            "u": partial(self.step_scan, -1),
            "w": self._reset_view,
            "p": self._probe,
            "e": self._save_list,
            "Escape": partial(self.choose, None),
        }
        for modifier, box in (("", self.scan_marks), ("Shift-", self.spot_marks)):
            actions |= {f"{modifier}{verdict[0]}": partial(box.give, verdict) for verdict in get_args(Verdict)}
            actions[f"{modifier}t"] = box.note.setFocus
        return {key: partial(self.problem.attempt, action) for key, action in actions.items()}

    def resume(self) -> None:
        if self.result:
            if not self.workspace.is_reviewing:
                self.workspace.review()
            self._show_result()

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Scans, results or folders. They become the list, which opens at its first unread scan."""
        self._flush()
        self.workspace.worklist = Worklist([path.absolute() for path in find_files(paths)])
        self.open_entry(self.workspace.worklist.first_unread)

    def open_entry(self, entry: Entry) -> None:
        self._flush()
        try:
            self.workspace.open(entry, self.chooser.fitted_to)
        finally:
            self._rerun.stop()
            self._show_result()

    def step_scan(self, step: int) -> None:
        if entry := self.workspace.worklist.neighbour(step):
            self.open_entry(entry)

    def run(self) -> None:
        """With the settings that are chosen now."""
        if self.result and self.result.volume and (entry := self.workspace.worklist.current):
            index = self.workspace.index
            self.open_entry(entry)
            self.canvas.go_to(index)

    def choose(self, place: Place | None) -> None:
        self._flush()
        self.place = place
        if place and self.display.overlay.value == SIDE_BY_SIDE:
            self.display.overlay.value = LEADING
        marks.show_ring(self.canvas, place)
        self.show_state()

    def show_state(self) -> None:
        workspace, worklist, result = self.workspace, self.workspace.worklist, self.result
        self.table.show_list(worklist)
        if (progress := worklist.progress) != self._progress:
            self._progress = progress
            self.status.setText(progress or "Open a scan or a folder, or drop one on the window.")
        for widget in self._scan_parts:
            widget.setVisible(result is not None)
        self.chooser.setVisible(self.settings_line.isChecked() and not (result and result.volume is None))
        self.warning.say(readout.warning_text(result) if result else "")
        self._show_marks()
        if result:
            text, is_poor = readout.headline(result, workspace.is_reviewing)
            self.headline.setText(text)
            if (style := BANNER_STYLE * is_poor + HEADLINE_STYLE) != self.headline.styleSheet():
                self.headline.setStyleSheet(style)
            self.settings_line.setText(readout.settings_text(result).replace("&", "&&"))
            workspace.review_look.kinds = kinds = kinds_of(result, workspace.review_look.kinds)
            self.display.offer(kinds)
            self.strip.show_levels(result.slice_levels, workspace.index, ColourScale.of(leading_map(kinds)))

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        if self.has_canvas and self.desk.bar:
            self.desk.bar.hover.setText(readout.pixel_text(self.result, position) if self.result and position else "")

    def on_click(self, position: tuple[int, int, int]) -> None:
        if self.has_canvas and self.result and self.result.done[position[0]]:
            self.problem.attempt(partial(self.choose, spot_at(self.result, position)))

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self._intake.watch(self.window() or self)

    def hideEvent(self, event: QHideEvent | None) -> None:
        self._flush()
        super().hideEvent(event)

    def _make_list(self) -> None:
        opening: dict[str, Callable[[], object]] = {
            "A folder…": partial(self._ask, ask_folder, "Review a folder"),
            "A scan or result…": partial(self._ask, ask_open, "Open a scan or result"),
            "The sample": lambda: self.open_paths([sample_path()]),
            "An image of this scan, made elsewhere…": self._ask_image,
        }
        titles = {"html": "This scan's report…", "result": "Its result…", "nifti": "As NIfTI…", "dicom": "As DICOM…"}
        ways = {title: partial(self._save_result, kind) for kind, title in titles.items()}
        self.open_button = self.problem.menu("Open", opening)
        self.save_button = self.problem.menu("Save", {"The list as CSV… (E)": self._save_list} | ways)
        self.reader = QLineEdit(
            self.workspace.worklist.reader, placeholderText="Your name", toolTip="The reader's name"
        )
        self.reader.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.reader.editingFinished.connect(lambda: self.problem.attempt(self._on_reader))
        self.reader.returnPressed.connect(self.focus_canvas)
        self.table, self.status = ScanTable(), PlainLabel()
        self.table.chosen.connect(lambda entry: self.problem.attempt(partial(self.open_entry, entry)))

    def _make_scan(self) -> None:
        button = self.problem.button
        self.settings_line = button("Model and sampling…", self.show_state, "Change the model, method or acceleration")
        self.settings_line.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.headline, self.warning, self.strip = PlainLabel(), Banner(), SliceStrip()
        self.display = DisplayControls(self.workspace.review_look)
        self.ruler = button("Ruler", self._on_ruler, "Drag on the image to measure")
        self.flip = button("Flip", lambda: self.canvas.turn_to(self.canvas.orientation.mirrored), "Left for right")
        self.turn = button("Rotate", lambda: self.canvas.turn_to(self.canvas.orientation.turned), "A quarter turn")
        for switch in (self.settings_line, self.ruler):
            switch.setCheckable(True)
        self.display.changed.connect(self._on_look)
        self.strip.chosen.connect(self.canvas.go_to)

    def _make_marks(self) -> None:
        self.spots, self.spot_text, self.probe = SpotList(), PlainLabel(), ProbeDialog(self, self.workspace)
        self.probe_button = self.problem.button("Probe: would a lesion show here?", self._probe, "Key: P")
        self.spot_marks, self.scan_marks = (
            VerdictBox("Spot", "Shift+", self.problem.say),
            VerdictBox("Scan", "", self.problem.say),
        )
        self._spot_part, self.hint = QWidget(), PlainLabel(HINT)
        column(self._spot_part, self.spot_text, self.probe_button, self.spot_marks, margin=0)
        self._scan_parts = (
            self.headline,
            self.strip,
            self.display,
            self.ruler,
            self.flip,
            self.turn,
            self.spots,
            self.scan_marks,
        )
        self.spots.chosen.connect(self._go_to)
        for box in (self.spot_marks, self.scan_marks):
            box.saved.connect(self._on_saved)
            box.left.connect(self.focus_canvas)

    def _show_marks(self) -> None:
        worklist, result, place = self.workspace.worklist, self.result, self.place
        entry, made = worklist.current, result.provenance if result else None
        review = (entry and entry.review) or Review()
        whole = spot = None
        if result and entry and made:  # a verdict is on something
            subject = partial(Subject, result, self._home, made.label, worklist.reader)
            whole, spot = subject(None), subject(place) if place else None
        self.scan_marks.show_marks(whole, review)
        self.spot_marks.show_marks(spot, review)
        self.spots.show_spots(result, review, place)
        self._spot_part.setVisible(spot is not None)
        if place and result and result.prediction and result.bright and result.holds(place):
            text = spot_text(result.prediction, result.bright, place.index, place.row, place.column, place.diameter)
            self.spot_text.setText(text or readout.pixel_text(result, (place.index, place.row, place.column)))
            self.probe_button.setEnabled(result.predictor is not None and not result.prediction.provenance.image)
        else:
            self.spot_text.setText("Not computed yet.")

    def _show_result(self) -> None:
        worklist = self.workspace.worklist
        self.place, self._home = None, worklist.home_of_marks
        self.canvas.remove(marks.RING, marks.RULER)
        self.probe.forget()
        self.take_canvas()
        self._on_ruler()
        self.focus_canvas()
        if self.result and worklist.current and worklist.current.review is None:
            self.problem.say(worklist.current.review_fault)

    def _flush(self) -> None:
        self.scan_marks.flush()
        self.spot_marks.flush()

    def _ask(self, dialog: "Callable[[ReviewPanel, str], Path | None]", title: str) -> None:
        if path := dialog(self, title):
            self.open_paths([path])

    def _ask_image(self) -> None:
        if not (self.result and self.result.volume):
            raise UqreconError("Open the image's scan first. Checking it needs the k-space.")
        if path := ask_image(self):
            self.workspace.images[self.result.path] = path
            self.run()

    def _save_result(self, kind: str) -> None:
        self._flush()
        saving.save_result(self, self.workspace, kind, self.status.setText)

    def _save_list(self) -> None:
        self._flush()
        saving.save_list(self, self.workspace, self.status.setText)

    def _on_reader(self) -> None:
        self._flush()
        self.workspace.worklist.reader = keep_reader(self.reader.text())
        self.reader.setText(self.workspace.worklist.reader)
        self.show_state()

    def _on_saved(self) -> None:
        self.workspace.worklist.read_marks()
        self.show_state()

    def _on_look(self) -> None:
        if self.display.overlay.value == SIDE_BY_SIDE:  # every layer would take a cell
            self.choose(None)
            self.canvas.remove(marks.RULER)
        self.desk.present()

    def _on_ruler(self) -> None:
        self.desk.gestures.is_measuring = self.ruler.isChecked()
        if not self.ruler.isChecked():
            self.canvas.remove(marks.RULER)

    def _on_measured(self, start: marks.Position, end: marks.Position) -> None:
        if self.has_canvas and self.display.overlay.value != SIDE_BY_SIDE:
            self.status.setText(marks.show_ruler(self.canvas, start, end))

    def _go_to(self, place: Place) -> None:
        self.choose(place)
        self.canvas.bring_into_view((place.index, place.row, place.column))

    def _reset_view(self) -> None:
        self.canvas.set_window(None)
        self.canvas.fit_view()

    def _probe(self) -> None:
        if not (self.result and self.place and (window := self.canvas.window)):
            raise UqreconError("Click a spot on the image first.")
        self.probe.start(self.result, self.place, window, self.canvas.orientation)
