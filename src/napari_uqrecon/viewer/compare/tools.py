"""The Compare panel's tools: inspecting, annotating, calibrating and reproducing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QApplication, QDialog, QWidget

from napari_uqrecon.export.overlay import ColourScale
from napari_uqrecon.inference.card import read_card
from napari_uqrecon.io.annotations import read_boxes
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.viewer.controls import PlainLabel, Problems, RunChooser, ask_folder, ask_open, ask_save, column, row
from napari_uqrecon.viewer.desk import Desk
from napari_uqrecon.viewer.layers import box_lines
from napari_uqrecon.viewer.open_result import OpenResult, model_for
from napari_uqrecon.viewer.work import Urgency

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Tools(QWidget):
    """matplotlib is imported by the tools that draw, when they are first used."""

    def __init__(self, desk: Desk, problems: Problems, chooser: RunChooser) -> None:
        super().__init__()
        self._desk, self._workspace, self._chooser = desk, desk.workspace, chooser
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
        self.buttons = {name: problems.button(name, action, tip) for name, (action, tip) in actions.items()}
        self.outcome = PlainLabel()
        buttons = list(self.buttons.values())
        column(self, row(*buttons[:3]), row(*buttons[3:6]), row(*buttons[6:]), self.outcome, margin=0)

    def _cells(self) -> list[OpenResult]:
        if not self._workspace.cells:
            raise UqreconError("Add a cell first.")
        return self._workspace.cells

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

        cells, index = self._cells(), self._workspace.index
        cell = next((cell for cell in cells if cell in self._workspace.compare_look.chosen), cells[0])
        draw, show = (
            partial(getattr(inspection, view), cell, index),
            partial(self._show, f"{cell.label}, slice {index + 1}"),
        )
        self._workspace.call("compare", draw, show)

    def _load_boxes(self) -> None:
        result = self._cells()[0]
        if path := ask_open(self, "Open fastMRI+ annotations", "Tables (*.csv *.CSV *.tsv *.txt)"):
            name, look = result.source, self._workspace.compare_look
            boxes = read_boxes(path, name, result.shape)
            slices = ", ".join(map(str, sorted({box.index + 1 for box in boxes})))
            self.outcome.setText(f"Boxes are on slice {slices}" if boxes else f"{path.name} has no box for {name}")
            look.boxes, look.box_lines = boxes, box_lines(boxes, result.shape) if boxes else None
            self._workspace.index = boxes[0].index if boxes else self._workspace.index
            self._desk.present()

    def _calibrate(self) -> None:
        settings = self._chooser.settings
        folder = ask_folder(self, "Calibrate on this folder of fully sampled scans")
        output = folder and ask_save(self, "Name the calibrated copy", f"{settings.model.name}-calibrated")
        if not folder or not output:
            return
        paths = find_files([folder])

        def work() -> Iterator[str]:
            model = model_for(settings)
            from napari_uqrecon.inference.calibrated_copy import CalibratedCopy

            copy = CalibratedCopy(model, output)
            for path in paths:
                copy.add(self._workspace.open_scan(path))
                yield f"Checked {path.name}"
            for number, _ in enumerate(copy.write(mask=settings.mask), 1):
                yield f"Calibrating: {number} of {len(paths)} scans"
            yield "\n".join([f"Wrote {output}. {read_card(output).calibrated_on.promise}", *copy.warnings])

        self.outcome.setText("Calibrating…")
        calibrating = self._workspace.start("compare", Urgency.LONG, work(), self.outcome.setText)
        calibrating.on_end = partial(self._chooser.use_folder, output.resolve())

    def _save_figure(self) -> None:
        from napari_uqrecon.export.figures import Tile, overlay_figure, save_figure

        cells, index, look = self._cells(), self._workspace.index, self._workspace.compare_look
        if not all(cell.done[index] and look.overlay in ("", *cell.percent) for cell in cells):
            raise UqreconError("Every cell must have this slice and this overlay, or a blank one would look certain.")
        if path := ask_save(self, "Save the figure as", "figure.pdf"):
            tiles = [
                Tile(
                    c.label, c.arrays["reconstruction"][index], c.percent[look.overlay][index] if look.overlay else None
                )
                for c in cells
            ]
            if look.has_reference and (owner := self._workspace.compared_reference):
                tiles.insert(0, Tile("Reference, fully sampled", owner.arrays["reference"][index]))
            scale, made = ColourScale.of(look.overlay, look.threshold) if look.overlay else None, cells[0].provenance
            assert made is not None
            figure = overlay_figure(tiles, cells[0].bright or 1, scale, made)
            save = partial(save_figure, figure, path)
            self._workspace.call("compare", save, lambda _: self.outcome.setText(f"Wrote {path}"))

    def _copy(self, as_python: bool) -> None:
        results = self._cells()
        if as_python:
            text = (
                "import napari_uqrecon as uq\n\nresults = [\n"
                + "".join(f"    {_python(result)},\n" for result in results)
                + "]\n"
            )
        else:
            commands = [c.settings.command_line(c.path, f"results/{n}") for n, c in enumerate(results, 1) if c.settings]
            if not commands:
                raise UqreconError("These cells are saved results already; `uqrecon info` tells how each was made.")
            text = "\n".join(commands) + "\n"
        QApplication.clipboard().setText(text)
        self.outcome.setText("Copied.")


def _python(result: OpenResult) -> str:
    return result.settings.python(result.path) if result.settings else f"uq.load_prediction({str(result.path)!r})"
