"""The Compare panel's tools: inspecting, annotating, calibrating and reproducing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtWidgets import QApplication, QDialog, QWidget

from napari_uqrecon.analysis.percent import TITLES
from napari_uqrecon.io.annotations import Box, read_boxes
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.volume import open_volume
from napari_uqrecon.viewer.case import Case, model_for
from napari_uqrecon.viewer.compare.cells import Cell
from napari_uqrecon.viewer.controls import PlainLabel, ask_folder, ask_open, ask_save, column, row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from napari_uqrecon.viewer.compare.panel import ComparePanel


class Tools(QWidget):
    """matplotlib is imported by the tools that draw, when they are first used."""

    def __init__(self, panel: "ComparePanel") -> None:
        super().__init__()
        self._panel = panel
        self.dialog: QDialog | None = None
        actions: dict[str, tuple[Callable[[], object], str]] = {
            "Plots": (self._plots, "Reliability and sparsification"),
            "Members": (partial(self._inspect, "samples_figure"), "The chosen cell's members or samples"),
            "k-space": (partial(self._inspect, "kspace_figure"), "This slice's k-space, with the mask"),
            "Boxes…": (self._load_boxes, "A fastMRI+ CSV file"),
            "Calibrate…": (self._calibrate, "Copy the model, calibrated on a folder of fully sampled scans"),
            "Figure…": (self._save_figure, "Save this slice of every cell as PNG, PDF or SVG"),
            "Copy Python": (partial(self._copy, True), "Code that makes these results"),
            "Copy command": (partial(self._copy, False), "Shell commands that make these results"),
        }
        self.buttons = {name: panel.action_button(name, action, tip) for name, (action, tip) in actions.items()}
        self.outcome = PlainLabel()
        buttons = list(self.buttons.values())
        column(self, row(*buttons[:3]), row(*buttons[3:6]), row(*buttons[6:]), self.outcome, margin=0)

    def _cells(self) -> list[Cell]:
        if not self._panel.cells:
            raise UqreconError("Add a cell first.")
        return self._panel.cells

    def _show(self, title: str, figure: "Figure") -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg, NavigationToolbar2QT

        if self.dialog:
            self.dialog.deleteLater()
        self.dialog, drawing = QDialog(self, windowTitle=title), FigureCanvasQTAgg(figure)
        column(self.dialog, NavigationToolbar2QT(drawing, self.dialog), drawing)
        self.dialog.show()

    def _plots(self) -> None:
        from matplotlib.figure import Figure

        from napari_uqrecon.export.figures import draw_curves

        curves = {
            f"{place}. {cell.label}": vars(cell.curves) for place, cell in enumerate(self._cells(), 1) if cell.curves
        }
        if not curves:
            raise UqreconError("The plots need a finished cell of a scan that has a reference.")
        figure = draw_curves(Figure(figsize=(11.5, 3.8), layout="constrained"), curves)
        self._show("Reliability and sparsification, inside tissue", figure)

    def _inspect(self, view: str) -> None:
        from napari_uqrecon.viewer.compare import inspection

        cell, index = (self._panel.table.chosen or self._cells())[0], self._panel.canvas.index
        self._panel.jobs.call(
            partial(getattr(inspection, view), cell.case, index),
            partial(self._show, f"{cell.label}, slice {index}"),
        )

    def _load_boxes(self) -> None:
        case = self._cells()[0].case
        if path := ask_open(self, "Open fastMRI+ annotations", "Tables (*.csv *.CSV *.tsv *.txt)"):
            name = case.provenance.source if case.provenance else case.path.name
            boxes = read_boxes(path, name, case.shape)
            slices = ", ".join(map(str, sorted({box.index for box in boxes})))
            self.outcome.setText(
                f"{len(boxes)} box(es), on slice {slices}" if boxes else f"{path.name} has no box for {name}"
            )
            self._panel.show_boxes(boxes)

    def _calibrate(self) -> None:
        settings = self._panel.chooser.settings
        folder = ask_folder(self, "Calibrate on this folder of fully sampled scans")
        output = folder and ask_save(self, "Name the calibrated copy", f"{settings.model.name}-calibrated")
        if not folder or not output:
            return
        paths = find_files([folder])

        def work() -> Iterator[str]:
            model = model_for(settings)
            from napari_uqrecon.inference import local_calibration

            volumes = [local_calibration.check_usable(model, open_volume(path)) for path in paths]
            for number, _ in enumerate(local_calibration.calibrate(model, volumes, output, mask=settings.mask), 1):
                yield f"Calibrating: {number} of {len(volumes)} scans"
            yield f"Wrote {output}. {local_calibration.promise(output)}"

        self.outcome.setText("Calibrating…")
        self._panel.jobs.start(work(), self.outcome.setText, partial(self._panel.chooser.use_folder, output.resolve()))

    def _save_figure(self) -> None:
        from napari_uqrecon.export.figures import overlay_figure, save_figure

        panel, index, overlay = self._panel, self._panel.canvas.index, self._panel.overlay.value
        if not all(cell.case.done[index] and overlay in cell.case.percent for cell in self._cells()) or not panel.level:
            raise UqreconError("Every cell must have this slice and this overlay, or a blank one would look certain.")
        if path := ask_save(self, "Save the figure as", "figure.pdf"):
            cells = [(c.label, c.case.arrays["reconstruction"][index], c.overlay(overlay)[index]) for c in panel.cells]
            _, row_mm, column_mm = panel.cells[0].case.spacing_mm or (1, 1, 1)
            figure = overlay_figure(cells, panel.level, panel.threshold.value(), TITLES[overlay], row_mm / column_mm)
            panel.jobs.call(partial(save_figure, figure, path), lambda _: self.outcome.setText(f"Wrote {path}"))

    def _copy(self, as_python: bool) -> None:
        cases = [cell.case for cell in self._cells()]
        if as_python:
            text = (
                "import napari_uqrecon as uq\n\nresults = [\n"
                + "".join(f"    {_python(case)},\n" for case in cases)
                + "]\n"
            )
        else:
            commands = [c.settings.command_line(c.path, f"results/{n}") for n, c in enumerate(cases, 1) if c.settings]
            if not commands:
                raise UqreconError("These cells are saved results already; `uqrecon info` tells how each was made.")
            text = "\n".join(commands) + "\n"
        QApplication.clipboard().setText(text)
        self.outcome.setText("Copied.")


def box_text(box: Box, cells: list[Cell]) -> str:
    """The mean expected error inside a box, for each cell."""
    errors = (cell.overlay("expected_error")[box.index, box.rows, box.columns] for cell in cells)
    return f"{box.label}: " + ", ".join("n/a" if np.isnan(error).any() else f"{error.mean():.1f} %" for error in errors)


def _python(case: Case) -> str:
    return case.settings.python(case.path) if case.settings else f"uq.load_prediction({str(case.path)!r})"
