"""The multi-coil encoding of a stack of slices, and data consistency under it. Always in float32."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

TINY = 1e-9


@dataclass(frozen=True)
class Encoding:
    """Images are (item, slice, set, row, column), and coil images (item, slice, coil, row, column)."""

    maps: Tensor  # (item, slice, set, coil, row, column)
    mask: Tensor  # (item, 1, 1, 1 or row, column), in FFT order

    @cached_property
    def _conjugate_maps(self) -> Tensor:
        return self.maps.conj_physical()

    @property
    def rows_are_independent(self) -> bool:
        return self.mask.shape[3] == 1

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that the mask undersamples."""
        return (-1,) if self.rows_are_independent else (-2, -1)

    @cached_property
    def _filter(self) -> Tensor:
        return (self.mask / math.prod(self.mask.shape[axis] for axis in self.axes)).to(self.maps.dtype)

    def expand(self, images: Tensor) -> Tensor:
        coils = self.maps[:, :, 0] * images[:, :, :1]
        for index in range(1, images.shape[2]):
            coils.addcmul_(self.maps[:, :, index], images[:, :, index : index + 1])
        return coils

    def combine(self, coils: Tensor) -> Tensor:
        images = self._conjugate_maps[:, :, :, 0] * coils[:, :, :1]
        for index in range(1, coils.shape[2]):
            images.addcmul_(self._conjugate_maps[:, :, :, index], coils[:, :, index : index + 1])
        return images

    def zero_filled(self, coils: Tensor) -> Tensor:
        """What the mask leaves of coil images. It is a circular convolution, so no shifts are needed."""
        return torch.fft.ifftn(torch.fft.fftn(coils, dim=self.axes).mul_(self._filter), dim=self.axes, norm="forward")

    def forward(self, images: Tensor) -> Tensor:
        """A: the zero-filled coil images that these images would give."""
        return self.zero_filled(self.expand(images))

    def adjoint(self, coils: Tensor) -> Tensor:
        return self.combine(self.zero_filled(coils))

    def normal(self, images: Tensor) -> Tensor:
        return _as_complex(_Normal.apply(_as_real(images), self))

    def solve(self, start: Tensor, gradient: Tensor, weights: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Preconditioned conjugate gradients on |A x - y|^2 + weights |x - start|^2.

        `weights` has a last axis for the real and imaginary parts. `gradient` is A^H (y - A start).
        Returns x, and the same gradient at x.
        """
        # Independent rows each get their own step sizes, and so converge sooner.
        axes = (2, 4) if self.rows_are_independent else (2, 3, 4)
        # All is held as real numbers, since torch copies a real factor before it multiplies a complex one.
        weights = weights.flatten(-2)
        scaling = 1 / (weights + self.mask.mean((3, 4), keepdim=True))
        images, gradient = _as_real(start), _as_real(gradient)
        residual, direction, previous = gradient, gradient, None
        for _ in range(steps):
            scaled = residual * scaling
            size = (residual * scaled).sum(axes, keepdim=True)
            direction = scaled if previous is None else torch.addcmul(scaled, size / previous, direction)
            through_data = _Normal.apply(direction, self)
            through_all = torch.addcmul(through_data, weights, direction)
            step = size / ((direction * through_all).sum(axes, keepdim=True) + TINY)
            images = torch.addcmul(images, step, direction)
            gradient = torch.addcmul(gradient, step, through_data, value=-1)
            residual = torch.addcmul(residual, step, through_all, value=-1)
            previous = size + TINY
        return _as_complex(images), _as_complex(gradient)


class _Normal(torch.autograd.Function):
    """A^H A, on images held as real numbers. It is its own adjoint, so training keeps no coil-sized values."""

    @staticmethod
    def forward(context: Any, images: Tensor, encoding: Encoding) -> Tensor:
        context.encoding = encoding
        return _as_real(encoding.combine(encoding.forward(_as_complex(images))))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Normal.apply(gradient, context.encoding), None


def _as_real(images: Tensor) -> Tensor:
    """Each row's real and imaginary parts in turn."""
    return torch.view_as_real(images).flatten(-2)


def _as_complex(images: Tensor) -> Tensor:
    return torch.view_as_complex(images.contiguous().unflatten(-1, (-1, 2)))
