"""HDF5 in fastMRI's layout."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

import h5py
import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.array_files import hdf5_array
from napari_uqrecon.io.formats.arrays import StoredArray, scan_of
from napari_uqrecon.io.formats.scan import Choices, StoredScan
from napari_uqrecon.io.header import Header, parse_header
from napari_uqrecon.io.stored_sampling import mask_from


def open_fastmri(path: Path, file: h5py.File, choices: Choices) -> StoredScan:
    dataset = hdf5.own_dataset(file, choices.key or "kspace")
    if dataset is None:
        raise UqreconError(_why_no_kspace(file, choices.key))
    array = hdf5_array(path, dataset)
    if not array.is_complex:
        raise UqreconError(_why_not_complex(dataset))
    scan = scan_of(array, choices.axes or _axes(array))
    if not dataset.id.get_storage_size():
        raise UqreconError("k-space was never written")
    header, warnings = _read_header(file, scan.shape[2:])
    target_name, target_shape = _find_target(file, *scan.shape[:2])
    if target_shape and target_shape[1] > scan.shape[3]:  # it is interpolated, and so is not this k-space's image
        target_name, target_shape = None, None if header.encoded_mm else target_shape
    mask = hdf5.own_dataset(file, "mask")
    added = json.loads(hdf5.as_text(file.attrs.get("uqrecon")) or "{}")  # by `convert`
    affine = np.array(added["affine"], float).reshape(3, 4) if added.get("affine") else None
    return replace(
        scan,
        image_shape=target_shape or header.image_shape,
        spacing_mm=header.spacing_mm,
        affine=affine if affine is not None and np.isfinite(affine).all() else None,
        mask=None if mask is None else mask_from(hdf5.read_small(mask), scan.shape),
        nominal_acceleration=_number(file.attrs.get("acceleration")),
        target_name=target_name,
        read_target=partial(_read_target, path, target_name) if target_name else None,
        acquisition=hdf5.as_text(file.attrs.get("acquisition")),
        patient_id=hdf5.as_text(file.attrs.get("patient_id")),
        is_simulated="simulated" in file.attrs,
        notes=(*scan.notes, *map(str, added.get("notes", ()))),
        warnings=(*warnings, *map(str, added.get("warnings", ()))),
    )


def _axes(array: StoredArray) -> list[str]:
    sides = array.sides
    long_axes = [axis for axis, length in enumerate(sides) if length != 1]
    leading = list(range(long_axes[-2])) if len(long_axes) >= 2 else []
    while len(leading) > 2 and (single := [axis for axis in leading if sides[axis] == 1]):
        leading.remove(single[0])
    if len(leading) > 2 or len(long_axes) < 2:
        is_skm_tea = len(sides) == 5 and sides[3] == 2 and sides[4] < min(sides[1:3])
        like = "SKM-TEA's (x, ky, kz, echo, coil)" if is_skm_tea else "fastMRI prostate or CMRxRecon"
        like = f", like {like}, which is not supported" if leading else ""
        raise UqreconError(f"k-space has shape {array.shape}{like}; expected (slice, [coil,] row, column)")
    names = dict(zip(leading, ("slice", "coil"), strict=False)) | {long_axes[-2]: "row", long_axes[-1]: "column"}
    return [names.get(axis, "") for axis in range(len(sides))]


def _read_header(file: h5py.File, grid_shape: tuple[int, int]) -> tuple[Header, tuple[str, ...]]:
    dataset = hdf5.own_dataset(file, "ismrmrd_header")
    xml = hdf5.as_text(file.attrs.get("ismrmrd_header") if dataset is None else hdf5.read_small(dataset))
    try:
        header = parse_header(xml) if xml else Header()
    except ParseError as error:
        return Header(), (f"The header is not valid XML ({error}), so its crop and voxel size are not used.",)
    if header.encoded_shape == grid_shape[::-1] != grid_shape:
        return Header(), ("Rows and columns are swapped against the header, so the header is not used.",)
    return header, ()


def _find_target(file: h5py.File, n_slices: int, n_coils: int) -> tuple[str | None, tuple[int, int] | None]:
    """The target's name and (row, column) shape. A single coil's `rss` comes from another scan."""
    own = "reconstruction_esc" if n_coils == 1 else "reconstruction_rss"
    for name in (own, "reconstruction_rss"):
        if (target := hdf5.own_dataset(file, name)) is not None:
            if target.ndim < 2 or np.prod(target.shape[:-2]) != n_slices or target.dtype.kind not in "fciu":
                swapped = target.ndim > 2 and n_coils > 1 and np.prod(target.shape[:-2]) == n_coils
                hint = ". Are they swapped? Name them with --axes" if swapped else ""
                raise UqreconError(
                    f"{name!r} is {target.dtype} with shape {target.shape}, which does not fit k-space of "
                    f"{n_slices} slices and {n_coils} coils{hint}"
                )
            return (name if name == own else None), target.shape[-2:]
    return None, None


def _read_target(path: Path, name: str, index: int) -> Floats:
    with hdf5.reading(path) as file, np.errstate(over="ignore", invalid="ignore"):
        target = file[name]
        where = np.unravel_index(index, target.shape[:-2]) if target.ndim > 2 else ()
        return np.abs(target[where]).astype(np.float32)


def _number(value: object) -> float | None:
    try:
        number = float(hdf5.as_text(value))
    except ValueError:
        return None
    return number if 1 <= number < np.inf else None


def _why_no_kspace(file: h5py.File, key: str | None) -> str:
    if not key and any(name.startswith("kspace_") for name in file):
        return "this looks like CMRxRecon (cine) data, which is not supported"
    if "reconstruction" in file:
        return "holds a reconstruction and no k-space"
    held = ", ".join(map(repr, list(file)[:8])) or "nothing"
    return f"has no {key or 'kspace'!r} dataset, so it is not a fastMRI file; it holds {held}, and --key names another"


def _why_not_complex(dataset: h5py.Dataset) -> str:
    like = ""
    if dataset.ndim == 5 and dataset.shape[0] == 2:
        like = "; this looks like fastMRI breast (radial) data, which is not supported"
    elif dataset.ndim == 4 and dataset.shape[-1] in (24, 64):
        like = "; this looks like Calgary-Campinas (3-D) data, which is not supported"
    return f"k-space is {dataset.dtype} with shape {dataset.shape}, not complex{like}"
