"""napari's canvas, made to show a scene: its layers, the slice and the camera."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import napari
import numpy as np
from napari.components.overlays import TextOverlay
from napari.layers import Image, Layer, Shapes
from qtpy.QtCore import QTimer

from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.scene import BESIDE, Scene

RANGE_OVER_LIMIT = 4
MARGIN, TITLED_MARGIN = 0.02, 0.16  # shares of a cell
MOST_CELLS_WITH_SCALE = 2  # in more, the scale bar would cover a part of the last
ZOOMED_IN = 1.05
LETTER_PLACES = {"left": "top_left", "right": "top_right", "top": "top_center"}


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
        self._is_changing, self._n_cells, self._fitted_zoom = False, 1, 0.0
        self.orientation = Orientation()
        self._put_away: dict[str, list[Layer]] = {}  # the user's own layers, by the scan that they were drawn on
        viewer.canvas.events.size.connect(self._on_resize)
        viewer.dims.events.current_step.connect(self._on_slice)
        viewer.cursor.events.position.connect(self.report_cursor)
        viewer.mouse_move_callbacks.append(self._on_mouse)
        self._has_cursor = False  # napari gives it a place before the mouse has come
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

        A layer takes a tenth of a second to build, so hidden ones come one at a time, and not before the slice
        on screen. Returns whether all that can come are there.
        """
        if self.result and bool(self.result.spacing_mm) != bool(scene.result.spacing_mm):
            self.clear()  # napari warns of layers in mixed units
        missing = [spec for spec in scene.layers if spec.key not in self.layers]
        urgent = [spec.key for spec in missing if spec.style["visible"] or scene.stride > 1]
        is_waiting = not scene.result.done.any() and not scene.result.refusal
        later = [spec.key for spec in missing if spec.is_next or not is_waiting]
        now, selected = urgent or later[:1], self.viewer.layers.selection.active
        specs = [spec for spec in scene.layers if spec.key in self.layers or spec.key in now]
        if not undo_changes and {spec.key: _look(spec) for spec in specs} == self._looks():
            return True
        result, stride, grid = scene.result, scene.stride, self.viewer.canvas.grid
        moved = not self.result or (self.result.shape, self.result.spacing_mm) != (result.shape, result.spacing_mm)
        old, self.result = self.result, result
        is_other_scan, is_new = not old or old.content_id != result.content_id, moved or not self.layers
        with self._changing():
            if is_other_scan and old:
                self.put_away(old)
            self.remove(*set(self.layers if stride else self._specs) - {spec.key for spec in specs})
            for spec in specs:
                self._put(spec, moved)
                self.layers[spec.key].metadata = {layers.RESULT_KEY: spec.result}
            ours = [self.viewer.layers.index(self.layers[spec.key]) for spec in specs]
            if ours != list(range(len(ours))):
                for place, spec in enumerate(specs):
                    self.viewer.layers.move(self.viewer.layers.index(self.layers[spec.key]), place)
            if now and not urgent:  # napari selects whatever is added, and its controls would act on a hidden layer
                shown = [layer for layer in self.viewer.layers if layer.visible]
                self.viewer.layers.selection.active = selected if selected in shown else next(reversed(shown), None)
            for layer in self._put_away.pop(result.content_id, ()):
                self.viewer.add_layer(layer)
            n_cells = (
                len({place // stride for place, spec in enumerate(specs) if spec.style["visible"]}) if stride else 1
            )
            is_new, self._n_cells = is_new or n_cells != self._n_cells or grid.enabled != bool(stride), n_cells
            grid.stride, grid.enabled, grid.shape = stride or 1, bool(stride), self._grid_shape()
            if index != self.index:
                self.go_to(index)
        self.viewer.canvas.overlays.scale_bar.visible = bool(result.spacing_mm) and n_cells <= MOST_CELLS_WITH_SCALE
        if is_new or is_other_scan:
            self.turn_to(Orientation.upright(result.affine) if is_other_scan else self.orientation)
            QTimer.singleShot(0, self.fit_view)  # a new grid's cells get their size an event later
        return set(later) <= set(now)

    def fit_view(self) -> None:
        if self.layers:
            is_titled = any(spec.titled and spec.style["visible"] for spec in self._specs.values())
            self.viewer.reset_view(margin=TITLED_MARGIN if is_titled else MARGIN)
            self._fitted_zoom = self.viewer.scene.camera.zoom

    def bring_into_view(self, position: tuple[int, int, int]) -> None:
        """Go to a stored pixel's slice, and centre it if the view is zoomed in."""
        assert self.result is not None
        index, row, column = position
        self.go_to(index)
        if self.viewer.scene.camera.zoom > ZOOMED_IN * self._fitted_zoom:
            world = np.multiply(
                (layers.displayed_row(row, self.result), column), layers.geometry(self.result)["scale"][1:]
            )
            self.viewer.scene.camera.center = (0, *self.orientation.ordered(tuple(world)))

    def turn_to(self, view: Orientation) -> None:
        """Through the camera, so that the user's own layers turn too. The layers' rows are flipped already."""
        self.orientation, n_axes = view, self.viewer.dims.ndim
        with self._changing():
            self.viewer.dims.order = view.ordered(tuple(range(n_axes)))
            down, right = view.flips_down != view.swaps, view.flips_across == view.swaps
            camera, wanted = self.viewer.scene.camera, ("down" if down else "up", "right" if right else "left")
            if tuple(camera.orientation2d) != wanted:  # the first change is slow
                camera.orientation2d = wanted
        self._show_letters()
        self.fit_view()

    def put_away(self, result: OpenResult) -> None:
        """What the user drew on one scan must not lie over the next. It comes back with its own."""
        others = [layer for layer in self.viewer.layers if layer not in self.layers.values()]
        drawn = [layer for layer in others if layers.SCAN_KEY not in layer.metadata]
        self._put_away.setdefault(result.content_id, []).extend(drawn)
        self._take_off(drawn)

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

    def remove(self, *keys: str) -> None:
        for key in keys:
            self._specs.pop(key, None)
        self._take_off([self.layers.pop(key) for key in keys if key in self.layers])

    def _take_off(self, unwanted: Sequence[Layer]) -> None:
        """Together, since napari collects all garbage after each removal."""
        if present := [layer for layer in unwanted if layer in self.viewer.layers]:
            with self._changing(), self.viewer.layers.batched_update():
                for layer in present:
                    self.viewer.layers.remove(layer)

    def clear(self) -> None:
        self.remove(*self.layers)
        self.viewer.canvas.grid.enabled = False
        self._show_letters()

    def refresh(self) -> None:
        """Draw the slice on screen again, after its values have changed in place."""
        for key in self._specs:
            if self.layers[key].visible:
                self.layers[key].refresh(extent=False)

    @property
    def drawn(self) -> dict[str, tuple[float, float]]:
        """The limits of the scene's visible layers, bottom first."""
        keys = {self.layers[key]: key for key in self._specs}
        return {keys[one]: tuple(one.contrast_limits) for one in self.viewer.layers if one in keys and one.visible}

    @property
    def window(self) -> tuple[float, float] | None:
        return next((tuple(layer.contrast_limits) for layer in self._images() if layer.visible), None)

    def set_window(self, limits: tuple[float, float] | None) -> None:
        """None goes back to the default."""
        for key, spec in self._specs.items():
            if spec.is_image:
                self.layers[key].contrast_limits = limits or spec.style["contrast_limits"]

    def _grid_shape(self) -> tuple[int, int]:
        """The one that makes the images largest."""
        assert self.result is not None
        image = self.orientation.ordered(tuple(np.multiply(self.result.shape, self.result.spacing_mm or 1)))[1:]
        shapes = [(n_rows, -(-self._n_cells // n_rows)) for n_rows in range(1, self._n_cells + 1)]
        if BESIDE in self._specs or not shapes:
            return 1, max(self._n_cells, 1)
        return max(shapes, key=lambda shape: (np.divide(self.viewer.canvas.size, shape) / image).min())

    def _show_letters(self) -> None:
        """Which way the patient's sides lie, where the file tells."""
        overlays, affine = self.viewer.canvas.overlays, self.result.affine if self.result and self.layers else None
        for side, place in LETTER_PLACES.items():
            if (name := f"uqrecon_{side}") not in overlays and affine:
                overlays[name] = TextOverlay(
                    position=place, font_size=14, color=layers.BLUE, box_color="black", gridded=True
                )
            if name in overlays:
                overlays[name].update(
                    {"text": self.orientation.edges(affine)[side] if affine else "", "visible": bool(affine)}
                )

    def _on_resize(self) -> None:
        if self._specs:
            self.viewer.canvas.grid.shape = self._grid_shape()
            QTimer.singleShot(0, self.fit_view)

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

    def _on_limits(self, event: Any) -> None:
        """Limits that are changed in napari's own controls hold for every layer on that scale."""
        source = next((self._specs.get(key) for key, layer in self.layers.items() if layer is event.source), None)
        if self._is_changing or source is None:
            return
        with self._changing():
            for key, spec in self._specs.items():
                if (spec.is_image, spec.style["contrast_limits"]) == (source.is_image, source.style["contrast_limits"]):
                    self.layers[key].contrast_limits = event.source.contrast_limits
        self._on_slice()

    def _on_mouse(self, *_: object) -> None:
        if not self._has_cursor:
            self._has_cursor = True
            self.report_cursor()

    def report_cursor(self) -> None:
        if self.layers and self._has_cursor:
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
