"""How a file stores its complex samples, and which layouts are refused."""

import math
from dataclasses import dataclass

import h5py
import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.hdf5 import own_dataset

MOST_SLICES = 4096
MOST_COILS = 256
LEAST_SIDE = 16
MOST_SIDE = 4096
MOST_SLICE_SAMPLES = 2**28
MOST_VOXELS = 2**30
PART_NAMES = (("real", "imag"), ("r", "i"), ("re", "im"))


@dataclass(frozen=True)
class KspaceLayout:
    shape: tuple[int, int, int, int]  # slice, coil, row, column
    slice_axis: int | None  # in the stored array

    def read(self, dataset: h5py.Dataset, index: int) -> Complexes:
        """(coil, row, column) complex64."""
        stored = dataset[()] if self.slice_axis is None else dataset[(0,) * self.slice_axis + (index,)]
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses non-finite samples
            if parts := _part_names(stored.dtype):
                stored = np.stack([stored[name] for name in parts], axis=-1)
            if stored.dtype.kind != "c":
                stored = np.ascontiguousarray(stored, np.float32).view(np.complex64)
            return np.ascontiguousarray(stored, np.complex64).reshape(self.shape[1:])


def find_kspace(file: h5py.File) -> tuple[h5py.Dataset, KspaceLayout]:
    dataset = own_dataset(file, "kspace")
    if dataset is None:
        raise UqreconError(_why_no_kspace(file))
    shape = dataset.shape
    if dataset.dtype.kind in "fi" and shape[-1:] == (2,):
        shape = shape[:-1]
    elif dataset.dtype.kind != "c" and not _part_names(dataset.dtype):
        raise UqreconError(_why_not_complex(dataset))

    long_axes = [axis for axis, length in enumerate(shape) if length != 1]
    leading = list(range(long_axes[-2])) if len(long_axes) >= 2 else []
    while len(leading) > 2 and (single := [axis for axis in leading if shape[axis] == 1]):
        leading.remove(single[0])
    if len(leading) > 2 or len(long_axes) < 2:
        like = " (like fastMRI prostate or CMRxRecon, which are not supported)" if leading else ""
        raise UqreconError(f"k-space has shape {dataset.shape}{like}; expected (slice, [coil,] row, column)")
    n_slices, n_coils = [*(shape[axis] for axis in leading), 1, 1][:2]
    layout = KspaceLayout(
        (n_slices, n_coils, shape[long_axes[-2]], shape[long_axes[-1]]), leading[0] if leading else None
    )
    check_limits(layout.shape)
    if not dataset.id.get_storage_size():
        raise UqreconError("k-space was never written")
    return dataset, layout


def check_limits(shape: tuple[int, int, int, int]) -> None:
    n_slices, n_coils, *sides = shape
    limits = {
        f"1 to {MOST_SLICES} slices": 1 <= n_slices <= MOST_SLICES,
        f"1 to {MOST_COILS} coils": 1 <= n_coils <= MOST_COILS,
        f"{LEAST_SIDE} to {MOST_SIDE} rows and columns": LEAST_SIDE <= min(sides) <= max(sides) <= MOST_SIDE,
        f"{MOST_SLICE_SAMPLES:,} samples a slice": n_coils * math.prod(sides) <= MOST_SLICE_SAMPLES,
        f"{MOST_VOXELS:,} voxels": n_slices * math.prod(sides) <= MOST_VOXELS,
    }
    for limit, met in limits.items():
        if not met:
            raise UqreconError(f"k-space as (slice, coil, row, column) is {shape}; the limit is {limit}")


def _part_names(dtype: np.dtype) -> tuple[str, str] | None:
    names = {name.lower(): name for name in dtype.names or ()}
    return next(((names[a], names[b]) for a, b in PART_NAMES if set(names) == {a, b}), None)


def _why_no_kspace(file: h5py.File) -> str:
    if file.get("dataset/xml", getlink=True):
        return "this is an ISMRMRD file; turn it into fastMRI's layout with `uqrecon convert`"
    if any(name.startswith("kspace_") for name in file):
        return "this looks like CMRxRecon (cine) data, which is not supported"
    if "reconstruction" in file:
        return "holds a reconstruction and no k-space"
    return "has no 'kspace' dataset, so it is not a fastMRI file"


def _why_not_complex(dataset: h5py.Dataset) -> str:
    like = ""
    if dataset.ndim == 5 and dataset.shape[0] == 2:
        like = "; this looks like fastMRI breast (radial) data, which is not supported"
    elif dataset.ndim == 4 and dataset.shape[-1] in (24, 64):
        like = "; this looks like Calgary-Campinas (3-D) data, which is not supported"
    return f"k-space is {dataset.dtype} with shape {dataset.shape}, not complex{like}"
