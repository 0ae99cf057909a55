"""Reference lines of another contrast know the coils and not the image. They calibrate GRAPPA."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError

MOST_CALIBRATION_SIDE = 96
REGULARISATION = 1e-5  # of the patches' mean power


def with_computed_centre(imaging: Complexes, reference: Complexes) -> Complexes:
    """Both are (coil, row, column). Where only the reference was measured, the imaging lines' neighbours fill in."""
    held, known = (np.asarray(lines.any(axis=0)) for lines in (imaging, reference))
    if not (held.any() and known.any()):
        return imaging
    rows, columns = (slice(at.min(), at.max() + 1) for at in np.nonzero(known))
    is_by_lines = bool((held[rows, columns] == held[rows.start, columns]).all())
    wanted = ~held & (held.any(axis=1, keepdims=True) & known.any(axis=0) if is_by_lines else known)
    step = math.ceil(1 / max(held[rows, columns].mean(), 0.05))
    reach = (2, max(3, step)) if is_by_lines else (min(max(3, step), 4),) * 2
    window, box = tuple(2 * n + 1 for n in reach), reference[:, rows, columns]
    if not known[rows, columns].all() or any(n <= side for n, side in zip(box.shape[1:], window, strict=True)):
        raise UqreconError("its reference lines are of another contrast, and too few to calibrate the coils")
    box = box[:, max(box.shape[1] - MOST_CALIBRATION_SIDE, 0) // 2 :][:, :MOST_CALIBRATION_SIDE]
    patches = _patches(box / np.abs(box).max(), window).reshape(-1, len(box) * math.prod(window)).astype(np.complex128)
    # The brightest patches would outweigh the rest, and they are the most particular to the reference's contrast.
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) ** 0.5 + 1e-12
    gram, entries = patches.conj().T @ patches, np.arange(patches.shape[1]).reshape(len(box), -1)
    padding = [(n, n) for n in reach]
    patterns = sliding_window_view(np.pad(held, padding), window)[wanted].reshape(-1, math.prod(window))
    sources = _patches(np.pad(imaging, [(0, 0), *padding]), window)[wanted].reshape(len(patterns), patches.shape[1])
    found, (kinds, which) = (
        np.zeros((len(patterns), len(box)), np.complex64),
        np.unique(patterns, True, True, axis=0)[::2],
    )
    for number, pattern in enumerate(kinds):
        used = entries[:, pattern].ravel()
        normal = gram[np.ix_(used, used)] + REGULARISATION * gram.diagonal().real.mean() * np.eye(len(used))
        weights = np.linalg.solve(normal, gram[np.ix_(used, entries[:, entries.shape[1] // 2])])
        found[which == number] = sources[which == number][:, used] @ weights
    imaging[:, wanted] = found.T
    return imaging


def _patches(kspace: Complexes, window: tuple[int, ...]) -> Complexes:
    """(row, column, coil, window's row, window's column)."""
    return np.moveaxis(sliding_window_view(kspace, window, axis=(1, 2)), 0, 2)
