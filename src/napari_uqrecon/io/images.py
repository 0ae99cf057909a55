"""Images that were made elsewhere: fastMRI submissions, NIfTI, NumPy, BART and DICOM series."""

import warnings
from pathlib import Path

import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Floats, as_array
from napari_uqrecon.io.discovery import HDF5_SUFFIXES, result_name
from napari_uqrecon.io.errors import UqreconError, naming
from napari_uqrecon.io.formats import array_files
from napari_uqrecon.io.limits import MOST_VOXELS

IMAGE_SUFFIXES = (*HDF5_SUFFIXES, ".nii", ".nii.gz", ".npy", ".cfl", ".dcm")


def image_for(scan: Path, given: Path, is_only_scan: bool) -> Path:
    """The file itself, or in a folder, the file or DICOM folder that has the scan's name."""
    given = given.expanduser()
    if not given.is_dir():
        if not is_only_scan:
            raise UqreconError(
                f"{given}: is one image for several scans; give a folder of images with the scans' names"
            )
        return given
    stem = Path(result_name(scan)).stem
    names = {f"{stem}{suffix}".casefold() for suffix in ("", *IMAGE_SUFFIXES)}
    found = sorted(path for path in given.iterdir() if path.name.casefold() in names)
    if len(found) > 1:
        raise UqreconError(f"{given}: holds both {found[0].name} and {found[1].name}; keep one")
    if not found and not (is_only_scan and _dicom_files(given)):
        raise UqreconError(f"{given}: holds no image named as {scan.name} is")
    return found[0] if found else given


def read_images(path: Path) -> Floats:
    """Three axes of magnitudes, in whatever order the file has them."""
    name = path.name.lower()
    if path.is_dir() or name.endswith(".dcm"):
        return as_images(_series(path), path)
    if pair := array_files.bart_pair(path):
        return as_images(array_files.bart_array(*pair).read(), path)
    if name.endswith(HDF5_SUFFIXES):
        with hdf5.reading(path) as file:
            if (dataset := hdf5.own_dataset(file, "reconstruction")) is None:
                raise UqreconError("has no 'reconstruction' dataset, as a fastMRI submission does")
            _check_size(dataset.shape)
            return as_images(dataset[()], path)
    with naming(path, "an image"):
        if name.endswith(".npy"):
            return as_images(np.lib.format.open_memmap(path, "r"), path)
        if not name.endswith((".nii", ".nii.gz")):
            raise UqreconError(f"is not an image that can be read: give {', '.join(IMAGE_SUFFIXES)} or a DICOM folder")
        import nibabel

        stored = nibabel.Nifti1Image.from_filename(path)
        _check_size(stored.shape)
        return as_images(np.asanyarray(stored.dataobj).T, path)


def as_images(values: object, origin: object) -> Floats:
    array = as_array(values, f"{origin}").squeeze()
    if array.ndim not in (2, 3) or array.size > MOST_VOXELS:
        raise UqreconError(
            f"{origin}: has shape {array.shape}; expected one image for each slice, with its coils combined"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        images = (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float32).reshape(-1, *array.shape[-2:])
    if not np.isfinite(images).all() or not images.any():
        raise UqreconError(f"{origin}: the image is empty, or holds non-finite values")
    return images


def _check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MOST_VOXELS:
        raise UqreconError(f"has shape {shape}; the limit is {MOST_VOXELS:,} voxels")


def _dicom_files(folder: Path) -> list[Path]:
    from pydicom.misc import is_dicom

    files = (path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith("."))
    return [path for path in files if path.name != "DICOMDIR" and is_dicom(path)]


def _series(path: Path) -> np.ndarray:
    """In the order of position, or else of number."""
    from pydicom import dcmread
    from pydicom.pixels import apply_modality_lut

    found, series = [], set()
    for file in _dicom_files(path) if path.is_dir() else [path]:
        with naming(file, "a DICOM image that can be decoded"), warnings.catch_warnings(action="ignore"):
            dataset = dcmread(file)
            if dataset.PhotometricInterpretation != "MONOCHROME2":
                raise UqreconError("is not a grey image")
            place, axes = dataset.get("ImagePositionPatient"), dataset.get("ImageOrientationPatient")
            rank = float(np.cross(axes[:3], axes[3:]) @ np.array(place, float)) if place and axes else 0.0
            found.append(
                ((rank, int(dataset.get("InstanceNumber") or 0)), apply_modality_lut(dataset.pixel_array, dataset))
            )
            series.add((dataset.get("SeriesInstanceUID"), found[-1][1].shape))
    if len(series) != 1:
        raise UqreconError(f"{path}: holds {len(series)} DICOM series; give a folder with one")
    return np.stack([image for _, image in sorted(found, key=lambda pair: pair[0])])
