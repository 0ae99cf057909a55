"""The mouse and keys on the canvas, as reading-room viewers have them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import napari
import numpy as np

if TYPE_CHECKING:
    from napari_uqrecon.viewer.canvas import Canvas, Owner

DRAG_PIXELS = 300  # that change the window by a factor of e, or the level by one window
CLICK_PIXELS = 3
ZOOM_STEP = 1.15
RIGHT_BUTTON = 2


class Gestures:
    """They act only while a panel has the canvas."""

    def __init__(self, canvas: "Canvas") -> None:
        self._canvas, viewer = canvas, canvas.viewer
        viewer.mouse_wheel_callbacks.insert(0, self._on_wheel)
        viewer.mouse_drag_callbacks.insert(0, self._on_drag)
        viewer.bind_key("h", lambda _: (yield from self._hold()), overwrite=True)

    def bind(self, key: str, owner: "Owner", action: Callable[[], object]) -> None:
        def on_key(_viewer: napari.Viewer) -> None:
            if self._canvas.owner is owner:
                action()

        self._canvas.viewer.bind_key(key, on_key, overwrite=True)

    def _on_wheel(self, viewer: napari.Viewer, event: Any) -> None:
        """The wheel turns slices. With a modifier key it zooms."""
        canvas = self._canvas
        if canvas.owner and canvas.layers:
            if event.modifiers:
                viewer.scene.camera.zoom *= ZOOM_STEP ** float(event.delta[1])
            else:
                canvas.go_to(canvas.index - int(np.sign(event.delta[1])))
            event.handled = True

    def _on_drag(self, _viewer: napari.Viewer, event: Any) -> Iterator[None]:
        """The right button drags the window and level. A left click goes to the panel."""
        canvas = self._canvas
        window, start, position = canvas.window, np.array(event.pos), canvas.pixel_at(event.position)
        adjusting = event.button == RIGHT_BUTTON and canvas.owner is not None
        while event.type != "mouse_release":
            if adjusting and window:
                across, down = (np.array(event.pos) - start) / DRAG_PIXELS
                width = window[1] - window[0]
                level, half = np.mean(window) + down * width, width * np.exp(across) / 2
                canvas.set_window((level - half, level + half))
                event.handled = True
            yield
        if canvas.owner and position and not adjusting and np.abs(np.array(event.pos) - start).max() <= CLICK_PIXELS:
            canvas.owner.on_click(position)

    def _hold(self) -> Iterator[None]:
        if owner := self._canvas.owner:
            owner.on_hold(True)
            yield
            owner.on_hold(False)
