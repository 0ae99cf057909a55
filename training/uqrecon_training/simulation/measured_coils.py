"""Coil arrays from measured k-space, for the simulation to draw from."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from skimage import transform

from napari_uqrecon.io.arrays import Complexes, centre_crop
from napari_uqrecon.io.volume import open_volume
from napari_uqrecon.mri.coil_maps import estimate_maps
from napari_uqrecon.mri.coils import CoilArray
from napari_uqrecon.mri.fourier import coil_power, to_image

COILS_FOLDER = "coils"  # among the images
CENTRE_SIDE, SIDE = 24, 48
BODY_LEVEL = 0.15  # of the peak


def with_measured_coils(drawn: CoilArray, path: Path, rng: np.random.Generator) -> CoilArray:
    """Turned at random, with the drawn array's shading and noise. Coils are pooled if it has fewer."""
    maps, (n_coils, *shape) = _maps_over_the_body(path), drawn.sensitivities.shape
    if n_coils > len(maps):
        return drawn
    groups = np.array_split(rng.permutation(len(maps)), n_coils)
    maps = np.stack([maps[group[: rng.integers(1, 3)]].sum(axis=0) for group in groups])
    maps = np.rot90(maps[:, :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2))
    down, across = (transform.resize(np.eye(SIDE), (n, SIDE), order=3, mode="edge").astype(np.float32) for n in shape)
    maps = down @ maps @ across.T
    shading = np.sqrt(coil_power(drawn.sensitivities) / (coil_power(maps) + 1e-4))
    return replace(drawn, sensitivities=maps * shading)


@cache
def _maps_over_the_body(path: Path) -> Complexes:
    """(coil, SIDE, SIDE) of the middle slice. Outside the body, nothing was measured of them."""
    volume = open_volume(path)
    kspace = volume.read_kspace(volume.n_slices // 2)
    kspace = kspace / np.abs(kspace).max()
    image = np.sqrt(coil_power(to_image(kspace)))
    inside = zip(np.nonzero(image > BODY_LEVEL * image.max()), image.shape, strict=True)
    rows, columns = (np.interp(range(SIDE), (0, SIDE - 1), np.quantile(at, [0.04, 0.96]) / n - 0.5) for at, n in inside)
    centre = torch.from_numpy(centre_crop(kspace, (CENTRE_SIDE,) * 2))[None]
    maps = estimate_maps(centre, torch.zeros(1), rows, columns)[0][0, 0].numpy()
    # The body's own phase gives way to that of the array's strongest mode.
    strongest = np.linalg.svd(maps.reshape(len(maps), -1), full_matrices=False)[2][0]
    return maps * np.exp(-1j * np.angle(strongest)).reshape(SIDE, SIDE)
