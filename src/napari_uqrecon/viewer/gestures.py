"""The mouse and keys on the canvas, as reading-room viewers have them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import napari
import numpy as np
from napari.utils.key_bindings import coerce_keybinding

from napari_uqrecon.viewer.canvas import Canvas

DRAG_PIXELS = 300  # that change the window by a factor of e, or the level by one window
CLICK_PIXELS = 3
ZOOM_STEP = 1.15
RIGHT_BUTTON = 2


class Gestures:
    """They act only between `take` and `give_back`."""

    def __init__(
        self,
        canvas: Canvas,
        on_click: Callable[[tuple[int, int, int]], object],
        on_hold: Callable[[bool], object],
        on_measure: Callable[..., object],
    ) -> None:
        self._canvas, self._on_click, self._on_hold = canvas, on_click, on_hold
        self._on_measure, self.is_measuring = on_measure, False
        self._displaced: dict[Any, Any] = {}  # what each of our keys did before
        canvas.viewer.mouse_wheel_callbacks.insert(0, self._on_wheel)
        canvas.viewer.mouse_drag_callbacks.insert(0, self._on_drag)

    def take(self, keys: Mapping[str, Callable[[], object]]) -> None:
        steps = {"Up": -1, "Down": 1, "PageUp": -1, "PageDown": 1}
        keys = {
            key: lambda step=step: self._canvas.go_to(self._canvas.index + step) for key, step in steps.items()
        } | dict(keys)
        actions = {key: lambda _, action=action: action() for key, action in keys.items()}
        for key, action in (actions | {"h": lambda _: (yield from self._hold())}).items():
            self._displaced[coerce_keybinding(key)] = self._canvas.viewer.keymap.get(coerce_keybinding(key))
            self._canvas.viewer.bind_key(key, action, overwrite=True)

    def give_back(self) -> None:
        while self._displaced:
            self._canvas.viewer.bind_key(*self._displaced.popitem(), overwrite=True)

    def _on_wheel(self, viewer: napari.Viewer, event: Any) -> None:
        """The wheel turns slices. With a modifier key it zooms."""
        canvas = self._canvas
        if self._displaced and canvas.layers:
            if event.modifiers:
                viewer.scene.camera.zoom *= ZOOM_STEP ** float(event.delta[1])
            else:
                canvas.go_to(canvas.index - int(np.sign(event.delta[1])))
            event.handled = True

    def _on_drag(self, _viewer: napari.Viewer, event: Any) -> Iterator[None]:
        """The right button drags the window and level. The left one clicks, or measures if asked to."""
        canvas = self._canvas
        window, start, position = canvas.window, np.array(event.pos), canvas.pixel_at(event.position)
        adjusting = event.button == RIGHT_BUTTON and bool(self._displaced)
        while event.type != "mouse_release":
            if adjusting and window:
                across, down = (np.array(event.pos) - start) / DRAG_PIXELS
                width = window[1] - window[0]
                level, half = np.mean(window) + down * width, width * np.exp(across) / 2
                canvas.set_window((level - half, level + half))
                event.handled = True
            elif self.is_measuring and self._displaced and position and (end := canvas.pixel_at(event.position)):
                self._on_measure(position, end)
                event.handled = True
            yield
        if self._displaced and position and not adjusting and np.abs(np.array(event.pos) - start).max() <= CLICK_PIXELS:
            self._on_click(position)

    def _hold(self) -> Iterator[None]:
        self._on_hold(True)
        yield
        self._on_hold(False)
