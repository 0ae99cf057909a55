"""What the Review and Compare panels have in common."""

from collections.abc import Callable
from contextlib import suppress

import napari
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from napari_uqrecon.viewer.controls import Problems, RunChooser
from napari_uqrecon.viewer.desk import desk_of
from napari_uqrecon.viewer.work import View


class Panel(QWidget):
    """A view of the workspace. Nothing may be connected to `destroyed`: the garbage collector crashes on it."""

    def __init__(self, viewer: napari.Viewer, view: View) -> None:
        super().__init__()
        self.view, self.desk = view, desk_of(viewer)
        self.workspace, self.canvas, self.problem = self.desk.workspace, self.desk.canvas, Problems()
        self.chooser = RunChooser(self.problem)
        self.desk.panels[view] = self
        self.desk.changed.connect(self._on_change)
        self.desk.refused.connect(self._on_refusal)

    @property
    def is_current(self) -> bool:
        """False once it is closed, or another panel of its kind has been opened."""
        return self.desk.panels.get(self.view) is self

    @property
    def has_canvas(self) -> bool:
        return self.is_current and self.workspace.front == self.view

    def key_actions(self) -> dict[str, Callable[[], object]]:
        return {}

    def resume(self) -> None:
        """Go on with what the workspace holds for this view, if there is anything."""
        raise NotImplementedError

    def show_state(self) -> None:
        raise NotImplementedError

    def take_canvas(self) -> None:
        self.desk.panels[self.view] = self
        self.desk.hang_bar(self._main_window())
        self.desk.give_canvas(self.view, self.key_actions())

    def focus_canvas(self) -> None:
        """So that the keys work with no click first."""
        if (window := self._main_window()) and (canvas := window.centralWidget().findChild(QOpenGLWidget)):
            canvas.setFocus()

    def _main_window(self) -> QMainWindow | None:
        widget = self.parentWidget()
        while widget and not isinstance(widget, QMainWindow):
            widget = widget.parentWidget()
        return widget

    def event(self, event: QEvent) -> bool:
        kind, dock = event.type(), None
        if kind in (QEvent.Type.Show, QEvent.Type.Hide):
            dock = self.parentWidget()
            while dock and not isinstance(dock, QDockWidget):
                dock = dock.parentWidget()
        # napari closes a dock by taking its widget out, and a window by hiding it, both with no close event.
        if kind == QEvent.Type.Close or (kind == QEvent.Type.ParentChange and not self.parentWidget()):
            if self.is_current:
                self.desk.leave(self.view)
        elif kind == QEvent.Type.Hide and dock and dock.parentWidget() and dock.parentWidget().isHidden():
            self.desk.leave_all()
        elif kind == QEvent.Type.Show:
            self.desk.panels[self.view] = self
            self.desk.hang_bar(self._main_window())
            if self.workspace.front is None:  # it has been opened again
                QTimer.singleShot(0, self._resume_if_free)
            if dock:  # a tab that comes to the front gets no show event of its own
                with suppress(TypeError):  # which says that it is connected already
                    dock.visibilityChanged.connect(self._on_dock_visible, Qt.ConnectionType.UniqueConnection)
        return super().event(event)

    def _resume_if_free(self) -> None:
        if self.is_current and self.workspace.front is None:
            self.resume()

    def _on_dock_visible(self, visible: bool) -> None:
        if visible and self.is_current and not self.has_canvas:
            self.resume()

    def _on_change(self) -> None:
        if self.is_current:
            self.show_state()

    def _on_refusal(self, view: str, message: str) -> None:
        if view == self.view:
            self.problem.say(message)
            self._on_change()
