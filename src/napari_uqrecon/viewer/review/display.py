"""The Review panel's choices of what to show."""

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget
from superqt import QLabeledSlider

from napari_uqrecon.io.map_kinds import titles
from napari_uqrecon.viewer.controls import form, row, threshold_slider
from napari_uqrecon.viewer.workspace import SIDE_BY_SIDE, ReviewLook


class DisplayControls(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._kinds = ["reconstruction", "expected_error"]
        self.image = ComboBox(choices=lambda _: self._held(titles("grey")))
        self.overlay = ComboBox(
            choices=lambda _: [*self._held(titles("heat")), ("All sources, side by side", SIDE_BY_SIDE)]
        )
        self.outline = CheckBox(text="Outline", tooltip="Draw a line around flagged areas, and leave them untinted")
        self.threshold = threshold_slider()
        self.opacity = QLabeledSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(20, 100)
        self.opacity.setValue(100)
        rows = {"Image": row(self.image.native, self.outline.native), "Overlay": self.overlay.native}
        form(self, **rows, **{"From %": self.threshold, "Opacity": self.opacity})
        for changed in (self.image.changed, self.overlay.changed, self.outline.changed):
            changed.connect(lambda: self.changed.emit())
        for changed in (self.threshold.valueChanged, self.opacity.valueChanged):
            changed.connect(self.changed)

    @property
    def look(self) -> ReviewLook:
        choices = (self.image.value, self.overlay.value, self.outline.value)
        return ReviewLook(*choices, self.threshold.value(), self.opacity.value() / 100, self._kinds)

    def offer(self, kinds: list[str]) -> None:
        if kinds != self._kinds:
            self._kinds = kinds
            self.image.reset_choices()
            self.overlay.reset_choices()

    def _held(self, titled: dict[str, str]) -> list[tuple[str, str]]:
        return [(title, name) for name, title in titled.items() if name in self._kinds]
