"""Results that are not on screen, so that going back computes nothing. No Qt here."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping
from typing import IO

import numpy as np

from napari_uqrecon.viewer.open_result import OpenResult

MOST_BYTES, MOST_RESULTS = 8e9, 200
SHARE_OF_FREE_SPACE = 0.25


class Shelf:
    """Their arrays wait in temporary files with no name, so that memory stays flat and nothing is left behind."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[OpenResult, tuple[IO[bytes], list[tuple[dict[str, np.ndarray], str]]]] = {}  # oldest first
        self._n_bytes: dict[OpenResult, int] = {}
        weakref.finalize(self, _close_all, self._kept)

    def put(self, result: OpenResult, makes_room: bool) -> None:
        """One that was only computed ahead does not push out one that was read."""
        places = [(arrays, name) for arrays in (result.arrays, result.percent) for name in arrays]
        size = sum(arrays[name].nbytes for arrays, name in places)
        with self._lock:
            room = min(MOST_BYTES, SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free)
            while sum(self._n_bytes.values()) + size > room or len(self._kept) >= MOST_RESULTS:
                if not (makes_room and self._kept):
                    return
                self._drop(next(iter(self._kept)))
            file = tempfile.TemporaryFile()  # noqa: SIM115
            try:
                for arrays, name in places:
                    np.save(file, arrays[name])
            except OSError:  # it is then computed again
                file.close()
                return
            result.preview = None
            self._kept[result], self._n_bytes[result] = (file, places), size
            for arrays, name in places:
                del arrays[name]

    def take(self, like: OpenResult) -> OpenResult | None:
        with self._lock:
            if (result := next((result for result in self._kept if result.is_like(like)), None)) is None:
                return None
            file, places = self._kept[result]
            file.seek(0)
            for arrays, name in places:
                arrays[name] = np.load(file)
            self._drop(result)
            return result

    def _drop(self, result: OpenResult) -> None:
        self._kept.pop(result)[0].close()
        del self._n_bytes[result]


def _close_all(kept: Mapping[OpenResult, tuple[IO[bytes], object]]) -> None:
    for file, _ in kept.values():
        file.close()
