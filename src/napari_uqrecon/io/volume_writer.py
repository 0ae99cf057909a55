"""Write scans in fastMRI's layout."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.header import Spacing, format_header


def write_volume(
    path: Path,
    slices: Iterable[Complexes],
    shape: tuple[int, int, int, int],
    image_shape: tuple[int, int],
    *,
    target_of: Callable[[Complexes, tuple[int, int]], Floats] | None = None,
    spacing_mm: Spacing | None = None,
    attributes: Mapping[str, str] | None = None,
) -> None:
    """`slices` are (coil, row, column), and `shape` is (slice, coil, row, column)."""
    n_slices, n_coils, n_rows, n_columns = shape
    held = np.zeros(n_columns, bool)
    with hdf5.writing(path) as file:
        stored_shape = shape if n_coils > 1 else (n_slices, n_rows, n_columns)
        kspace = file.create_dataset("kspace", stored_shape, np.complex64)
        targets = []
        for index, samples in enumerate(slices):
            kspace[index] = samples.reshape(stored_shape[1:])
            held |= samples.any(axis=(0, 1))
            if target_of:
                targets.append(target_of(samples, image_shape))
        if not held.any():
            raise UqreconError(f"{path}: not written, because its k-space would be zero everywhere")
        if targets:
            file["reconstruction_rss" if n_coils > 1 else "reconstruction_esc"] = np.stack(targets)
            file.attrs.update(max=float(np.max(targets)), norm=float(np.linalg.norm(np.stack(targets))))
        acquired = range(int(held.argmax()), n_columns - int(held[::-1].argmax()))
        file["ismrmrd_header"] = format_header((n_rows, n_columns), image_shape, acquired, spacing_mm)
        file.attrs.update(attributes or {})
