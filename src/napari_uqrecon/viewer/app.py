"""The window that `uqrecon view` opens."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QWidget

from napari_uqrecon import __version__
from napari_uqrecon.io.atomic import replacing
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.viewer.compare.panel import ComparePanel
from napari_uqrecon.viewer.panel import Panel
from napari_uqrecon.viewer.review.panel import ReviewPanel
from napari_uqrecon.viewer.settings import Settings

WINDOW_SIZE = (1366, 768)
PANEL_WIDTH = 340


def add_panels(viewer: napari.Viewer) -> tuple[ReviewPanel, ComparePanel]:
    """Review and Compare as two tabs of one dock, with Review in front."""
    review, compare = ReviewPanel(viewer), ComparePanel(viewer)
    front = viewer.window.add_dock_widget(review, name="Review", add_vertical_stretch=False)
    viewer.window.add_dock_widget(compare, name="Compare", tabify=True, add_vertical_stretch=False)
    QTimer.singleShot(0, front.raise_)
    front.window().resizeDocks([front], [PANEL_WIDTH], Qt.Orientation.Horizontal)
    return review, compare


def run_viewer(paths: Sequence[Path], settings: Settings, screenshot: Path | None = None) -> None:
    if screenshot:
        Output.file(screenshot, "a screenshot", lambda path: starts_with_all(path, "PNG", "napari-uqrecon"), True)
    viewer = napari.Viewer(title="uqrecon")
    review, compare = add_panels(viewer)
    for panel in (review, compare):
        panel.chooser.apply(settings)
    if screenshot:
        viewer.window.resize(*WINDOW_SIZE)
    QTimer.singleShot(0, partial(review.problem.attempt, partial(review.open_paths, paths)))
    if not screenshot:
        napari.run()
        return
    settle(review)
    problem = review.problem.text()
    if not problem:
        save_window(review, screenshot)
    viewer.close()
    if problem:
        raise UqreconError(problem)


def settle(panel: Panel) -> None:
    """Let the window run until its workspace has nothing left to do."""
    while True:
        loop = QEventLoop()
        QTimer.singleShot(200, loop.quit)
        loop.exec()
        if not panel.desk.is_busy:
            return


def save_window(panel: QWidget, path: Path) -> None:
    picture = panel.window().grab().toImage()
    picture.setText("Software", f"napari-uqrecon {__version__}")
    with replacing(path) as draft:
        if not picture.save(str(draft), "PNG"):
            raise UqreconError(f"{path}: cannot be written")
