"""BART's .cfl and .hdr pairs."""

import math
from pathlib import Path

import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.foreign.scan import ForeignScan
from napari_uqrecon.io.kspace_layout import check_limits

SUFFIXES = (".cfl", ".hdr")
COIL_AXIS, SLICE_AXIS, N_AXES = 3, 13, 16


def pair_of(path: Path) -> tuple[Path, Path] | None:
    """The data and header that `path` means, if it is either of them or their shared stem."""
    stem = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    data, header = (Path(f"{stem}{s.upper() if path.suffix.isupper() else s}") for s in SUFFIXES)
    return (data, header) if stem != path or (not path.exists() and data.exists()) else None


def open_bart(data: Path, header: Path) -> ForeignScan:
    try:
        lines = [line.strip() for line in header.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
        sizes = [*map(int, lines[lines.index("# Dimensions") + 1].split()), *[1] * N_AXES]
        n_bytes = data.stat().st_size
    except OSError as error:
        raise UqreconError(f"{error.filename}: cannot be read ({error.strerror})") from error
    except (ValueError, IndexError) as error:
        raise UqreconError(f"{header}: not a BART header; it lacks a line of dimensions") from error
    sides = [size for size in sizes[:COIL_AXIS] if size != 1]
    if len(sides) != 2:
        raise UqreconError(f"{data}: is {' x '.join(map(str, sizes[:3]))}; only 2-D Cartesian k-space is supported")
    for axis, size in enumerate(sizes):
        if size != 1 and axis > COIL_AXIS and axis != SLICE_AXIS:
            raise UqreconError(f"{data}: uses BART's dimension {axis}; only coils (3) and slices (13) are supported")
    shape = (sizes[SLICE_AXIS], sizes[COIL_AXIS], sides[0], sides[1])
    try:
        check_limits(shape)
    except UqreconError as error:
        raise UqreconError(f"{data}: {error}") from error
    if n_bytes != 8 * math.prod(shape):
        raise UqreconError(f"{data}: holds {n_bytes} bytes, and its header promises {8 * math.prod(shape)}")

    def read_kspace(index: int) -> Complexes:
        count = math.prod(shape[1:])
        samples = np.fromfile(data, "<c8", count, offset=8 * count * index)
        return samples.reshape(shape[1], shape[3], shape[2]).transpose(0, 2, 1)  # stored column-major

    return ForeignScan(shape, read_kspace, shape[2:])
