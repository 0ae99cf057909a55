"""Joins one napari viewer to its workspace: draws it, runs its work, and tells the panels what changed."""

from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

import napari
from qtpy.compat import isalive
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QMainWindow, QWidget
from superqt.utils import GeneratorWorker

from napari_uqrecon.viewer.canvas import Canvas
from napari_uqrecon.viewer.caption_bar import CaptionBar
from napari_uqrecon.viewer.gestures import Gestures
from napari_uqrecon.viewer.readout import caption_of
from napari_uqrecon.viewer.scene import scene_of
from napari_uqrecon.viewer.work import View
from napari_uqrecon.viewer.workspace import Workspace

_desks: "WeakValueDictionary[int, Desk]" = WeakValueDictionary()


def desk_of(viewer: napari.Viewer) -> "Desk":
    """It lives as long as the viewer, whose mouse callbacks hold it."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # a plugin is handed a proxy
    desk = _desks[id(viewer)] = _desks.get(id(viewer)) or Desk(viewer)
    return desk


class Desk(QObject):
    changed = Signal()
    hovered = Signal(object)  # slice, row and column in the stored orientation, or None
    clicked = Signal(object)
    measured = Signal(object, object)
    refused = Signal(str, str)  # the view, and the message

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.workspace, self.canvas = Workspace(), Canvas(viewer, self)
        self.panels: WeakValueDictionary[View, QWidget] = WeakValueDictionary()
        self.gestures = Gestures(self.canvas, self.clicked.emit, self._on_hold, self.measured.emit)
        self.bar: CaptionBar | None = None
        self._captioned: View | None = None
        self._worker: GeneratorWorker | None = None
        # Each acts once the event in hand is over, however many changes asked for it.
        self._redraw, self._wake = (QTimer(self, singleShot=True, interval=0) for _ in range(2))
        self._redraw.timeout.connect(self.present)
        self._wake.timeout.connect(self._start_worker)
        self.workspace.queue.on_added = self._wake.start
        self.workspace.on_progress, self.workspace.on_problem = self._on_progress, self.refused.emit
        self.workspace.on_list = self.changed.emit
        QCoreApplication.instance().aboutToQuit.connect(self.leave_all)

    @property
    def is_busy(self) -> bool:
        return bool(self.workspace.queue or self._worker or self._redraw.isActive())

    def give_canvas(self, view: View | None, keys: Mapping[str, Callable[[], object]]) -> None:
        if view != self.workspace.front:
            self.workspace.front, self.workspace.is_holding = view, False
            self.gestures.give_back()
            if view:  # when a panel goes, its layers and caption stay
                self.gestures.take(keys)
                self.canvas.clear()
                self._captioned, self.gestures.is_measuring = view, False
        self.present()

    def hang_bar(self, window: QWidget | None) -> None:
        if self.bar is None and isinstance(window, QMainWindow):
            self.bar = CaptionBar(window)
            self._describe()

    def leave(self, view: View) -> None:
        self.panels.pop(view, None)
        self.workspace.queue.close(view)
        if self.workspace.front == view and isalive(self):  # at Python's exit, Qt may delete this before the window
            self.give_canvas(None, {})

    def present(self, undo_changes: bool = True) -> None:
        """Make the canvas and the panels show the workspace. napari's own controls may have changed the layers."""
        self._leave_if_gone()
        if (scene := scene_of(self.workspace)) and not self.canvas.show(scene, self.workspace.index, undo_changes):
            self._redraw.start()
        elif self.workspace.front and not scene:
            if self.canvas.result:
                self.canvas.put_away(self.canvas.result)
            self.canvas.clear()
        self._describe()

    def on_slice(self) -> None:
        self.workspace.index = self.canvas.index
        # A cell's name says whether this slice is computed.
        if self.workspace.front == "compare" and not all(cell.done.all() for cell in self.workspace.cells):
            self.present(undo_changes=False)
        else:
            self._describe()

    def on_cursor(self, position: tuple[int, int, int] | None) -> None:
        self.hovered.emit(position)

    def on_layers_changed(self, removed: str | None) -> None:
        """Cells pair layers by their place, so one goes whole. The caption speaks of any other, so it comes back."""
        if removed or self.workspace.front == "compare":
            self._redraw.start()
        if gone := [cell for cell in self.workspace.cells if removed and removed.startswith(f"{cell.key}/")]:
            self.workspace.remove_cells(gone)

    def _describe(self) -> None:
        if self.bar and isalive(self.bar):
            self.bar.show_caption(
                caption_of(self.workspace, self._captioned, self.canvas.drawn) if self.canvas.layers else None
            )
        self.changed.emit()
        self.canvas.report_cursor()

    def _on_hold(self, held: bool) -> None:
        self.workspace.is_holding = held
        self.present()

    def _on_progress(self, index: int | None) -> None:
        self.present(undo_changes=False)
        if index == self.canvas.index:
            self.canvas.refresh()

    def _start_worker(self) -> None:
        if self.workspace.queue and not self._worker:
            self._worker = GeneratorWorker(self.workspace.queue.run)
            self._worker.yielded.connect(self._deliver)
            self._worker.finished.connect(self._on_worker_finished)
            self._worker.start()

    def _on_worker_finished(self) -> None:
        self._worker = None
        self._start_worker()

    def _deliver(self, call: Callable[[], None]) -> None:
        self._leave_if_gone()
        call()

    def _leave_if_gone(self) -> None:
        """A window that was never shown closes without a word."""
        if not all(map(isalive, self.panels.values())):
            self.leave_all()

    def leave_all(self) -> None:
        self.leave("review")
        self.leave("compare")
