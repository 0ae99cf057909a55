"""Slices of a file that is not stored slice by slice. It is sorted once, through a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import IO

import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError

BLOCK_SAMPLES = 2**22


class Spool:
    def __init__(self, shape: tuple[int, ...], blocks: Callable[[], Iterable[Complexes]]) -> None:
        """`blocks` follow one another along the second axis of `shape`, whose first is the slices."""
        self._shape, self._blocks = shape, blocks
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Spool, (self._shape, self._blocks)

    def __getitem__(self, index: int) -> Complexes:
        samples = np.empty(self._shape[1:], np.complex64)
        with self._lock:
            self._file = self._file or self._filled()
            self._file.seek(range(self._shape[0])[index] * samples.nbytes)
            self._file.readinto(samples.data)  # type: ignore[attr-defined]
        return samples

    def _filled(self) -> IO[bytes]:
        file, start, stride = tempfile.TemporaryFile(), 0, 8 * int(np.prod(self._shape[1:]))  # noqa: SIM115
        weakref.finalize(self, file.close)  # it has no name, so nothing is left even after a kill
        for block in self._blocks():
            try:
                for index, part in enumerate(block):
                    file.seek(index * stride + start)
                    file.write(np.ascontiguousarray(part, np.complex64).data)
                file.flush()
            except OSError as error:
                raise UqreconError(
                    f"cannot be sorted into slices in {tempfile.gettempdir()} ({error.strerror})"
                ) from error
            start += 8 * block[0].size
        return file
