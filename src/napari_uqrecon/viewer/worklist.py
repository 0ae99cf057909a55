"""The scans that are up for review, and what is known of each. No Qt here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.prediction import Provenance, read_provenance
from napari_uqrecon.io.review import (
    Mark,
    Review,
    current_reader,
    home_of_marks,
    load_review,
    marks_of_result,
    quick_review,
)
from napari_uqrecon.io.sampling import AS_ACQUIRED


@dataclass(eq=False)
class Entry:
    path: Path
    saved: Provenance | None = None  # if it is a saved result
    made: Provenance | None = None  # once all of it is computed
    content_id: str = ""
    sampling: str = ""
    refusal: str = ""
    review: Review | None = None  # None if its marks cannot be read
    review_fault: str = ""

    @classmethod
    def of(cls, path: Path) -> "Entry":
        """Without reading any k-space, so that a long list opens at once."""
        entry = cls(path)
        try:
            if kind_of(path) == "result":
                entry.saved = made = read_provenance(path)
                entry.content_id = made.source_id or made.source_fingerprint
                entry.finish(made)
        except UqreconError as error:
            entry.refusal = str(error)
        entry.read_marks()
        return entry

    @property
    def verdict(self) -> str:
        return (
            "marks unreadable" if self.review is None else self.review.verdict_on(self.made.label if self.made else "")
        )

    def finish(self, made: Provenance) -> None:
        self.made, self.sampling = made, made.acceleration_text + " test" * (made.mask_kind != AS_ACQUIRED)

    def read_marks(self) -> None:
        try:
            if self.saved:
                self.review = Review(marks=marks_of_result(self.path, self.saved.source, self.content_id))
            else:
                self.review = load_review(self.path, self.content_id) if self.content_id else quick_review(self.path)
        except UqreconError as error:
            self.review, self.review_fault = None, str(error)


class Worklist:
    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self.entries = list(map(Entry.of, paths))  # in the order that is shown
        self.current: Entry | None = None
        self.reader = current_reader()
        self._by_name = {entry.path.name: entry for entry in self.entries if not entry.saved}

    @property
    def scans(self) -> list[Entry]:
        """A saved result stands for its scan only if that is not listed."""
        return [entry for entry in self.entries if not self.scan_of(entry)]

    @property
    def first_unread(self) -> Entry:
        scans = self.scans
        return next((entry for entry in scans if not (self.is_read(entry) or entry.refusal)), scans[0])

    @property
    def progress(self) -> str:
        scans = self.scans
        return f"{sum(map(self.is_read, scans))} of {len(scans)} read. Not a medical device." if scans else ""

    def is_read(self, entry: Entry) -> bool:
        """By this reader, on the image that it would show, as far as that is known."""
        marks, shown = entry.review.marks if entry.review else (), entry.made and entry.made.label
        return any(one.verdict and not one.place and one.is_by(self.reader, shown or one.shown) for one in marks)

    def scan_of(self, entry: Entry) -> Entry | None:
        """The listed scan that a saved result was made from."""
        scan = self._by_name.get(entry.saved.source) if entry.saved else None
        is_other = scan and entry.saved and entry.saved.source_id and scan.content_id not in ("", entry.content_id)
        return None if is_other else scan

    @property
    def home_of_marks(self) -> Path:
        """The file that the open entry's marks lie beside."""
        if (entry := self.current) is None:
            return Path()
        scan = self.scan_of(entry)
        if scan and scan.content_id == entry.content_id:
            return scan.path
        return (
            home_of_marks(entry.path, entry.saved.source, entry.content_id)
            if entry.saved and entry.review
            else entry.path
        )

    def neighbour(self, step: int) -> Entry | None:
        scans = set(self.scans)
        ahead = self.entries[:: 1 if step > 0 else -1]
        start = ahead.index(self.current) + 1 if self.current else 0
        return next((entry for entry in ahead[start:] if entry in scans), None)

    def next_to_compute(self) -> Entry | None:
        """Onwards from the open one, and the unread first."""
        start = self.entries.index(self.current) if self.current else 0
        waiting = [one for one in self.entries[start + 1 :] + self.entries[:start] if not (one.made or one.refusal)]
        return next((one for one in waiting if not self.is_read(one)), next(iter(waiting), None))

    def read_marks(self) -> None:
        """After one was saved on the open scan. Its saved results show them too."""
        for entry in self.entries:
            if self.current and entry.content_id == self.current.content_id:
                entry.read_marks()

    def reviews(self) -> list[tuple[str, Review]]:
        """Each scan's name, and its marks with those that its listed results have of their own."""
        found: dict[Entry, list[Mark]] = {scan: [] for scan in self.scans}
        for entry in self.entries:
            entry.read_marks()
            if entry.review is None:
                raise UqreconError(entry.review_fault)
            found[self.scan_of(entry) or entry] += entry.review.marks
        return [(scan.path.name, Review(marks=tuple(dict.fromkeys(marks)))) for scan, marks in found.items()]
