"""Small scans that the tests write. They use fastmri and plain numpy, and none of the product's code."""

import csv
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from scipy import ndimage
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

SHARED = Path(__file__).parents[2] / "shared" / "data"
STORED = Path(__file__).parent / "format_1"
AXES = (-2, -1)


def fft2c(image):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image, AXES), norm="ortho"), AXES)


def ifft2c(kspace):
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, AXES), norm="ortho"), AXES)


def crop(array, shape):
    top, left = (array.shape[-2] - shape[0]) // 2, (array.shape[-1] - shape[1]) // 2
    return array[..., top : top + shape[0], left : left + shape[1]]


def rss(kspace, shape=None):
    """Of (..., coil, row, column)."""
    image = np.sqrt((np.abs(ifft2c(kspace.astype(complex))) ** 2).sum(axis=-3))
    return crop(image, shape or image.shape[-2:]).astype(np.float32)


@cache
def _head(shape):
    return np.sqrt(resize(shepp_logan_phantom(), shape, anti_aliasing=True))


def anatomy(shape, seed=0):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return _head(shape) * (1 + 0.15 * texture / texture.std())


def coil_maps(n_coils, shape):
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    angles = 2 * np.pi * np.arange(n_coils)[:, None, None] / n_coils + 0.3
    along = x * np.cos(angles) + y * np.sin(angles)
    maps = np.exp(1.5 * along + 1j * (angles + along))
    return maps / np.sqrt((np.abs(maps) ** 2).sum(axis=0))


def make_kspace(shape=(3, 4, 64, 64), seed=0, noise=0.01, scale=1e-4, images=None):
    """(slice, coil, row, column)."""
    n_slices, n_coils, *sides = shape
    rng, maps = np.random.default_rng(seed), coil_maps(n_coils, sides)
    images = [anatomy(tuple(sides), seed * 100 + index) for index in range(n_slices)] if images is None else images
    kspace = np.stack([fft2c(maps * image) for image in images])
    kspace += noise * (rng.normal(size=shape) + 1j * rng.normal(size=shape))
    return (kspace * scale).astype(np.complex64)


def header(encoded, recon, fov=(128.0, 96.0, 3.0), prefix="", extra="", encoded_fov=None, encoding=""):
    """`fov` is the image's. Unless told otherwise, both spaces have the same pixels."""
    encoded_fov = encoded_fov or (fov[0] * encoded[0] / recon[0], fov[1] * encoded[1] / recon[1], fov[2])

    def space(name, size, fov):
        return (
            f"<{name}><matrixSize><x>{size[0]}</x><y>{size[1]}</y><z>{[*size, 1][2]}</z></matrixSize>"
            f"<fieldOfView_mm><x>{fov[0]}</x><y>{fov[1]}</y><z>{fov[2]}</z></fieldOfView_mm></{name}>"
        )

    xml = (
        f'<ismrmrdHeader xmlns{":" + prefix if prefix else ""}="http://www.ismrm.org/ISMRMRD">{extra}<encoding>'
        f"{space('encodedSpace', encoded, encoded_fov)}{space('reconSpace', recon, fov)}"
        "<encodingLimits><kspace_encoding_step_1>"
        f"<maximum>{encoded[1] - 1}</maximum><center>{encoded[1] // 2}</center></kspace_encoding_step_1>"
        f"</encodingLimits>{encoding}</encoding></ismrmrdHeader>"
    )
    return xml.replace("<", f"<{prefix}:").replace(f"<{prefix}:/", f"</{prefix}:") if prefix else xml


def write_raw(path, attributes=None, **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
        file.attrs.update(attributes or {})
    return path


def write_scan(path, kspace=None, image_shape=None, fov=(128.0, 96.0, 3.0), **attributes):
    """A fully sampled file as fastMRI writes it."""
    kspace = make_kspace() if kspace is None else kspace
    target, single = rss(kspace, image_shape), kspace.shape[1] == 1
    return write_raw(
        path,
        {"acquisition": "CORPD_FBK", "patient_id": path.stem, "max": target.max()} | attributes,
        kspace=kspace[:, 0] if single else kspace,
        ismrmrd_header=header(kspace.shape[2:], target.shape[1:], fov),
        **{"reconstruction_esc" if single else "reconstruction_rss": target},
    )


def read_rows(folder):
    with (folder / "metrics.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column_mask(width, step=4, centre=8):
    mask = np.arange(width) % step == 1
    mask[(width - centre + 1) // 2 :][:centre] = True
    return mask


def assert_alike(found, expected):
    """Equal but for rounding, which changes with the number of threads."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
