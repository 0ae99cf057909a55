"""A reader's verdict and note on one thing: the whole scan, or a spot in it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QLabel, QLineEdit, QWidget

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.review import Mark, Place, Review, Verdict, save_mark
from napari_uqrecon.viewer.controls import PlainLabel, button, column, row
from napari_uqrecon.viewer.open_result import OpenResult

NOTE_DELAY_MS = 400
MOST_OTHERS = 2  # marks of other readers, or on other images of the scan, that are shown


@dataclass(frozen=True)
class Subject:
    result: OpenResult
    home: Path  # the file that its marks lie beside
    shown: str
    reader: str
    place: Place | None


class VerdictBox(QWidget):
    saved = Signal()
    left = Signal()  # the note

    def __init__(self, title: str, modifier: str, on_error: Callable[[str], None]) -> None:
        super().__init__()
        self._on_error, self._review = on_error, Review()
        self.subject: Subject | None = None
        self.buttons = {
            name: button(name.capitalize(), None, f"Key: {modifier}{name[0].upper()}") for name in get_args(Verdict)
        }
        for verdict, widget in self.buttons.items():
            widget.setCheckable(True)
            widget.clicked.connect(lambda checked, verdict=verdict: self._save(verdict if checked else None))
        self.note = QLineEdit(placeholderText=f"Note on the {title.lower()} ({modifier}T)", maxLength=1_000_000)
        self._note_timer = QTimer(self, singleShot=True, interval=NOTE_DELAY_MS)
        self._note_timer.timeout.connect(self._save_note)
        self.note.textEdited.connect(lambda _: self._note_timer.start())
        self.note.editingFinished.connect(self.flush)
        self.note.returnPressed.connect(self.left)
        self.others = PlainLabel()
        column(self, row(QLabel(title, minimumWidth=34), *self.buttons.values()), self.note, self.others, margin=0)

    def show_marks(self, subject: Subject | None, review: Review) -> None:
        is_new = subject != self.subject
        if is_new:
            self.flush()
        self.subject, self._review = subject, review
        self.setEnabled(subject is not None)
        own = self._own_mark()
        for verdict, widget in self.buttons.items():
            widget.setChecked(verdict == own.verdict)
        others = [one for one in review.marks if subject and one.place == subject.place and one is not own]
        lines = [
            f"Also {one.verdict or 'a note'}, by {one.reader or 'someone'}, on {one.shown}. {one.note}"
            for one in others
        ]
        lines = [textwrap.shorten(line, 130) for line in lines[-MOST_OTHERS:]]
        if own.unseen_slices:
            lines.insert(0, f"Given while {own.unseen_slices} of its slices were not computed.")
        self.others.setText("\n".join(lines))
        self.others.setVisible(bool(lines))
        if is_new or not (self.note.hasFocus() or self._note_timer.isActive() or self.note.isModified()):
            self.note.setText(own.note)

    def give(self, verdict: Verdict) -> None:
        """From a key, which never takes a verdict back."""
        if self.subject is None:
            raise UqreconError("There is nothing to give that verdict on yet.")
        self._save(verdict)

    def flush(self) -> None:
        """Save a note that is still being typed, before anything else changes."""
        if self._note_timer.isActive():
            self._save_note()

    def _own_mark(self) -> Mark:
        subject, marks = self.subject, reversed(self._review.marks)
        own = (
            one for one in marks if subject and one.place == subject.place and one.is_by(subject.reader, subject.shown)
        )
        return next(own, Mark())

    def _save_note(self) -> None:
        own = self._own_mark()
        self._save(own.verdict, own.unseen_slices if own.verdict else None)

    def _save(self, verdict: Verdict | None, n_unseen: int | None = None) -> None:
        self._note_timer.stop()
        if subject := self.subject:
            mark = Mark(
                place=subject.place,
                verdict=verdict,
                note=self.note.text(),
                shown=subject.shown,
                scan=subject.result.content_id,
                reader=subject.reader,
                unseen_slices=int((~subject.result.done).sum()) if n_unseen is None else n_unseen,
            )
            try:
                save_mark(subject.home, mark)
            except (UqreconError, OSError) as error:
                self._on_error(f"NOT SAVED. {error}")
            self.saved.emit()
