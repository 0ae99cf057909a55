"""What the Review and Compare panels have in common."""

from collections.abc import Callable
from functools import partial

import napari
from qtpy.QtCore import QTimer
from qtpy.QtGui import QCloseEvent, QShowEvent
from qtpy.QtWidgets import QDockWidget, QPushButton, QWidget

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.viewer.canvas import canvas_of
from napari_uqrecon.viewer.controls import Banner, RunChooser, ask_folder, button
from napari_uqrecon.viewer.jobs import Jobs

PENDING = "NOT COMPUTED YET: this slice shows nothing about errors."


class Panel(QWidget):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.canvas = canvas_of(viewer)
        self.problem = Banner()
        self.jobs = Jobs(self, self.problem.say)
        self.chooser = RunChooser()
        self.chooser.browse.clicked.connect(lambda: self.attempt(self._browse_models))
        self.destroyed.connect(partial(lambda canvas, panel, *_: canvas.release(panel), self.canvas, self))
        # Draws once the event in hand is over, however many changes asked for it.
        self._redraw = QTimer(self, singleShot=True, interval=0)
        self._redraw.timeout.connect(self._present_if_owner)
        self._dock: QWidget | None = None
        self.is_holding = False

    @property
    def has_canvas(self) -> bool:
        return self.canvas.owner is self

    def attempt(self, action: Callable[[], object]) -> None:
        """Do what the user asked, and show a refusal in the panel."""
        self.problem.say("")
        try:
            action()
        except UqreconError as error:
            self.problem.say(str(error))
        except OSError as error:
            self.problem.say(f"{error.filename}: {error.strerror}")

    def action_button(self, text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
        return button(text, partial(self.attempt, action), tip)

    def present(self) -> None:
        """Take the canvas, and make it show this panel's state."""
        raise NotImplementedError

    def present_soon(self, *_: object) -> None:
        self._redraw.start()

    def on_slice(self) -> None: ...

    def on_cursor(self, position: tuple[int, int, int] | None) -> None: ...

    def on_click(self, position: tuple[int, int, int]) -> None: ...

    def on_layers_changed(self, removed: str | None) -> None: ...

    def on_hold(self, held: bool) -> None:
        self.is_holding = held
        self.present()

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        if self._dock is None:  # a tab that comes to the front gets no show event of its own
            self._dock = self.parentWidget()
            while self._dock and not isinstance(self._dock, QDockWidget):
                self._dock = self._dock.parentWidget()
            if self._dock:
                self._dock.visibilityChanged.connect(self._on_dock_visible)

    def _on_dock_visible(self, visible: bool) -> None:
        if visible and not self.has_canvas:
            self.present()

    def closeEvent(self, event: QCloseEvent | None) -> None:  # noqa: N802
        self.jobs.stop()
        self.canvas.release(self)
        super().closeEvent(event)

    def _present_if_owner(self) -> None:
        if self.has_canvas:
            self.present()

    def _browse_models(self) -> None:
        if folder := ask_folder(self, "Choose a model folder"):
            self.chooser.use_folder(folder.resolve())
