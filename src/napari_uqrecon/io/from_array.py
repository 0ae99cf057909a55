"""A scan that is held in memory."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_uqrecon.io.arrays import as_array
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.formats.arrays import AXES, StoredArray, scan_of
from napari_uqrecon.io.stored_sampling import mask_from
from napari_uqrecon.io.volume import Volume, volume_of


def from_array(kspace: object, mask: object = None, spacing_mm: object = None, name: str = "array.h5") -> Volume:
    """From a copy of centred (slice, coil, row, column) k-space, in NumPy or torch.

    It is complex, or has a last axis of 2. `spacing_mm` is a slice's, a row's and a column's size. `name` stands for
    the file's, which seeds the masks that are drawn.
    """
    values = as_array(kspace, "kspace").copy()
    values.flags.writeable = False
    array = StoredArray(partial(nullcontext, values), values.shape, values.dtype)
    if not array.is_complex or len(array.sides) != len(AXES):
        hint = "; add the axes that it lacks, as in kspace[None] for one slice" * array.is_complex
        raise UqreconError(f"kspace must be complex (slice, coil, row, column), not {array}{hint}")
    check_type(name, "name", str, "text")
    scan = scan_of(array, AXES)
    if spacing_mm is not None:
        sizes = as_array(spacing_mm, "spacing_mm")
        if sizes.shape != (3,) or sizes.dtype.kind == "c" or not (np.isfinite(sizes) & (sizes > 0)).all():
            raise UqreconError(
                f"spacing_mm must be three positive sizes, of a slice, a row and a column, not {spacing_mm}"
            )
        scan = replace(scan, spacing_mm=tuple(sizes.astype(float).tolist()))
    return volume_of(replace(scan, mask=None if mask is None else mask_from(mask, scan.shape)), Path(name))
