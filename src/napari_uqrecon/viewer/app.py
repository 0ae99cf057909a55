"""The window that `uqrecon view` opens."""

import gc
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QEvent, QEventLoop, QObject, QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_uqrecon import __version__
from napari_uqrecon.io.atomic import replacing
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.viewer.compare.panel import ComparePanel
from napari_uqrecon.viewer.panel import Panel
from napari_uqrecon.viewer.review.panel import ReviewPanel
from napari_uqrecon.viewer.settings import Settings

WINDOW_SIZE = (1366, 768)
PANEL_WIDTH = 400
USUAL_COLLECTION = (2000, 10, 10)
NAPARI_DOCKS = ("layer controls", "layer list")


def add_panels(viewer: napari.Viewer) -> tuple[ReviewPanel, ComparePanel]:
    """Review and Compare as two tabs of one dock, with Review in front."""
    review, compare = ReviewPanel(viewer), ComparePanel(viewer)
    front = viewer.window.add_dock_widget(review, name="Review", add_vertical_stretch=False)
    viewer.window.add_dock_widget(compare, name="Compare", tabify=True, add_vertical_stretch=False)
    QTimer.singleShot(0, front.raise_)
    front.window().resizeDocks([front], [PANEL_WIDTH], Qt.Orientation.Horizontal)
    return review, compare


class ReadingRoom(QObject):
    """Folds napari's own docks away, which its Window menu brings back. napari must not remember them so."""

    def __init__(self, review: ReviewPanel, size: QSize) -> None:
        super().__init__(window := review.window())
        self._review = review
        self._docks = [dock for dock in window.findChildren(QDockWidget) if dock.objectName() in NAPARI_DOCKS]
        self._sliders = [widget for widget in window.findChildren(QWidget) if type(widget).__name__ == "QtDims"]
        for dock in self._docks:
            dock.hide()
        window.statusBar().hide()
        window.resize(size)
        window.installEventFilter(self)
        review.desk.changed.connect(self._on_change)
        QTimer.singleShot(
            0, partial(window.resizeDocks, [review.parentWidget()], [PANEL_WIDTH], Qt.Orientation.Horizontal)
        )

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Close:
            for dock in self._docks:
                dock.show()
        return False

    def _on_change(self) -> None:
        """napari's slider counts slices from 0, and Review has its own bars."""
        for slider in self._sliders:
            slider.setVisible(self._review.workspace.front != "review")


def open_window(size: tuple[int, int] | None = None) -> tuple[napari.Viewer, ReviewPanel, ComparePanel]:
    """With no size, it fills the screen."""
    viewer = napari.Viewer(title="uqrecon")
    review, compare = add_panels(viewer)
    ReadingRoom(review, QSize(*size) if size else review.screen().availableSize())
    if not size:
        review.window().showMaximized()
    return viewer, review, compare


def run_viewer(
    paths: Sequence[Path],
    settings: Settings,
    open_scan: Callable[[Path], Volume],
    images: Mapping[Path, Path],
    screenshot: Path | None = None,
) -> None:
    if screenshot:
        Output.file(screenshot, "a screenshot", lambda path: starts_with_all(path, "PNG", "napari-uqrecon"), True)
    viewer, review, compare = open_window(WINDOW_SIZE if screenshot else None)
    gc.freeze()
    gc.set_threshold(*USUAL_COLLECTION)  # a window lives long, and its cycles hold volumes
    review.workspace.open_scan, review.workspace.images = open_scan, dict(images)
    for panel in (review, compare):
        panel.chooser.apply(settings)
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
