"""The sample scan: slices of the Colin27 head, with coils that are simulated on first use."""

from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from napari_uqrecon.io.volume_writer import write_volume
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.fourier import to_kspace
from napari_uqrecon.mri.zero_filled import fully_sampled_image

SLICES = Path(__file__).parents[1] / "pretrained" / "sample" / "colin27.npz"
NAME = "colin27_simulated.h5"
N_COILS = 8
NOISE = 0.012  # of the brightest tissue
UNIT = 6e-4  # the brightest tissue, near fastMRI's values


def sample_path() -> Path:
    """The sample's file, which is made in the user's cache if it is not there."""
    path = user_cache_path("napari-uqrecon") / NAME
    if not path.exists():
        _simulate(path)
    return path


def _simulate(path: Path) -> None:
    with np.load(SLICES) as stored:
        images, spacing = stored["images"] / np.float32(255), tuple(stored["spacing_mm"])
    n_slices, *sides = images.shape
    shape, rng = (sides[0], sides[1]), np.random.default_rng(27)
    coils = draw_coil_array(rng, N_COILS, shape, reach=0.7, shading=0.2)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    phase = np.exp(1j * (0.8 * x * y + 0.6 * y**2))
    slices = (
        (UNIT * (to_kspace(coils.sensitivities * phase * image) + NOISE * coils.noise(rng, shape))).astype(np.complex64)
        for image in images
    )
    write_volume(
        path,
        slices,
        (n_slices, N_COILS, *shape),
        shape,
        target_of=fully_sampled_image,
        spacing_mm=spacing,
        attributes={"acquisition": "AXT1", "patient_id": "colin27", "simulated": "coils, phase and noise"},
    )
