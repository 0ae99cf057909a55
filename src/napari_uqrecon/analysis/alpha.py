"""Hu's calibration of a map: one least-squares scale, cross-validated over patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_uqrecon.io.arrays import Floats

N_FOLDS = 10
ALPHAS = np.geomspace(1 / 64, 64, 385)


@dataclass(frozen=True)
class AlphaSums:
    """All that is needed to score one volume's map at any scale, without its pixels. In the file's units."""

    n_pixels: int
    error_squared: float
    product: float
    map_squared: float
    absolute: list[float]  # the summed |error - alpha map| at each of ALPHAS

    @classmethod
    def of(cls, error: Floats, expected: Floats, unit: float = 1.0) -> Self:
        d, u = error.ravel().astype(np.float64) * unit, expected.ravel().astype(np.float64) * unit
        steps = np.log(np.maximum(d, 1e-150) / np.maximum(u, 1e-150) / ALPHAS[0]) / np.log(ALPHAS[1] / ALPHAS[0])
        place = np.clip(np.ceil(steps), 0, len(ALPHAS)).astype(np.intp)
        d_below, u_below = (np.cumsum(np.bincount(place, values, len(ALPHAS) + 1))[:-1] for values in (d, u))
        absolute = ALPHAS * (2 * u_below - u.sum()) + d.sum() - 2 * d_below
        return cls(len(d), float((d * d).sum()), float((d * u).sum()), float((u * u).sum()), absolute.tolist())

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.add(*pair).tolist() for pair in pairs))

    def at(self, alpha: float) -> dict[str, float]:
        squared = self.error_squared - 2 * alpha * self.product + alpha**2 * self.map_squared
        return {
            "alpha": alpha,
            "alpha_map_l1": float(np.interp(alpha, ALPHAS, self.absolute, np.nan, np.nan)) / self.n_pixels,
            "alpha_map_mse": squared / self.n_pixels,
            "alpha_map_nmse": squared / (self.error_squared or np.nan),
        }


def cross_validated(volumes: Sequence[AlphaSums], patients: Sequence[int]) -> list[dict[str, float]]:
    """Each volume's scores at the alpha of the other folds. With one patient there is none, and all are NaN."""
    folds = np.unique(patients, return_inverse=True)[1] % N_FOLDS
    sums = np.array([(volume.product, volume.map_squared) for volume in volumes])
    others = {fold: sums[folds != fold].sum(axis=0) for fold in set(folds)}
    alphas = {fold: float(product / (squared or np.nan)) for fold, (product, squared) in others.items()}
    return [volume.at(alphas[fold]) for volume, fold in zip(volumes, folds, strict=True)]
