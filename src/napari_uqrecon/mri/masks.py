"""Undersampling masks: fastMRI's over columns, and a variable-density one over points."""

from collections.abc import Sequence

import numpy as np

from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume

POINT_MASK = "random_2d"
WHOLE_STEP_MASKS = ("equispaced", "magic")
MASK_KINDS = ("random", "equispaced_fraction", "magic_fraction", *WHOLE_STEP_MASKS, POINT_MASK)
DEFAULT_ACCELERATION = 4.0
MOST_ACCELERATION = 32.0
# fastMRI's centre fractions, 0.08 at 4x and 0.04 at 8x, are this share of the sampled lines.
CENTRE_SHARE_OF_SAMPLES = 0.32


def draw_sampling(
    acquired: Flags,
    n_rows: int,
    kind: str,
    acceleration: float,
    seed: Sequence[int],
    centre_share: float = CENTRE_SHARE_OF_SAMPLES,
) -> Sampling:
    """Undersample a scan whose `acquired` (column,) flags are false in its zero padding."""
    check_mask_settings(kind, acceleration)
    centre_fraction = centre_share / acceleration
    if round(len(acquired) * centre_fraction) < 1:
        raise UqreconError(f"{len(acquired)} columns at {acceleration:g}x leave no sampled centre")
    if kind == POINT_MASK:
        mask = _point_mask((n_rows, len(acquired)), acceleration, centre_fraction, seed)
    else:
        from fastmri.data.subsample import create_mask_for_mask_type  # imports torch

        step = int(acceleration) if kind in WHOLE_STEP_MASKS else acceleration
        draw = create_mask_for_mask_type(kind, [centre_fraction], [step])
        mask = draw((1, len(acquired), 2), seed=tuple(seed))[0].numpy().ravel() > 0
    sampling = Sampling(mask, mask & acquired, kind, float(acceleration))
    if not sampling.centre_lines:
        raise UqreconError("the acquired columns do not include the centre of k-space")
    return sampling


def check_mask_settings(kind: str | None, acceleration: float | None) -> None:
    """None stands for the default."""
    acceleration = DEFAULT_ACCELERATION if acceleration is None else acceleration
    if kind is not None and kind not in MASK_KINDS:
        raise UqreconError(f"unknown mask {kind!r}; choose from {', '.join(MASK_KINDS)}")
    if not 1 < acceleration <= MOST_ACCELERATION:
        raise UqreconError(f"the acceleration must be above 1 and at most {MOST_ACCELERATION:g}, not {acceleration:g}")
    if kind in WHOLE_STEP_MASKS and acceleration % 1:
        raise UqreconError(f"the mask {kind!r} needs a whole acceleration, not {acceleration:g}")


def _point_mask(shape: tuple[int, int], acceleration: float, centre_fraction: float, seed: Sequence[int]) -> Flags:
    rng = np.random.default_rng(list(seed))
    y, x = ((np.arange(n) - n // 2) / n for n in shape)
    rank = rng.exponential(size=shape) * (0.15 + np.hypot(y[:, None], x)) ** rng.uniform(0, 2)
    rank[np.maximum(abs(y)[:, None], abs(x)) <= centre_fraction * 0.75] = 0
    return rank <= np.quantile(rank, 1 / acceleration)


def sampling_for(volume: Volume, acceleration: float | None = None, kind: str | None = None) -> Sampling:
    """A scan's own sampling, or for a fully sampled one, fastMRI's mask for its file name."""
    if volume.sampling is not None:
        return volume.sampling
    name = volume.path.name
    is_brain = volume.acquisition.startswith("AX") or name.startswith("file_brain")
    kind = kind or ("equispaced_fraction" if is_brain else "random")
    acceleration = DEFAULT_ACCELERATION if acceleration is None else acceleration
    try:
        return draw_sampling(volume.acquired, volume.grid_shape[0], kind, acceleration, list(map(ord, name)))
    except UqreconError as error:
        raise UqreconError(f"{volume.path}: {error}") from error
