"""Undersampling masks: fastMRI's and the scanners' comb over columns, and two over points."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from napari_uqrecon.io.arrays import Flags, as_array
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.stored_sampling import LEAST_CENTRE_LINES, mask_from
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.fastmri_masks import fastmri_mask

POINT_MASKS = ("comb_2d", "random_2d")
WHOLE_STEP_MASKS = ("equispaced", "magic", "comb", "comb_2d")
MASK_KINDS = ("random", "equispaced_fraction", "magic_fraction", *WHOLE_STEP_MASKS, "random_2d")
GIVEN = "given"  # as an array
DEFAULT_ACCELERATION = 4.0
MOST_ACCELERATION = 32.0
# fastMRI's centre fractions, 0.08 at 4x and 0.04 at 8x, are this share of the sampled lines.
CENTRE_SHARE_OF_SAMPLES = 0.32
COMB_CENTRE_LINES, MOST_COMB_CENTRE = 24, 0.25  # and at most this share of a side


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
    if kind == "random_2d":
        mask = _point_mask((n_rows, len(acquired)), acceleration, centre_fraction, seed)
    elif kind.startswith("comb"):
        n_centre = COMB_CENTRE_LINES * centre_share / CENTRE_SHARE_OF_SAMPLES
        mask = _comb((n_rows, len(acquired)), int(acceleration), n_centre, seed, kind in POINT_MASKS)
    else:
        mask = fastmri_mask(kind, len(acquired), acceleration, centre_fraction, seed)
    sampling = Sampling(mask, mask & acquired, kind, float(acceleration), reference_columns=acquired)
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


def _comb(shape: tuple[int, int], step: int, n_centre: float, seed: Sequence[int], over_points: bool) -> Flags:
    """Over points, the centre is a box, and each row's teeth may be shifted against the last, as in CAIPIRINHA."""
    y, x = (np.arange(n) - n // 2 for n in shape)
    rows, columns = (np.abs(line + 0.5) <= min(n_centre, MOST_COMB_CENTRE * len(line)) / 2 for line in (y, x))
    if not over_points:
        return (x % step == 0) | columns
    shift = np.random.default_rng(list(seed)).integers(step)
    return ((x + shift * y[:, None]) % step == 0) | (rows[:, None] & columns)


def _point_mask(shape: tuple[int, int], acceleration: float, centre_fraction: float, seed: Sequence[int]) -> Flags:
    rng = np.random.default_rng(list(seed))
    y, x = ((np.arange(n) - n // 2) / n for n in shape)
    rank = rng.exponential(size=shape) * (0.15 + np.hypot(y[:, None], x)) ** rng.uniform(0, 2)
    rank[np.maximum(abs(y)[:, None], abs(x)) <= centre_fraction * 0.75] = 0
    return rank <= np.quantile(rank, 1 / acceleration)


def sampling_for(volume: Volume, acceleration: float | None = None, kind: object = None) -> Sampling:
    """A scan's own sampling. For a fully sampled one, fastMRI's mask for its file name. `kind` may be an array."""
    check_type(acceleration, "acceleration", Real | None, "a number")
    if not isinstance(kind, str | None):
        return _given(volume, kind)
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


def _given(volume: Volume, values: object) -> Sampling:
    mask, held = mask_from(values, volume.shape), volume.sampling.measured if volume.sampling else volume.acquired
    if as_array(values, "the mask").shape == (volume.grid_shape[0], 1):  # over the rows, even of a square grid
        mask = np.broadcast_to(mask.reshape(len(mask), -1), volume.grid_shape)
    if volume.sampling and (mask & ~volume.sampling.known).any():
        raise UqreconError(f"{volume.path}: is already undersampled, and the mask asks for lines that it lacks")
    if volume.sampling and not (held & ~mask).any():
        return volume.sampling
    sampling = Sampling(mask, mask & held, GIVEN, reference_columns=None if volume.sampling else held)
    if not sampling.measured.any() or sampling.by_columns.centre_lines < LEAST_CENTRE_LINES:
        raise UqreconError("the mask does not sample the centre of k-space, and a reconstruction needs it")
    return sampling
