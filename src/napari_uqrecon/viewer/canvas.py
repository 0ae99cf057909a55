"""napari's canvas, made to show a scene: its layers, the slice and the caption."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import napari
import numpy as np
from napari.layers import Image, Layer, Shapes
from qtpy.QtCore import QTimer

from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.scene import Scene

RANGE_OVER_LIMIT = 4
GRID_MARGIN = 0.22  # a share of a cell
CAPTION_MARGIN, CAPTION_SHIFT = 0.17, 28  # a share of the canvas, and screen pixels


class Listener(Protocol):
    def on_slice(self) -> None: ...
    def on_cursor(self, position: tuple[int, int, int] | None) -> None: ...
    def on_layers_changed(self, removed: str | None) -> None: ...


class Canvas:
    def __init__(self, viewer: napari.Viewer, listener: Listener) -> None:
        self.viewer, self._listener = viewer, listener
        self.result: OpenResult | None = None  # which gives the geometry
        self.layers: dict[str, Any] = {}
        self._specs: dict[str, LayerSpec] = {}
        self._is_changing = False
        viewer.dims.events.current_step.connect(self._on_slice)
        viewer.cursor.events.position.connect(self._on_cursor)
        for name in ("inserted", "removed", "reordered"):
            getattr(viewer.layers.events, name).connect(self._on_layers_changed)

    @property
    def index(self) -> int:
        """The slice on screen."""
        position = self._data_position(self.viewer.dims.point)
        return int(np.clip(position[0], 0, self.result.shape[0] - 1)) if self.result and position else 0

    def go_to(self, index: int) -> None:
        if self.result and self.layers:
            index = int(np.clip(index, 0, self.result.shape[0] - 1))
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, index * layers.geometry(self.result)["scale"][0])

    def show(self, scene: Scene, index: int, undo_changes: bool) -> bool:
        """Make the canvas hold these layers, first in the list and in this order, changing only what differs.

        A layer takes a tenth of a second to build, so hidden ones come one at a time.
        Returns whether all are there.
        """
        missing = [spec for spec in scene.layers if spec.key not in self.layers]
        urgent = [spec.key for spec in missing if spec.style["visible"] or scene.stride > 1]
        now, selected = urgent or [spec.key for spec in missing[:1]], self.viewer.layers.selection.active
        specs = [spec for spec in scene.layers if spec.key in self.layers or spec.key in now]
        if not undo_changes and {spec.key: _look(spec) for spec in specs} == self._looks():
            return True
        result, stride, grid = scene.result, scene.stride, self.viewer.canvas.grid
        moved = not self.result or (self.result.shape, self.result.spacing_mm) != (result.shape, result.spacing_mm)
        self.result, is_new = result, moved or not self.layers
        with self._changing():
            for key in set(self.layers if stride else self._specs) - {spec.key for spec in specs}:
                self.remove(key)
            # Cells share one scale, so one colour bar is enough.
            barred = [spec.key for spec in specs if spec.legend and spec.style["visible"]][-1:]
            for spec in specs:
                self._put(spec, moved)
                self.layers[spec.key].colorbar.visible = spec.legend and (spec.key in barred or not stride)
                self.layers[spec.key].metadata = {layers.RESULT_KEY: spec.result}
            ours = [self.viewer.layers.index(self.layers[spec.key]) for spec in specs]
            if ours != list(range(len(ours))):
                for place, spec in enumerate(specs):
                    self.viewer.layers.move(self.viewer.layers.index(self.layers[spec.key]), place)
            if now and not urgent:  # napari selects whatever is added, and its controls would act on a hidden layer
                shown = [layer for layer in self.viewer.layers if layer.visible]
                self.viewer.layers.selection.active = selected if selected in shown else next(reversed(shown), None)
            regridded = grid.enabled != bool(stride)
            grid.stride, grid.enabled = stride or 1, bool(stride)
            if index != self.index:
                self.go_to(index)
        self.viewer.canvas.overlays.scale_bar.visible = True
        if is_new or regridded:
            self.fit_view()
            QTimer.singleShot(0, self.fit_view)  # a new grid's cells get their size an event later
        return len(specs) == len(scene.layers)

    def fit_view(self) -> None:
        """All of the image, clear of the caption below it."""
        if not self.layers:
            return
        gridded, camera = self.viewer.canvas.grid.enabled, self.viewer.scene.camera
        self.viewer.reset_view(margin=GRID_MARGIN if gridded else CAPTION_MARGIN)
        if not gridded:
            depth, down, across = camera.center
            camera.center = (depth, down + CAPTION_SHIFT / camera.zoom, across)

    def shapes(self, key: str, name: str, **style: Any) -> Shapes:
        """A layer of marks over the images, made on first use."""
        if key not in self.layers:
            assert self.result is not None
            with self._changing():
                selected = self.viewer.layers.selection.active
                self.layers[key] = self.viewer.add_shapes(
                    name=name, ndim=3, face_color="transparent", **layers.geometry(self.result), **style
                )
                self.viewer.layers.selection.active = selected
        return self.layers[key]

    def remove(self, key: str) -> None:
        self._specs.pop(key, None)
        if (layer := self.layers.pop(key, None)) is not None and layer in self.viewer.layers:
            with self._changing():
                self.viewer.layers.remove(layer)

    def clear(self) -> None:
        for key in list(self.layers):
            self.remove(key)
        self.viewer.canvas.grid.enabled = self.viewer.canvas.overlays.text.visible = False

    def refresh(self) -> None:
        """Draw the slice on screen again, after its values have changed in place."""
        for key in self._specs:
            if self.layers[key].visible:
                self.layers[key].refresh(extent=False)
        self._on_cursor()

    def caption(self, text: str, alarming: bool) -> None:
        overlay = self.viewer.canvas.overlays.text
        if not overlay.visible:
            overlay.update({"visible": True, "position": "bottom_left", "font_size": 9, "box": True})
        overlay.text = text
        overlay.color = layers.AMBER if alarming else "white"

    def colour_starts_at(self, keys: Sequence[str]) -> float | None:
        """The lower limit of these overlays as they are drawn. None if any is hidden."""
        shown = [self.layers[key] for key in keys if key in self.layers and self.layers[key].visible]
        return float(shown[0].contrast_limits[0]) if shown and len(shown) == len(keys) else None

    @property
    def window(self) -> tuple[float, float] | None:
        return next((tuple(layer.contrast_limits) for layer in self._images() if layer.visible), None)

    def set_window(self, limits: tuple[float, float] | None) -> None:
        """None goes back to the default."""
        for key, spec in self._specs.items():
            if spec.is_image:
                self.layers[key].contrast_limits = limits or spec.style["contrast_limits"]

    def _looks(self) -> dict[str, object]:
        return {key: _look(spec) for key, spec in self._specs.items()}

    def _images(self) -> list[Image]:
        return [self.layers[key] for key, spec in self._specs.items() if spec.is_image]

    def _put(self, spec: LayerSpec, moved: bool) -> None:
        assert self.result is not None
        old, layer = self._specs.get(spec.key), self.layers.get(spec.key)
        if old is None or layer is None:
            layer = Image(spec.data, rgb=False, **spec.style, **layers.geometry(self.result))
            layer.name_overlay.font_size = 9
            layer.events.visible.connect(self._on_slice)
            layer.events.contrast_limits.connect(self._on_limits)
            self.layers[spec.key] = self.viewer.add_layer(layer)
        else:
            if not spec.style["visible"] and layer.visible:
                layer.visible = False
            if spec.data.__array_interface__ != old.data.__array_interface__:
                layer.data = spec.data
            changes = {name: value for name, value in spec.style.items() if value != old.style.get(name)}
            changes |= {} if layer.visible == spec.style["visible"] else {"visible": spec.style["visible"]}
            for name, value in (changes | (layers.geometry(self.result) if moved else {})).items():
                setattr(layer, name, value)
        if old is None or old.style["contrast_limits"] != spec.style["contrast_limits"]:
            low, high = spec.style["contrast_limits"]
            layer.contrast_limits_range = (min(low, 0) * RANGE_OVER_LIMIT, high * RANGE_OVER_LIMIT)
            layer.contrast_limits = (low, high)
        layer.name_overlay.visible = spec.titled
        self._specs[spec.key] = spec

    @contextmanager
    def _changing(self) -> Iterator[None]:
        was_changing, self._is_changing = self._is_changing, True
        try:
            yield
        finally:
            self._is_changing = was_changing

    def _data_position(self, world: Sequence[float]) -> tuple[int, int, int] | None:
        """Slice, row and column in the stored orientation."""
        if self.result is None or len(world) < 3:
            return None
        index, row, column = np.round(np.divide(world[-3:], layers.geometry(self.result)["scale"])).astype(int).tolist()
        return index, int(layers.displayed_row(row, self.result)), column

    def pixel_at(self, world: Sequence[float]) -> tuple[int, int, int] | None:
        position = self._data_position(world)
        inside = (
            self.result and position and all(0 <= at < n for at, n in zip(position, self.result.shape, strict=True))
        )
        return position if inside else None

    def _on_slice(self) -> None:
        if self._specs and not self._is_changing:
            self._listener.on_slice()
            self._on_cursor()

    def _on_limits(self, event: Any) -> None:
        """Limits that are changed in napari's own controls hold for every layer on that scale."""
        source = next((self._specs.get(key) for key, layer in self.layers.items() if layer is event.source), None)
        if self._is_changing or source is None:
            return
        with self._changing():
            for key, spec in self._specs.items():
                if spec.style["contrast_limits"] == source.style["contrast_limits"]:
                    self.layers[key].contrast_limits = event.source.contrast_limits
        self._on_slice()

    def _on_cursor(self) -> None:
        if self.layers:
            position = self.viewer.cursor.position
            sliced = [
                self.viewer.dims.point[a] if a in self.viewer.dims.not_displayed else at
                for a, at in enumerate(position[: self.viewer.dims.ndim])
            ]
            self._listener.on_cursor(self.pixel_at(sliced))

    def _on_layers_changed(self, event: Any) -> None:
        if self._is_changing:
            return
        gone: Layer | None = event.value if event.type == "removed" else None
        removed = next((key for key, layer in self.layers.items() if layer is gone), None)
        was_in_scene = removed in self._specs
        if removed:
            self.remove(removed)
        self._listener.on_layers_changed(removed if was_in_scene else None)


def _look(spec: LayerSpec) -> object:
    return spec.data.__array_interface__, spec.style, spec.result
