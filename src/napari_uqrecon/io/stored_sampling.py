"""Work out from a file's mask and samples whether, and how, it is undersampled, and where its echo lies."""

from dataclasses import dataclass, field

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags, Floats, as_array
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.limits import Shape
from napari_uqrecon.io.sampling import Sampling, columns_of, has_gaps, partial_share_of, pattern_of

LEAST_CENTRE_LINES = 2
UNCENTRED_RATIO = 4.0
ROUNDING = 1e-6  # of the peak; measured noise lies well above it
ECHO_WINDOW, LEAST_ECHO = 7, 3.0  # samples, and their level over the median one
MOST_ECHO_OFFSETS = (8, 3)  # rows and columns that are left as they are
LEAST_WHOLE_MASK = 0.4  # a stored mask with no gaps that covers less than this is the centre alone


@dataclass
class Acquisition:
    held: Flags  # (column,) or (row, column), as the file has it
    mask: Flags  # likewise, with any padding that a stored one covers
    is_undersampled: bool
    readout: Flags  # (row,)
    shift: tuple[int, int] = (0, 0)  # rows and columns, that bring the echo to the middle
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def centred(self, kspace: Complexes) -> Complexes:
        """(coil, row, column), after the shift."""
        return np.roll(kspace, self.shift, (1, 2)) if any(self.shift) else kspace

    def sampling(self, nominal_acceleration: float | None) -> Sampling:
        """After the shift."""
        mask, held = (np.roll(p, self.shift[-p.ndim :], range(p.ndim)) for p in (self.mask, self.held))
        readout = np.roll(self.readout, self.shift[0])
        lopsided = readout if held.ndim == 1 and partial_share_of(readout) else None
        return Sampling(mask, held, nominal_acceleration=nominal_acceleration, readout=lopsided)


def mask_from(values: object, shape: Shape) -> Flags:
    """(column,) or (row, column), from one over columns, rows or points, with or without copies for each slice."""
    n_slices, n_coils, n_rows, n_columns = shape
    stored = np.atleast_1d((given := as_array(values, "the mask")).squeeze())
    if not np.isin(stored, (0, 1, 255)).all():
        raise UqreconError("the mask holds values other than 0 and 1")
    if stored.shape == (n_rows,) != (n_columns,):
        stored = np.broadcast_to(stored[:, None], shape[2:])
    over_points = stored.shape[-2:] == (n_rows, n_columns)
    leading = stored.shape[: -2 if over_points else -1]
    if stored.shape[-1] != n_columns or not set(leading) <= {n_slices, n_coils}:
        raise UqreconError(f"the mask, of shape {given.shape}, does not fit k-space of shape {shape}")
    copies = (stored != 0).reshape(-1, n_rows if over_points else 1, n_columns)
    if (copies != copies[0]).any():
        raise UqreconError("the mask differs between slices or coils; a volume must share one")
    mask = copies[0]
    return mask[0] if (mask == mask[0]).all() else mask


def find_acquisition(magnitude: Floats, mask: Flags | None) -> Acquisition:
    """From a slice's (row, column) peak magnitude over the coils, which may be anything outside the `mask`."""
    notes, warnings = [], []
    if mask is not None and mask.ndim == 1 and len(mask) == len(magnitude) and _is_over_rows(mask, magnitude):
        mask = np.repeat(mask[:, None], len(mask), axis=1)
    is_centre = mask is not None and not has_gaps(mask) and mask.mean() < LEAST_WHOLE_MASK
    if mask is not None and not mask.all() and not has_gaps(mask):
        finite = np.nan_to_num(magnitude, posinf=0)
        if has_gaps(pattern_of(finite > _rounding_level(finite))):
            mask, is_centre = None, False
            notes.append("Its mask marks only the centre, so the sampling was read from k-space itself.")
    magnitude = magnitude if mask is None else np.where(mask, magnitude, 0)
    nonzero = magnitude > (level := _rounding_level(magnitude))
    held = pattern_of(nonzero)
    if level and has_gaps(held):
        notes.append("Its gaps hold only rounding error, and are taken as not measured.")
    if mask is not None:
        held = _fit_to_mask(mask, held, nonzero)
    if is_centre:
        warnings.append(
            "The mask holds only the centre of k-space, and the maps do not count the blur that this gives."
        )
    mask = held if mask is None or (mask.all() and has_gaps(held)) else mask
    return Acquisition(held, mask, has_gaps(held) or is_centre, columns_of(nonzero.T), notes=notes, warnings=warnings)


