"""A U-shaped network for error maps.

It has no normalisation layers: they would erase the noise level, the acceleration and every other
clue to the error's overall size.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.layers import Float32Head, as_features, as_pixels, convolution, in_whole_patches, stem
from napari_uqrecon.networks.reconstruction import Reconstruction

N_MAPS = 4
N_FACTS = 8
TYPICAL_LOG_ERROR = -4.0


class ErrorNetwork(nn.Module):
    def __init__(self, n_evidence: int, n_outputs: int, channels: int, pools: int, patch: int) -> None:
        super().__init__()
        widths = [channels * (level + 1) for level in range(pools + 1)]
        self.patch, self.stem = patch, stem(N_MAPS + n_evidence, channels, patch)
        self.facts = nn.Sequential(
            nn.Conv2d(N_FACTS, 4 * channels, 1), nn.LeakyReLU(0.1), nn.Conv2d(4 * channels, channels, 1)
        )
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        # Aliasing spreads along whole rows, so the coarsest level sees each row's mean and the image's.
        self.context = convolution(3 * widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.head = Float32Head(channels, n_outputs * patch**2)
        for layer in (*self.facts, *self.narrow):
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=0.5)
        self.head.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)

    def forward(self, measurement: Measurement, reconstruction: Reconstruction, spread: Tensor) -> Tensor:
        """Logarithms of squared errors. `spread` is a parameter variance."""
        before, after = measurement.image, reconstruction.image
        clues = reconstruction.evidence | reconstruction.features
        maps = [before, after, 3 * (after - before), 20 * spread.sqrt(), *clues.values()]
        # Compressed, so that a very bright spot cannot drive the exponential output far out.
        stacked = as_features(maps, _asinh)
        levels = [self.stem(in_whole_patches(stacked, self.patch)) + self.facts(measurement.facts[:, :, :: self.patch])]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        means = [features.mean(axes, keepdim=True).expand_as(features) for axes in ((3,), (2, 3))]
        context = torch.cat([features, *means], dim=1).contiguous(memory_format=torch.channels_last)
        features = features + self.context(context)
        for level, skip in reversed(list(enumerate(levels))):
            features = self.up[level](skip + interpolate(self.narrow[level](features), skip.shape[2:]))
        return as_pixels(self.head(features), self.patch, before.shape[2:]) + TYPICAL_LOG_ERROR


def _asinh(values: Tensor) -> Tensor:
    """torch's own is several times slower on the CPU. The inputs need no gradient."""
    return (values.square() + 1).sqrt_().add_(values.abs()).log_().copysign_(values)
