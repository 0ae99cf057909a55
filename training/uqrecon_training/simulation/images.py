"""Magnitude images to simulate from: NIfTI volumes and folders of pictures."""

import zlib
from functools import lru_cache
from pathlib import Path

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from PIL import Image

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.header import Spacing
from uqrecon_training.simulation.anatomy import TISSUE_LEVEL, Anatomy, without_background

VOLUME_SUFFIXES = (".nii", ".nii.gz")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
IMAGE_SUFFIXES = VOLUME_SUFFIXES + PICTURE_SUFFIXES
LEAST_TISSUE_SHARE = 0.02


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def subject_of(path: Path) -> str | None:
    """A volume's name starts with its subject, up to an underscore. A picture's subject is unknown."""
    return stem_of(path).split("_")[0] if _is_volume(path) else None


def load_anatomy(path: Path) -> Anatomy:
    """The slices of `path` that hold tissue."""
    return _kept_anatomy(path) if _is_volume(path) else _read_anatomy(path)


@lru_cache(maxsize=96)
def _kept_anatomy(path: Path) -> Anatomy:
    return _read_anatomy(path)


def _read_anatomy(path: Path) -> Anatomy:
    try:
        images, spacing_mm = _read_volume(path) if _is_volume(path) else (_read_picture(path), None)
    except (OSError, EOFError, ImageFileError, zlib.error) as error:
        raise UqreconError(f"{path}: not a readable image ({error})") from error
    if not np.isfinite(images).all():
        raise UqreconError(f"{path}: holds non-finite values")
    images = without_background(np.abs(images))
    holds_tissue = (images > TISSUE_LEVEL).mean(axis=(1, 2)) >= LEAST_TISSUE_SHARE
    holds_tissue &= np.ptp(images, axis=(1, 2)) > TISSUE_LEVEL  # resampled volumes can end in filler
    if not holds_tissue.any():
        raise UqreconError(f"{path}: the image is empty")
    return Anatomy(np.ascontiguousarray(images[holds_tissue]), spacing_mm)


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def _read_picture(path: Path) -> Floats:
    with Image.open(path) as picture:
        return np.asarray(picture.convert("F"))[None]


def _read_volume(path: Path) -> tuple[Floats, Spacing]:
    volume = nibabel.funcs.squeeze_image(nibabel.load(path))
    if len(volume.shape) not in (2, 3):
        raise UqreconError(f"{path}: has {len(volume.shape)} dimensions; give one 3-D volume a file")
    voxels = np.atleast_3d(volume.get_fdata(dtype=np.float32))
    axis = int(np.argmin(voxels.shape))  # slices are the shortest axis
    sizes = [float(size) for size in (*volume.header.get_zooms(), 1.0)[:3]]
    return np.moveaxis(voxels, axis, 0), (sizes.pop(axis), sizes[0], sizes[1])
