"""Marked rigid motion between the lines of a scan, to measure the fit check with."""

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.mri.fourier import to_image, to_kspace

MOTIONS = ("jitter", "shots", "jump", "periodic", "phase", "turn")


def with_motion(kspace: Complexes, kind: str, rng: np.random.Generator) -> Complexes:
    """(coil, row, column). Shifts are 1.5 to 3 per cent of the field of view, in a random direction."""
    n_rows, n_columns = kspace.shape[1:]
    line = np.arange(n_columns)
    after_jump = line > n_columns * rng.uniform(0.4, 0.6)
    if kind == "phase":  # of a random third of the lines
        return (kspace * np.exp(2j * np.pi * rng.random(n_columns) * (rng.random(n_columns) < 1 / 3))).astype(
            np.complex64
        )
    if kind == "turn":
        turned = ndimage.rotate(to_image(kspace), rng.uniform(4, 8), (1, 2), reshape=False, order=1)
        return np.where(after_jump, to_kspace(turned), kspace)
    course = {
        "jitter": rng.normal(size=n_columns),
        "shots": rng.normal(size=8)[line % 8],
        "jump": 1.5 * after_jump,
        "periodic": 1.4 * np.sin(2 * np.pi * line / rng.uniform(5, 30)),
    }[kind]
    angle, size = rng.uniform(0, 2 * np.pi), rng.uniform(0.015, 0.03)
    along = (np.arange(n_rows)[:, None] - n_rows // 2) * np.cos(angle) + (line - n_columns // 2) * np.sin(angle)
    return (kspace * np.exp(2j * np.pi * size * course * along)).astype(np.complex64)
