"""One queue of background work, taken a step at a time. No Qt here."""

import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, Literal

from napari_uqrecon.io.errors import UqreconError

View = Literal["review", "compare"]


class Urgency(IntEnum):
    AT_ONCE = 0  # short, and finished even if its panel closes, since it may be saving something
    SHOWN = 1
    LONG = 2
    AHEAD = 3


@dataclass(eq=False)
class Work:
    view: View
    urgency: Urgency
    steps: Iterator[Any]  # taken in the worker's thread; the rest is called in the window's
    on_step: Callable[[Any], object]
    on_error: Callable[[str], object]
    on_end: Callable[[], object] = lambda: None
    has_steps: bool = True


class WorkQueue:
    def __init__(self, front: Callable[[], View | None]) -> None:
        self._front, self._stepping = front, threading.Lock()
        self._works: tuple[Work, ...] = ()  # each stays until its end is delivered
        self.on_added: Callable[[], object] = lambda: None

    def __contains__(self, work: object) -> bool:
        return work in self._works

    def __len__(self) -> int:
        return len(self._works)

    def add(self, work: Work) -> Work:
        self._works += (work,)
        self.on_added()
        return work

    def cancel(self, *works: Work | None) -> None:
        """Nothing more of them is begun or delivered."""
        self._works = tuple(work for work in self._works if work not in works)

    def close(self, view: View) -> None:
        """Cancel a view's work, and wait for the step in hand."""
        self.cancel(*(work for work in self._works if work.view == view and work.urgency > Urgency.AT_ONCE))
        for _ in self.run(view):
            pass
        self.cancel(*(work for work in self._works if work.view == view))

    def run(self, view: View | None = None) -> Iterator[Callable[[], None]]:
        """For a worker. Takes the most urgent step again and again, and yields what the window must then call."""
        while threading.main_thread().is_alive():
            with self._stepping:
                waiting = [work for work in self._works if work.has_steps and view in (None, work.view)]
                if not waiting:
                    return
                work = min(waiting, key=lambda work: (work.urgency, work.view != self._front()))
                outcome = _step(work)
            yield partial(self._deliver, work, outcome, is_last=not work.has_steps)

    def _deliver(self, work: Work, outcome: Callable[[], object], is_last: bool) -> None:
        if work in self:
            self.cancel(work if is_last else None)
            outcome()


def _step(work: Work) -> Callable[[], object]:
    try:
        return partial(work.on_step, next(work.steps))
    except StopIteration:
        outcome = work.on_end
    except UqreconError as error:
        outcome = partial(work.on_error, str(error))
    except Exception as error:
        logging.getLogger(__name__).exception("background work failed")
        outcome = partial(work.on_error, f"Failed: {error!r}")
    work.has_steps = False
    return outcome
