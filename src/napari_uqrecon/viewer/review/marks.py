"""The suspect regions, and the reader's verdict on each or on the whole volume."""

import textwrap
from collections.abc import Callable
from typing import get_args

import numpy as np
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QLineEdit, QListWidget, QWidget

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import Mark, Place, Review, Verdict, current_reader, load_review, save_mark
from napari_uqrecon.viewer.controls import PlainLabel, button, column, row
from napari_uqrecon.viewer.open_result import OpenResult

NOTE_DELAY_MS = 400
MOST_OTHERS = 3  # marks of other readers, or on other images of the scan, that are shown


class MarksTab(QWidget):
    place_chosen = Signal(object)  # a Place, or None for the whole volume
    saved = Signal()

    def __init__(self, on_error: Callable[[str], None]) -> None:
        super().__init__()
        self._on_error = on_error
        self._result: OpenResult | None = None
        self._state: object = None
        self._shown, self._reader = "", current_reader()
        self._review = Review()
        self._places: dict[Place | None, str] = {}
        self._drawn: Place | None = None
        self.place: Place | None = None
        self.list = QListWidget(toolTip="J and K step through the regions, worst first")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setMinimumHeight(60)
        self.list.currentRowChanged.connect(self._on_row)
        self.verdicts = {verdict: button(verdict.capitalize(), None) for verdict in get_args(Verdict)}
        for verdict, widget in self.verdicts.items():
            widget.setCheckable(True)
            widget.clicked.connect(lambda checked, verdict=verdict: self._save(verdict if checked else None))
        self.note = QLineEdit(placeholderText="Note, saved as you type", maxLength=1_000_000)
        self._note_timer = QTimer(self, singleShot=True, interval=NOTE_DELAY_MS)
        self._note_timer.timeout.connect(self._save_note)
        self.note.textEdited.connect(lambda _: self._note_timer.start())
        self.note.editingFinished.connect(self.flush)
        self.others = PlainLabel()
        column(self, self.list, row(*self.verdicts.values()), self.note, self.others)
        self.setEnabled(False)

    def show_result(self, result: OpenResult | None) -> None:
        """Does nothing unless the result, what is shown of it or its regions have changed."""
        shown = result.provenance.label if result and result.provenance else ""
        if (state := (result, shown, result and result.regions)) == self._state:
            return
        self.flush()
        self._state, self._shown = state, shown
        if result is not self._result:
            self._result, self._review, self.place, self._drawn = result, Review(), None, None
            try:
                self._review = load_review(result.path, result.content_id) if result else Review()
            except UqreconError as error:
                self._on_error(str(error))
        self.setEnabled(bool(shown))  # a verdict is on something
        self._fill()

    def add_drawn(self, place: Place) -> None:
        self.flush()
        self.place = self._drawn = place
        self._fill()

    def step(self, step: int) -> None:
        """To the next or previous region, passing over the entry for the whole volume."""
        if (n_regions := self.list.count() - 1) > 0:
            self.list.setCurrentRow((max(self.list.currentRow(), step < 0) - 1 + step) % n_regions + 1)

    def flush(self) -> None:
        """Save a note that is still being typed, before anything else changes."""
        if self._note_timer.isActive():
            self._save_note()

    def _own_mark(self, place: Place | None) -> Mark | None:
        own = (mark for mark in reversed(self._review.marks) if mark.is_by(self._reader, self._shown))
        return next((mark for mark in own if mark.place == place), None)

    def _save_note(self) -> None:
        mark = self._own_mark(self.place)
        self._save(mark.verdict if mark else None)

    def _save(self, verdict: Verdict | None) -> None:
        self._note_timer.stop()
        if result := self._result:
            subject = {"shown": self._shown, "scan": result.content_id, "reader": self._reader}
            try:
                save_mark(result.path, Mark(place=self.place, verdict=verdict, note=self.note.text(), **subject))
                self._review = load_review(result.path, result.content_id)
            except (UqreconError, OSError) as error:
                self._on_error(f"NOT SAVED. {error}")
            self._fill(keep_note=True)
            self.saved.emit()

    def _fill(self, keep_note: bool = False) -> None:
        self._places = {None: "Whole volume"}
        for rank, found in enumerate(self._result.regions or () if self._result else (), start=1):
            place = Place(
                index=found.index, row=found.row, column=found.column, diameter=float(np.round(found.diameter))
            )
            self._places[place] = f"{rank}. slice {found.index}, doubt to {100 * found.peak_doubt:.1f} %"
        for own in filter(None, [*(mark.place for mark in self._review.marks), self._drawn]):
            self._places.setdefault(own, f"Marked region, slice {own.index}")
        self.place = self.place if self.place in self._places else None
        self.list.blockSignals(True)
        self.list.clear()
        for listed, label in self._places.items():
            mark = self._own_mark(listed)
            self.list.addItem(f"{label}  ✓ {mark.verdict or 'note'}" if mark else label)
        self.list.setCurrentRow(list(self._places).index(self.place))
        self.list.blockSignals(False)
        self._show_mark(keep_note)

    def _on_row(self, place_number: int) -> None:
        place = list(self._places)[max(place_number, 0)]
        self.flush()
        self.place = place
        self._fill()
        self.place_chosen.emit(place)

    def _show_mark(self, keep_note: bool) -> None:
        mark = self._own_mark(self.place) or Mark()
        for verdict, widget in self.verdicts.items():
            widget.setChecked(verdict == mark.verdict)
        others = [one for one in self._review.marks if one.place == self.place and one is not mark]
        lines = [
            f"Also {one.verdict or 'a note'}, by {one.reader or 'someone'}, on {one.shown}. {one.note}"
            for one in others
        ]
        self.others.setText("\n".join(textwrap.shorten(line, 200) for line in lines[-MOST_OTHERS:]))
        self.others.setVisible(bool(lines))
        if not keep_note and self.note.text() != mark.note:
            self.note.setText(mark.note)