def centre_on_echo(found: Acquisition, magnitude: Floats) -> None:
    """A circular shift of k-space changes no magnitude image."""
    held = np.broadcast_to(found.held, magnitude.shape)
    magnitude = np.where(held, magnitude, 0)
    _refuse_corners(magnitude)
    if (echo := _echo(magnitude)) is None:
        return
    shift = []
    for axis, (place, n, most) in enumerate(zip(echo, magnitude.shape, MOST_ECHO_OFFSETS, strict=True)):
        line = held[echo[0]] if axis else held[:, echo[1]]
        if has_gaps(line):  # the lines that calibrate the coils must come to lie in the middle
            (first, last), most = _run_around(line, place), MOST_ECHO_OFFSETS[1]
            is_near, is_in_block = abs(place - n // 2) <= 2 * most, last - first >= LEAST_CENTRE_LINES
            if not (is_near or is_in_block):
                found.warnings.append("The echo lies outside the fully sampled lines. Is the centre line wrong?")
            stays = not is_in_block or (is_near and first + most <= n // 2 <= last - most)
            place = n // 2 if stays else (first + last + 1) // 2
        shift.append(n // 2 - place if abs(place - n // 2) > most else 0)
    found.shift = (shift[0], shift[1])
    if moves := [f"{abs(by)} {name}" for by, name in zip(shift, ("rows", "columns"), strict=True) if by]:
        found.notes.append(f"Its echo lay {' and '.join(moves)} off the middle, so k-space was centred on it.")


def check_slice(kspace: Complexes, index: int, measured: Flags) -> None:
    """Refuse a slice that is not finite, or lacks lines that the rest of the volume has."""
    columns = columns_of(measured)
    if not np.isfinite(kspace.view(np.float32)).all():
        if not np.isfinite(kspace[..., measured] if has_gaps(measured) else kspace).all():
            raise non_finite(index)
        kspace[~np.isfinite(kspace)] = 0
    middle = kspace.shape[1] // 2
    if measured.ndim == 1 and kspace[:, middle - 1 : middle + 1, columns].any(axis=(0, 1)).all():
        return
    held = kspace.any(axis=0) & measured
    lacks_points = measured.ndim == 2 and held.sum() < 0.8 * measured.sum()
    if held.any() and (lacks_points or not columns_of(held)[columns].all()):
        raise UqreconError(f"slice {index} is sampled differently from the others; a volume must share one mask")


def non_finite(index: int) -> UqreconError:
    return UqreconError(f"slice {index} of k-space holds non-finite samples (NaN or infinity)")


def _rounding_level(magnitude: Floats) -> float:
    """0 unless many samples lie far under all the rest, as zeros do after a transform and its inverse."""
    level = ROUNDING * float(magnitude.max())
    below, just_above = (
        np.count_nonzero((magnitude > low) & (magnitude <= high)) for low, high in ((0, level), (level, 4 * level))
    )
    return level if below > 20 * just_above + len(magnitude) / 2 else 0.0


def _is_over_rows(mask: Flags, magnitude: Floats) -> bool:
    """A square grid leaves a mask of one axis in doubt."""
    held = magnitude > ROUNDING * np.nanmax(magnitude)
    return not mask.all() and np.array_equal(held.any(axis=1), mask) and not np.array_equal(held.any(axis=0), mask)


def _fit_to_mask(mask: Flags, pattern: Flags, nonzero: Flags) -> Flags:
    """The stored mask without the padding that it covers."""
    if mask.all():
        return pattern
    held = np.flatnonzero(nonzero.any(axis=0))
    inside = np.zeros(mask.shape[-1], bool)
    inside[held[0] : held[-1] + 1] = True
    measured = mask & inside
    fits = nonzero.sum() >= 0.8 * measured.sum() if mask.ndim == 2 else np.array_equal(measured, columns_of(pattern))
    if not fits or has_gaps(mask) != has_gaps(measured):
        raise UqreconError("the mask does not fit the data: it marks places as sampled where k-space is zero")
    return pattern if pattern.ndim > mask.ndim else measured


def _refuse_corners(magnitude: Floats) -> None:
    for axis, name in enumerate(("rows", "columns")):
        profile = magnitude.max(axis=1 - axis)
        margin = max(len(profile) // 16, 1)
        edge, inner = np.roll(profile, margin)[: 2 * margin].max(), profile[2 * margin : -2 * margin].max()
        if edge / UNCENTRED_RATIO > inner:
            raise UqreconError(f"k-space peaks at the edge of its {name}; centre it (fftshift) first")


def _echo(magnitude: Floats) -> tuple[int, int] | None:
    """The peak of the brightest neighbourhood, which a spike is not. A slice of noise has none."""
    rows, columns = np.flatnonzero(magnitude.any(axis=1)), np.flatnonzero(magnitude.any(axis=0))
    packed, reach = magnitude[np.ix_(rows, columns)], ECHO_WINDOW // 2
    level = np.sqrt(packed / packed.max())
    for axis in (0, 1):
        level = np.sum([np.roll(level, by, axis) for by in range(-reach, reach + 1)], axis=0)
    if level.max() < LEAST_ECHO**0.5 * np.median(level):
        return None
    top, left = np.maximum(np.array(np.unravel_index(level.argmax(), level.shape)) - reach, 0)
    near = packed[top : top + ECHO_WINDOW, left : left + ECHO_WINDOW]
    down, across = np.unravel_index(near.argmax(), near.shape)
    return int(rows[top + down]), int(columns[left + across])


def _run_around(line: Flags, place: int) -> tuple[int, int]:
    gaps = np.concatenate([[-1], np.flatnonzero(~line), [len(line)]])
    return int(gaps[gaps < place].max() + 1), int(gaps[gaps > place].min() - 1)
