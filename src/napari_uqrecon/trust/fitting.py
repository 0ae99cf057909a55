"""Fit a method's scales to its true errors inside tissue, with every patient weighted equally."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.trust.maps import half_widths
from napari_uqrecon.trust.scales import LEVELS, MOST_PIXELS_A_SLICE, Calibration, Knot

TINY = 1e-12
KNOTS_AN_OCTAVE = 2  # of acceleration


@dataclass(frozen=True)
class Sample:
    """Of one slice's tissue."""

    patient: Hashable
    sampling: Sampling
    pixels: Floats  # (3, pixel) of absolute error, raw deviation, and error in raw half-widths

    @classmethod
    def of(
        cls, patient: Hashable, sampling: Sampling, estimate: Estimate, target: Tensor, tissue: Flags, seed: int
    ) -> Self:
        """`target` is in the estimate's units, and `tissue` is (row, column)."""
        error = target.to(estimate.mean.device) - estimate.mean
        below, above = half_widths(estimate)
        misses = error.abs() / torch.where(error < 0, below, above).clamp(min=TINY)
        maps = torch.stack([error.abs(), estimate.variance.sqrt(), misses]).flatten(1).cpu().numpy()
        places = np.random.default_rng(seed).permutation(np.flatnonzero(tissue))[:MOST_PIXELS_A_SLICE]
        return cls(patient, sampling, maps[:, places])


def fit_scales(samples: Sequence[Sample]) -> Calibration:
    if not samples:
        raise UqreconError("every calibration slice has a spike in its k-space")
    by_mask: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_mask[sample.sampling.kind, sample.sampling.nominal_acceleration, sample.sampling.is_2d].append(sample)
    # A comb with its reference lines is far from its nominal acceleration, so masks are pooled by their effective ones.
    alike: dict[Hashable, list[Sample]] = defaultdict(list)
    for group in by_mask.values():
        alike[round(KNOTS_AN_OCTAVE * np.log2(_acceleration(group))), group[0].sampling.is_2d] += group
    return Calibration(knots=tuple(map(_fit_knot, alike.values())))


def _acceleration(samples: Sequence[Sample]) -> float:
    return float(np.mean([sample.sampling.effective_acceleration for sample in samples]))


def hu_alpha(error: Floats, deviation: Floats, weights: Floats | float = 1.0) -> float:
    """The least-squares scale from a predicted to the true absolute error."""
    return float(np.sum(weights * error * deviation) / max(np.sum(weights * deviation**2), 1e-300))


def _fit_knot(samples: Sequence[Sample]) -> Knot:
    by_patient: dict[Hashable, list[Floats]] = defaultdict(list)
    for sample in samples:
        by_patient[sample.patient].append(sample.pixels)
    patients = [np.concatenate(slices, axis=1, dtype=np.float64) for slices in by_patient.values()]
    weights = np.concatenate([np.full(pixels.shape[1], 1 / pixels.shape[1]) for pixels in patients])
    error, deviation, misses = np.concatenate(patients, axis=1)
    if not deviation.any():
        raise UqreconError("the method predicts no uncertainty at all, so it cannot be calibrated")
    intervals = np.quantile(misses, LEVELS, weights=weights, method="inverted_cdf")
    return Knot(
        acceleration=_acceleration(samples),
        is_2d=samples[0].sampling.is_2d,
        error=max(hu_alpha(error, deviation, weights), TINY),
        variance=max(float(np.sum(weights * error**2) / np.sum(weights * deviation**2)), TINY),
        intervals=tuple(np.maximum(intervals, TINY).tolist()),
    )
