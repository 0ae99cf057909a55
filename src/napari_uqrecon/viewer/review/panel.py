"""The Review panel: open, run, look, mark and save."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import napari
import numpy as np
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QComboBox, QTabWidget

from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import Place
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer import readout
from napari_uqrecon.viewer.controls import Banner, PlainLabel, ask_folder, ask_open, column, row
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.panel import Panel
from napari_uqrecon.viewer.review import drawing
from napari_uqrecon.viewer.review.display import DisplayControls
from napari_uqrecon.viewer.review.intake import Intake
from napari_uqrecon.viewer.review.marks import MarksTab
from napari_uqrecon.viewer.review.probe import ProbeTab
from napari_uqrecon.viewer.review.saving import SavingTab
from napari_uqrecon.viewer.review.strip import SliceStrip
from napari_uqrecon.viewer.scene import kinds_of
from napari_uqrecon.viewer.work import Work
from napari_uqrecon.viewer.worklist import Worklist
from napari_uqrecon.viewer.workspace import SIDE_BY_SIDE

HINT = "Wheel: slices. Right drag: window. Hold H: hide colour. J, K: regions. N, U: volumes. W: reset window."


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "review")
        attempt, button = self.problem.attempt, self.problem.button
        self._intake = Intake(self, self.canvas.viewer, lambda: self.is_current)
        self._intake.arrived.connect(lambda paths: attempt(partial(self.open_paths, paths)))
        self._probing: Work | None = None
        self.volumes = QComboBox(minimumContentsLength=12)
        self.volumes.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.volumes.activated.connect(lambda place: attempt(partial(self._open_place, place)))
        self.open_button = button("Open…", partial(self._ask, ask_open, "Open a scan or result"))
        self.folder_button = button("Folder…", partial(self._ask, ask_folder, "Review a folder"))
        self.sample_button = button("Sample", lambda: self.open_paths([sample_path()]))
        self.previous_button = button("◀", partial(self.step_volume, -1), "Previous volume (U)")
        self.next_button = button("▶", partial(self.step_volume, 1), "Next volume (N)")
        self.run_button, self.cancel_button = button("Run", self.run), button("Cancel", self.cancel)
        self.draw_button = button("Draw region", self._draw, "Drag a rectangle, for its statistics")
        self.status, self.fit_banner, self.readout = PlainLabel(), Banner(), PlainLabel(HINT, lines=3)
        self.display, self.strip, self.drawn_text = DisplayControls(), SliceStrip(), PlainLabel()
        self.marks, self.probe, self.tabs = MarksTab(self.problem.say), ProbeTab(), QTabWidget()
        self.saving = SavingTab(self.workspace, self.problem, self.marks.flush)
        self.drawn_text.hide()
        for tab, title in ((self.marks, "Regions"), (self.probe, "Lesion probe"), (self.saving, "Save")):
            self.tabs.addTab(tab, title)
        for arrow in (self.previous_button, self.next_button):
            arrow.setFixedWidth(28)
        column(
            self,
            row(self.open_button, self.folder_button, self.sample_button),
            row(self.previous_button, self.volumes, self.next_button),
            self.chooser,
            row(self.run_button, self.cancel_button, self.draw_button),
            *(self.status, self.problem, self.fit_banner, self.strip, self.display, self.readout, self.drawn_text),
        ).addWidget(self.tabs, stretch=1)

        self.display.changed.connect(self._on_look)
        self.desk.hovered.connect(self.on_cursor)
        self.desk.clicked.connect(self.on_click)
        self.strip.chosen.connect(self.canvas.go_to)
        self.marks.place_chosen.connect(self._show_place)
        self.marks.saved.connect(self._relabel_volume)
        self.workspace.review_look = self.display.look
        self._list_volumes()
        self.show_state()

    @property
    def result(self) -> OpenResult | None:
        return self.workspace.reviewed

    def key_actions(self) -> dict[str, Callable[[], object]]:
        actions = {
            "j": partial(self.marks.step, 1),
            "k": partial(self.marks.step, -1),
            "n": partial(self.step_volume, 1),
            "u": partial(self.step_volume, -1),
            "w": partial(self.canvas.set_window, None),
        }
        return {key: partial(self.problem.attempt, action) for key, action in actions.items()}

    def resume(self) -> None:
        if self.result:
            self._show_result()

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Scans, results or folders. They become the worklist, and the first is opened and run."""
        self.marks.flush()
        self.workspace.worklist = Worklist([path.absolute() for path in find_files(paths)])
        self._list_volumes()
        self._open_place(0)

    def step_volume(self, step: int) -> None:
        if self.workspace.worklist.neighbour(step):
            self._open_place(self.workspace.worklist.position + step)

    def run(self) -> None:
        self.workspace.review(self.chooser.settings)
        self._show_result()

    def cancel(self) -> None:
        self.workspace.stop_review()
        self.show_state()

    def show_state(self) -> None:
        workspace, result, running = self.workspace, self.result, self.workspace.is_reviewing
        self.run_button.setEnabled(bool(result and result.volume))
        self.cancel_button.setEnabled(running)
        self.draw_button.setEnabled(result is not None)
        self.previous_button.setEnabled(workspace.worklist.neighbour(-1) is not None)
        self.next_button.setEnabled(workspace.worklist.neighbour(1) is not None)
        self.volumes.setCurrentIndex(workspace.worklist.position)
        self.marks.show_result(result)
        self.fit_banner.say(readout.fit_check_text(result) if result else "")
        errors = result.slice_errors if result else np.zeros(0)
        self.strip.show_errors(errors, workspace.index, workspace.review_look.threshold)
        if result is None:
            self.status.setText("Open a scan, or drop one on the window.")
            return
        state = "Done" if result.done.all() else "Running" if running else "Stopped"
        progress = f"{state}: {result.done.sum()} of {len(result.done)} slices. Not a medical device."
        self.status.setText("Loading the model…" if running and not result.provenance else progress)
        workspace.review_look.kinds = kinds = kinds_of(result, workspace.review_look.kinds)
        self.display.offer(kinds)

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        shown = self.has_canvas and self.result and position and readout.pixel_text(self.result, position)
        self.readout.setText(f"Here: {shown}" if shown else HINT)

    def on_click(self, position: tuple[int, int, int]) -> None:
        if self.has_canvas and self.probe.arm.isChecked():
            self.problem.attempt(partial(self._probe, position))

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        self._intake.watch(self.window() or self)

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        self.marks.flush()
        super().hideEvent(event)

    def _ask(self, dialog: "Callable[[ReviewPanel, str], Path | None]", title: str) -> None:
        if path := dialog(self, title):
            self.open_paths([path])

    def _list_volumes(self) -> None:
        self.volumes.clear()
        self.volumes.addItems(list(map(self.workspace.worklist.label, range(len(self.workspace.worklist.paths)))))

    def _relabel_volume(self) -> None:
        worklist = self.workspace.worklist
        self.volumes.setItemText(worklist.position, worklist.label(worklist.position))

    def _open_place(self, place: int) -> None:
        self.marks.flush()
        try:
            self.workspace.open(place, self.chooser.fitted_to)
        finally:
            self._show_result()

    def _show_result(self) -> None:
        for key in (drawing.RING, drawing.DRAWING):
            self.canvas.remove(key)
        self.drawn_text.hide()
        self.workspace.queue.cancel(self._probing)
        if self.result:
            self.probe.fit_to(self.result)
        self.take_canvas()

    def _on_look(self) -> None:
        self.workspace.review_look = self.display.look
        self.desk.present()

    def _single_view(self) -> None:
        if self.display.overlay.value == SIDE_BY_SIDE:
            self.display.overlay.value = "expected_error"
        self.take_canvas()

    def _show_place(self, place: Place | None) -> None:
        if place:
            self._single_view()
        drawing.show_ring(self.canvas, place)

    def _draw(self) -> None:
        self._single_view()
        drawing.start_drawing(self.canvas, self._on_drawn)

    def _on_drawn(self, index: int, inside: Flags) -> None:
        if self.result:
            self.drawn_text.setText(f"Drawn on slice {index}: {readout.region_text(self.result, index, inside)}")
            self.drawn_text.show()
            if inside.any():
                self.marks.add_drawn(drawing.place_of(index, inside))

    def _probe(self, position: tuple[int, int, int]) -> None:
        if self.result is None or (window := self.canvas.window) is None:
            raise UqreconError("Show an image first.")
        work = self.probe.work(self.result, position)
        self._probing = self.workspace.call("review", work, partial(self.probe.show_probe, window=window))
