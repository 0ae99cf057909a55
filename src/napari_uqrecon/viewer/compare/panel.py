"""The Compare panel: any methods, models, accelerations or saved results, side by side."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import napari
import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_uqrecon.analysis.percent import NOT_SAFE, TITLES, UNIT
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.viewer import readout
from napari_uqrecon.viewer.case import Case
from napari_uqrecon.viewer.compare.cells import (
    Cell,
    box_lines,
    boxes_spec,
    cell_specs,
    check_comparable,
    difference_spec,
    masks_differ,
)
from napari_uqrecon.viewer.compare.scores import ScoreTable
from napari_uqrecon.viewer.compare.tools import Tools, box_text
from napari_uqrecon.viewer.controls import Banner, PlainLabel, ask_open, column, form, row, threshold_slider
from napari_uqrecon.viewer.jobs import Job
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.panel import Panel

VIEWS = ("Side by side", "Flicker", "Difference")
FLICKER_MS = 600


class ComparePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.scan: Case | None = None
        self.cells: list[Cell] = []
        self.level: float | None = None  # bright tissue, the same for every cell
        self._boxes: Sequence[Box] = ()
        self._box_lines: np.ndarray | None = None
        self._waiting: list[Cell] = []
        self._job: Job | None = None
        self._visible, self._flickered = 0, 0
        self._shown: object = None  # what the layers were last built from

        self.open_button = self.action_button("Open scan…", self._ask_scan)
        self.add_button = self.action_button("Add", self.add_method, "Run this model, method and acceleration")
        self.saved_button = self.action_button("Add saved…", self._ask_saved)
        self.remove_button = self.action_button("Remove", lambda: self.remove(self.table.chosen or self.cells[-1:]))
        self.source, self.fit_banner, self.readout = (
            PlainLabel("Uses the scan that Review has open."),
            Banner(),
            PlainLabel(lines=4),
        )
        self.overlay = ComboBox(choices=[(title, key) for key, title in TITLES.items()])
        self.overlay.native.setMinimumWidth(120)
        self.view = ComboBox(choices=VIEWS, tooltip="Flicker and difference take the two chosen rows, or the first two")
        self.threshold, self.table, self.tools = threshold_slider(), ScoreTable(), Tools(self)
        self._flicker = QTimer(self, interval=FLICKER_MS)
        self._flicker.timeout.connect(self._on_flicker)
        self._deleted: list[Cell] = []
        self._mend = QTimer(self, singleShot=True, interval=0)  # napari's list cannot be changed during its own event
        self._mend.timeout.connect(self._mend_layers)
        display = QWidget()
        rows = {
            "Overlay": self.overlay.native,
            "From %": self.threshold,
            "View": row(self.view.native, self.table.scope.native),
        }
        form(display, **rows)
        adding = row(self.add_button, self.saved_button, self.remove_button)
        layout = column(
            self,
            row(self.open_button),
            self.source,
            self.chooser,
            adding,
            self.problem,
            self.fit_banner,
            display,
        )
        layout.addWidget(self.table, stretch=1)
        layout.addWidget(self.readout)
        layout.addWidget(self.tools)

        for changed in (self.overlay.changed, self.view.changed):
            changed.connect(lambda: self.present())
        self.threshold.valueChanged.connect(lambda _: self.present())
        self.table.scope.changed.connect(lambda: self._fill_table())
        self.table.itemSelectionChanged.connect(self.present_soon)

    def open_scan(self, scan: Case) -> None:
        self.remove(list(self.cells))
        self.scan = scan
        self.chooser.fit_to(scan.volume)
        self.source.setText(scan.path.name)

    def add_method(self) -> None:
        reviewed = self.canvas.scan
        if not self.cells and reviewed and reviewed.volume and (self.scan is None or reviewed.path != self.scan.path):
            self.open_scan(reviewed)
        if self.scan is None or self.scan.volume is None:
            raise UqreconError("Open a scan first.")
        case = Case.of(self.scan.volume, self.chooser.settings)
        check_comparable(case, self.cells)
        self._add(case)

    def add_saved(self, path: Path) -> None:
        case = Case.open(path.absolute(), self.level)
        if case.volume:
            raise UqreconError(f"{path.name}: is a scan, not a saved result; use Open scan")
        check_comparable(case, self.cells)
        self._add(case)

    def remove(self, cells: Sequence[Cell]) -> None:
        if self._waiting and self._waiting[0] in cells and self._job:
            self._job.cancel()
        self.cells = [cell for cell in self.cells if cell not in cells]
        self._waiting = [cell for cell in self._waiting if cell not in cells]
        if not self.cells:
            self.level, self._boxes, self._box_lines = None, (), None
            self._flicker.stop()
            if self.has_canvas:
                self.canvas.clear()
        self._work()
        self._refresh()

    def show_boxes(self, boxes: Sequence[Box]) -> None:
        self._boxes, self._box_lines = boxes, box_lines(boxes, self.cells[0].case.shape) if boxes else None
        self.present()
        if boxes:
            self.canvas.go_to(boxes[0].index)

    def present(self) -> None:
        if not self.cells:
            return
        level, threshold, pair = self.level or 1.0, self.threshold.value(), self._pair()
        view, index = (
            self.view.value if pair else VIEWS[0],
            min(self.canvas.index, self.cells[0].case.shape[0] - 1),
        )
        specs: list[LayerSpec] = []
        cases: dict[str, Case] = {}
        for cell in self.cells:
            shown = view == VIEWS[0] or (view == "Flicker" and cell is pair[self._flickered])
            own = cell_specs(cell, self.overlay.value, level, threshold, index, shown, self.is_holding)
            own += [] if self._box_lines is None else [boxes_spec(cell, self._box_lines, shown)]
            specs, cases = specs + own, cases | {spec.key: cell.case for spec in own}
        stride = len(own) if view == VIEWS[0] else 0
        specs += [difference_spec(pair[0], pair[1], level, threshold)] if view == "Difference" else []
        self.canvas.show(self, self.cells[0].case, specs, cases, stride)
        if view != "Flicker":
            self._flicker.stop()
        elif not self._flicker.isActive():
            self._flicker.start()
        self._shown = self._state(index)
        self.on_slice()

    def on_slice(self) -> None:
        if not self.cells:
            return
        index = self._visible = self.canvas.index
        if self._state(index) != self._shown:
            self.present()
            return
        on_view = [
            cell for cell in self.cells if getattr(self.canvas.layers.get(f"{cell.key}/image"), "visible", False)
        ]
        start = self.canvas.colour_starts_at([f"{cell.key}/overlay" for cell in on_view])
        legend = f"Coloured: {TITLES[self.overlay.value].lower()} above {start or 0:.1f} {UNIT}."
        lines = ["OVERLAY HIDDEN" if start is None else legend, f"{NOT_SAFE} It may mean overconfident."]
        pending = not all(cell.case.done[index] for cell in self.cells)
        if self.view.value == "Difference" and self._pair():
            lines = ["NOT COMPUTED YET"] * pending
        lines += [readout.slice_line(self.cells[0].case, index)]
        lines += [box_text(box, self.cells) for box in self._boxes if box.index == index]
        self.canvas.caption("\n".join(lines), pending)
        if self.table.scope.value == "slice":
            self._fill_table()

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        texts = [readout.short_pixel_text(cell.case, position) for cell in self.cells] if position else []
        numbered = ";  ".join(
            f"({number}) {text}".replace(" ", "\N{NO-BREAK SPACE}") for number, text in enumerate(texts, start=1)
        )
        self.readout.setText(f"Value ± expected error (true error), in %: {numbered}" if texts else "")

    def on_layers_changed(self, removed: str | None) -> None:
        """Cells pair layers by their place in the list. So a cell goes whole, and strangers move to the end."""
        self._deleted += [cell for cell in self.cells if removed and removed.startswith(f"{cell.key}/")]
        self._mend.start()

    def _mend_layers(self) -> None:
        deleted, self._deleted = self._deleted, []
        self.remove(deleted)

    def _add(self, case: Case) -> None:
        self.cells.append(Cell(case))
        self._waiting.append(self.cells[-1])
        self.level = self.level or case.level
        self.present()
        self._work()
        self._refresh()

    def _work(self) -> None:
        """One cell at a time, so that each takes the first one's level."""
        if self._waiting and not (self._job and self._job.is_running):
            cell = self._waiting[0]
            cell.case.level = cell.case.level or self.level
            steps = cell.compute(lambda: self._visible)
            self._job = self.jobs.start(
                steps, partial(self._on_step, cell), self._on_cell_done, partial(self._on_failure, cell)
            )

    def _on_step(self, cell: Cell, index: int | None) -> None:
        self.level = self.level or cell.case.level
        if self.has_canvas:
            if self.view.value == "Difference":
                self.present()
            elif index == self.canvas.index:
                self.canvas.refresh()
            self.on_slice()

    def _on_cell_done(self) -> None:
        self._waiting.pop(0)
        self._work()
        self._refresh()

    def _on_failure(self, cell: Cell, message: str) -> None:
        self.remove([cell])
        self.problem.say(message)

    def _on_flicker(self) -> None:
        self._flickered = 1 - self._flickered
        self.present_soon()

    def _refresh(self) -> None:
        self._fill_table()
        faults = dict.fromkeys(filter(None, (readout.fit_check_text(cell.case) for cell in self.cells)))
        unfair = ["Cells at the same acceleration have different masks."] * masks_differ(self.cells)
        self.fit_banner.say(" ".join([*faults, *unfair]))
        if self.has_canvas:
            self.present()

    def _fill_table(self) -> None:
        self.table.fill(self.cells, self.canvas.index if self.has_canvas else 0)

    def _state(self, index: int) -> object:
        return self.level, [(cell.label, bool(cell.case.percent), bool(cell.case.done[index])) for cell in self.cells]

    def _pair(self) -> list[Cell]:
        chosen = self.table.chosen
        return [] if len(self.cells) < 2 else chosen if len(chosen) == 2 else self.cells[:2]

    def _ask_scan(self) -> None:
        if path := ask_open(self, "Open a scan"):
            case = Case.open(path.absolute())
            if case.volume is None:
                raise UqreconError(f"{path.name}: is a saved result; use Add saved")
            self.open_scan(case)
            self.canvas.scan = case

    def _ask_saved(self) -> None:
        if path := ask_open(self, "Add a saved result"):
            self.add_saved(path)
