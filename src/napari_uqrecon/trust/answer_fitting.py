"""Fit the answers' scales to their truth inside tissue, with every patient weighted equally."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import DIAMETERS, contrast_map
from napari_uqrecon.mri.image_metrics import image_metrics
from napari_uqrecon.networks.answers import Answers
from napari_uqrecon.trust.fitting import MOST_PIXELS_A_SLICE, TINY
from napari_uqrecon.trust.quality import SliceSums, raw_psnr
from napari_uqrecon.trust.scales import LEVELS, AnswerScales
from napari_uqrecon.trust.trials import Outcome

LEAST_PSNR_DEVIATION = 0.8  # dB; a few scans of one kind agree far better than the next one will


@dataclass(frozen=True)
class AnswerSample:
    """How far one slice's raw answers are from the truth. What it did not try is NaN."""

    patient: Hashable
    survival: float  # true less predicted
    log_noise: float  # likewise
    psnr: float  # likewise
    log_dissimilarity: float  # likewise
    contrasts: Floats  # (diameter, pixel) errors, in raw reaches

    @classmethod
    def of(
        cls,
        patient: Hashable,
        answers: Answers,
        image: Floats,
        reference: Floats,
        tissue: Flags,
        outcome: Outcome | None,
    ) -> Self:
        """The images are (row, column), in the answers' units, with 0 where there is no signal."""
        survival, survival_miss, log_noise = _plane(answers.survival), np.nan, np.nan
        if outcome:
            predicted, true = outcome.survivals(survival, tissue)
            survival_miss = (true - predicted).mean() if len(true) else np.nan
            noise = (
                _plane(outcome.noise_square)[tissue].mean() / _plane(answers.log_noise_variance.exp())[tissue].mean()
            )
            log_noise = np.log(noise + TINY)
        sums = SliceSums.of(image, _plane(answers.log_squared_error.exp()), survival, tissue, unit=1)
        true_scores = image_metrics(reference[None], image[None])
        errors = np.stack([contrast_map(image - reference, diameter) for diameter in DIAMETERS])
        contrasts = (np.abs(errors) / answers.log_reaches[0].exp().cpu().numpy())[:, tissue]
        return cls(
            patient,
            survival_miss,
            log_noise,
            true_scores["psnr"] - raw_psnr(sums.squared_error, sums.peak),
            np.log(max(1 - true_scores["ssim"], TINY) / sums.dissimilarities[0]),
            contrasts[:, np.random.default_rng(0).permutation(contrasts.shape[1])[:MOST_PIXELS_A_SLICE]],
        )


def fit_answer_scales(samples: Sequence[AnswerSample]) -> AnswerScales:
    counts = Counter(sample.patient for sample in samples)
    weights = np.array([1 / counts[sample.patient] for sample in samples])

    def median(values: Sequence[float]) -> float:
        """A slice whose fine texture looks like noise is far out, and must not move the rest."""
        known = np.isfinite(values)
        if not known.any():
            return 0.0
        middle = np.quantile(np.array(values)[known], (0.499, 0.501), weights=weights[known], method="inverted_cdf")
        return float(middle.mean())

    psnr_offset = median([sample.psnr for sample in samples])
    psnr_variance = np.average([(sample.psnr - psnr_offset) ** 2 for sample in samples], weights=weights)
    sizes = [sample.contrasts.shape[1] for sample in samples]
    contrasts = np.concatenate([sample.contrasts for sample in samples], axis=1)
    pixel_weights = np.repeat(weights / sizes, sizes)
    quantiles = [np.quantile(errors, LEVELS, weights=pixel_weights, method="inverted_cdf") for errors in contrasts]
    return AnswerScales(
        survival_offset=median([sample.survival for sample in samples]),
        noise=float(np.exp(median([sample.log_noise for sample in samples]))),
        psnr_offset=psnr_offset,
        psnr_deviation=max(float(psnr_variance) ** 0.5, LEAST_PSNR_DEVIATION),
        dissimilarity=float(np.exp(median([sample.log_dissimilarity for sample in samples]))),
        reaches=tuple(tuple(np.maximum(row, TINY).tolist()) for row in quantiles),
    )


def _plane(maps: Tensor) -> Floats:
    return maps[0, 0].cpu().numpy()
