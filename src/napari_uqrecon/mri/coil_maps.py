"""Coil sensitivities from the sampled centre, by ESPIRiT (Uecker et al. 2014), with two sets of maps.

The second set takes anatomy that wraps around the field of view. Every tensor has items on its first axis.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.mri.lines import beside, power_of

KERNEL_SHAPE = (6, 5)
SIGNAL_THRESHOLD = 0.006  # of the largest singular value
POWER_STEPS = 8
COARSE_STEP = 4  # pixels
WRAPPED_EIGENVALUE = 0.85  # a narrow centre keeps even plain wrapping well under 1
TINY = 1e-12


def estimate_maps(
    centre: Tensor, noise_level: Tensor, rows: Floats, columns: Floats, least_wrapped: float = 0.0, n_together: int = 1
) -> tuple[Tensor, Tensor]:
    """Maps from (item, coil, row, column) central k-space, at positions given in fields of view from its middle.

    The maps are (item, set, coil, row, column), of unit norm over the coils. The (item, set, row, column) eigenvalues
    are near 1 where the set holds signal. `noise_level` is the (item,) deviation of one sample of one coil. The first
    set carries the phase of the low-resolution image, so that the image under it is nearly real. The second is zero
    where it holds signal in less than `least_wrapped` of the image, in each of `n_together` neighbouring items.
    It is left out if it is zero for all.
    """
    coarse = [np.linspace(axis[0], axis[-1], max(len(axis) // COARSE_STEP, 24)) for axis in (rows, columns)]
    windows = [np.hanning(n + 2)[1:-1] for n in centre.shape[2:]]
    low_resolution, shape = _evaluated(centre * beside(np.outer(*windows), centre), *coarse), (len(rows), len(columns))
    if centre.shape[1] == 1:
        maps = _unit(_enlarged(_unit(low_resolution), shape))
        return maps[:, None], torch.ones_like(maps.real)

    operator = _evaluated(_projection_kernels(centre, noise_level), *coarse)
    first, first_value = _leading_vector(operator, low_resolution)
    operator.addcmul_((first_value * first)[:, :, None], first.conj_physical()[:, None], value=-1)
    strongest = operator.diagonal(dim1=1, dim2=2).real.argmax(-1)[:, None, None].expand_as(operator[:, :, :1])
    second, second_value = _leading_vector(operator, operator.gather(2, strongest)[:, :, 0])
    weights = _norm(low_resolution) + TINY
    wrapped = (weights * (second_value > WRAPPED_EIGENVALUE)).sum((1, 2, 3)) / weights.sum((1, 2, 3))
    is_kept = (wrapped >= least_wrapped).view(-1, n_together).any(1).repeat_interleave(n_together).view(-1, 1, 1, 1)
    maps = _unit(_enlarged(first, shape))
    if not is_kept.any():
        return maps[:, None], _enlarged(first_value, shape)
    second = _enlarged(_aligned(second * is_kept, 3), (second.shape[2], shape[1]))
    maps = torch.stack([maps, _unit(_enlarged(_aligned(second, 2), shape))], dim=1)
    return maps, _enlarged(torch.cat([first_value, second_value * is_kept], dim=1), shape)


def _projection_kernels(centre: Tensor, noise_level: Tensor) -> Tensor:
    """(item, coil, coil, row, column) k-space kernels of the projection on the patches' signal subspace."""
    n_items, n_coils = centre.shape[:2]
    height, width = (min(most, (n + 1) // 2) for most, n in zip(KERNEL_SHAPE, centre.shape[2:], strict=True))
    patches = centre.unfold(2, height, 1).unfold(3, width, 1).permute(0, 1, 4, 5, 2, 3).flatten(4).flatten(1, 3)
    powers, vectors = torch.linalg.eigh(patches @ patches.mH)
    largest_of_noise, largest = noise_level[:, None] * float(np.sqrt(patches.shape[1:]).sum()), powers[:, -1:]
    is_signal = powers > largest_of_noise.square().clamp(SIGNAL_THRESHOLD**2 * largest, 0.01 * largest)
    projection = (vectors * is_signal[:, None]) @ vectors.mH
    projection = projection.view(n_items, n_coils, height, width, n_coils, height, width).flip(5, 6)
    kernels = centre.new_zeros(n_items, n_coils, n_coils, 2 * height - 1, 2 * width - 1)
    for row, column in np.ndindex(height, width):
        kernels[..., row : row + height, column : column + width].add_(projection[:, :, row, column])
    return kernels / (height * width)


def _evaluated(coefficients: Tensor, rows: Floats, columns: Floats) -> Tensor:
    """The Fourier series with these centred coefficients, on a grid."""
    down, across = (
        beside(np.exp(2j * np.pi * np.outer(positions, np.arange(n) - n // 2)), coefficients)
        for positions, n in zip((rows, columns), coefficients.shape[-2:], strict=True)
    )
    return (down @ coefficients).contiguous() @ across.T


def _leading_vector(operator: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    vector = _unit(start)
    for _ in range(POWER_STEPS):
        product = operator[:, :, 0] * vector[:, :1]
        for coil in range(1, vector.shape[1]):
            product.addcmul_(operator[:, :, coil], vector[:, coil : coil + 1])
        vector = _unit(product)
    return vector, _norm(product)


def _norm(vectors: Tensor) -> Tensor:
    return power_of(vectors).sqrt_()[:, None]


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (_norm(vectors) + TINY).reciprocal_().to(torch.complex64)


def _aligned(maps: Tensor, axis: int) -> Tensor:
    """With one phase for the vectors that are neighbours along this axis."""
    turns = (maps.conj() * maps.roll(1, axis)).sum(1, keepdim=True).angle().cumsum(axis)
    return maps * torch.polar(torch.ones_like(turns), turns)


def _enlarged(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    """Linear interpolation of (item, channel, row, column)."""
    if not maps.is_complex():
        return functional.interpolate(maps, shape, mode="bilinear", align_corners=True)
    return torch.complex(*(_enlarged(part.contiguous(), shape) for part in (maps.real, maps.imag)))
