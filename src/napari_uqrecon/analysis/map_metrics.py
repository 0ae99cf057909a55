"""How well an uncertainty map tells the true error."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Floats

# The error-map NMSE of a Gaussian error whose spread is known perfectly.
NMSE_FLOOR = 1 - 2 / np.pi
BLUR_SIGMA = 2.0  # pixels
MOST_RANKED = 200_000  # pixels; measures that sort use a seeded sample of this many
REMOVED_SHARES = np.linspace(0, 0.95, 20)
N_BINS = 10
LEAST_DEVIATION = 1e-6  # of bright tissue
NAN = float("nan")
PRODUCTS = (
    *combinations_with_replacement(("error", "expected"), 2),
    *combinations_with_replacement(("blurred_error", "blurred_expected"), 2),
    ("miss", "miss"),
)


@dataclass(frozen=True)
class Curves:
    """Inside tissue. Errors are shares of bright tissue, and sparsification is relative to the mean error."""

    predicted: list[float]  # mean expected error, in bins of equal count
    observed: list[float]  # mean true error in those bins
    sparsification: list[float]  # mean error left after removing each of REMOVED_SHARES
    oracle: list[float]  # the same, removing by true error


def pixel_terms(maps: Mapping[str, Floats], reference: Floats, bright: float) -> dict[str, Floats]:
    """What the measures average over one (row, column) slice, each as (pixel,) in shares of `bright`."""
    unit = np.float32(1 / bright)
    error, expected = np.abs(reference - maps["reconstruction"]) * unit, maps["expected_error"] * unit
    deviation = np.maximum(np.sqrt(maps["total_variance"]) * unit, np.float32(LEAST_DEVIATION))
    terms = {
        "error": error,
        "expected": expected,
        "blurred_error": ndimage.gaussian_filter(error, BLUR_SIGMA),
        "blurred_expected": ndimage.gaussian_filter(expected, BLUR_SIGMA),
        "miss": np.abs(error - expected),
        "covered": (maps["lower"] <= reference) & (reference <= maps["upper"]),
        "width": (maps["upper"] - maps["lower"]) * unit,
        "nll": np.log(deviation) + (error / deviation) ** 2 / 2,
    }
    return {name: values.ravel() for name, values in terms.items()}


class MapSums:
    """Over a region of `n_pixels` in all, which comes slice by slice."""

    def __init__(self, n_pixels: int) -> None:
        self._sampled_share = min(MOST_RANKED / max(n_pixels, 1), 1)
        self._sums: dict[object, float] = defaultdict(float)
        self._n_pixels = 0
        self._samples: list[Floats] = []

    def add(self, terms: Mapping[str, Floats], seed: int) -> None:
        n_pixels = len(terms["error"])
        self._n_pixels += n_pixels
        for name, values in terms.items():
            self._sums[name] += float(values.sum(dtype=np.float64))
        for first, second in PRODUCTS:
            self._sums[first, second] += float(np.einsum("p,p->", terms[first], terms[second], dtype=np.float64))
        chosen = np.random.default_rng(seed).choice(n_pixels, round(self._sampled_share * n_pixels), replace=False)
        self._samples.append(np.stack([terms["error"][chosen], terms["expected"][chosen]], axis=1))

    def metrics(self, bright: float) -> dict[str, float]:
        """`map_l1` and `map_mse` are in the file's units. `nll` is of the image as a share of bright tissue."""
        mean = {key: _ratio(total, self._n_pixels) for key, total in self._sums.items()}

        def pearson(a: str, b: str) -> float:
            spreads = [mean[x, x] - mean[x] ** 2 for x in (a, b)]
            is_flat = min(spreads) <= 1e-12 * max(mean[a, a], mean[b, b])
            return NAN if is_flat else (mean[a, b] - mean[a] * mean[b]) / math.prod(spreads) ** 0.5

        curves, correlation = self.curves(), pearson("error", "expected")
        excess = np.subtract(curves.sparsification, curves.oracle) if curves else REMOVED_SHARES * NAN
        return {
            "map_l1": mean["miss"] * bright,
            "map_mse": mean["miss", "miss"] * bright**2,
            "map_nmse": _ratio(mean["miss", "miss"], mean["error", "error"]),
            "constant_nmse": 1 - _ratio(mean["error"] ** 2, mean["error", "error"]),
            "pearson": correlation,
            "blurred_pearson": pearson("blurred_error", "blurred_expected"),
            "spearman": self._spearman() if curves and not math.isnan(correlation) else NAN,
            "ause": float(np.trapezoid(excess, REMOVED_SHARES)),
            "error_ratio": _ratio(mean["expected"], mean["error"]),
            "coverage": mean["covered"],
            "width": mean["width"],
            "nll": mean["nll"] + math.log(2 * math.pi) / 2,
        }

    def curves(self) -> Curves | None:
        samples = np.concatenate(self._samples)
        # In a random order, so that ties in the map fall no way in particular.
        error, expected = samples[np.random.default_rng(0).permutation(len(samples))].T
        if len(error) < len(REMOVED_SHARES) or not error.any():
            return None
        bins = np.array_split(np.argsort(expected), N_BINS)
        return Curves(
            predicted=[float(expected[members].mean()) for members in bins],
            observed=[float(error[members].mean()) for members in bins],
            sparsification=_sparsification(error, expected).tolist(),
            oracle=_sparsification(error, error).tolist(),
        )

    def _spearman(self) -> float:
        from scipy import stats  # slow to import, and the viewer may never need it

        return float(stats.spearmanr(*np.concatenate(self._samples).T).statistic)


def _ratio(above: float, below: float) -> float:
    return above / below if below else NAN


def _sparsification(error: Floats, doubt: Floats) -> Floats:
    kept = np.maximum(np.round((1 - REMOVED_SHARES) * len(error)).astype(int), 1)
    means = np.cumsum(error[np.argsort(doubt)], dtype=np.float64)[kept - 1] / kept
    return means / means[0]
