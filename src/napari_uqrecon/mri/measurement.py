"""What was measured of a batch of slices, as every backbone, method and stage takes it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_uqrecon.io.arrays import Array, Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri import compression
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.blas import single_threaded_blas
from napari_uqrecon.mri.compression import CoilLimits, VirtualCoils
from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.mri.noise import whitening
from napari_uqrecon.mri.zero_filled import ZeroFilled, zero_fill_lines

LEAST_LEVEL = 1e-3  # standard deviations; keeps logarithms finite
ABSENT = torch.zeros(())
# A spot's diameter in pixels, and how many samples from a measured one still count as reached.
DETAIL_FACTS = ((3, 0), (6, 0), (12, 0), (6, 1), (6, 2), (6, 4))
N_DETAIL_FACTS = len(DETAIL_FACTS)


@dataclass(frozen=True, eq=False)
class Measurement(Batched):
    """In fastMRI's normalised units unless stated. The `slice` axis holds an item amid its neighbours."""

    image: Tensor  # (item, 1, row, column) zero-filled, with mean 0 and deviation 1
    facts: Tensor = ABSENT  # (item, fact, row, 1) what is known of the scan without a reference
    sampled_detail: Tensor = ABSENT  # (item, fact, 1, 1) how much of a small spot's spectrum the mask reaches
    # These are (item, 1, 1, 1).
    mean: Tensor = ABSENT  # of the zero-filled image, in the file's units
    deviation: Tensor = ABSENT  # likewise; 0 for an empty slice
    gain: Tensor = ABSENT  # from the file's units to normalised ones
    noise: Tensor = ABSENT  # root mean square over all coils
    spike: Tensor = ABSENT  # root mean square that spikes in k-space add to the image
    partial_share: Tensor = ABSENT  # of k-space, that partial Fourier left out
    mask: Tensor = ABSENT  # (item, 1, 1 or row, column) true where measured
    kspace: Tensor = ABSENT  # (item, slice, coil, row, measured column) in the file's units
    # What `with_coil_maps` adds. Coils are virtual ones.
    coil_images: Tensor = ABSENT  # (item, slice, coil, row, column) zero-filled
    maps: Tensor = ABSENT  # (item, slice, set, coil, row, column)
    eigenvalues: Tensor = ABSENT  # (item, slice, set, row, column) near 1 where the set holds signal
    known: Tensor = ABSENT  # (item, 1, 1, 1 or row, column) the mask with the zero padding, in FFT order
    compression: Tensor = ABSENT  # (item, slice, coil, row, real coil)
    restoring: Tensor = ABSENT  # (item, slice, coil, row, coil) undoes the whitening, for the root-sum-of-squares
    white_noise: Tensor = ABSENT  # (item, 1, 1, 1) the noise after the whitening
    dropped_power: Tensor = ABSENT  # (item, slice, row, 1) mean power in a pixel that compression left out
    # These hold for the whole batch. Training's examples, whose masks differ, have no sampling.
    sampling: Sampling | None = None
    n_coils: int = 1  # real ones

    @classmethod
    def of(cls, kspaces: Sequence[Complexes], sampling: Sampling, image_shape: tuple[int, int]) -> Self:
        """One item, from the (coil, row, column) k-space of neighbouring slices. No unsampled value gets into it."""
        if sampling.is_transposed:
            kspaces, image_shape = (
                [np.ascontiguousarray(kspace.swapaxes(1, 2)) for kspace in kspaces],
                image_shape[::-1],
            )
        lines = [sampling.take_lines(kspace) for kspace in kspaces]
        zero_filled = zero_fill_lines(lines[len(lines) // 2], sampling, image_shape)
        mean = float(zero_filled.image.mean(dtype=np.float64))
        # A flat image, such as one spike gives, must not pass for an empty slice with no error.
        deviation = max(float(zero_filled.image.std(ddof=1, dtype=np.float64)), LEAST_LEVEL * mean)
        unit = deviation or 1.0
        levels = {"mean": mean, "deviation": deviation, "gain": 1 / unit, "partial_share": sampling.partial_share}
        levels |= {"noise": zero_filled.noise_level / unit, "spike": zero_filled.spike_level / unit}
        tensors: dict[str, Any] = {name: torch.tensor(level).view(1, 1, 1, 1) for name, level in levels.items()}
        return cls(
            image=_item((zero_filled.image[None] - np.float32(mean)) / np.float32(unit)),
            facts=_item(_facts(zero_filled, sampling, len(lines[0]), mean, unit)[..., None]),
            sampled_detail=_item(_sampled_detail(sampling)[:, None, None].copy()),
            **tensors,
            mask=_item(np.atleast_2d(sampling.measured)[None].copy()),
            kspace=_item(lines[0][None] if len(lines) == 1 else np.stack(lines)),
            sampling=sampling,
            n_coils=len(lines[0]),
        )

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.image.shape[2], self.image.shape[3]

    @property
    def zero_filled(self) -> Floats:
        """(item, row, column) in the file's units."""
        return self.in_file_units(self.image).clamp_(min=0)[:, 0].numpy()

    def as_stored(self, images: Array) -> Array:
        """Its (..., row, column) are transposed where the scan's phase encoding runs along the stored rows."""
        return images.swapaxes(-2, -1) if self.sampling and self.sampling.is_transposed else images

    def normalised(self, image: Floats) -> Tensor:
        """(row, column) in the file's units, as (item, 1, row, column)."""
        return (torch.from_numpy(image) - self.mean) * self.gain

    def in_file_units(self, images: Tensor) -> Tensor:
        return images * self.deviation + self.mean

    @property
    def encoding(self) -> Encoding:
        """The forward and adjoint operators and the solver, under the coil maps."""
        return Encoding(self.maps, self.known)

    @property
    def rows_are_independent(self) -> bool:
        """False where a 2-D mask or whole k-space ties the rows together."""
        return not self.kspace.ndim and (not self.maps.ndim or self.encoding.rows_are_independent)

    def gridded(self) -> Tensor:
        """(item, slice, coil, row, column) k-space, zero where it was not measured."""
        grid = self.kspace.new_zeros(*self.kspace.shape[:-1], self.mask.shape[-1])
        return grid.masked_scatter_(self.mask.any(dim=2)[:, :, None, None], self.kspace * self.gain[..., None])

    def without_kspace(self) -> Self:
        """It is large, and a backbone that does not read it need not store or move it."""
        return dataclasses.replace(self, kspace=ABSENT)

    def without_coils(self) -> Self:
        """All that the networks which judge a reconstruction read."""
        names = ("mask", "kspace", "coil_images", "known", "dropped_power", *VirtualCoils._fields)
        absent: dict[str, Any] = dict.fromkeys(names, ABSENT)
        return dataclasses.replace(self, **absent)

    def with_coil_maps(self, limits: CoilLimits, whitens: bool) -> Self:
        """For one item."""
        assert self.sampling is not None
        sampling, hybrids, white, noise = self.sampling, self._hybrids(), None, self.noise.item()
        with single_threaded_blas:
            if whitens and self.n_coils > 1:
                lines = (self.kspace[0, len(hybrids) // 2] * self.gain[0]).numpy()
                white, noise = whitening(lines, sampling.measured_columns / sampling.mask.shape[-1] - 0.5)
            found = [compression.fit_coils(one, white, sampling, noise, limits) for one in hybrids]
        n_sets = max(len(one.maps) for one in found)
        if any(len(one.maps) < n_sets for one in found):  # neighbours are stacked
            return self.with_coil_maps(limits._replace(least_wrapped=0.0), whitens)
        coils = {name: _item(np.stack(part)) for name, *part in zip(found[0]._fields, *found, strict=True)}
        known = _item(np.atleast_2d(np.fft.ifftshift(sampling.known)).astype(np.float32)[None, None])
        return self._through(hybrids, **coils, known=known, white_noise=torch.full_like(self.noise, noise))

    def replace(self, kspaces: Sequence[Complexes]) -> Self:
        """Other k-space of the same slices, such as one with a lesion added, under the same mask and coil maps."""
        assert self.sampling is not None
        new = self.of(kspaces, self.sampling, self.as_stored(self.image).shape[2:])  # type: ignore[arg-type]
        if self.maps.ndim:
            kept = {name: getattr(self, name) for name in (*VirtualCoils._fields, "known")}
            white_noise = self.white_noise * new.noise / self.noise.clamp(min=1e-20)
            new = new._through(new._hybrids(), **kept, white_noise=white_noise)
        return new if self.kspace.ndim else new.without_kspace()

    def _hybrids(self) -> list[Complexes]:
        """With a column mask, rows are independent, so the readout is cropped as soon as it is transformed."""
        n_rows = self.kspace.shape[3] if self.mask.shape[2] > 1 else self.image.shape[2]
        return [compression.along_readout(lines, n_rows) for lines in self.kspace[0].numpy() * self.gain.numpy()]

    def _through(self, hybrids: list[Complexes], **coils: Any) -> Self:
        assert self.sampling is not None
        with single_threaded_blas:
            slices = zip(hybrids, coils["compression"][0].numpy(), coils["restoring"][0].numpy(), strict=True)
            found = [compression.virtual_images(*one, self.sampling) for one in slices]
        images, dropped = (_item(np.stack(part)) for part in zip(*found, strict=True))
        return dataclasses.replace(self, coil_images=images, dropped_power=dropped[..., None], **coils)


def _item(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array)[None]


@lru_cache(maxsize=4)
def _sampled_detail(sampling: Sampling) -> Floats:
    measured = np.atleast_2d(sampling.measured)
    y, x = ((np.arange(n) - n // 2) / n for n in measured.shape)
    inside, distance = np.atleast_2d(sampling.known) == measured, ndimage.distance_transform_edt(~measured)
    # A disc's spectrum is nearly that of a Gaussian of a quarter of its diameter.
    spectra = (np.exp(-((np.pi * d / 2) ** 2) * (y[:, None] ** 2 + x**2)) * inside for d, _ in DETAIL_FACTS)
    shares = [np.average(distance <= reach, weights=s) for s, (_, reach) in zip(spectra, DETAIL_FACTS, strict=True)]
    return 4 * (np.array(shares, np.float32) - 0.6)


def _facts(zero_filled: ZeroFilled, sampling: Sampling, n_coils: int, mean: float, unit: float) -> Floats:
    """(fact, row)."""
    missing = zero_filled.missing_level / unit
    facts = [
        np.log(zero_filled.noise_level / unit + LEAST_LEVEL) / 2 + 1,
        np.log(missing + LEAST_LEVEL) + 1,
        np.log(np.sqrt(np.mean(missing**2)) + LEAST_LEVEL) + 1,
        np.log(sampling.effective_acceleration / 4) * 2,
        np.log(min(sampling.centre_lines / sampling.mask.shape[-1], 0.3) / 0.08),
        np.log(min(n_coils, 16)) - 1.4,
        float(sampling.is_2d),
        min(mean / unit, 4.0) - 1,
    ]
    return np.stack(np.broadcast_arrays(*facts)).astype(np.float32)
