"""What the networks see of a slice, in normalised units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_data import CoilData
from napari_uqrecon.mri.zero_filled import ZeroFilled

LEAST_LEVEL = 1e-3  # standard deviations; keeps logarithms finite


@dataclass(frozen=True)
class Inputs:
    """Every tensor has items on its first axis and rows on its last but one."""

    image: Tensor  # (item, 1, row, column) zero-filled, with mean 0 and deviation 1
    context: Tensor | None = None  # (item, fact, row, 1) what is known without a reference
    raw: tuple[Tensor, ...] = ()  # the k-space and operators that an unrolled backbone needs

    def through(self, network: Callable[..., Tensor]) -> Tensor:
        return network(self.image, *self.raw)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        context = None if self.context is None else change(self.context)
        return type(self)(change(self.image), context, tuple(map(change, self.raw)))

    @property
    def rows_are_independent(self) -> bool:
        """False where a 2-D mask or whole k-space ties the rows together. The mask is the second raw input."""
        return not self.raw or self.raw[1].shape[-2] == 1

    @property
    def signal(self) -> Tensor:
        """The measurement that the backbone works from."""
        return self.raw[0] if self.raw else self.image

    def with_signal(self, signal: Tensor) -> Self:
        return replace(self, raw=(signal, *self.raw[1:])) if self.raw else replace(self, image=signal)

    @classmethod
    def join(cls, items: Sequence[Self]) -> Self:
        if len(items) == 1:
            return items[0]
        contexts = [item.context for item in items if item.context is not None]
        raw = tuple(torch.cat(parts) for parts in zip(*(item.raw for item in items), strict=True))
        return cls(torch.cat([item.image for item in items]), torch.cat(contexts) if contexts else None, raw)


@dataclass(frozen=True)
class Normalisation:
    """fastMRI's, without the constant that it adds to the deviation, so that any scale works."""

    mean: float
    deviation: float  # 0 for an empty slice

    @classmethod
    def of(cls, image: Floats) -> Self:
        mean = float(image.mean(dtype=np.float64))
        # A flat image, such as one spike gives, must not pass for an empty slice with no error.
        return cls(mean, max(float(image.std(ddof=1, dtype=np.float64)), LEAST_LEVEL * mean))

    @property
    def divisor(self) -> float:
        return self.deviation or 1.0

    def apply(self, image: Floats) -> Tensor:
        """(row, column) in, (1, 1, row, column) out."""
        return torch.from_numpy((image - np.float32(self.mean)) / np.float32(self.divisor))[None, None]


def image_inputs(zero_filled: ZeroFilled, normalisation: Normalisation) -> Inputs:
    sampling, divisor = zero_filled.sampling, normalisation.divisor
    missing = zero_filled.missing_level / divisor
    facts = [
        np.log(zero_filled.noise_level / divisor + LEAST_LEVEL) / 2 + 1,
        np.log(missing + LEAST_LEVEL) + 1,
        np.log(np.sqrt(np.mean(missing**2)) + LEAST_LEVEL) + 1,
        np.log(sampling.effective_acceleration / 4) * 2,
        np.log(min(sampling.centre_lines / sampling.mask.shape[-1], 0.3) / 0.08),
        np.log(min(zero_filled.n_coils, 16)) - 1.4,
        float(sampling.is_2d),
        min(normalisation.mean / divisor, 4.0) - 1,
    ]
    context = np.stack(np.broadcast_arrays(*facts)).astype(np.float32)
    return Inputs(normalisation.apply(zero_filled.image), torch.from_numpy(context)[None, :, :, None])


def coil_inputs(stack: Sequence[CoilData], zero_filled: ZeroFilled, units: Normalisation) -> tuple[Tensor, ...]:
    """The `raw` inputs of an unrolled backbone, for a stack of neighbouring slices."""
    middle = stack[len(stack) // 2]
    levels = (units.mean / units.divisor, zero_filled.noise_level / units.divisor, middle.dropped_power)
    mask = np.fft.ifftshift(zero_filled.sampling.known).astype(np.float32)
    arrays = [
        np.stack([data.coil_images for data in stack]),  # (slice, coil, row, column)
        np.atleast_2d(mask)[None, None],  # (1, 1, 1 or row, column)
        np.stack([data.maps.sensitivities for data in stack]),  # (slice, set, coil, row, column)
        np.stack([data.maps.eigenvalues for data in stack]),  # (slice, set, row, column)
        np.stack(np.broadcast_arrays(*levels))[..., None].astype(np.float32),  # (level, row, 1)
    ]
    return tuple(torch.from_numpy(array)[None] for array in arrays)


def kspace_inputs(kspace: Complexes, sampling: Sampling, units: Normalisation) -> tuple[Tensor, ...]:
    """The `raw` inputs of a VarNet: masked (coil, row, column) k-space, its (row, column) mask, and the mean."""
    if sampling.is_2d:
        raise UqreconError("a VarNet takes column masks only, and this one is 2-D")
    masked = np.where(sampling.measured, kspace, 0) / np.float32(units.divisor)
    mask = np.broadcast_to(sampling.measured, kspace.shape[1:]).copy()
    mean = torch.full((1, 1, 1, 1), units.mean / units.divisor)
    return torch.from_numpy(masked)[None], torch.from_numpy(mask)[None], mean
