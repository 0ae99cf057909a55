"""From each slice's predicted squared error to the PSNR and SSIM that a reference would give."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from scipy import ndimage

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.quality import Quality, SliceQuality
from napari_uqrecon.mri.image_metrics import WINDOW, central_square
from napari_uqrecon.trust.scales import AnswerScales

PEAK_DEVIATIONS = 1.0  # by which the true peak exceeds the reconstruction's
PEAK_RATIOS = (1, 1.5, 3, 10, 100)  # of the volume's peak over a slice's, which is known only at the end


@dataclass(frozen=True)
class SliceSums:
    """What one slice adds to its volume's quality. Levels are in the file's units."""

    squared_error: float
    peak: float
    dissimilarities: tuple[float, ...]  # 1 less the raw SSIM, at each of PEAK_RATIOS
    n_tissue: int
    survival: float  # summed over the tissue

    @classmethod
    def of(cls, image: Floats, squared_error: Floats, survival: Floats | None, tissue: Flags, unit: float) -> Self:
        """From (row, column) maps, whose 1 is `unit` in the file's units."""
        image, squared_error = central_square(image), central_square(squared_error)
        peak = max(float((image + PEAK_DEVIATIONS * np.sqrt(squared_error)).max()), 1e-6)
        mean, square, error = (ndimage.uniform_filter(of, WINDOW)[::2, ::2] for of in (image, image**2, squared_error))
        # SSIM's structure term, for an error that is independent of the reconstruction.
        spread = 2 * np.maximum(square - mean**2, 0) + error
        dissimilarities = tuple(float((error / (spread + (0.03 * ratio * peak) ** 2)).mean()) for ratio in PEAK_RATIOS)
        in_tissue = (0, 0.0) if survival is None else (int(tissue.sum()), float(survival[tissue].sum()))
        return cls(float(squared_error.mean()) * unit**2, peak * unit, dissimilarities, *in_tissue)

    def dissimilarity(self, peak: float) -> float:
        return float(np.interp(np.log(peak / self.peak), np.log(PEAK_RATIOS), self.dissimilarities))


def raw_psnr(squared_error: float, peak: float) -> float:
    return float(20 * np.log10(peak / squared_error**0.5))


def quality_of(
    slices: Sequence[SliceSums | None], hold_tissue: Sequence[bool], scales: AnswerScales, level: float
) -> Quality | None:
    """An empty slice has no sums, and counts as perfect, as it does in fastMRI's metrics."""
    if not (held := [(sums, holds) for sums, holds in zip(slices, hold_tissue, strict=True) if sums]):
        return None
    peak, margin = max(sums.peak for sums, _ in held), NormalDist().inv_cdf(level) * scales.psnr_deviation

    def over(part: Sequence[tuple[SliceSums, bool]], n_slices: int) -> SliceQuality:
        psnr = raw_psnr(sum(sums.squared_error for sums, _ in part) / n_slices, peak) + scales.psnr_offset
        ssim = 1 - scales.dissimilarity * sum(sums.dissimilarity(peak) for sums, _ in part) / n_slices
        n_tissue, survival = np.sum([(sums.n_tissue * holds, sums.survival * holds) for sums, holds in part], axis=0)
        mean_survival = float(survival / n_tissue) if n_tissue else None
        return SliceQuality(psnr=psnr, psnr_lower=psnr - margin, ssim=max(ssim, 0), survival=mean_survival)

    each = tuple(over([(sums, holds)], 1) if sums else None for sums, holds in zip(slices, hold_tissue, strict=True))
    return Quality(**over(held, len(slices)).model_dump(), slices=each)
