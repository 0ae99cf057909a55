"""Careful access to HDF5 files that anyone may have written."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_uqrecon.io.atomic import replacing
from napari_uqrecon.io.errors import UqreconError, naming

MOST_SMALL_BYTES = 2**28
HEAP_ENTRY = struct.Struct("<H6xQ")  # its number and its size


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Opens `path`. Every refusal raised inside the block comes out with the file's name."""
    # Through a Python file, HDF5 takes no lock, which cluster and read-only storage may refuse.
    with naming(path, "an HDF5 file"), _CheckingFile(io.FileIO(path)) as stream, h5py.File(stream, "r") as file:
        yield file


class _CheckingFile(io.BufferedReader):
    """HDF5 never returns from a heap of variable-length values in which an entry has no size."""

    def readinto(self, buffer: Any) -> int:
        start, n_read = self.tell(), super().readinto(buffer)
        if n_read >= HEAP_ENTRY.size and memoryview(buffer)[:5].tobytes() == b"GCOL\x01":
            place, end = start + HEAP_ENTRY.size, start + HEAP_ENTRY.unpack_from(buffer)[1]
            while place + HEAP_ENTRY.size <= end:
                self.seek(place)
                number, size = HEAP_ENTRY.unpack(self.read(HEAP_ENTRY.size))
                if not (number or size) or size > end - place:
                    raise OSError("a heap is damaged")
                place += HEAP_ENTRY.size + -(-size // 8) * 8 if number else size
            self.seek(start + n_read)
        return n_read


class _DeferringFile(io.FileIO):
    """Keeps a failed write for later. HDF5 cannot close a file cleanly once one has failed."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        left = memoryview(content).cast("B")
        size = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as draft, _DeferringFile(draft, "w+") as stream:
        try:
            # This format version checksums the file's structure, so that damage is noticed.
            with h5py.File(stream, "w", libver=("v110", "v110")) as file:
                yield file
        finally:
            if stream.failure:
                raise stream.failure


def own_dataset(file: h5py.File, name: str) -> h5py.Dataset | None:
    """The dataset, if there is one. Data that lies in other files is refused."""
    node = file
    for part in name.split("/"):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise UqreconError(f"{name!r} is a link; the data itself must be stored under that name")
        node = node[part]
    if not isinstance(node, h5py.Dataset):
        raise UqreconError(f"{name!r} is a group, not an array")
    if node.is_virtual or node.external:
        raise UqreconError(f"{name!r} points into other files")
    return node if node.shape is not None else None


def read_small(dataset: h5py.Dataset) -> np.ndarray:
    if dataset.nbytes > MOST_SMALL_BYTES:
        raise UqreconError(f"{dataset.name[1:]!r} is too large, with shape {dataset.shape}")
    return np.asarray(dataset[()])


def as_text(value: object) -> str:
    """Text as h5py or MATLAB store it: str, bytes, a one-element array of either, or character codes."""
    if value is None or isinstance(value, h5py.Empty):
        return ""
    array = np.asarray(value)
    item: object
    if array.dtype.kind in "iu" and array.size > 1:
        item = "".join(map(chr, array.ravel().astype(np.uint16)))
    else:
        item = array.item() if array.size == 1 else array.tobytes()
    return (item.decode("utf-8", "replace") if isinstance(item, bytes) else str(item)).strip("\0\ufeff \r\n")
