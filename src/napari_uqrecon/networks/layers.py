"""Layers that the networks share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_dropout_source: ContextVar[torch.Generator | None] = ContextVar("dropout_source", default=None)


@contextmanager
def sampling_dropout(seed: int) -> Iterator[None]:
    """Keep dropout on in evaluation mode, in this thread, without touching any network."""
    token = _dropout_source.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _dropout_source.reset(token)


def convolution(n_inputs: int, n_outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(n_inputs, n_outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(layer.weight, a=0.5)
    return nn.Sequential(layer, nn.LeakyReLU(0.1, inplace=True))


def stem(n_inputs: int, n_outputs: int, patch: int) -> nn.Sequential:
    """From pixels to features for each `patch` x `patch` square of them. Sides must be multiples of that."""
    layer = nn.Conv2d(n_inputs, n_outputs, patch + 2, patch, padding=1)
    nn.init.kaiming_normal_(layer.weight, a=0.5)
    return nn.Sequential(layer, nn.LeakyReLU(0.1, inplace=True))


def activated(network: nn.Module, name: str) -> nn.Module:
    """A network of the layers above, with this activation in place of the leaky ReLU."""
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential) and name == "hardswish"]:
        for index in [index for index, layer in enumerate(layers) if isinstance(layer, nn.LeakyReLU)]:
            layers[index] = nn.Hardswish(inplace=True)
    return network


def in_whole_patches(maps: Tensor, patch: int) -> Tensor:
    n_rows, n_columns = (-side % patch for side in maps.shape[2:])
    return nn.functional.pad(maps, (0, n_columns, 0, n_rows)) if n_rows or n_columns else maps


def as_pixels(features: Tensor, patch: int, shape: Sequence[int]) -> Tensor:
    """Each square's channels spread over its pixels, as contiguous float32 maps of this (row, column) shape."""
    pixels = nn.functional.pixel_shuffle(features, patch) if patch > 1 else features
    return pixels[:, :, : shape[0], : shape[1]].contiguous().float()


def as_features(maps: Sequence[Tensor], change: Callable[[Tensor], Tensor] = lambda part: part) -> Tensor:
    """(item, channel, row, column) maps, joined in the type and layout that convolutions take.

    Each is changed and rounded by itself, and each row is transposed by itself, while it is in the cache.
    """
    kind, shape = maps[0].device.type, maps[0].shape[2:]
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else maps[0].dtype
    by_row = torch.cat([change(part).to(dtype).expand(-1, -1, *shape).transpose(1, 2) for part in maps], dim=2)
    return by_row.mT.contiguous().permute(0, 3, 1, 2)


class ChannelDropout(nn.Module):
    """Drops whole channels.

    A sample drawn under `sampling_dropout` drops the same ones for every item, so it does not
    depend on batch size, slice order or device.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, features: Tensor) -> Tensor:
        source = _dropout_source.get()
        if not self.rate or (source is None and not self.training):
            return features
        shape = (len(features) if source is None else 1, features.shape[1], *[1] * (features.ndim - 2))
        kept = torch.rand(shape, generator=source) >= self.rate
        return features * (kept / (1 - self.rate)).to(features)


class FastInstanceNorm(nn.Module):
    """InstanceNorm2d's arithmetic, through kernels that keep the channels-last layout."""

    def forward(self, features: Tensor) -> Tensor:
        if (
            features.device.type != "cpu"
        ):  # there, group_norm leaves the layout and the type, and MPS errs in batch_norm
            return standardised(features)
        if len(features) == 1 and features.requires_grad:  # its backward pass is several times faster
            return nn.functional.batch_norm(features, None, None, training=True)
        return nn.functional.group_norm(features, features.shape[1])


def standardised(features: Tensor) -> Tensor:
    """Each channel of each item, with float32 statistics."""
    variance, mean = torch.var_mean(features.float(), (2, 3), correction=0, keepdim=True)
    return ((features - mean) * (variance + 1e-5).rsqrt()).to(features.dtype)


class Float32Head(nn.Conv2d):
    """A last layer that stays in float32, so that its rounding cannot pass for uncertainty."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__(n_inputs, n_outputs, kernel_size=1)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            pixels = features.permute(0, 2, 3, 1).float()
            output = nn.functional.linear(pixels.flatten(0, 2), self.weight.flatten(1), self.bias)
            return output.unflatten(0, pixels.shape[:3]).permute(0, 3, 1, 2)
