"""The viewer's canvas, as the panels share it: their layers, the slice and the caption."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

import napari
import numpy as np
from napari.layers import Image, Layer, Shapes
from qtpy.QtCore import QTimer

from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.case import Case
from napari_uqrecon.viewer.gestures import Gestures
from napari_uqrecon.viewer.layers import LayerSpec

RANGE_OVER_LIMIT = 4
GRID_MARGIN = 0.22  # a share of a cell
CAPTION_MARGIN, CAPTION_SHIFT = 0.17, 28  # a share of the canvas, and screen pixels


class Owner(Protocol):
    """A panel. One at a time has its layers on the canvas."""

    def on_slice(self) -> None: ...
    def on_cursor(self, position: tuple[int, int, int] | None) -> None: ...
    def on_click(self, position: tuple[int, int, int]) -> None: ...
    def on_layers_changed(self, removed: str | None) -> None: ...
    def on_hold(self, held: bool) -> None: ...


_canvases: "WeakValueDictionary[int, Canvas]" = WeakValueDictionary()


def canvas_of(viewer: napari.Viewer) -> "Canvas":
    viewer = getattr(viewer, "__wrapped__", viewer)  # a plugin is handed a proxy
    canvas = _canvases[id(viewer)] = _canvases.get(id(viewer)) or Canvas(viewer)
    return canvas


class Canvas:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.owner: Owner | None = None
        self.case: Case | None = None  # which gives the geometry
        self.scan: Case | None = None  # the last that a panel opened, for the other to start from
        self.layers: dict[str, Any] = {}
        self._specs: dict[str, LayerSpec] = {}
        self._is_changing = False
        viewer.dims.events.current_step.connect(self._on_slice)
        viewer.cursor.events.position.connect(self._on_cursor)
        for event in (
            viewer.layers.events.inserted,
            viewer.layers.events.removed,
            viewer.layers.events.reordered,
        ):
            event.connect(self._on_layers_changed)
        self.gestures = Gestures(self)

    @property
    def index(self) -> int:
        """The slice on screen."""
        position = self._data_position(self.viewer.dims.point)
        return int(np.clip(position[0], 0, self.case.shape[0] - 1)) if self.case and position else 0

    def go_to(self, index: int) -> None:
        if self.case and self.layers:
            index = int(np.clip(index, 0, self.case.shape[0] - 1))
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, index * layers.geometry(self.case)["scale"][0])

    def show(
        self, owner: Owner, case: Case, specs: Sequence[LayerSpec], cases: Mapping[str, Case], stride: int = 0
    ) -> None:
        """Make the canvas hold these layers, first in the list and in this order, changing only what differs.

        `cases` is what saving a layer writes, by key. A `stride` gives each run of that many layers its own cell.
        """
        moved = self.case is None or self.case.shape != case.shape or self.case.spacing_mm != case.spacing_mm
        if owner is not self.owner:
            self.clear()
        self.owner, self.case, is_new = owner, case, moved or not self.layers
        grid = self.viewer.canvas.grid
        with self._changing():
            for key in set(self._specs) - {spec.key for spec in specs}:
                self.remove(key)
            # Cells share one scale, so one colour bar is enough.
            barred = [spec.key for spec in specs if spec.legend and spec.style["visible"]][-1:]
            for spec in specs:
                self._put(spec, moved)
                self.layers[spec.key].colorbar.visible = spec.legend and (spec.key in barred or not stride)
                self.layers[spec.key].metadata = {layers.CASE_KEY: cases.get(spec.key)}
            ours = [self.viewer.layers.index(self.layers[spec.key]) for spec in specs]
            if ours != list(range(len(ours))):
                for place, spec in enumerate(specs):
                    self.viewer.layers.move(self.viewer.layers.index(self.layers[spec.key]), place)
            regridded = grid.enabled != bool(stride)
            grid.stride, grid.enabled = stride or 1, bool(stride)
        self.viewer.canvas.overlays.scale_bar.visible = True
        if is_new:
            self.go_to(case.shape[0] // 2)
        if is_new or regridded:
            self.fit_view()
            QTimer.singleShot(0, self.fit_view)  # a new grid's cells get their size an event later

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
            assert self.case is not None
            with self._changing():
                selected = self.viewer.layers.selection.active
                self.layers[key] = self.viewer.add_shapes(
                    name=name, ndim=3, face_color="transparent", **layers.geometry(self.case), **style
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

    def release(self, owner: Owner) -> None:
        """A panel is going. Its layers and caption stay, and the gestures stop."""
        if self.owner is owner:
            self.owner = None

    def refresh(self) -> None:
        """Draw the slice on screen again, after its values have changed in place."""
        for key in self._specs:
            if self.layers[key].visible:
                self.layers[key].refresh(extent=False)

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

    def _images(self) -> list[Image]:
        return [self.layers[key] for key, spec in self._specs.items() if spec.is_image]

    def _put(self, spec: LayerSpec, moved: bool) -> None:
        assert self.case is not None
        old, layer = self._specs.get(spec.key), self.layers.get(spec.key)
        if old is None or layer is None:
            layer = Image(spec.data, rgb=False, **spec.style, **layers.geometry(self.case))
            layer.name_overlay.font_size = 9
            layer.events.visible.connect(self._on_slice)
            layer.events.contrast_limits.connect(self._on_limits)
            self.layers[spec.key] = self.viewer.add_layer(layer)
        else:
            if not spec.style["visible"] and layer.visible:
                layer.visible = False
            if spec.data.__array_interface__ != old.data.__array_interface__:
                layer.data = spec.data
            changes = {name: value for name, value in spec.style.items() if _differs(value, old.style.get(name))}
            changes |= {} if layer.visible == spec.style["visible"] else {"visible": spec.style["visible"]}
            for name, value in (changes | (layers.geometry(self.case) if moved else {})).items():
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
        if self.case is None or len(world) < 3:
            return None
        index, row, column = np.round(np.divide(world[-3:], layers.geometry(self.case)["scale"])).astype(int).tolist()
        return index, int(layers.displayed_row(row, self.case)), column

    def pixel_at(self, world: Sequence[float]) -> tuple[int, int, int] | None:
        position = self._data_position(world)
        inside = self.case and position and all(0 <= at < n for at, n in zip(position, self.case.shape, strict=True))
        return position if inside else None

    def _on_slice(self) -> None:
        if self.owner and not self._is_changing:
            self.owner.on_slice()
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
        if self.owner and self.layers:
            position = self.viewer.cursor.position
            sliced = [
                self.viewer.dims.point[a] if a in self.viewer.dims.not_displayed else at
                for a, at in enumerate(position[: self.viewer.dims.ndim])
            ]
            self.owner.on_cursor(self.pixel_at(sliced))

    def _on_layers_changed(self, event: Any) -> None:
        if self._is_changing:
            return
        gone: Layer | None = event.value if event.type == "removed" else None
        removed = next((key for key, layer in self.layers.items() if layer is gone), None)
        if removed:
            self.remove(removed)
        if self.owner:
            self.owner.on_layers_changed(removed)


def _differs(new: object, old: object) -> bool:
    """Colour maps are shared objects, and cannot be compared by value."""
    return new != old if isinstance(new, str | tuple | float | int) and type(new) is type(old) else new is not old
