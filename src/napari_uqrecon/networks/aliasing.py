"""Where aliasing can land, given the mask and how alike the coils see two places."""

import torch
from torch import Tensor
from torch.nn import functional

CELL = 4  # pixels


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
