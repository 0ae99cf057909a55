"""Work out from a file's mask and samples whether, and how, it is undersampled."""

import h5py
import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes, Flags
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.identity import content_id
from napari_uqrecon.io.kspace_layout import KspaceLayout
from napari_uqrecon.io.sampling import Sampling, columns_of, has_gaps, partial_share_of, pattern_of

LEAST_CENTRE_LINES = 2
UNCENTRED_RATIO = 4.0


def read_mask(file: h5py.File, layout: KspaceLayout) -> Flags | None:
    """(column,) or (row, column)."""
    dataset = hdf5.own_dataset(file, "mask")
    if dataset is None:
        return None
    n_slices, n_coils, n_rows, n_columns = layout.shape
    stored = np.atleast_1d(hdf5.read_small(dataset).squeeze())
    if stored.dtype.kind not in "biufc" or not np.isin(stored, (0, 1, 255)).all():
        raise UqreconError("the mask holds values other than 0 and 1")
    over_points = stored.shape[-2:] == (n_rows, n_columns)
    leading = stored.shape[: -2 if over_points else -1]
    if stored.shape[-1] != n_columns or not set(leading) <= {n_slices, n_coils}:
        raise UqreconError(f"the mask, of shape {dataset.shape}, does not fit k-space of shape {layout.shape}")
    copies = (stored != 0).reshape(-1, n_rows if over_points else 1, n_columns)
    if (copies != copies[0]).any():
        raise UqreconError("the mask differs between slices or coils; a volume must share one")
    mask = copies[0]
    return mask[0] if (mask == mask[0]).all() else mask


def find_sampling(
    dataset: h5py.Dataset, layout: KspaceLayout, mask: Flags | None, acceleration: float | None
) -> tuple[Flags, Sampling | None, str]:
    """The columns that hold data, the sampling unless the scan is fully sampled, and the scan's content id."""
    if mask is not None and not mask.any():
        raise UqreconError("the mask is empty")
    kspace, magnitude = _first_signal(dataset, layout, mask)
    pattern = pattern_of(magnitude > 0)
    acquired = columns_of(pattern)
    if mask is not None:
        pattern = _fit_to_mask(mask, pattern, magnitude > 0)
    rows = columns_of(magnitude.T > 0)
    readout = rows if pattern.ndim == 1 and partial_share_of(rows) else None
    sampling = Sampling(pattern if mask is None else mask, pattern, nominal_acceleration=acceleration, readout=readout)
    _check_centre(sampling, magnitude)
    return acquired, sampling if has_gaps(pattern) else None, content_id(kspace)


def check_slice(kspace: Complexes, index: int, measured: Flags) -> None:
    """Refuse a slice that is not finite, or lacks lines that the rest of the volume has."""
    columns = columns_of(measured)
    if not np.isfinite(kspace.view(np.float32)).all():
        if not np.isfinite(kspace[..., measured] if has_gaps(measured) else kspace).all():
            raise _non_finite(index)
        kspace[~np.isfinite(kspace)] = 0
    middle = kspace.shape[1] // 2
    if measured.ndim == 1 and kspace[:, middle - 1 : middle + 1, columns].any(axis=(0, 1)).all():
        return
    held = kspace.any(axis=0) & measured
    lacks_points = measured.ndim == 2 and held.sum() < 0.8 * measured.sum()
    if held.any() and (lacks_points or not columns_of(held)[columns].all()):
        raise UqreconError(f"slice {index} is sampled differently from the others; a volume must share one mask")


def _non_finite(index: int) -> UqreconError:
    return UqreconError(f"slice {index} of k-space holds non-finite samples (NaN or infinity)")


def _first_signal(dataset: h5py.Dataset, layout: KspaceLayout, mask: Flags | None) -> tuple[Complexes, np.ndarray]:
    """The non-empty slice nearest the middle, and its (row, column) peak magnitude inside the mask."""
    n_slices = layout.shape[0]
    for index in sorted(range(n_slices), key=lambda index: abs(index - n_slices // 2)):
        with np.errstate(over="ignore", invalid="ignore"):
            magnitude = np.abs(kspace := layout.read(dataset, index)).max(axis=0)
        if mask is not None:
            magnitude = np.where(mask, magnitude, 0)
        if not np.isfinite(magnitude).all():
            raise _non_finite(index)
        if magnitude.any():
            return kspace, magnitude
    raise UqreconError("k-space is zero everywhere" + ("" if mask is None else " inside the mask"))


def _fit_to_mask(mask: Flags, pattern: Flags, nonzero: Flags) -> Flags:
    """The stored mask without the padding that it covers."""
    held = np.flatnonzero(nonzero.any(axis=0))
    inside = np.zeros(mask.shape[-1], bool)
    inside[held[0] : held[-1] + 1] = True
    measured = mask & inside
    if mask.all():
        return pattern
    fits = nonzero.sum() >= 0.8 * measured.sum() if mask.ndim == 2 else np.array_equal(measured, pattern)
    if not fits or has_gaps(mask) != has_gaps(measured):
        raise UqreconError("the mask does not fit the data: it marks places as sampled where k-space is zero")
    return measured


def _check_centre(sampling: Sampling, magnitude: np.ndarray) -> None:
    for axis, name in enumerate(("rows", "columns")):
        profile = magnitude.max(axis=1 - axis)
        margin = max(len(profile) // 16, 1)
        edge, inner = np.roll(profile, margin)[: 2 * margin].max(), profile[2 * margin : -2 * margin].max()
        if edge / UNCENTRED_RATIO > inner:
            raise UqreconError(f"k-space peaks at the edge of its {name}; centre it (fftshift) first")
    if sampling.centre_lines < LEAST_CENTRE_LINES:
        raise UqreconError("the centre of k-space is not sampled, and a reconstruction needs it")
