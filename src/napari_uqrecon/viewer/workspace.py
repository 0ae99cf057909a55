"""All that the viewer has open, how it is to look, and the work that is left. No Qt here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.export.overlay import DEFAULT_THRESHOLD
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.hdf5 import kind_of
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.viewer.open_result import OpenResult, Preview, computing
from napari_uqrecon.viewer.settings import Settings
from napari_uqrecon.viewer.work import Urgency, View, Work, WorkQueue
from napari_uqrecon.viewer.worklist import Worklist

MOST_CELLS = 9
SIDE_BY_SIDE, FLICKER, DIFFERENCE = "Side by side", "Flicker", "Difference"


@dataclass
class ReviewLook:
    image: str = "reconstruction"
    overlay: str = "expected_error"  # or SIDE_BY_SIDE
    outline: bool = False
    threshold: float = DEFAULT_THRESHOLD  # per cent
    opacity: float = 1.0
    kinds: Sequence[str] = ()  # of the last result, whose layers and choices are kept for the next


@dataclass
class CompareLook:
    overlay: str = "expected_error"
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
        self.on_problem: Callable[[View, str], object] = lambda view, message: None

        self.worklist, self.review_look = Worklist(), ReviewLook()
        self.reviewed: OpenResult | None = None
        self._ahead: OpenResult | None = None  # at most one, so that memory stays flat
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

    def open(self, position: int, settings_for: Callable[[Volume | None], Settings]) -> None:
        """Review this entry of the worklist. If it is refused, nothing stays open: the last must not pass for it."""
        self.stop_review()
        ahead, self._ahead, self.reviewed, self.last_scan = self._ahead, None, None, None
        self.worklist.position = position
        result = OpenResult.open(self.worklist.paths[position])
        settings, volume = settings_for(result.volume), result.volume
        if volume and ahead and ahead.volume and ahead.volume.is_same_file(volume) and ahead.settings == settings:
            result = ahead
        if volume and not result.done.all():
            result.settings, result.preview = settings, Preview.of(volume, [volume.n_slices // 2])
        self.reviewed, self.last_scan, self.index = result, volume, result.shape[0] // 2
        self.review()

    def review(self, settings: Settings | None = None) -> None:
        """Compute the open scan, or start it afresh with these settings."""
        self.stop_review()
        if (result := self.reviewed) and result.volume and settings:
            self.reviewed = OpenResult.of(result.volume, settings)
            self.reviewed.preview = result.preview
        if self.reviewed:
            self._reviewing = self.start("review", Urgency.SHOWN, self._review_steps(self.reviewed), self.on_progress)
            self._reviewing.on_end = self._prepare_next

    def stop_review(self) -> None:
        self.queue.cancel(self._reviewing)

    def _review_steps(self, result: OpenResult) -> Iterator[int | None]:
        yield from computing([result], lambda: self.index)
        if result.refusal:
            raise result.refusal
        assert result.bright is not None
        result.regions = suspect_regions(result.finished(), result.bright)
        yield None

    def _prepare_next(self) -> None:
        path, settings = self.worklist.neighbour(1), self.reviewed and self.reviewed.settings

        def steps() -> Iterator[OpenResult]:
            if path and settings and kind_of(path) == "scan":
                volume = open_volume(path)
                result = OpenResult.of(volume, replace(settings, acceleration=None) if volume.sampling else settings)
                yield from (result for _ in computing([result], lambda: volume.n_slices // 2))

        # A fault is reported if and when the reader opens that file.
        self._reviewing = self.queue.add(
            Work("review", Urgency.AHEAD, steps(), partial(setattr, self, "_ahead"), lambda _: None)
        )

    @property
    def compared_bright(self) -> float | None:
        return next((cell.bright for cell in self.cells if cell.bright), None)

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
