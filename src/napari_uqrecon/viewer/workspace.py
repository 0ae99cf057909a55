"""All that the viewer has open, how it is to look, and the work that is left. No Qt here."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.export.overlay import DEFAULT_THRESHOLD
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.viewer.open_result import OpenResult, Preview, computing
from napari_uqrecon.viewer.settings import Settings
from napari_uqrecon.viewer.shelf import Shelf
from napari_uqrecon.viewer.work import Urgency, View, Work, WorkQueue
from napari_uqrecon.viewer.worklist import Entry, Worklist

MOST_CELLS = 9
SIDE_BY_SIDE, FLICKER, DIFFERENCE = "Side by side", "Flicker", "Difference"
LEADING = "leading"  # the map that says most of structure, among those that a result has


@dataclass
class ReviewLook:
    overlay: str = LEADING  # a kind of map, SIDE_BY_SIDE, or empty
    beside: str = ""  # a kind of image
    kinds: Sequence[str] = ()  # of the last result, whose layers and choices are kept for the next


@dataclass
class CompareLook:
    overlay: str = "expected_error"  # or empty
    has_reference: bool = False  # as a cell of its own
    layout: str = SIDE_BY_SIDE
    threshold: float = DEFAULT_THRESHOLD
    chosen: Sequence[OpenResult] = ()
    flickered: int = 0  # which of the pair
    boxes: Sequence[Box] = ()
    box_lines: Flags | None = None  # (slice, row, column)


class Workspace:
    def __init__(self) -> None:
        self.front: View | None = None  # which has the canvas
        self.index = 0  # the slice on screen
        self.is_holding = False  # the key that hides the colour
        self.queue = WorkQueue(lambda: self.front)
        self.on_progress: Callable[[int | None], object] = lambda index: None
        self.on_list: Callable[[], object] = lambda: None
        self.on_problem: Callable[[View, str], object] = lambda view, message: None

        self.worklist, self.review_look = Worklist(), ReviewLook()
        self.reviewed: OpenResult | None = None
        self.open_scan: Callable[[Path], Volume] = open_volume
        self.images: dict[Path, Path] = {}  # made elsewhere, for each scan that has one to check
        self._settings: Settings | None = None  # that the list's qualities are for
        self._ahead: OpenResult | None = None  # being computed, or next in the list
        self._read: list[OpenResult] = []  # on their way to the shelf
        self._shelf, self._moving = Shelf(), threading.RLock()  # held while a result changes hands
        self._reviewing: Work | None = None

        self.last_scan: Volume | None = None  # that either view opened; the first cell is of it
        self.cells: list[OpenResult] = []
        self.compare_look = CompareLook()
        self._comparing: Work | None = None
        self._shared: dict[int, Any] = {}

    def start(self, view: View, urgency: Urgency, steps: Iterator[Any], on_step: Callable[[Any], object]) -> Work:
        return self.queue.add(Work(view, urgency, steps, on_step, partial(self.on_problem, view)))

    def call(self, view: View, work: Callable[[], Any], on_result: Callable[[Any], object]) -> Work:
        return self.start(view, Urgency.AT_ONCE, (once() for once in [work]), on_result)

    @property
    def is_reviewing(self) -> bool:
        return self._reviewing in self.queue and self.reviewed is not None and self.reviewed.regions is None

    def open(self, entry: Entry, settings_for: Callable[[Volume | None], Settings]) -> None:
        """Review this entry of the worklist. If it is refused, nothing stays open: the last must not pass for it."""
        self.queue.cancel(self._reviewing)
        if self.reviewed and self.reviewed.volume and not self.reviewed.refusal:
            self._read.append(self.reviewed)
        self.worklist.current, self.reviewed, volume = entry, None, None
        try:
            result = OpenResult.open(entry.path, open_scan=self.open_scan)
            settings, volume = settings_for(result.volume), result.volume
            if volume:
                self._use(settings)
                result = self._earlier(self._for_entry(entry, volume))
            if volume and not result.done.any():
                result.preview = Preview.of(volume, [volume.n_slices // 2])
            entry.read_marks()
            self.reviewed, self.index, entry.refusal = result, result.shape[0] // 2, ""
        except UqreconError as error:
            entry.refusal = str(error)
            raise
        finally:
            self._follow(volume)
            self.review()

    def review(self) -> None:
        """Compute the open scan, and then the rest of the list."""
        self.queue.cancel(self._reviewing)
        self._reviewing = self.start("review", Urgency.SHOWN, self._review_steps(), self.on_progress)
        self._reviewing.on_end = self._compute_ahead

    def _use(self, settings: Settings) -> None:
        if self._settings not in (None, settings):
            for entry in filter(lambda entry: not entry.saved, self.worklist.entries):
                entry.made, entry.sampling, entry.refusal = None, "", ""
        self._settings = settings

    def _for_entry(self, entry: Entry, volume: Volume) -> OpenResult:
        assert self._settings is not None
        if not entry.made:
            entry.sampling = f"{volume.sampling.true_acceleration:.1f}x" if volume.sampling else "full"
        entry.content_id, acceleration = volume.content_id, None if volume.sampling else self._settings.acceleration
        return OpenResult.of(
            volume, replace(self._settings, acceleration=acceleration, image=self.images.get(entry.path))
        )

    def _earlier(self, wanted: OpenResult) -> OpenResult:
        """What has been computed of it, if anything has."""
        with self._moving:
            found = next(
                (one for one in (*self._read, self._ahead) if one and one.is_like(wanted) and not one.refusal), None
            )
            self._read = [one for one in self._read if one is not found]
            self._ahead = None if found is self._ahead else self._ahead
            return found or self._shelf.take(wanted) or wanted

    def _review_steps(self) -> Iterator[int | None]:
        if (result := self.reviewed) and (entry := self.worklist.current):
            yield from self._finishing(entry, result, lambda: self.index)
            if result.refusal:
                raise result.refusal

    def _finishing(self, entry: Entry, result: OpenResult, visible: Callable[[], int]) -> Iterator[int | None]:
        yield from computing([result], visible)
        if result.refusal:
            entry.refusal = str(result.refusal)
            return
        assert result.bright is not None
        if result.regions is None:
            result.regions = suspect_regions(result.finished(), result.bright)
        entry.finish(result.finished().provenance)
        yield None

    def _compute_ahead(self) -> None:
        steps = self._steps_ahead(self.worklist)
        self._reviewing = self.start("review", Urgency.AHEAD, steps, lambda changed: changed and self.on_list())

    def _steps_ahead(self, worklist: Worklist) -> Iterator[bool]:
        """Yields whether the list has changed. A fault is reported if and when the reader opens that file."""
        while self._read:
            with self._moving:
                if self._read:
                    self._shelf.put(self._read.pop(0), makes_room=True)
            yield False
        following = worklist.neighbour(1)
        first = [following] if following and not (following.saved or following.refusal) else []
        for entry in chain(first, iter(worklist.next_to_compute, None)) if self._settings else ():
            try:
                result = self._earlier(self._for_entry(entry, self.open_scan(entry.path)))
            except UqreconError as error:
                entry.refusal = str(error)
                yield True
                continue
            entry.read_marks()
            with self._moving:
                if self._ahead and self._ahead.done.any():
                    self._shelf.put(self._ahead, makes_room=bool(following and following.path == self._ahead.path))
                self._ahead = result
            yield True
            yield from (False for _ in self._finishing(entry, result, partial(int, result.shape[0] / 2)))
            yield True

    def _follow(self, volume: Volume | None) -> None:
        """Compare moves on with Review, so that it never shows the last patient."""
        self.last_scan, reviewed = volume, self.reviewed
        if self.cells and not (reviewed and _are_of_one_scan(self.cells[0], reviewed)):
            self.queue.cancel(self._comparing)
            chosen = [cell.settings for cell in self.cells if cell.settings and not cell.settings.image]
            if volume and volume.sampling:
                chosen = [replace(settings, acceleration=None) for settings in chosen]
            self.cells = [OpenResult.of(volume, settings) for settings in dict.fromkeys(chosen)] if volume else []
            self._shared, self.compare_look = {}, replace(self.compare_look, chosen=(), boxes=(), box_lines=None)

    @property
    def compared_bright(self) -> float | None:
        return next((cell.bright for cell in self.cells if cell.bright), None)

    @property
    def compared_reference(self) -> OpenResult | None:
        return next((cell for cell in self.cells if "reference" in cell.arrays), None)

    @property
    def pair(self) -> Sequence[OpenResult]:
        """The two cells that flicker and difference take. Empty if there is only one."""
        chosen = [cell for cell in self.cells if cell in self.compare_look.chosen]
        return [] if len(self.cells) < 2 else chosen if len(chosen) == 2 else self.cells[:2]

    @property
    def compared_scan(self) -> Volume | None:
        return next((cell.volume for cell in self.cells if cell.volume), self.last_scan)

    def add_cell(self, new: OpenResult) -> None:
        if len(self.cells) >= MOST_CELLS:
            raise UqreconError(f"The limit is {MOST_CELLS} cells; remove one first.")
        if other := next((c for c in self.cells if not _are_of_one_scan(c, new)), None):
            theirs = "another scan of that name" if other.source == new.source else other.source
            raise UqreconError(f"{new.path.name}: is a result of {new.source}, and the others are of {theirs}")
        self.cells = [*self.cells, new]
        self.compare()

    def remove_cells(self, cells: Sequence[OpenResult]) -> None:
        self.cells = [cell for cell in self.cells if cell not in cells]
        if not any(cell.volume for cell in self.cells):
            self._shared = {}
        if not self.cells:
            self.compare_look = replace(self.compare_look, chosen=(), boxes=(), box_lines=None)
        self.compare()

    def compare(self) -> None:
        """Compute and score the cells that need it, together."""

        def steps(cells: list[OpenResult], shared: dict[int, Any]) -> Iterator[int | None]:
            yield from computing(cells, lambda: self.index, shared)
            for cell in [cell for cell in cells if cell.scores is None and not cell.refusal]:
                cell.score()
                yield None

        self.queue.cancel(self._comparing)
        self._comparing = self.start("compare", Urgency.SHOWN, steps(self.cells, self._shared), self._on_compared)

    def _on_compared(self, index: int | None) -> None:
        if refused := [cell for cell in self.cells if cell.refusal]:
            self.remove_cells(refused)
            self.on_problem("compare", str(refused[0].refusal))
        self.on_progress(index)


def _are_of_one_scan(*results: OpenResult) -> bool:
    """A result of the first release holds only its scan's name."""
    by_content = all(one.volume or (one.provenance and one.provenance.source_id) for one in results)
    return len({(one.shape, one.content_id if by_content else one.source) for one in results}) == 1
