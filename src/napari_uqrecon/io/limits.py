"""The sizes of k-space that are taken."""

import math

from napari_uqrecon.io.errors import UqreconError

MOST_SLICES = 4096
MOST_COILS = 256
LEAST_SIDE = 16
MOST_SIDE = 4096
MOST_SLICE_SAMPLES = 2**28
MOST_VOXELS = 2**30
COILS_LAST = "Is the last axis the coils? Name the axes with --axes, such as slice,row,column,coil"

Shape = tuple[int, int, int, int]  # slice, coil, row, column


def check_limits(shape: Shape) -> None:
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
            hint = f". {COILS_LAST}" if may_have_coils_last(shape) else ""
            raise UqreconError(f"k-space as (slice, coil, row, column) is {shape}; the limit is {limit}{hint}")


def may_have_coils_last(shape: Shape) -> bool:
    """The two axes before the last are then the longest."""
    n_slices, n_coils, n_rows, n_columns = shape
    return min(n_coils if n_coils > 1 else n_slices, n_rows) > max(n_columns, LEAST_SIDE)
