"""Files that reach the Review panel by a drop on the window, or through napari's own File menu."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QWidget

from napari_uqrecon.io.discovery import SCAN_SUFFIXES, find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.array_files import npy_array
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.viewer.layers import SCAN_KEY


class Intake(QObject):
    arrived = Signal(list)  # paths

    def __init__(self, parent: QWidget, viewer: napari.Viewer, is_active: Callable[[], bool]) -> None:
        super().__init__(parent)
        self._viewer, self._is_active = viewer, is_active
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._take_over_layers)
        viewer.layers.events.inserted.connect(self._on_inserted)
        self._timer.start()

    def watch(self, window: QWidget) -> None:
        """Drops are caught before napari sees them, because its own reader claims .h5 files too."""
        for widget in (window, *window.findChildren(QWidget)):
            if widget.acceptDrops():
                widget.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is None or event.type() != QEvent.Type.Drop or not isinstance(event, QDropEvent):
            return False
        mime = event.mimeData()
        paths = [Path(url.toLocalFile()) for url in (mime.urls() if mime else ()) if url.isLocalFile()]
        if not self._is_active() or not paths or not all(map(_is_ours, paths)):
            return False
        event.acceptProposedAction()
        self.arrived.emit(paths)
        return True

    def _on_inserted(self) -> None:
        if self._is_active() and any(SCAN_KEY in layer.metadata for layer in self._viewer.layers):
            self._timer.start()

    def _take_over_layers(self) -> None:
        """Plain layers from the reader give way to the panel's own."""
        opened = [layer for layer in self._viewer.layers if SCAN_KEY in layer.metadata]
        paths = list(dict.fromkeys(Path(layer.metadata[SCAN_KEY]) for layer in opened))
        for layer in opened:
            self._viewer.layers.remove(layer)
        if paths:
            self.arrived.emit(paths)


def _is_ours(path: Path) -> bool:
    """A damaged file is ours too, so that the panel can say what is wrong with it."""
    try:
        if path.is_dir():
            return bool(find_files([path]))
        if path.suffix.lower() == ".npy":  # napari opens images of its own from these
            return npy_array(path).is_complex
        return path.suffix.lower() in SCAN_SUFFIXES and kind_of(path) != "other"
    except UqreconError:
        return not path.is_dir()
