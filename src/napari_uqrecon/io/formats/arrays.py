"""k-space that is stored as one array, with its axes in any order."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_uqrecon.io.arrays import Complexes, centred_inverse
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.scan import StoredScan
from napari_uqrecon.io.formats.spool import BLOCK_SAMPLES, Spool
from napari_uqrecon.io.limits import check_limits

AXES = ("slice", "coil", "row", "column")
READOUT = "readout"  # of 3-D k-space, which becomes the slices
PART_NAMES = (("real", "imag"), ("r", "i"), ("re", "im"))
MOST_LISTED = 8


@dataclass(frozen=True)
class StoredArray:
    opened: Callable[[], AbstractContextManager[Any]]  # gives something to index, in the order of storage
    shape: tuple[int, ...]  # as it is stored, with any axis for the real and imaginary parts
    dtype: np.dtype
    is_reversed: bool = False  # users know its axes in the opposite order, as MATLAB's

    @property
    def has_part_axis(self) -> bool:
        return self.dtype.kind in "fi" and self.shape[0 if self.is_reversed else -1 :][:1] == (2,)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c" or self.has_part_axis or bool(_part_names(self.dtype))

    @property
    def sides(self) -> tuple[int, ...]:
        """In the user's order, without an axis for the parts."""
        return self.shape[:: -1 if self.is_reversed else 1][: -1 if self.has_part_axis else None]

    def __str__(self) -> str:
        return f"{'complex' if self.is_complex else self.dtype} {self.sides}"

    def read(self, axis: int | None = None, part: slice = slice(None)) -> Complexes:
        """Part of it along one of the user's axes, with all of them in the user's order."""
        where = [part if place == axis else slice(None) for place in range(len(self.shape))]
        with self.opened() as source:
            stored = np.asarray(source[tuple(where[::-1] if self.is_reversed else where)])
        stored = stored.T if self.is_reversed else stored
        with np.errstate(over="ignore", invalid="ignore"):  # the volume refuses non-finite samples
            if parts := _part_names(stored.dtype):
                stored = np.stack([stored[name] for name in parts], axis=-1)
            if stored.dtype.kind != "c":
                stored = np.array(stored, np.float32, order="C").view(np.complex64)[..., 0]
            return stored.astype(np.complex64, copy=not stored.flags.writeable)


def choose_array(arrays: Mapping[str, StoredArray], key: str | None) -> StoredArray:
    """The named one, or else the only one that can be k-space."""
    candidates = [name for name, array in arrays.items() if array.is_complex and len(_long(array.sides)) >= 2]
    name = key or (candidates[0] if len(candidates) == 1 else "kspace")
    if name in arrays and arrays[name].is_complex:
        return arrays[name]
    held = ", ".join(f"{name!r} is {array}" for name, array in list(arrays.items())[:MOST_LISTED]) or "no array"
    if key or not candidates:
        raise UqreconError(f"has no complex array{f' {key!r}' if key else ''}; of what it holds, {held}")
    raise UqreconError(f"holds several complex arrays; choose the k-space with --key: {held}")


def plain_axes(array: StoredArray) -> tuple[str, ...]:
    """For an array whose file does not name its axes: those that its shape leaves in no doubt."""
    sides = array.sides if len(array.sides) == 4 else _long(array.sides)
    if len(sides) == 2 or (len(sides) == 4 and max(sides[:2]) < min(sides[2:])):
        return AXES[-len(sides) :]
    example = ("row", "column", "coil", "slice") if sides[:1] >= sides[-1:] else AXES[-len(sides) :]
    raise UqreconError(
        f"holds {array}, and its axes are in doubt; name them with --axes, such as {','.join(example[: len(sides)])}"
    )


def scan_of(array: StoredArray, axes: Sequence[str]) -> StoredScan:
    """`axes` name all of its axes, or all that are longer than 1. An empty name is for one of length 1."""
    named = [name for name in axes if name]
    if unknown := set(named) - {*AXES, READOUT}:
        raise UqreconError(f"unknown axis {min(unknown)!r}; choose from {', '.join(AXES)} and {READOUT}")
    if len(set(named)) < len(named) or not {"row", "column"} <= set(named) or {"slice", READOUT} <= set(named):
        raise UqreconError(f"the axes must name row and column, may name coil and either slice or {READOUT}, each once")
    sides = array.sides
    places = [place for place, side in enumerate(sides) if side != 1 or len(axes) == len(sides)]
    if len(places) != len(axes):
        raise UqreconError(f"holds {array}, which does not fit the {len(axes)} axes {','.join(axes)}")
    place_of = {"slice" if name == READOUT else name: place for name, place in zip(axes, places, strict=True)}
    n_slices, n_coils, n_rows, n_columns = (sides[place_of[name]] if name in place_of else 1 for name in AXES)
    check_limits(shape := (n_slices, n_coils, n_rows, n_columns))
    order = [place_of[name] for name in AXES if name in place_of]
    long_places = [place for place in order if sides[place] > 1]
    is_outermost = n_slices == 1 or place_of["slice"] == (max if array.is_reversed else min)(long_places)
    if is_outermost and READOUT not in axes:
        return StoredScan(shape, partial(_read_slice, array, place_of.get("slice"), order, shape))
    blocks = partial(_blocks_of_rows, array, place_of["row"], order, shape, READOUT in axes)
    notes = ("It is 3-D, so its slices lie along the readout.",) * (READOUT in axes)
    return StoredScan(shape, partial(_from_spool, Spool((n_slices, n_rows, n_coils, n_columns), blocks)), notes=notes)


def _read_slice(array: StoredArray, axis: int | None, order: list[int], shape: Sequence[int], index: int) -> Complexes:
    index = range(shape[0])[index]
    samples = np.moveaxis(array.read(axis, slice(index, index + 1)), order, range(len(order)))
    return np.ascontiguousarray(samples).reshape(shape[1:])


def _blocks_of_rows(
    array: StoredArray, axis: int, order: list[int], shape: Sequence[int], is_3d: bool
) -> Iterator[Complexes]:
    """(slice, row, coil, column). A mapped file is opened anew for each, so that its pages are let go."""
    step = max(BLOCK_SAMPLES * shape[2] // math.prod(shape), 1)
    parts = [slice(top, top + step) for top in range(0, shape[2], step)]

    def arranged(block: Complexes) -> Complexes:
        block = np.moveaxis(block, order, range(len(order))).reshape(*shape[:2], -1, shape[3]).swapaxes(1, 2)
        return centred_inverse(block, 0) if is_3d else block

    return (arranged(array.read(axis, part)) for part in parts)


def _from_spool(spool: Spool, index: int) -> Complexes:
    return np.ascontiguousarray(spool[index].swapaxes(0, 1))


def _long(sides: Sequence[int]) -> tuple[int, ...]:
    return tuple(side for side in sides if side != 1)


def _part_names(dtype: np.dtype) -> tuple[str, str] | None:
    names = {name.lower(): name for name in dtype.names or ()}
    return next(((names[a], names[b]) for a, b in PART_NAMES if set(names) == {a, b}), None)
