"""Background work whose results reach the window a few at a time, and never after it is cancelled."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from qtpy.QtCore import QCoreApplication, QObject, QTimer

from napari_uqrecon.io.errors import UqreconError

Item = TypeVar("Item")
POLL_MS = 15
TURN_SECONDS = 0.03  # that deliveries may take before the window gets its turn
THREAD_NAME = "uqrecon-job"


@dataclass(eq=False)
class Job:
    _cancelled: threading.Event = field(default_factory=threading.Event)
    is_finished: bool = False

    def cancel(self) -> None:
        """The worker stops at its next yield, and nothing more of it is delivered."""
        self._cancelled.set()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    @property
    def is_running(self) -> bool:
        return not (self.is_finished or self.is_cancelled)


class Jobs(QObject):
    """Workers touch no widget: they queue calls, which a timer makes in the window's thread."""

    def __init__(self, parent: QObject, on_error: Callable[[str], None]) -> None:
        super().__init__(parent)
        self._on_error = on_error
        self._threads: dict[Job, threading.Thread] = {}
        self._deliveries: SimpleQueue[tuple[Job, Callable[[], object]]] = SimpleQueue()
        self._timer = QTimer(self, interval=POLL_MS)
        self._timer.timeout.connect(self._deliver)
        # Bound to the threads alone, because this object is gone by then.
        self.destroyed.connect(partial(_stop, self._threads))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.stop)

    @property
    def is_busy(self) -> bool:
        return bool(self._threads)

    def start(
        self,
        steps: Iterable[Item],
        on_step: Callable[[Item], object],
        on_end: Callable[[], object] = lambda: None,
        on_error: Callable[[str], None] | None = None,
    ) -> Job:
        job = Job()
        thread = threading.Thread(target=self._work, args=(job, steps, on_step, on_end, on_error or self._on_error))
        thread.name, self._threads[job] = THREAD_NAME, thread
        thread.start()
        self._timer.start()
        return job

    def call(self, work: Callable[[], Item], on_result: Callable[[Item], object]) -> Job:
        def once() -> Iterator[Item]:
            yield work()

        return self.start(once(), on_result)

    def stop(self) -> None:
        """Cancel everything, and wait for the workers to end their current step."""
        _stop(self._threads)

    def _work(
        self,
        job: Job,
        steps: Iterable[Any],
        on_step: Callable[[Any], object],
        on_end: Callable[[], object],
        on_error: Callable[[str], None],
    ) -> None:
        last = on_end
        try:
            for item in steps:
                if job.is_cancelled or not threading.main_thread().is_alive():
                    return
                self._deliveries.put((job, partial(on_step, item)))
        except Exception as error:
            if not isinstance(error, UqreconError):
                logging.getLogger(__name__).exception("a background job failed")
            last = partial(on_error, str(error) if isinstance(error, UqreconError) else f"Failed: {error!r}")

        def finish() -> None:
            job.is_finished = True
            last()

        self._deliveries.put((job, finish))

    def _deliver(self) -> None:
        deadline = time.monotonic() + TURN_SECONDS
        while not self._deliveries.empty() and time.monotonic() < deadline:
            job, call = self._deliveries.get()
            if not job.is_cancelled:
                call()
        for job in [job for job, thread in self._threads.items() if not (job.is_running or thread.is_alive())]:
            del self._threads[job]
        if not self._threads and self._deliveries.empty():
            self._timer.stop()


def _stop(threads: dict[Job, threading.Thread], *_: object) -> None:
    for job in threads:
        job.cancel()
    while threads:
        threads.popitem()[1].join()
