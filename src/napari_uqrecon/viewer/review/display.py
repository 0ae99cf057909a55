"""The Review panel's choices of what to show, and the layers that they mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget
from superqt import QLabeledSlider

from napari_uqrecon.analysis.percent import NOT_SAFE, TITLES
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.canvas import Canvas
from napari_uqrecon.viewer.case import Case
from napari_uqrecon.viewer.controls import form, row, threshold_slider
from napari_uqrecon.viewer.layers import IMAGE_TITLES, LayerSpec

SIDE_BY_SIDE, OUTLINE = "side-by-side", "outline"
SOURCES = ("total", "parameter", "bias_noise", "true_error")


class DisplayControls(QWidget):
    def __init__(self, on_change: Callable[[], None]) -> None:
        super().__init__()
        self._keys = ["reconstruction", "expected_error"]
        self.image = ComboBox(
            choices=lambda _: [(t, key) for key, t in reversed(IMAGE_TITLES.items()) if key in self._keys]
        )
        self.overlay = ComboBox(choices=self._overlay_choices)
        self.outline = CheckBox(text="Outline", tooltip="Draw a line around flagged areas, and leave them untinted")
        self.threshold = threshold_slider()
        self.opacity = QLabeledSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(20, 100)
        self.opacity.setValue(100)
        rows = {"Image": row(self.image.native, self.outline.native), "Overlay": self.overlay.native}
        form(self, **rows, **{"From %": self.threshold, "Opacity": self.opacity})
        for changed in (self.image.changed, self.overlay.changed, self.outline.changed):
            changed.connect(lambda: on_change())
        for changed in (self.threshold.valueChanged, self.opacity.valueChanged):
            changed.connect(lambda _: on_change())

    @property
    def is_side_by_side(self) -> bool:
        return bool(self.overlay.value == SIDE_BY_SIDE)

    def fit_to(self, case: Case) -> None:
        if (keys := layers.case_keys(case)) != self._keys:
            self._keys = keys
            for box in (self.image, self.overlay):
                with box.changed.blocked():
                    box.reset_choices()

    def specs(self, case: Case, level: float, hidden: bool) -> list[LayerSpec]:
        threshold, opacity, alone = self.threshold.value(), self.opacity.value() / 100, self.is_side_by_side
        outlined = self.outline.value and not alone
        overlays = set(SOURCES) if alone else set() if hidden or outlined else {self.overlay.value}
        specs = layers.case_specs(case, level, threshold, {self.image.value, *overlays}, opacity=opacity, alone=alone)
        if alone:  # cells follow the order of the list
            maps = sorted((spec for spec in specs if not spec.is_image), key=lambda spec: list(TITLES).index(spec.key))
            return [replace(spec, titled=True) for spec in specs if spec.is_image] + maps
        if outlined:
            percent = case.percent.get(self.overlay.value)
            lines = np.zeros(case.shape, bool) if percent is None else layers.outline_of(percent, threshold)
            specs.append(layers.line_spec(OUTLINE, "Outline", lines, layers.AMBER, not hidden, opacity))
        return specs

    def legend(self, canvas: Canvas) -> str:
        """Follows the layers, which napari's own controls can change too."""
        if self.is_side_by_side:
            return "Maps are deviations on one scale, in % of bright tissue."
        start = canvas.colour_starts_at([OUTLINE if self.outline.value else self.overlay.value])
        if start is None:
            return "OVERLAY HIDDEN"
        mark, start = ("Outlined", self.threshold.value()) if self.outline.value else ("Coloured", start)
        return f"{mark}: {TITLES[self.overlay.value].lower()} above {start:.1f} %. {NOT_SAFE}"

    def _overlay_choices(self, _: object) -> list[tuple[str, str]]:
        single = [(title, key) for key, title in TITLES.items() if key in self._keys]
        return [*single, ("All sources, side by side", SIDE_BY_SIDE)]
