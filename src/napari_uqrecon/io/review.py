"""A reader's verdicts on a volume, kept in a sidecar file. The volume itself is never written."""

import hashlib
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from platformdirs import user_cache_path, user_data_path
from pydantic import Field, NonNegativeInt

from napari_uqrecon.io.schema import Schema, StoredSchema
from napari_uqrecon.io.tables import write_csv

Verdict = Literal["acceptable", "doubtful", "rescan"]
SUFFIX = ".review.json"
COLUMNS = ("volume", "scope", "slice", "row", "column", "diameter", "verdict", "note", "shown", "time")


class Place(Schema):
    """In pixels, in the stored orientation."""

    index: NonNegativeInt  # slice
    row: NonNegativeInt
    column: NonNegativeInt
    diameter: float


class Mark(Schema):
    place: Place | None = None  # None for the whole volume
    verdict: Verdict | None = None
    note: str = ""
    shown: str = ""  # the method, model and sampling on screen
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


class Review(StoredSchema):
    marks: tuple[Mark, ...] = ()

    def mark_at(self, place: Place | None) -> Mark | None:
        return next((mark for mark in self.marks if mark.place == place), None)

    @property
    def verdict(self) -> Verdict | None:
        mark = self.mark_at(None)
        return mark.verdict if mark else None


def load_review(volume: Path) -> Review:
    existing = [path for path in _places(volume) if path.exists()]
    return Review.read(max(existing, key=lambda path: path.stat().st_mtime_ns)) if existing else Review()


def save_mark(volume: Path, mark: Mark) -> Path:
    """Add a mark, or replace the one at its place. Returns the file. A damaged one is refused, not replaced."""
    beside, personal = _places(volume)
    path = beside if os.access(beside.parent, os.W_OK) else personal
    locks = user_cache_path("napari-uqrecon", ensure_exists=True)
    with FileLock(locks / "reviews.lock"):  # another window may be marking the same volume
        others = [other for other in load_review(volume).marks if other.place != mark.place]
        Review(marks=(*others, mark) if mark.verdict or mark.note else tuple(others)).write(path)
    return path


def export_reviews(volumes: Iterable[Path], path: Path) -> None:
    rows = []
    for volume in volumes:
        for mark in load_review(volume).marks:
            at = mark.place
            where = ("region", at.index, at.row, at.column, at.diameter) if at else ("volume", "", "", "", "")
            rows.append((volume.name, *where, mark.verdict or "", mark.note, mark.shown, mark.time))
    write_csv(path, COLUMNS, rows)


def _places(volume: Path) -> tuple[Path, Path]:
    """Beside the volume, and in the user's own data folder for a volume whose folder is read-only."""
    key = hashlib.sha256(os.fsencode(volume.resolve())).hexdigest()[:24]
    return volume.with_name(volume.name + SUFFIX), user_data_path("napari-uqrecon") / "reviews" / (key + SUFFIX)
