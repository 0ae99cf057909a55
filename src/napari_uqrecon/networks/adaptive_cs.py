"""An unrolled network after Adaptive-CS-Net (Pezzotti et al. 2020).

Each block corrects a stack of slices, seeing the soft data consistency, phase and background maps.
With `solver_steps`, it also says how far each pixel may be trusted, and conjugate gradients then
bring the image back to the data under that weighting.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.networks.aliasing import aliasing_exposure
from napari_uqrecon.networks.layers import ChannelDropout, Float32Head, convolution

N_STATE_MAPS = 11  # for each slice
N_FINAL_MAPS = 8
N_PASSED_FEATURES = 8
SECOND_SET_RANGE = (0.5, 0.9)  # eigenvalues over which the second set of maps fades in


class ThresholdedUnet(nn.Module):
    """No normalisation, and a learned soft threshold on each skip connection and at the bottom."""

    def __init__(self, n_inputs: int, n_outputs: int, channels: int, pools: int, dropout: float) -> None:
        super().__init__()
        widths = [channels * (level + 1) for level in range(pools + 1)]
        self.stem = convolution(n_inputs, channels)
        self.mix = convolution(channels, channels)
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.thresholds = nn.ParameterList(torch.full((width, 1, 1), 0.01) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.dropout = ChannelDropout(dropout)
        self.head = Float32Head(channels, n_outputs)
        self.head.weight.data *= 0.05
        nn.init.zeros_(self.head.get_parameter("bias"))

    def forward(self, maps: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """The outputs, and the features that the next block is handed as its `memory`."""
        features = self.stem(maps)
        levels = [self.mix(features if memory is None else features + memory)]
        for down in self.down:
            levels.append(self.dropout(down(levels[-1])))
        levels = [_shrunk(level, threshold) for level, threshold in zip(levels, self.thresholds, strict=True)]
        features = levels.pop()
        for level, skip in reversed(list(enumerate(levels))):
            features = self.up[level](skip + functional.interpolate(self.narrow[level](features), skip.shape[2:]))
        return self.head(features), features


class AdaptiveCsNet(nn.Module):
    def __init__(
        self,
        n_outputs: int,
        *,
        blocks: int,
        channels: int,
        pools: int,
        slices: int,
        solver_steps: int,
        shared: bool,
        dropout: float,
        reconstructs: bool,
    ) -> None:
        super().__init__()
        self.solver_steps, self.reconstructs = solver_steps, reconstructs
        self.blocks = nn.ModuleList(
            ThresholdedUnet(slices * N_STATE_MAPS + 2, slices * 5, channels, pools, dropout)
            for _ in range(1 if shared else blocks)
        )
        self.log_weights = nn.Parameter(torch.full((blocks,), -3.0))
        self.final = ThresholdedUnet(N_FINAL_MAPS, n_outputs, channels, min(pools, 1), dropout)
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        image: Tensor,
        coil_images: Tensor,
        mask: Tensor,
        maps: Tensor,
        eigenvalues: Tensor,
        levels: Tensor,
    ) -> Tensor:
        """The outputs and then the evidence, cropped as `image` is. `coil_inputs` describes the arguments."""
        encoding = Encoding.of(maps, mask)
        mean, noise, dropped_power = levels.split(1, dim=1)
        log_noise = (noise + 1e-3).log() / 2 + 1
        low, high = SECOND_SET_RANGE
        presence = torch.cat([torch.ones_like(eigenvalues[:, :, :1]), (eigenvalues[:, :, 1:] - low) / (high - low)], 2)
        presence = presence.clamp(0, 1)
        measured = encoding.combine(coil_images)
        images = measured * presence
        gradient = measured - encoding.normal(images)
        low_pass = functional.avg_pool2d(measured[:, :, 0].abs(), 7, 1, 3, count_include_pad=False) + 0.1
        step, memory = torch.zeros_like(images), None

        for index, log_weight in enumerate(self.log_weights):
            state = _state_maps(images, gradient, step, low_pass, eigenvalues)
            progress = torch.full_like(log_noise, 2 * index / len(self.log_weights) - 1)
            output, memory = _on_grid(self.blocks[index % len(self.blocks)], [*state, log_noise, progress], memory)
            real, imaginary, gain, *trust = output.unflatten(1, (5, -1)).unbind(1)
            first = images[:, :, 0] + torch.complex(real, imaginary)
            start = torch.stack([first, images[:, :, -1] * (1 + gain.tanh())][: maps.shape[2]], dim=2)
            log_weights = log_weight + 6 * torch.stack(trust[: maps.shape[2]], dim=2).tanh()
            gradient = measured - encoding.normal(start)
            if self.solver_steps:
                weights = log_weights.exp() + 0.3 * (1 / (presence + 1e-3) - 1 / (1 + 1e-3))
                images, gradient = encoding.solve(start, gradient, weights, self.solver_steps)
            else:
                images = start + gradient * presence * (log_weights + 3).sigmoid() * 2
            step = images - start

        # The measured lines go back in as they are, with whatever the maps could not explain.
        middle = images.shape[1] // 2
        coils = encoding.expand(images)
        unexplained = coil_images - encoding.zero_filled(coils)
        magnitude = (_power((coils + unexplained)[:, middle]) + dropped_power + 1e-6).sqrt()
        misfit = (_power(unexplained[:, middle].detach()) + 1e-6).sqrt()
        first, second = images[:, middle, :1], _second(images)[:, middle, None]
        second_value = _second(eigenvalues)[:, middle, None]
        noisy = (magnitude.square() + noise.square()).sqrt() - magnitude
        final_maps = [
            magnitude,
            first.real,
            first.imag,
            second.abs(),
            5 * misfit,
            5 * noisy,
            second_value,
            log_noise,
        ]
        output, memory = _on_grid(self.final, final_maps, memory)
        if self.reconstructs:
            output = torch.cat([output[:, :1] + magnitude - mean, output[:, 1:]], dim=1)
        if not self.training:
            evidence = [
                10 * misfit,
                10 * step[:, middle, :1].abs(),
                5 * first.imag,
                3 * second.abs(),
                eigenvalues[:, middle, :1],
                second_value,
                log_weights[:, middle, :1] / 2 + 1,
                aliasing_exposure(magnitude, maps[:, middle, 0], mask[:, 0, 0]),
                memory[:, :N_PASSED_FEATURES].float(),
            ]
            output = torch.cat([output, *evidence], dim=1)
        top, left = ((full - kept) // 2 for full, kept in zip(output.shape[2:], image.shape[2:], strict=True))
        return output[..., top : top + image.shape[2], left : left + image.shape[3]]


def _state_maps(images: Tensor, gradient: Tensor, step: Tensor, low_pass: Tensor, eigenvalues: Tensor) -> list[Tensor]:
    """Each is (item, slice, row, column). The coil maps have taken out the low-pass phase already."""
    first, consistency, moved = images[:, :, 0], 10 * gradient[:, :, 0], 5 * step[:, :, 0]
    return [
        first.real,
        2 * first.imag,  # phase behaviour
        first.real / low_pass - 1,  # background
        consistency.real,
        consistency.imag,
        moved.real,
        moved.imag,
        _second(images).abs(),
        low_pass - 1,
        eigenvalues[:, :, 0],
        _second(eigenvalues),
    ]


def _on_grid(block: nn.Module, maps: list[Tensor], memory: Tensor | None) -> tuple[Tensor, Tensor]:
    n_rows, width = maps[0].shape[2:]
    stacked = torch.cat([part.expand(-1, -1, n_rows, width) for part in maps], dim=1)
    output, memory = block(stacked.contiguous(memory_format=torch.channels_last), memory)
    return output.contiguous(), memory


def _second(sets: Tensor) -> Tensor:
    return sets[:, :, 1] if sets.shape[2] > 1 else torch.zeros_like(sets[:, :, 0])


def _power(coils: Tensor) -> Tensor:
    return (coils.real.square() + coils.imag.square()).sum(dim=1, keepdim=True)


def _shrunk(features: Tensor, threshold: Tensor) -> Tensor:
    threshold = threshold.abs().to(features.dtype)
    if threshold.requires_grad:  # the same, with a cheaper backward pass
        return torch.relu(features - threshold) - torch.relu(-threshold - features)
    pixels = features.permute(0, 2, 3, 1)
    # Whole rows of thresholds, so that the kernels' inner loops are long.
    limits = threshold.flatten().repeat(pixels.shape[2], 1)
    return (pixels - pixels.clamp(-limits, limits)).permute(0, 3, 1, 2)
