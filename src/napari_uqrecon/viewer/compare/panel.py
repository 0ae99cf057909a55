"""The Compare panel: any methods, models, accelerations or saved results, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import napari
from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.map_kinds import KINDS, titles
from napari_uqrecon.viewer import readout
from napari_uqrecon.viewer.compare.scores import ScoreTable
from napari_uqrecon.viewer.compare.tools import Tools
from napari_uqrecon.viewer.controls import Banner, PlainLabel, ask_image, ask_open, column, form, row, threshold_slider
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.panel import Panel
from napari_uqrecon.viewer.workspace import DIFFERENCE, FLICKER, SIDE_BY_SIDE

FLICKER_MS = 600


class ComparePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "compare")
        button = self.problem.button
        self.open_button = button("Open scan…", self._ask_scan)
        self.add_button = button("Add", self.add_method, "Run this model, method and acceleration")
        self.saved_button = button("Add saved…", self._ask_saved)
        self.image_button = button("Add image…", self._ask_image, "Check a reconstruction that was made elsewhere")
        self.reference = CheckBox(text="Reference", tooltip="Show the fully sampled image in a cell of its own")
        self.remove_button = button("Remove", lambda: self.remove(self.table.chosen or self.workspace.cells[-1:]))
        self.source, self.fit_banner, self.readout = PlainLabel(), Banner(), PlainLabel(lines=4)
        self.overlay = ComboBox(
            choices=[(title, name) for name, title in titles("heat").items()] + [("No overlay", "")],
            value="expected_error",
        )
        self.overlay.native.setMinimumWidth(120)
        tip = "Flicker and difference take the two chosen rows, or the first two"
        self.arrangement = ComboBox(choices=(SIDE_BY_SIDE, FLICKER, DIFFERENCE), tooltip=tip)
        self.threshold, self.table = threshold_slider(), ScoreTable()
        self.tools = Tools(self.desk, self.problem, self.chooser)
        self._flicker = QTimer(self, interval=FLICKER_MS)
        self._flicker.timeout.connect(self._on_flicker)
        self._flicker.start()
        display, view = QWidget(), row(self.arrangement.native, self.table.scope.native)
        form(
            display,
            **{"Overlay": row(self.overlay.native, self.reference.native), "From %": self.threshold, "View": view},
        )
        adding = row(self.add_button, self.saved_button, self.image_button, self.remove_button)
        above = (row(self.open_button), self.source, self.chooser, adding, self.problem, self.fit_banner, display)
        column(self, *above, self.table, self.readout, self.tools).setStretchFactor(self.table, 1)

        for changed in (
            self.overlay.changed,
            self.reference.changed,
            self.arrangement.changed,
            self.table.scope.changed,
        ):
            changed.connect(lambda: self._on_look())
        self.threshold.valueChanged.connect(lambda _: self._on_look())
        self.table.itemSelectionChanged.connect(self._on_look)
        self.desk.hovered.connect(self.on_cursor)
        self._on_look()

    def resume(self) -> None:
        if self.workspace.cells:
            self.workspace.compare()
            self.take_canvas()

    def add_method(self, image: Path | None = None) -> None:
        if (scan := self.workspace.compared_scan) is None:
            raise UqreconError("Open a scan first.")
        settings = self.chooser.fitted_to(scan)
        self.workspace.add_cell(
            OpenResult.of(
                scan, replace(settings, acceleration=None if scan.sampling else settings.acceleration, image=image)
            )
        )
        self.take_canvas()

    def add_saved(self, path: Path) -> None:
        result = OpenResult.open(path.absolute(), self.workspace.compared_bright)
        if result.volume:
            raise UqreconError(f"{path.name}: is a scan, not a saved result; use Open scan")
        self.workspace.add_cell(result)
        self.take_canvas()

    def remove(self, cells: Sequence[OpenResult]) -> None:
        self.workspace.remove_cells(cells)
        self.desk.present()

    def show_state(self) -> None:
        if scan := self.workspace.compared_scan:
            self.chooser.fitted_to(scan)
        self.source.setText(scan.path.name if scan else "Uses the scan that Review has open.")
        self.table.fill(self.workspace.cells, self.workspace.index if self.has_canvas else 0)
        self.fit_banner.say(readout.cells_warning(self.workspace.cells))

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        cells = self.workspace.cells if self.has_canvas else []
        texts = [readout.short_pixel_text(cell, position) for cell in cells] if position else []
        if self.has_canvas and self.desk.bar:
            self.desk.bar.hover.setText("")
        numbered = ";  ".join(
            f"({number}) {text}".replace(" ", "\N{NO-BREAK SPACE}") for number, text in enumerate(texts, start=1)
        )
        self.readout.setText(f"Value ± expected error (true error), in %: {numbered}" if texts else "")

    def _on_look(self) -> None:
        choices = {"overlay": self.overlay.value, "layout": self.arrangement.value, "chosen": self.table.chosen}
        choices["has_reference"] = self.reference.value
        self.threshold.setEnabled(bool(self.overlay.value and KINDS[self.overlay.value].power))
        self.workspace.compare_look = replace(self.workspace.compare_look, threshold=self.threshold.value(), **choices)
        self.desk.present(undo_changes=self.has_canvas)

    def _on_flicker(self) -> None:
        if self.has_canvas and (look := self.workspace.compare_look).layout == FLICKER:
            look.flickered = 1 - look.flickered
            self.desk.present()

    def _ask_scan(self) -> None:
        if path := ask_open(self, "Open a scan"):
            if (scan := OpenResult.open(path.absolute(), open_scan=self.workspace.open_scan).volume) is None:
                raise UqreconError(f"{path.name}: is a saved result; use Add saved")
            self.workspace.last_scan = scan
            self.remove(self.workspace.cells)

    def _ask_image(self) -> None:
        if path := ask_image(self):
            self.add_method(path)

    def _ask_saved(self) -> None:
        if path := ask_open(self, "Add a saved result"):
            self.add_saved(path)
