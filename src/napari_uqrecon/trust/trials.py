"""Find the true answers for one slice: plant lesions all over it, scan it again, and reconstruct both.

Training, calibration and evaluation all take their truth from here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_uqrecon.io.arrays import Complexes, Flags, Floats, bright_level
from napari_uqrecon.io.contrast import LESION_CONTRAST
from napari_uqrecon.mri import planting
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.networks.architectures import Architecture

ADDED_NOISE = 0.5  # of a measured scan's own, which cannot be taken out and drawn again


@dataclass(frozen=True, eq=False)
class Outcome(Batched):
    """Each is (item, 1, row, column), in the first measurement's normalised units."""

    planted: Tensor  # summed over a lesion, this is the contrast that a perfect reconstruction shows
    kept: Tensor  # and this the contrast that was shown
    noise_square: Tensor  # whose mean is the error's variance over repeated scans

    def survivals(self, predicted: Floats, tissue: Flags) -> Floats:
        """(2, lesion): the (row, column) `predicted` survival at each lesion in tissue, and the true one."""
        planted, kept = (part[0, 0].cpu().numpy().astype(np.float64) for part in (self.planted, self.kept))
        labels, n_lesions = ndimage.label(planted > 0)
        sums = [
            ndimage.sum_labels(part, labels, range(1, n_lesions + 1))
            for part in (planted, planted * tissue, planted * predicted, kept)
        ]
        return np.array(sums[2:])[:, sums[1] > sums[0] / 2] / sums[0][sums[1] > sums[0] / 2]


@dataclass(frozen=True, eq=False)
class Trial(Batched):
    with_lesions: Measurement
    lesions: Tensor  # (item, 1, row, column) their shapes, of height 1
    ideal: Tensor  # the change that a perfect reconstruction shows
    rescanned: Measurement
    reference_change: Tensor  # from the first scan to the second
    noise_factor: float  # from the square of a change to a variance

    @classmethod
    def of(
        cls,
        backbone: Architecture,
        kspaces: Sequence[Complexes],
        measurement: Measurement,
        acquired: Flags,
        rng: np.random.Generator,
        repeat: Complexes | None = None,
        varied: bool = False,
    ) -> Self:
        """`repeat` is the slice scanned again, which only a simulation has. Otherwise some noise is added."""
        assert measurement.sampling is not None
        middle, sampling, shape = backbone.reach, measurement.sampling, measurement.image_shape
        kspace, before, after = kspaces[middle], kspaces[:middle], kspaces[middle + 1 :]
        lesions = planting.scattered(image := measurement.zero_filled[0, 0].numpy(), rng, varied)
        wanted = lesions * np.float32(LESION_CONTRAST * bright_level(image))
        with_lesions, ideal = planting.Planter(kspace, sampling, acquired).plant(wanted)
        second = kspace + np.float32(ADDED_NOISE) * planting.noise_like(kspace, rng) if repeat is None else repeat
        change = fully_sampled_image(second, shape) - fully_sampled_image(kspace, shape)
        return cls(
            measurement.replace([*before, with_lesions, *after]),
            torch.from_numpy(lesions)[None, None],
            torch.from_numpy(ideal) * measurement.gain,
            backbone.measure([[*before, second, *after]], sampling, shape, keeps_kspace=bool(measurement.kspace.ndim)),
            torch.from_numpy(change) * measurement.gain,
            ADDED_NOISE**-2 if repeat is None else 1 / 2,
        )

    def outcome(self, measurement: Measurement, image: Tensor, reconstruct: Callable[[Measurement], Tensor]) -> Outcome:
        """From one method's image of the first measurement."""
        device = measurement.image.device
        planted, rescanned = (
            (other.in_file_units(reconstruct(other).to(device)) - measurement.mean) * measurement.gain
            - image.to(device)
            for other in (self.with_lesions, self.rescanned)
        )
        weights, noise = self.lesions * self.ideal, rescanned - self.reference_change
        return Outcome(weights * self.ideal, weights * planted, noise.square() * self.noise_factor)
