"""Transforms of a batch of measured lines, on any device.

Lines are (item, coil, row, measured column). A hybrid is lines that have been transformed along the readout.
"""

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import cropped_positions


def beside(values: np.ndarray, tensor: Tensor) -> Tensor:
    """On that tensor's device, in single precision."""
    kinds = {"f": np.float32, "c": np.complex64}
    return torch.from_numpy(np.array(values, kinds.get(values.dtype.kind))).to(tensor.device)


def power_of(coils: Tensor, axis: int = 1) -> Tensor:
    """The squared magnitude, summed over the coils."""
    squares = torch.view_as_real(coils).square().sum(axis % coils.ndim)
    return squares[..., 0] + squares[..., 1]


def along_readout(lines: Tensor, n_kept: int) -> Tensor:
    """The centred transform, cropped to the central rows. A phase ramp stands for the shift before it."""
    n_rows = lines.shape[-2]
    rows = cropped_positions(n_rows, n_kept)
    ramp = np.exp(-2j * np.pi * (rows * (n_rows // 2) % n_rows) / n_rows)[:, None]
    return torch.fft.ifft(lines, dim=-2, norm="ortho").index_select(-2, beside(rows, lines)) * beside(ramp, lines)


def along_phase(hybrid: Tensor, sampling: Sampling) -> Tensor:
    """Zero-filled (item, coil, row, column) images. Ramps and the lines' places stand for both shifts."""
    n_columns = sampling.mask.shape[-1]
    places = (sampling.measured_columns - n_columns // 2) % n_columns
    ramp = np.exp(-2j * np.pi * (places * (n_columns // 2) % n_columns) / n_columns)
    grid = hybrid.new_zeros(*hybrid.shape[:-1], n_columns)
    return torch.fft.ifft(grid.index_copy_(-1, beside(places, hybrid), hybrid * beside(ramp, hybrid)), norm="ortho")
