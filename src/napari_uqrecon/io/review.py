"""A reader's verdicts on a volume, kept in a sidecar file. The volume itself is never written."""

import getpass
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from platformdirs import user_cache_path, user_data_path, user_state_path
from pydantic import Field, NonNegativeInt

from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.schema import Schema, StoredSchema
from napari_uqrecon.io.tables import write_csv
from napari_uqrecon.io.volume import content_id_of

Verdict = Literal["acceptable", "doubtful", "rescan"]
SUFFIX = ".review.json"
COLUMNS = (
    "volume",
    "scope",
    "slice",
    "row",
    "column",
    "diameter",
    "verdict",
    "note",
    "shown",
    "time",
    "reader",
    "unseen_slices",
)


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
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    # Whose verdict it is, and on what. Format version 1 may leave any of these empty, which then fits all.
    shown: str = ""  # the method, model and sampling on screen
    scan: str = ""  # its content id
    reader: str = ""
    unseen_slices: NonNegativeInt = 0  # that were not computed when it was given

    def is_by(self, reader: str, shown: str) -> bool:
        return self.reader in ("", reader) and self.shown in ("", shown)


class Review(StoredSchema):
    FORMAT_VERSION = 2

    marks: tuple[Mark, ...] = ()

    @property
    def verdicts(self) -> list[Verdict]:
        """On the whole volume, from any reader and of anything shown, the gravest first."""
        given = {mark.verdict for mark in self.marks if mark.place is None}
        return [verdict for verdict in reversed(get_args(Verdict)) if verdict in given]

    def verdict_on(self, shown: str) -> str:
        """The gravest on the scan, in words. A graver region, another image and unseen slices are all named."""
        gravity: dict[Verdict | None, int] = {None: 0} | {verdict: n for n, verdict in enumerate(get_args(Verdict), 1)}
        given = sorted((mark for mark in self.marks if mark.verdict), key=lambda mark: -gravity[mark.verdict])
        own = [mark for mark in given if not shown or mark.shown in ("", shown)]
        whole, region = (
            next((mark for mark in own if (mark.place is None) == is_whole), None) for is_whole in (True, False)
        )
        if region and gravity[region.verdict] > gravity[whole.verdict if whole else "acceptable"]:
            return f"{region.verdict} in a region"
        if whole:
            return f"{whole.verdict}{', partly unseen' * bool(whole.unseen_slices)}"
        return next((f"none; {mark.verdict} on another image" for mark in given if mark.place is None), "")


def current_reader() -> str:
    """The name that was last kept, or else the login name."""
    with suppress(OSError, ValueError):
        if name := _reader_file().read_text("utf-8").strip():
            return name
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unnamed"


def keep_reader(name: str) -> str:
    if name.strip() != current_reader():
        write_bytes(_reader_file(), name.strip().encode(errors="replace"))
    return current_reader()


def quick_review(volume: Path) -> Review:
    """As `load_review`, but a file that is older than its marks is not opened, and taken for the last one marked."""
    written = [path.stat().st_mtime_ns for path in _places(volume) if path.exists()]
    if not (written and volume.exists() and volume.stat().st_ctime_ns < max(written)):
        return load_review(volume)
    marks = _stored(volume).marks
    return load_review(volume, marks[-1].scan or None) if marks else Review()


def load_review(volume: Path, scan: str | None = None) -> Review:
    """The marks on the scan that is in this file now, or on the one with the content id `scan`."""
    marks = _stored(volume).marks
    with suppress(UqreconError):  # a file that no longer opens keeps its marks
        scan = scan or (content_id_of(volume) if marks else None)
    return Review(marks=tuple(mark for mark in marks if scan is None or mark.scan in ("", scan)))


def marks_of_result(result: Path, source: str, scan: str) -> tuple[Mark, ...]:
    """Its own, and those of its scan, wherever that was when it was marked."""
    places = [result, home_of_marks(result, source, scan)]
    marks = [
        mark for path in dict.fromkeys(places) for mark in load_review(path, scan).marks if path == result or mark.scan
    ]
    return tuple(dict.fromkeys(marks))


