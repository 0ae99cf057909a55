"""Fit a method's scales to its true errors inside tissue, with every patient weighted equally."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.trust.maps import half_widths
from napari_uqrecon.trust.scales import LEVELS, Calibration, Knot

MOST_PIXELS_A_SLICE = 2000
TINY = 1e-12


@dataclass
class _Group:
    accelerations: list[float] = field(default_factory=list)
    # By patient: (3, pixel) of absolute error, raw deviation, and error in raw half-widths.
    pixels: dict[Hashable, list[Floats]] = field(default_factory=lambda: defaultdict(list))


class CalibrationFit:
    def __init__(self) -> None:
        self._groups: dict[tuple[float, bool], _Group] = defaultdict(_Group)
        self._rng = np.random.default_rng(0)

    def add(self, patient: Hashable, sampling: Sampling, estimate: Estimate, target: Tensor, tissue: Flags) -> None:
        """One slice. `target` is in the estimate's units, and `tissue` is (row, column)."""
        places = np.flatnonzero(tissue)
        if not len(places):
            return
        error = target.to(estimate.mean.device) - estimate.mean
        below, above = half_widths(estimate)
        misses = error.abs() / torch.where(error < 0, below, above).clamp(min=TINY)
        maps = torch.stack([error.abs(), estimate.variance.sqrt(), misses]).flatten(1).cpu().numpy()
        group = self._groups[sampling.nominal_acceleration or sampling.effective_acceleration, sampling.is_2d]
        group.accelerations.append(sampling.effective_acceleration)
        group.pixels[patient].append(maps[:, self._rng.permutation(places)[:MOST_PIXELS_A_SLICE]])

    def result(self) -> Calibration:
        if not self._groups:
            raise UqreconError("the calibration scans hold no tissue")
        return Calibration(knots=tuple(_fit_knot(group, is_2d) for (_, is_2d), group in self._groups.items()))


def hu_alpha(error: Floats, deviation: Floats, weights: Floats | float = 1.0) -> float:
    """The least-squares scale from a predicted to the true absolute error."""
    return float(np.sum(weights * error * deviation) / max(np.sum(weights * deviation**2), 1e-300))


def _fit_knot(group: _Group, is_2d: bool) -> Knot:
    patients = [np.concatenate(slices, axis=1, dtype=np.float64) for slices in group.pixels.values()]
    weights = np.concatenate([np.full(pixels.shape[1], 1 / pixels.shape[1]) for pixels in patients])
    error, deviation, misses = np.concatenate(patients, axis=1)
    if not deviation.any():
        raise UqreconError("the method predicts no uncertainty at all, so it cannot be calibrated")
    intervals = np.quantile(misses, LEVELS, weights=weights, method="inverted_cdf")
    return Knot(
        acceleration=float(np.mean(group.accelerations)),
        is_2d=is_2d,
        error=max(hu_alpha(error, deviation, weights), TINY),
        variance=max(float(np.sum(weights * error**2) / np.sum(weights * deviation**2)), TINY),
        intervals=tuple(np.maximum(intervals, TINY).tolist()),
    )
