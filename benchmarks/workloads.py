"""The scans and clock that the benchmarks share, without torch. The files are made once, in the user's cache."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from skimage.transform import resize

from napari_uqrecon.io.arrays import centre_crop
from napari_uqrecon.io.volume_writer import write_volume
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.fourier import to_kspace
from napari_uqrecon.mri.sample import SLICES
from napari_uqrecon.mri.zero_filled import fully_sampled_image

FOLDER = user_cache_path("napari-uqrecon") / "benchmarks"
# (slice, coil, row, column), and the image's shape.
SIZES = {
    "small": ((16, 4, 256, 256), (256, 256)),
    "brain": ((16, 20, 768, 396), (384, 384)),
    "knee": ((36, 15, 640, 368), (320, 320)),
}


def scan(size: str, n_slices: int | None = None, patient: int = 0) -> Path:
    """A simulated scan of that size."""
    shape, image_shape = SIZES[size]
    shape = (n_slices or shape[0], *shape[1:])
    path = FOLDER / f"{size}-{shape[0]}" / f"{size}{patient}.h5"
    if not path.exists():
        rng, images = np.random.default_rng(patient), np.load(SLICES)["images"]
        coils = draw_coil_array(rng, shape[1], shape[2:], reach=0.5, shading=0.2)

        def kspace(index: int) -> np.ndarray:
            grid = np.zeros(shape[2:], np.float32)
            centre_crop(grid, image_shape)[:] = resize(images[index % len(images)], image_shape)
            return np.float32(6e-4) * (
                to_kspace(coils.sensitivities * grid) + np.float32(0.01) * coils.noise(rng, shape[2:])
            )

        slices = map(kspace, range(shape[0]))
        write_volume(path, slices, shape, image_shape, target_of=fully_sampled_image, spacing_mm=(3, 0.6, 0.6))
    return path


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
