"""Marked rigid motion between the lines of a scan, which the fit check learns to see."""

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.mri.fourier import to_image, to_kspace

MOTIONS = ("jitter", "shots", "twitches", "blocks", "jump", "periodic", "phase", "turn")
SHIFTS = (0.015, 0.04)  # of the field of view
TURNS = (4, 10)  # degrees


def with_motion(kspace: Complexes, kind: str, rng: np.random.Generator) -> Complexes:
    """(coil, row, column), as it would be if the body had moved in one of MOTIONS between columns."""
    n_rows, n_columns = kspace.shape[1:]
    line, some = np.arange(n_columns), rng.random(n_columns) < rng.uniform(0.25, 0.6)
    after_jump = (line > n_columns * rng.uniform(0.42, 0.58)) ^ bool(rng.integers(2))
    if kind == "phase":
        return (kspace * np.exp(2j * np.pi * rng.random(n_columns) * some)).astype(np.complex64)
    if kind == "turn":
        turned = ndimage.rotate(to_image(kspace), rng.uniform(*TURNS) * rng.choice([-1, 1]), (1, 2), False, order=1)
        return np.where(after_jump, to_kspace(turned), kspace)
    positions = rng.normal(size=(2, n_columns))  # along the rows and along the columns
    course = {
        "jitter": positions,
        "shots": positions[:, line % rng.integers(3, 17)],
        "twitches": 1.5 * some,
        "blocks": positions[:, line // rng.integers(3, 20)],
        "jump": 1.5 * after_jump,
        "periodic": 1.4 * np.sin(2 * np.pi * (line / rng.uniform(4, 30) + rng.random())),
    }[kind]
    angle = rng.uniform(0, 2 * np.pi)
    down, across = course * rng.uniform(*SHIFTS) * np.array([[np.cos(angle)], [np.sin(angle)]])
    turns = (np.arange(n_rows)[:, None] - n_rows // 2) * down + (line - n_columns // 2) * across
    return (kspace * np.exp(2j * np.pi * turns)).astype(np.complex64)
