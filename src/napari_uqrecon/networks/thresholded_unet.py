"""The block of Adaptive-CS-Net."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_uqrecon.networks.layers import ChannelDropout, Float32Head, as_pixels, convolution, in_whole_patches, stem


class ThresholdedUnet(nn.Module):
    """No normalisation, and a learned soft threshold on each skip connection and at the bottom."""

    def __init__(
        self, n_inputs: int, n_outputs: int, channels: int, pools: int, patch: int, dropout: float, is_last: bool
    ) -> None:
        super().__init__()
        widths = [channels * (level + 1) for level in range(pools + 1)]
        self.patch, self.stem = patch, stem(n_inputs, channels, patch)
        self.mix = convolution(channels, channels)
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.thresholds = nn.ParameterList(torch.full((width, 1, 1), 0.01) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.dropout = ChannelDropout(dropout)
        n_outputs *= patch**2
        self.head = Float32Head(channels, n_outputs) if is_last else nn.Conv2d(channels, n_outputs, 1)
        self.head.weight.data *= 0.05
        nn.init.zeros_(self.head.get_parameter("bias"))

    def forward(self, maps: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """The outputs, and the features that the next block is handed as its `memory`."""
        features = self.stem(in_whole_patches(maps, self.patch))
        levels = [self.mix(features if memory is None else features + memory)]
        for down in self.down:
            levels.append(self.dropout(down(levels[-1])))
        levels = [_Shrink.apply(level, limit.abs()) for level, limit in zip(levels, self.thresholds, strict=True)]
        features = levels.pop()
        for level, skip in reversed(list(enumerate(levels))):
            features = self.up[level](functional.interpolate(self.narrow[level](features), skip.shape[2:]).add_(skip))
        return as_pixels(self.head(features), self.patch, maps.shape[2:]), features


class _Shrink(torch.autograd.Function):
    """A soft threshold for each channel. torch's own takes one number, and cannot learn it."""

    @staticmethod
    def forward(context: Any, features: Tensor, thresholds: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        # Whole rows of thresholds, so that the kernels' inner loops are long.
        limits = thresholds.to(features.dtype).flatten().repeat(pixels.shape[2], 1)
        within = torch.minimum(pixels, limits).clamp_min_(-limits)
        shrunk = torch.sub(pixels, within, out=within).permute(0, 3, 1, 2)
        context.save_for_backward(shrunk)
        return shrunk

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        sign = context.saved_tensors[0].sign()
        outwards = gradient * sign
        return outwards * sign, -outwards.sum((0, 2, 3), dtype=torch.float32)[:, None, None]
