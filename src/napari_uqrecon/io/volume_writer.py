"""Write scans in fastMRI's layout."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from napari_uqrecon import __version__
from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes, Flags, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.header import OWN_START, Spacing, format_header
from napari_uqrecon.io.output import Output
from napari_uqrecon.io.review import tie_marks


def scan_output(path: Path, is_simulated: bool, overwrite: bool) -> Output:
    """For a scan that is converted or simulated. Ours have a header that we wrote, and that no scanner does."""

    def is_ours(found: Path) -> bool:
        with hdf5.reading(found) as file:
            header = hdf5.as_text(hdf5.read_small(file["ismrmrd_header"]))
            return header.startswith(OWN_START) and ("simulated" in file.attrs) == is_simulated

    output = Output.file(path, "a simulated scan" if is_simulated else "a converted scan", is_ours, overwrite)
    tie_marks(path)
    return output


def write_volume(
    path: Path,
    slices: Iterable[Complexes],
    shape: tuple[int, int, int, int],
    image_shape: tuple[int, int],
    *,
    target_of: Callable[[Complexes, tuple[int, int]], Floats] | None = None,
    mask: Flags | None = None,
    spacing_mm: Spacing | None = None,
    attributes: Mapping[str, str] | None = None,
) -> None:
    """`slices` are (coil, row, column), and `shape` is (slice, coil, row, column)."""
    n_slices, n_coils, n_rows, n_columns = shape
    held = np.zeros(n_columns, bool)
    with hdf5.writing(path) as file:
        stored_shape = shape if n_coils > 1 else (n_slices, n_rows, n_columns)
        kspace = file.create_dataset("kspace", stored_shape, np.complex64)
        name, peak, energy = "reconstruction_rss" if n_coils > 1 else "reconstruction_esc", 0.0, 0.0
        for index, samples in enumerate(slices):
            kspace[index] = samples.reshape(stored_shape[1:])
            held |= samples.any(axis=(0, 1))
            if target_of:
                image = target_of(samples, image_shape)
                file.require_dataset(name, (n_slices, *image_shape), np.float32)[index] = image
                peak, energy = max(peak, float(image.max())), energy + float(np.square(image, dtype=float).sum())
        if not held.any():
            raise UqreconError(f"{path}: not written, because its k-space would be zero everywhere")
        if target_of:
            file.attrs.update(max=peak, norm=energy**0.5)
        if mask is not None:
            file["mask"] = mask
        acquired = range(int(held.argmax()), n_columns - int(held[::-1].argmax()))
        file["ismrmrd_header"] = format_header((n_rows, n_columns), image_shape, acquired, spacing_mm)
        file.attrs.update(attributes or {}, uqrecon_version=__version__)
