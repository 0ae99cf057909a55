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

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.side_by_side import side_by_side
from napari_uqrecon.mri import compression
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.compression import CoilLimits, VirtualCoils
from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.mri.levels import levels_of
from napari_uqrecon.mri.lines import along_readout, beside
from napari_uqrecon.mri.noise import whitening

LEAST_LEVEL = 1e-3  # standard deviations; keeps logarithms finite
ABSENT = torch.zeros(())
CPU = torch.device("cpu")
Neighbours = Sequence[Complexes]  # the (coil, row, column) k-space of a slice amid those that are read with it
# A spot's diameter in pixels, and how many samples from a measured one still count as reached.
DETAIL_FACTS = ((3, 0), (6, 0), (12, 0), (6, 1), (6, 2), (6, 4))
N_DETAIL_FACTS = len(DETAIL_FACTS)


@dataclass(frozen=True, eq=False)
class Measurement(Batched):
    """In fastMRI's normalised units unless stated. The `slice` axis holds an item amid its neighbours."""

    image: Tensor  # (item, 1, row, column) zero-filled, with mean 0 and deviation 1
    facts: Tensor = ABSENT  # (item, fact, row, 1) what is known of the scan without a reference
    sampled_detail: Tensor = ABSENT  # (item, fact, 1, 1) how much of a small spot's spectrum the mask reaches
    steepness: Tensor = ABSENT  # (item, cell, 1, 1) of the phase, beside what the sampled centre holds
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
    def of(
        cls, items: Sequence[Neighbours], sampling: Sampling, image_shape: tuple[int, int], device: torch.device = CPU
    ) -> Self:
        """No unsampled value gets into it. The measured lines go to the device at once, and the rest is done there."""
        if sampling.is_transposed:
            items, image_shape = [[kspace.swapaxes(1, 2) for kspace in item] for item in items], image_shape[::-1]
        n_items, shape = len(items), (*items[0][0].shape[:2], len(sampling.measured_columns))
        lines = np.empty((n_items, len(items[0]), *shape), np.complex64)
        side_by_side(lambda at: np.stack([*map(sampling.take_lines, items[at])], out=lines[at]), range(n_items))
        kspace = torch.from_numpy(lines).to(device)
        levels = levels_of(kspace[:, kspace.shape[1] // 2], sampling, image_shape)
        mean = levels.image.mean((1, 2, 3), keepdim=True)
        # A flat image, such as one spike gives, must not pass for an empty slice with no error.
        deviation = torch.maximum(levels.image.std((1, 2, 3), keepdim=True), LEAST_LEVEL * mean)
        unit = torch.where(deviation > 0, deviation, 1)
        return cls(
            image=(levels.image - mean) / unit,
            facts=_facts(levels.noise / unit, levels.missing / unit, mean / unit, sampling, kspace.shape[2]),
            sampled_detail=beside(_sampled_detail(sampling), kspace).view(1, -1, 1, 1).expand(n_items, -1, -1, -1),
            steepness=levels.steepness.reshape(n_items, -1, 1, 1),
            mean=mean * levels.peak,
            deviation=deviation * levels.peak,
            gain=1 / torch.where(deviation > 0, deviation * levels.peak, 1),
            noise=levels.noise / unit,
            spike=levels.spike / unit,
            partial_share=torch.full_like(mean, sampling.partial_share),
            mask=beside(np.atleast_2d(sampling.measured), kspace).expand(n_items, 1, -1, -1),
            kspace=kspace,
            sampling=sampling,
            n_coils=kspace.shape[2],
        )

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.image.shape[2], self.image.shape[3]

    @property
    def zero_filled(self) -> Tensor:
        """In the file's units."""
        return self.in_file_units(self.image).clamp_(min=0)

    def as_stored[Array: Any](self, images: Array) -> Array:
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
        assert self.sampling is not None
        (n_items, n_slices), hybrids, noise = self.kspace.shape[:2], self._hybrids(), self.noise.flatten()
        white = beside(np.eye(self.n_coils, dtype=np.complex64), hybrids).expand(n_items, -1, -1)
        if whitens and self.n_coils > 1:
            white, noise = whitening(
                self.kspace[:, n_slices // 2] * self.gain.to(torch.complex64), self.sampling.frequencies
            )
        white, of_slices = (part.repeat_interleave(n_slices, dim=0) for part in (white, noise))
        found = compression.fit_coils(hybrids, white, of_slices, self.sampling, limits, n_slices)
        coils = {name: part.unflatten(0, (n_items, n_slices)) for name, part in found._asdict().items()}
        known = beside(np.atleast_2d(np.fft.ifftshift(self.sampling.known)) * 1.0, hybrids)
        known = known.expand(n_items, 1, 1, -1, -1)
        return self._through(hybrids, **coils, known=known, white_noise=noise.view(-1, 1, 1, 1))

    def replace(self, kspaces: Neighbours) -> Self:
        """Other k-space of one item's slices, such as one with a lesion added, under the same mask and coil maps."""
        assert self.sampling is not None
        n_rows, n_columns = self.as_stored(self.image).shape[2:]
        new = self.of([kspaces], self.sampling, (n_rows, n_columns), self.image.device)
        if self.maps.ndim:
            kept = {name: getattr(self, name) for name in (*VirtualCoils._fields, "known")}
            white_noise = self.white_noise * new.noise / self.noise.clamp(min=1e-20)
            new = new._through(new._hybrids(), **kept, white_noise=white_noise)
        return new if self.kspace.ndim else new.without_kspace()

    def _hybrids(self) -> Tensor:
        """Of each slice of each item. With a column mask, rows are independent, so the readout is cropped at once."""
        n_rows = self.kspace.shape[3] if self.mask.shape[2] > 1 else self.image.shape[2]
        return along_readout((self.kspace * self.gain[..., None].to(torch.complex64)).flatten(0, 1), n_rows)

    def _through(self, hybrids: Tensor, **coils: Any) -> Self:
        assert self.sampling is not None
        weights, restoring = (coils[name].flatten(0, 1) for name in ("compression", "restoring"))
        found = compression.virtual_images(hybrids, weights, restoring, self.sampling)
        images, dropped = (part.unflatten(0, self.kspace.shape[:2]) for part in found)
        return dataclasses.replace(self, coil_images=images, dropped_power=dropped, **coils)


@lru_cache(maxsize=4)
def _sampled_detail(sampling: Sampling) -> Floats:
    measured = np.atleast_2d(sampling.measured)
    y, x = ((np.arange(n) - n // 2) / n for n in measured.shape)
    inside, distance = np.atleast_2d(sampling.known) == measured, ndimage.distance_transform_edt(~measured)
    # A disc's spectrum is nearly that of a Gaussian of a quarter of its diameter.
    spectra = (np.exp(-((np.pi * d / 2) ** 2) * (y[:, None] ** 2 + x**2)) * inside for d, _ in DETAIL_FACTS)
    shares = [np.average(distance <= reach, weights=s) for s, (_, reach) in zip(spectra, DETAIL_FACTS, strict=True)]
    return 4 * (np.array(shares, np.float32) - 0.6)


def _facts(noise: Tensor, missing: Tensor, mean: Tensor, sampling: Sampling, n_coils: int) -> Tensor:
    """(item, fact, row, 1), from levels in normalised units."""
    of_the_scan = (
        np.log(sampling.effective_acceleration / 4) * 2,
        np.log(min(sampling.centre_lines / sampling.mask.shape[-1], 0.3) / 0.08),
        np.log(min(n_coils, 16)) - 1.4,
        float(sampling.is_2d),
    )
    facts = (
        (noise + LEAST_LEVEL).log() / 2 + 1,
        (missing + LEAST_LEVEL).log() + 1,
        (missing.square().mean(2, keepdim=True).sqrt() + LEAST_LEVEL).log() + 1,
        *(torch.full_like(mean, fact) for fact in of_the_scan),
        mean.clamp(max=4) - 1,
    )
    return torch.cat(torch.broadcast_tensors(*facts), dim=1)
