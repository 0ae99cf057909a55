"""The volume under review, its computation, and the next volume's. No widgets here."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from napari_uqrecon.io.arrays import Floats, bright_level
from napari_uqrecon.io.hdf5 import kind_of
from napari_uqrecon.io.volume import open_volume
from napari_uqrecon.viewer.case import Case, plain_reader
from napari_uqrecon.viewer.jobs import Job, Jobs
from napari_uqrecon.viewer.settings import Settings

BUILD_PAUSE = 0.03  # seconds


class Preview:
    """The middle slice of a scan, shown until the model's first one arrives. It needs no torch."""

    def __init__(self, case: Case) -> None:
        assert case.volume is not None
        self.key, read = plain_reader(case.volume)
        self.images: Floats = np.zeros(case.shape, np.float32)
        self.images[case.shape[0] // 2] = read(case.shape[0] // 2)
        self.level = bright_level(self.images[case.shape[0] // 2])


class Session:
    def __init__(self, jobs: Jobs, on_step: Callable[[int | None], None], on_error: Callable[[str], None]) -> None:
        self._jobs, self._on_step, self._on_error = jobs, on_step, on_error
        self.case: Case | None = None
        self.preview: Preview | None = None
        self.upcoming: Path | None = None
        self.visible = 0  # the slice that the worker should do next
        self.is_on_screen = True  # false while the window is still building the layers
        self._job: Job | None = None
        self._ahead: Case | None = None  # at most one, so that memory stays flat

    @property
    def is_running(self) -> bool:
        return bool(self._job and self._job.is_running and self.case and self.case.regions is None)

    def open(self, path: Path, settings_for: Callable[[Case], Settings]) -> None:
        """If the file is refused, nothing stays open: the last volume must not pass for it."""
        self.cancel()
        ahead, self._ahead, self.case, self.preview = self._ahead, None, None, None
        case = Case.open(path)
        settings = settings_for(case)
        if case.volume:
            case.settings = settings
            same_file = (
                ahead
                and ahead.volume
                and (ahead.path, ahead.volume.fingerprint) == (case.path, case.volume.fingerprint)
            )
            if ahead and same_file and ahead.settings == settings and ahead.is_complete:
                case = ahead
            else:
                self.preview = Preview(case)
        self.case, self.visible = case, case.shape[0] // 2

    def run(self, settings: Settings | None = None) -> None:
        """Compute the open case, or start it afresh with these settings."""
        self.cancel()
        if self.case and self.case.volume and settings:
            self.case = Case.of(self.case.volume, settings)
        if self.case:
            steps = chain(self._wait_for_screen(), self.case.compute(lambda: self.visible))
            self._job = self._jobs.start(steps, self._on_step, self._prepare_upcoming, self._on_error)

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()

    def _wait_for_screen(self) -> Iterator[None]:
        """Each step lets the window build one more layer. Computing meanwhile would only slow both."""
        while not self.is_on_screen:
            time.sleep(BUILD_PAUSE)
            yield None

    def _prepare_upcoming(self) -> None:
        path, settings = self.upcoming, self.case and self.case.settings
        if path is None or not settings:
            return

        def prepare() -> Iterator[Case]:
            if kind_of(path) == "scan":
                volume = open_volume(path)
                case = Case.of(volume, replace(settings, acceleration=None) if volume.sampling else settings)
                for _ in case.compute(lambda: 0, find_regions=False):
                    yield case

        # A fault is reported if and when the reader opens that file.
        self._job = self._jobs.start(prepare(), lambda case: setattr(self, "_ahead", case), on_error=lambda _: None)