def home_of_marks(result: Path, source: str, scan: str) -> Path:
    """The result's scan, if that is known to have marks, and else the result itself."""
    for path in (result.parent / Path(source).name, *_scan_marked_as(scan)):
        if path != result and path.is_file() and any(mark.scan for mark in load_review(path, scan).marks):
            return path
    return result


def save_mark(volume: Path, mark: Mark) -> Path:
    """Add a mark, in place of its reader's last on the same thing. Returns the file, unless that is damaged."""
    new = mark.model_copy(
        update={"scan": mark.scan or content_id_of(volume), "reader": mark.reader or current_reader()}
    )

    def changed(marks: list[Mark]) -> list[Mark]:
        kept = [
            old
            for old in marks
            if not ((old.scan, old.place) == (new.scan, new.place) and old.is_by(new.reader, new.shown))
        ]
        return [*kept, new] if new.verdict or new.note else kept

    path = _rewrite(volume, new.scan, changed)
    with suppress(UqreconError, OSError):  # it only helps a result to find these marks
        if kind_of(volume) != "result":
            write_bytes(_pointer(new.scan), os.fsencode(volume.absolute()))
    return path


def tie_marks(volume: Path, scan: str | None = None) -> None:
    """For before a file is replaced: marks of format version 1 get its content id. `scan` gives that a new one."""
    with suppress(UqreconError):
        marks = _stored(volume).marks
        if marks and (scan or not all(mark.scan for mark in marks)):
            old = content_id_of(volume)
            new = {"scan": scan or old}
            _rewrite(volume, old, lambda marks: [m.model_copy(update=new) if m.scan == old else m for m in marks])


def export_reviews(reviews: Iterable[tuple[str, Review]], path: Path) -> None:
    """From each scan's name and marks. An unread scan has a row too. It replaces only an earlier export."""
    output = Output.file(path, "a table of reviews", lambda found: starts_with_all(found, ",".join(COLUMNS[:10])), True)
    rows = []
    for name, review in reviews:
        marks = review.marks
        for mark in [Mark(time="")] * all(mark.place for mark in marks) + list(marks):
            at = mark.place
            where = ("region", at.index, at.row, at.column, at.diameter) if at else ("volume", "", "", "", "")
            rows.append(
                (
                    name,
                    *where,
                    mark.verdict or "",
                    mark.note,
                    mark.shown,
                    mark.time,
                    mark.reader,
                    mark.unseen_slices if mark.time else "",
                )
            )
    with output.writing() as draft:
        write_csv(draft / path.name, COLUMNS, rows)


def _reader_file() -> Path:
    return user_data_path("napari-uqrecon") / "reader"


def _pointer(scan: str) -> Path:
    return user_state_path("napari-uqrecon") / "marked" / hashlib.sha256(scan.encode()).hexdigest()[:24]


def _scan_marked_as(scan: str) -> list[Path]:
    return [Path(os.fsdecode(_pointer(scan).read_bytes()))] if _pointer(scan).is_file() else []


def _stored(volume: Path) -> Review:
    existing = [path for path in _places(volume) if path.exists()]
    return Review.read(max(existing, key=lambda path: path.stat().st_mtime_ns)) if existing else Review()


def _rewrite(volume: Path, scan: str, change: Callable[[list[Mark]], list[Mark]]) -> Path:
    """Marks that have no content id are first given `scan`."""
    beside, personal = _places(volume)
    path = beside if os.access(beside.parent, os.W_OK) else personal
    locks = user_cache_path("napari-uqrecon", ensure_exists=True)
    with FileLock(locks / "reviews.lock"):  # another window may be marking the same volume
        marks = [mark.model_copy(update={"scan": mark.scan or scan}) for mark in _stored(volume).marks]
        Review(marks=tuple(change(marks))).write(path)
    return path


def _places(volume: Path) -> tuple[Path, Path]:
    """Beside the volume, and in the user's own data folder for a volume whose folder is read-only."""
    key = hashlib.sha256(os.fsencode(volume.resolve())).hexdigest()[:24]
    return volume.with_name(volume.name + SUFFIX), user_data_path("napari-uqrecon") / "reviews" / (key + SUFFIX)
