"""fastMRI's masks over columns. A seed gives the lines that its package gives, which is slow to import."""

from collections.abc import Sequence

import numpy as np

from napari_uqrecon.io.arrays import Flags


def fastmri_mask(kind: str, n_columns: int, acceleration: float, centre_fraction: float, seed: Sequence[int]) -> Flags:
    rng, n_centre, columns = np.random.RandomState(list(seed)), round(n_columns * centre_fraction), np.arange(n_columns)
    if kind == "random":
        lines = rng.uniform(size=n_columns) < (n_columns / acceleration - n_centre) / (n_columns - n_centre)
    elif kind == "equispaced":
        lines = columns % int(acceleration) == rng.randint(int(acceleration))
    elif kind == "equispaced_fraction":
        step = acceleration * (n_centre - n_columns) / (n_centre * acceleration - n_columns)
        lines = np.isin(columns, np.arange(rng.randint(round(step)), n_columns - 1, step).round())
    elif kind == "magic":
        lines = _unmirrored_comb(n_columns, int(acceleration), rng)
    else:
        n_outside = max(round(n_columns / acceleration) - n_centre, 1)
        lines = _unmirrored_comb(n_columns, round(n_columns / n_outside), rng)
    start = (n_columns - n_centre + 1) // 2
    return lines | ((columns >= start) & (columns < start + n_centre))


def _unmirrored_comb(n_columns: int, step: int, rng: np.random.RandomState) -> Flags:
    """Each side has its own offset, so that a line's mirror image is not measured too."""
    offset, frequencies = rng.randint(step), np.arange(n_columns) - n_columns // 2
    right, left = (offset + 2, offset - 1) if offset % 2 else (offset + 1, offset + 2)
    distances = np.where(frequencies >= 0, frequencies - right, -frequencies - 1 - left)
    return (distances >= 0) & (distances % step == 0)
