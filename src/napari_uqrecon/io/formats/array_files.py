"""The arrays in NumPy, MATLAB, BART and HDF5 files. Nothing is unpickled."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.errors import UqreconError, naming
from napari_uqrecon.io.formats.arrays import StoredArray
from napari_uqrecon.io.formats.old_matlab import OldMatlabFile

BART_SUFFIXES, N_BART_AXES = (".cfl", ".hdr"), 16


def npy_array(path: Path) -> StoredArray:
    with naming(path, "a .npy file of numbers"):
        mapped = np.lib.format.open_memmap(path, "r")
    is_reversed = not mapped.flags.c_contiguous
    shape = mapped.shape[::-1] if is_reversed else mapped.shape
    return StoredArray(partial(_mapped, path, mapped.dtype, mapped.offset, shape), shape, mapped.dtype, is_reversed)


def bart_pair(path: Path) -> tuple[Path, Path] | None:
    """The data and header that `path` means, if it is either of them or their shared stem."""
    stem = path.with_suffix("") if path.suffix.lower() in BART_SUFFIXES else path
    data, header = (Path(f"{stem}{s.upper() if path.suffix.isupper() else s}") for s in BART_SUFFIXES)
    return (data, header) if stem != path or (not path.exists() and data.exists()) else None


def bart_array(data: Path, header: Path) -> StoredArray:
    with naming(header, "a BART header with a line of dimensions"):
        lines = [line.strip() for line in header.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
        sizes = [*map(int, lines[lines.index("# Dimensions") + 1].split()), *[1] * N_BART_AXES][:N_BART_AXES]
    with naming(data, "BART data"):
        if min(sizes) < 1 or data.stat().st_size != 8 * math.prod(sizes):
            raise UqreconError(f"holds {data.stat().st_size} bytes, and its header promises {8 * math.prod(sizes)}")
    shape = tuple(sizes[::-1])
    return StoredArray(partial(_mapped, data, np.dtype("<c8"), 0, shape), shape, np.dtype("<c8"), is_reversed=True)


def hdf5_array(path: Path, dataset: h5py.Dataset, is_reversed: bool = False) -> StoredArray:
    """One that lies in the file as it would in memory is mapped, since h5py lets only one thread read at a time."""
    opened, offset = partial(_dataset, path, dataset.name), dataset.id.get_offset()
    is_whole = offset is not None and dataset.id.get_storage_size() == dataset.nbytes > 0
    if is_whole and dataset.dtype.kind == "c" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype):
        opened = partial(_mapped, path, dataset.dtype, offset, dataset.shape)
    return StoredArray(opened, dataset.shape, dataset.dtype, is_reversed)


def matlab_arrays(path: Path, key: str | None) -> dict[str, StoredArray]:
    """Version 7.3 is HDF5."""
    if h5py.is_hdf5(path):
        with hdf5.reading(path) as file:
            names = [name for name in file if file.get(name, getclass=True, getlink=True) is h5py.HardLink]
            names = [key] if key and key in file else [name for name in names if isinstance(file[name], h5py.Dataset)]
            found = {name: hdf5.own_dataset(file, name) for name in names}
            return {name: hdf5_array(path, one, is_reversed=True) for name, one in found.items() if one is not None}
    return OldMatlabFile(path, key).arrays()


@contextmanager
def _mapped(path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> Iterator[Any]:
    with naming(path, "whole"):
        yield np.memmap(path, dtype, "r", offset, shape)


@contextmanager
def _dataset(path: Path, name: str) -> Iterator[Any]:
    with hdf5.reading(path) as file:
        yield file[name]
