"""The Review panel's choices of what to show."""

from collections.abc import Sequence

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QWidget

from napari_uqrecon.analysis.shown_maps import leading_map
from napari_uqrecon.io.map_kinds import KINDS
from napari_uqrecon.viewer.controls import column, row
from napari_uqrecon.viewer.workspace import LEADING, SIDE_BY_SIDE, ReviewLook

OVERLAYS = ("risk", "contradiction", "expected_error", "true_error")
BESIDE = {
    "": "Alone",
    "reference": "Beside reference",
    "zero_filled": "Beside zero-filled",
    "own_image": "Beside our image",
}


class DisplayControls(QWidget):
    changed = Signal()

    def __init__(self, look: ReviewLook) -> None:
        super().__init__()
        self._look, self._kinds = look, list(look.kinds)
        self.overlay = ComboBox(choices=self._overlays, tooltip="What the colour shows. Hold H to hide it")
        self.beside = ComboBox(
            choices=lambda _: [(text, name) for name, text in BESIDE.items() if name in ("", *self._kinds)]
        )
        column(self, row(self.overlay.native, self.beside.native), margin=0)
        for box in (self.overlay.native, self.beside.native):
            box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._show_look()
        self.overlay.changed.connect(lambda value: self._change("overlay", value))
        self.beside.changed.connect(lambda value: self._change("beside", value))

    def offer(self, kinds: Sequence[str]) -> None:
        """A choice that this scan lacks is kept for the next that has it."""
        if kinds != self._kinds:
            self._kinds = list(kinds)
            self._show_look()

    def _show_look(self) -> None:
        for box, wanted in ((self.overlay, self._look.overlay), (self.beside, self._look.beside)):
            with box.changed.blocked():
                box.reset_choices()
                box.value = wanted if wanted in box.choices else box.choices[0]

    def _overlays(self, _: object) -> list[tuple[str, str]]:
        first = leading_map(self._kinds)
        others = [(KINDS[name].title, name) for name in OVERLAYS if name in self._kinds and name != first]
        return [(KINDS[first].title, LEADING), *others, ("Sources, side by side", SIDE_BY_SIDE), ("No overlay", "")]

    def _change(self, name: str, value: str) -> None:
        setattr(self._look, name, value)
        self.changed.emit()
