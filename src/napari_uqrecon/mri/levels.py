"""The zero-filled images of a batch of measured lines, and what is known of them without a reference."""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_uqrecon.io.arrays import centre_crop
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.lines import along_phase, along_readout, beside, power_of
from napari_uqrecon.mri.noise import edge_covariance
from napari_uqrecon.mri.spikes import spike_power
from napari_uqrecon.mri.steepness import steepness_of


class Levels(NamedTuple):
    """Each is (item, 1, row or 1, column or 1). Those between the first and the last are in units of the `peak`."""

    peak: Tensor  # in the file's units, whose squares could leave float32's range
    image: Tensor
    noise: Tensor  # root mean square over all coils, as the next two are
    missing: Tensor  # each row's unsampled signal, from its sampled neighbours
    spike: Tensor  # that spikes in k-space add to the image
    steepness: Tensor  # of the phase, on its own coarse grid


def levels_of(lines: Tensor, sampling: Sampling, shape: tuple[int, int]) -> Levels:
    """From (item, coil, row, measured column)."""
    n_rows, n_columns, parts = lines.shape[2], sampling.mask.shape[-1], torch.view_as_real(lines).flatten(1)
    peak = torch.maximum(parts.amax(1), -parts.amin(1)).view(-1, 1, 1, 1)
    lines = torch.view_as_complex((parts / torch.where(peak > 0, peak, 1).flatten(1)).view(*lines.shape, 2))
    power, hybrid = power_of(lines), along_readout(lines, shape[0])
    image = centre_crop(power_of(along_phase(hybrid, sampling)), shape).sqrt()
    unsampled = beside(sampling.unsampled_neighbours, lines)
    if sampling.is_2d:
        missing = (power * unsampled).sum((1, 2))[:, None].expand(-1, shape[0]) / n_rows
    else:
        missing = (power_of(hybrid) * unsampled).sum(2)
    noise = edge_covariance(lines, power, sampling.frequencies, 0).diagonal(dim1=1, dim2=2).real.sum(1).float()
    spike = spike_power(power, sampling.measured_columns - n_columns // 2) / (n_rows * n_columns)
    noise, missing, spike = (one.sqrt().view(len(lines), 1, -1, 1) for one in (noise, missing / n_columns, spike))
    return Levels(peak, image[:, None], noise, missing, spike, steepness_of(hybrid, sampling, shape[1]))
