"""How well an uncertainty map tells the true error."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats

# The error-map NMSE of a Gaussian error whose spread is known perfectly.
NMSE_FLOOR = 1 - 2 / np.pi
BLUR_SIGMA = 2.0  # pixels
MOST_RANKED = 200_000  # pixels; measures that sort use a seeded sample of this many
REMOVED_SHARES = np.linspace(0, 0.95, 20)
N_BINS = 10
LEAST_DEVIATION = 1e-6  # of bright tissue
NAN = float("nan")


@dataclass(frozen=True)
class Curves:
    """Inside tissue. Errors are shares of bright tissue, and sparsification is relative to the mean error."""

    predicted: list[float]  # mean expected error, in bins of equal count
    observed: list[float]  # mean true error in those bins
    sparsification: list[float]  # mean error left after removing each of REMOVED_SHARES
    oracle: list[float]  # the same, removing by true error


class ErrorMaps:
    """A result beside its reference. Arrays are (slice, row, column), and held as shares of `bright`."""

    def __init__(self, arrays: Mapping[str, Floats], reference: Floats, bright: float) -> None:
        self.bright, unit = bright, np.float32(1 / bright)
        self.error = np.abs(reference - arrays["reconstruction"]) * unit
        self.expected = arrays["expected_error"] * unit
        self._deviation = np.maximum(np.sqrt(arrays["total_variance"]) * unit, np.float32(LEAST_DEVIATION))
        self._covered = (arrays["lower"] <= reference) & (reference <= arrays["upper"])
        self._width = (arrays["upper"] - arrays["lower"]) * unit
        sigma = (0, BLUR_SIGMA, BLUR_SIGMA)
        self._blurred = [ndimage.gaussian_filter(values, sigma) for values in (self.error, self.expected)]

    def metrics(self, region: Flags) -> dict[str, float]:
        """`map_l1` and `map_mse` are in the file's units. `nll` is of the image as a share of bright tissue."""
        if not region.any():
            return dict.fromkeys(self.metrics(~region), NAN)
        error, expected, deviation = self.error[region], self.expected[region], self._deviation[region]
        mean_error, mean_square, miss = _mean(error), _mean(error**2), _mean((error - expected) ** 2)
        sampled = _sampled(error, expected)
        removed = [_sparsification(sampled[0], order) for order in sampled[::-1]]
        return {
            "map_l1": _mean(np.abs(error - expected)) * self.bright,
            "map_mse": miss * self.bright**2,
            "map_nmse": _ratio(miss, mean_square),
            "constant_nmse": 1 - _ratio(mean_error**2, mean_square),
            "pearson": _pearson(error, expected),
            "blurred_pearson": _pearson(*(values[region] for values in self._blurred)),
            "spearman": _pearson(*map(_ranks, sampled)),
            "ause": float(np.trapezoid(removed[0] - removed[1], REMOVED_SHARES)),
            "error_ratio": _ratio(_mean(expected), mean_error),
            "coverage": _mean(self._covered[region]),
            "width": _mean(self._width[region]),
            "nll": _mean(np.log(deviation) + (error / deviation) ** 2 / 2) + float(np.log(2 * np.pi)) / 2,
        }

    def curves(self, region: Flags) -> Curves | None:
        error, expected = _sampled(self.error[region], self.expected[region])
        if len(error) < len(REMOVED_SHARES) or not error.any():
            return None
        bins = np.array_split(np.argsort(expected), N_BINS)
        return Curves(
            predicted=[_mean(expected[members]) for members in bins],
            observed=[_mean(error[members]) for members in bins],
            sparsification=_sparsification(error, expected).tolist(),
            oracle=_sparsification(error, error).tolist(),
        )


def _mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64))


def _ratio(above: float, below: float) -> float:
    return above / below if below else NAN


def _pearson(a: Floats, b: Floats) -> float:
    a, b = a - a.mean(), b - b.mean()
    return _ratio(_mean(a * b), (_mean(a * a) * _mean(b * b)) ** 0.5)


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[which]


def _sampled(error: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """In a random order, so that ties in the map fall no way in particular."""
    rng, n = np.random.default_rng(0), len(error)
    chosen = rng.permutation(n) if n <= MOST_RANKED else rng.integers(n, size=MOST_RANKED)
    return error[chosen], expected[chosen]


def _sparsification(error: Floats, doubt: Floats) -> Floats:
    kept = np.maximum(np.round((1 - REMOVED_SHARES) * len(error)).astype(int), 1)
    means = np.cumsum(error[np.argsort(doubt)], dtype=np.float64)[kept - 1] / kept
    return means / (means[0] or 1)
