"""The multi-coil encoding of a stack of slices, and data consistency under it. Always in float32."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

TINY = 1e-9


@dataclass(frozen=True)
class Encoding:
    """Images are (item, slice, set, row, column), and coil images (item, slice, coil, row, column)."""

    maps: Tensor  # (item, slice, set, coil, row, column)
    conjugate_maps: Tensor
    mask: Tensor  # (item, 1, 1, 1 or row, column), in FFT order

    @classmethod
    def of(cls, maps: Tensor, mask: Tensor) -> Self:
        return cls(maps, maps.conj_physical(), mask)

    @property
    def rows_are_independent(self) -> bool:
        return self.mask.shape[3] == 1

    def expand(self, images: Tensor) -> Tensor:
        coils = self.maps[:, :, 0] * images[:, :, :1]
        for index in range(1, images.shape[2]):
            coils.addcmul_(self.maps[:, :, index], images[:, :, index : index + 1])
        return coils

    def combine(self, coils: Tensor) -> Tensor:
        images = self.conjugate_maps[:, :, :, 0] * coils[:, :, :1]
        for index in range(1, coils.shape[2]):
            images.addcmul_(self.conjugate_maps[:, :, :, index], coils[:, :, index : index + 1])
        return images

    def zero_filled(self, coils: Tensor) -> Tensor:
        """What the mask leaves of coil images. It is a circular convolution, so no shifts are needed."""
        axes = (-1,) if self.rows_are_independent else (-2, -1)
        scaled_mask = self.mask / math.prod(coils.shape[axis] for axis in axes)
        return torch.fft.ifftn(torch.fft.fftn(coils, dim=axes).mul_(scaled_mask), dim=axes, norm="forward")

    def normal(self, images: Tensor) -> Tensor:
        return _Normal.apply(images, self)

    def solve(self, start: Tensor, gradient: Tensor, weights: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Preconditioned conjugate gradients on |A x - y|^2 + weights |x - start|^2.

        `gradient` is A^H (y - A start). Returns x, and the same gradient at x.
        """
        # Independent rows each get their own step sizes, and so converge sooner.
        axes = (2, 4) if self.rows_are_independent else (2, 3, 4)
        scaling = 1 / (weights + self.mask.mean((3, 4), keepdim=True))

        def dot(a: Tensor, b: Tensor) -> Tensor:
            return (torch.view_as_real(a) * torch.view_as_real(b)).flatten(-2).sum(axes, keepdim=True)

        images, residual = start, gradient
        direction, previous = torch.zeros_like(start), None
        for _ in range(steps):
            scaled = residual * scaling
            size = dot(residual, scaled)
            direction = scaled if previous is None else torch.addcmul(scaled, size / previous, direction)
            through_data = self.normal(direction)
            through_all = torch.addcmul(through_data, weights, direction)
            step = size / (dot(direction, through_all) + TINY)
            images = torch.addcmul(images, step, direction)
            gradient = torch.addcmul(gradient, -step, through_data)
            residual = torch.addcmul(residual, -step, through_all)
            previous = size + TINY
        return images, gradient


class _Normal(torch.autograd.Function):
    """A^H A is its own adjoint, so training need keep none of its coil-sized intermediates."""

    @staticmethod
    def forward(context: Any, images: Tensor, encoding: Encoding) -> Tensor:
        context.encoding = encoding
        return encoding.combine(encoding.zero_filled(encoding.expand(images)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.encoding.normal(gradient), None
