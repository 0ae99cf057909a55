"""Maps that show what the mask, the coils or motion can have done to an image."""

import math

import torch
from torch import Tensor
from torch.nn import functional

CELL = 4  # pixels
CENTRE_WIDTH = 0.06  # of k-space, over which each half fades in


def aliasing_exposure(magnitude: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    """(item, 2, row, column): the fine detail, and the share of tissue, that the coils cannot tell from a pixel.

    `magnitude` is (item, 1, row, column), `maps` (item, coil, row, column) and `mask` (item, 1 or row, column).
    """
    with torch.autocast(magnitude.device.type, enabled=False):
        width = magnitude.shape[3]
        detail = magnitude - functional.avg_pool2d(magnitude, (1, 9), 1, (0, 4), count_include_pad=False)
        sources = torch.cat([detail.square(), (magnitude - 0.3).clamp(0, 1)], dim=1)
        sources = functional.avg_pool2d(sources, CELL, ceil_mode=True).permute(0, 2, 3, 1)

        spread = torch.fft.ifft(mask.mean(dim=1)).abs().square()
        spread = sum(spread.roll(shift, 1) for shift in range(-CELL // 2, CELL // 2)) / spread[:, :1]
        columns = torch.arange(0, width, CELL, device=magnitude.device)
        distance = (columns[:, None] - columns) % width
        leakage = spread[:, distance] * (torch.minimum(distance, width - distance) > 2 * CELL)

        vectors = maps[..., ::CELL, ::CELL].permute(0, 2, 3, 1)
        overlap = vectors @ vectors.mH
        likeness = overlap.real.square() + overlap.imag.square()
        detail, tissue = ((likeness * leakage[:, None]) @ sources).unbind(3)
        exposure = torch.stack([8 * detail.sqrt(), tissue], dim=1)
        return functional.interpolate(exposure, magnitude.shape[2:], mode="bilinear")


def sampling_density(mask: Tensor, reach: int) -> Tensor:
    """The share of k-space that is sampled around each point of a (..., 1 or row, column) mask in FFT order."""
    for axis in (-1, -2) if mask.shape[-2] > 1 else (-1,):
        mask = torch.stack([mask.roll(shift, axis) * (reach - abs(shift)) for shift in range(1 - reach, reach)]).sum(0)
        mask = mask / reach**2
    return mask


def thinly_sampled_content(image: Tensor, mask: Tensor) -> Tensor:
    """(item, 2, row, column): what a complex image holds near the mask's gaps, and near its wide ones."""
    gaps = torch.cat([1 - mask, (sampling_density(mask, 3) == 0).float()], dim=1)
    axes = (-2, -1) if mask.shape[-2] > 1 else (-1,)
    return torch.fft.ifftn(torch.fft.fftn(image, dim=axes) * sampling_density(gaps, 6), dim=axes).abs()


def half_images(image: Tensor) -> Tensor:
    """(item, 2, row, column): the sum and difference of the images from the left and right halves of k-space.

    For a complex (item, 1, row, column) image that is nearly real they agree, unless the body moved between them.
    """
    frequencies = torch.fft.fftfreq(image.shape[3], device=image.device) / CENTRE_WIDTH
    halves = torch.stack([frequencies, -frequencies])[:, None].clamp(0, 1)
    right, left = torch.fft.ifft(torch.fft.fft(image) * halves).abs().split(1, dim=1)
    return torch.cat([right + left, 2 * (right - left)], dim=1)


def echo_displacement(coils: Tensor, mask: Tensor) -> Tensor:
    """(item, 1, row, column): how far the phase's slope moves each place's echo, with 1 at the sampled centre's edge.

    Signal whose echo leaves the centre is lost, and looks like a dark place. `coils` is (item, coil, row, column),
    and `mask` (item, 1 or row, column) in FFT order.
    """
    width = coils.shape[3]
    turns = (coils.roll(-1, 3) * coils.conj()).sum(1, keepdim=True)
    real, imaginary = (functional.avg_pool2d(part, 5, 1, 2) for part in (turns.real, turns.imag))
    half_width = mask[:, 0, : width // 2].cumprod(1).sum(1).clamp(min=1).view(-1, 1, 1, 1)
    return torch.atan2(imaginary, real + 1e-6).abs() * width / (2 * math.pi * half_width)
