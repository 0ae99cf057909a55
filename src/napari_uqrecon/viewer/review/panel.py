"""The Review panel: open, run, look, mark and save."""

from collections.abc import Callable, Sequence
from dataclasses import replace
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
from napari_uqrecon.viewer import layers, readout
from napari_uqrecon.viewer.case import Case
from napari_uqrecon.viewer.controls import Banner, PlainLabel, ask_folder, ask_open, column, row
from napari_uqrecon.viewer.jobs import Job
from napari_uqrecon.viewer.panel import PENDING, Panel
from napari_uqrecon.viewer.review import drawing
from napari_uqrecon.viewer.review.display import DisplayControls
from napari_uqrecon.viewer.review.intake import Intake
from napari_uqrecon.viewer.review.marks import MarksTab
from napari_uqrecon.viewer.review.probe import ProbeTab
from napari_uqrecon.viewer.review.saving import SavingTab
from napari_uqrecon.viewer.review.session import Session
from napari_uqrecon.viewer.review.strip import SliceStrip
from napari_uqrecon.viewer.review.worklist import Worklist
from napari_uqrecon.viewer.settings import Settings

HINT = "Wheel: slices. Right drag: window. Hold H: hide colour. J, K: regions. N, U: volumes. W: reset window."


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.worklist, self.session = Worklist(), Session(self.jobs, self._on_step, self._on_failure)
        self._intake = Intake(self, self.canvas.viewer, lambda paths: self.attempt(partial(self.open_paths, paths)))
        self._probing = Job()
        self._shown: tuple[object, ...] = ()  # what the layers were last built from

        self.volumes = QComboBox(minimumContentsLength=12)
        self.volumes.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.volumes.activated.connect(lambda place: self.attempt(partial(self._open_place, place)))
        self.open_button = self.action_button("Open…", partial(self._ask, ask_open, "Open a scan or result"))
        self.folder_button = self.action_button("Folder…", partial(self._ask, ask_folder, "Review a folder"))
        self.sample_button = self.action_button("Sample", lambda: self.open_paths([sample_path()]))
        self.previous_button = self.action_button("◀", partial(self.step_volume, -1), "Previous volume (U)")
        self.next_button = self.action_button("▶", partial(self.step_volume, 1), "Next volume (N)")
        self.run_button, self.cancel_button = (
            self.action_button("Run", self.run),
            self.action_button("Cancel", self.cancel),
        )
        self.draw_button = self.action_button("Draw region", self._draw, "Drag a rectangle, for its statistics")
        self.status, self.fit_banner, self.readout = PlainLabel(), Banner(), PlainLabel(HINT, lines=3)
        self.display, self.strip = DisplayControls(self.present), SliceStrip()
        self.marks, self.probe, self.saving = MarksTab(self.problem.say), ProbeTab(), SavingTab(self)
        self.drawn_text = PlainLabel()
        self.drawn_text.hide()
        self.tabs = QTabWidget()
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
            *(
                self.status,
                self.problem,
                self.fit_banner,
                self.strip,
                self.display,
                self.readout,
                self.drawn_text,
            ),
        ).addWidget(self.tabs, stretch=1)

        self.strip.chosen.connect(self.canvas.go_to)
        self.marks.place_chosen.connect(self._show_place)
        self.marks.saved.connect(self._relabel_volume)
        keys = {
            "j": partial(self.marks.step, 1),
            "k": partial(self.marks.step, -1),
            "n": partial(self.step_volume, 1),
            "u": partial(self.step_volume, -1),
            "w": partial(self.canvas.set_window, None),
        }
        for key, action in keys.items():
            self.canvas.gestures.bind(key, self, partial(self.attempt, action))
        self._show_state()

    @property
    def case(self) -> Case | None:
        return self.session.case

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Scans, results or folders. They become the worklist, and the first is opened and run."""
        self.worklist = Worklist([path.absolute() for path in find_files(paths)])
        self.volumes.clear()
        self.volumes.addItems([self.worklist.label(place) for place in range(len(self.worklist.paths))])
        self._open_place(0)

    def step_volume(self, step: int) -> None:
        if self.worklist.neighbour(step):
            self._open_place(self.worklist.position + step)

    def run(self) -> None:
        self.session.run(self.chooser.settings)
        self._show_case()

    def cancel(self) -> None:
        self.session.cancel()
        self._show_state()

    def present(self) -> None:
        case, preview = self.case, self.session.preview
        if case is None:
            return
        self.display.fit_to(case)
        self._shown = (case, case.level, bool(case.percent))
        specs = self.display.specs(case, case.level or (preview.level if preview else 1), self.is_holding)
        self.session.is_on_screen = True
        if preview and not case.percent:
            first = layers.image_spec(preview.key, layers.IMAGE_TITLES[preview.key], preview.images, preview.level)
            specs = [first if s.key == first.key else replace(s, style=s.style | {"visible": False}) for s in specs]
            # A layer takes a tenth of a second to build, so the image comes first and the rest one at a time.
            missing = sorted(
                (s.key for s in specs if s.key not in self.canvas.layers), key=lambda key: key != first.key
            )
            specs, self.session.is_on_screen = [s for s in specs if s.key not in missing[1:]], len(missing) <= 1
        if self.display.is_side_by_side:
            for key in (drawing.RING, drawing.DRAWING):
                self.canvas.remove(key)
        self.canvas.show(self, case, specs, {spec.key: case for spec in specs}, int(self.display.is_side_by_side))
        self.on_slice()

    def on_slice(self) -> None:
        case = self.case
        if case is None or not self.has_canvas:
            return
        index = self.session.visible = self.canvas.index
        lines = [self.display.legend(self.canvas) if case.done[index] else PENDING]
        if self.session.preview and not case.percent:
            lines.append(
                f"Shown meanwhile: the middle slice's {layers.IMAGE_TITLES[self.session.preview.key].lower()} image"
            )
        lines += [readout.slice_line(case, index), *([case.provenance.label] if case.provenance else [])]
        self.canvas.caption(
            "\n".join([*lines, readout.fit_check_line(case)]),
            not case.done[index] or bool(readout.fit_check_text(case)),
        )
        self.strip.show_errors(case.slice_errors, index, self.display.threshold.value())

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        self.readout.setText(f"Here: {readout.pixel_text(self.case, position)}" if self.case and position else HINT)

    def on_click(self, position: tuple[int, int, int]) -> None:
        if self.probe.arm.isChecked():
            self.attempt(partial(self._probe, position))

    def on_layers_changed(self, removed: str | None) -> None:
        """The caption speaks of the image and overlay, so a deleted one comes back."""
        if removed and removed not in (drawing.RING, drawing.DRAWING):
            self.present_soon()

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        self._intake.watch(self.window() or self)

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        self.marks.flush()
        super().hideEvent(event)

    def _ask(self, dialog: "Callable[[ReviewPanel, str], Path | None]", title: str) -> None:
        if path := dialog(self, title):
            self.open_paths([path])

    def _open_place(self, place: int) -> None:
        self.marks.flush()
        self.worklist.position = place
        self.volumes.setCurrentIndex(place)
        self.session.upcoming = self.worklist.neighbour(1)
        try:
            self.session.open(self.worklist.paths[place], self._settings_for)
        finally:
            self.canvas.scan = self.case
            self._show_case()
        self.canvas.go_to(self.session.visible)
        self.session.run()
        self._show_state()

    def _settings_for(self, case: Case) -> Settings:
        self.chooser.fit_to(case.volume)
        return self.chooser.settings

    def _show_case(self) -> None:
        for key in (drawing.RING, drawing.DRAWING):
            self.canvas.remove(key)
        self.drawn_text.hide()
        self._probing.cancel()
        self.marks.show_case(self.case)
        if self.case:
            self.probe.fit_to(self.case)
            self.present()
        elif self.has_canvas:
            self.canvas.clear()
            self.strip.show_errors(np.zeros(0), 0, 1)
        self._show_state()

    def _on_step(self, index: int | None) -> None:
        case = self.case
        assert case is not None
        self.session.is_on_screen |= not self.has_canvas
        if self.has_canvas:
            if (
                not self.session.is_on_screen
                or self._shown != (case, case.level, bool(case.percent))
                or (index is not None and self.display.outline.value)
            ):
                self.present()
            elif index == self.canvas.index:
                self.canvas.refresh()
            self.on_slice()
        if case.regions is not None and index is None:
            self.marks.show_case(case)
        self._show_state()

    def _on_failure(self, message: str) -> None:
        self.problem.say(message)
        self._show_state()

    def _show_state(self) -> None:
        case, running = self.case, self.session.is_running
        self.run_button.setEnabled(bool(case and case.volume))
        self.cancel_button.setEnabled(running)
        self.draw_button.setEnabled(case is not None)
        self.previous_button.setEnabled(self.worklist.neighbour(-1) is not None)
        self.next_button.setEnabled(self.worklist.neighbour(1) is not None)
        self.fit_banner.say(readout.fit_check_text(case) if case else "")
        if case is None:
            self.status.setText("Open a scan, or drop one on the window.")
        elif running and not case.provenance:
            self.status.setText("Loading the model…")
        else:
            state = "Done" if case.is_complete else "Running" if running else "Stopped"
            self.status.setText(f"{state}: {case.done.sum()} of {len(case.done)} slices. Not a medical device.")

    def _relabel_volume(self) -> None:
        self.volumes.setItemText(self.worklist.position, self.worklist.label(self.worklist.position))

    def _single_view(self) -> None:
        if self.display.is_side_by_side:
            self.display.overlay.value = "expected_error"
        self.present()

    def _show_place(self, place: Place | None) -> None:
        if place:
            self._single_view()
        drawing.show_ring(self.canvas, place)

    def _draw(self) -> None:
        self._single_view()
        drawing.start_drawing(self.canvas, self._on_drawn)

    def _on_drawn(self, index: int, inside: Flags) -> None:
        if self.case:
            self.drawn_text.setText(f"Drawn on slice {index}: {readout.region_text(self.case, index, inside)}")
            self.drawn_text.show()
            if inside.any():
                self.marks.add_drawn(drawing.place_of(index, inside))

    def _probe(self, position: tuple[int, int, int]) -> None:
        case, window = self.case, self.canvas.window
        if case is None or window is None:
            raise UqreconError("Show an image first.")
        self._probing = self.jobs.call(self.probe.work(case, position), partial(self.probe.show_probe, window=window))
