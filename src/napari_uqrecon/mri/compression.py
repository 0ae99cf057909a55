"""Fewer, virtual coils for a batch of slices, and their maps. A hybrid is (item, coil, row, measured column)."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_maps import TINY, estimate_maps
from napari_uqrecon.mri.lines import along_phase, beside, power_of

MOST_CENTRE_ROWS = 64  # over the kept rows' field of view
MOST_CENTRE_COLUMNS = 28
ROW_MARGIN = 0.1  # of the rows, at each end
MAP_STRIDE = 4  # columns


class CoilLimits(NamedTuple):
    coils: int  # more are compressed to this many
    row_coils: int | None  # and then each row to this many
    least_wrapped: float  # the share of the signal that must wrap for a second set of maps


class VirtualCoils(NamedTuple):
    """Named as in a measurement."""

    compression: Tensor  # (item, virtual coil, row, coil)
    restoring: Tensor  # (item, virtual coil, row, virtual coil), back to the real coils' root-sum-of-squares
    maps: Tensor
    eigenvalues: Tensor


def fit_coils(
    hybrid: Tensor, white: Tensor, noise: Tensor, sampling: Sampling, limits: CoilLimits, n_together: int
) -> VirtualCoils:
    """`white` is the (item, coil, coil) whitening, and `noise` is the (item,) level that it leaves over all coils."""
    (n_items, n_coils, n_rows, _), samples = hybrid.shape, hybrid.flatten(2)
    weights = beside(np.eye(n_coils, dtype=np.complex64), hybrid).expand(n_items, -1, -1)
    if n_coils > limits.coils:
        weights = _strongest_modes(white @ (samples @ samples.mH) @ white.mH, limits.coils)
    hybrid, weights = (weights @ white @ samples).unflatten(2, hybrid.shape[2:]), weights[:, None]
    maps, eigenvalues = _maps(hybrid, sampling, noise / n_coils**0.5, limits.least_wrapped, n_together)
    if limits.row_coils and hybrid.shape[1] > limits.row_coils and not sampling.is_2d:
        # One row meets only a few of the coils' patterns. The data count too, so that what the maps missed is kept.
        in_use = maps[..., ::MAP_STRIDE] * eigenvalues[:, :, None, :, ::MAP_STRIDE] ** 4
        patterns = _unit_covariance(torch.cat(in_use.unbind(1), dim=3)) + _unit_covariance(hybrid)
        by_row = torch.linalg.eigh(patterns)[1].flip(3)[..., : limits.row_coils].mH.resolve_conj()
        weights = by_row @ weights
        maps = torch.stack([mixed(by_row.transpose(1, 2), one_set) for one_set in maps.unbind(1)], dim=1)
    restoring = torch.linalg.qr(torch.linalg.inv_ex(white)[0][:, None] @ weights.mH, mode="r").R
    compression, restoring = (
        w.expand(-1, n_rows, -1, -1).transpose(1, 2) for w in (weights @ white[:, None], restoring)
    )
    return VirtualCoils(compression, restoring, maps, eigenvalues)


def virtual_images(hybrid: Tensor, weights: Tensor, restoring: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
    """Zero-filled (item, virtual coil, row, column) images, and each row's mean power in a pixel that they lack."""
    kept = mixed(weights, hybrid)
    dropped = (power_of(hybrid) - power_of(mixed(restoring, kept))).sum(2, keepdim=True).clamp(min=0)
    return along_phase(kept, sampling), dropped / sampling.mask.shape[-1]


def mixed(weights: Tensor, coils: Tensor) -> Tensor:
    """(item, new coil, row, coil) weights, on (item, coil, row, column)."""
    return (weights.transpose(1, 2).contiguous() @ coils.transpose(1, 2)).transpose(1, 2)


def _strongest_modes(covariance: Tensor, n_kept: int) -> Tensor:
    """By one solver for every device, since the second set of maps takes its phase from these vectors' signs."""
    vectors = np.stack([linalg.eigh(one, check_finite=False)[1] for one in covariance.cpu().numpy()])
    return beside(vectors[..., : -n_kept - 1 : -1].conj().swapaxes(1, 2), covariance)


def _maps(
    hybrid: Tensor, sampling: Sampling, coil_noise: Tensor, least_wrapped: float, n_together: int
) -> tuple[Tensor, Tensor]:
    n_rows, n_columns = hybrid.shape[2], sampling.mask.shape[-1]
    # The maps are periodic. Without a margin, anatomy at both ends of the readout would pass for wrapped.
    period = n_rows + (0 if sampling.is_2d else 2 * round(ROW_MARGIN * n_rows))
    centre_rows, centre_columns = _calibration_region(sampling, period)
    rows, columns = (np.arange(n_rows) - n_rows // 2) / period, (np.arange(n_columns) - n_columns // 2) / n_columns
    to_centre = np.exp(-2j * np.pi * np.outer(centre_rows - period // 2, rows)) / period**0.5
    first = int(np.searchsorted(sampling.measured_columns, centre_columns[0]))
    centre = beside(to_centre, hybrid) @ hybrid[..., first : first + len(centre_columns)]
    return estimate_maps(centre, coil_noise * (n_rows / period) ** 0.5, rows, columns, least_wrapped, n_together)


def _unit_covariance(vectors: Tensor) -> Tensor:
    """(item, coil, row, sample) in, (item, row, coil, coil) with a trace of 1 out."""
    by_row = vectors.transpose(1, 2).contiguous()
    covariance = by_row @ by_row.mH
    return covariance / (covariance.diagonal(dim1=2, dim2=3).real.sum(2)[..., None, None] + TINY)


def _calibration_region(sampling: Sampling, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the largest fully measured box that is centred on the origin of k-space."""
    n_columns = sampling.mask.shape[-1]
    measured = np.broadcast_to(sampling.measured, (n_rows, n_columns))

    def around(length: int, n: int) -> np.ndarray:
        return np.arange(n) + length // 2 - n // 2

    def box(n: int) -> tuple[np.ndarray, np.ndarray]:
        return around(n_rows, min(n_rows, n if sampling.is_2d else MOST_CENTRE_ROWS)), around(n_columns, n)

    sizes = range(min(MOST_CENTRE_COLUMNS, n_columns), 0, -1)
    return box(next((n for n in sizes if measured[np.ix_(*box(n))].all()), 1))
