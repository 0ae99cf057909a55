"""How true the answers are: contrast intervals against the reference, and survival and noise against trials."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import REACHES, contrast_map
from napari_uqrecon.io.prediction import SliceMaps
from napari_uqrecon.io.quality import Quality

if TYPE_CHECKING:
    from napari_uqrecon.inference.predictor import Predictor
    from napari_uqrecon.methods.shared import SharedWork

STANDING_OUT = 0.1  # the share of a slice's spots with the most contrast


class ContrastSums:
    def __init__(self) -> None:
        self._counts: dict[str, Floats] = defaultdict(lambda: np.zeros(2))

    def add(self, maps: SliceMaps, reference: Floats, tissue: Flags, bright: float) -> None:
        """One (row, column) slice, with a spot at every pixel of its tissue."""
        for diameter, name in REACHES.items() if tissue.any() else ():
            if name in maps:
                shown, true = (
                    contrast_map(of / np.float32(bright), diameter)[tissue]
                    for of in (maps["reconstruction"], reference)
                )
                covered = np.abs(shown - true) <= maps[name][tissue] / np.float32(bright)
                boldest = covered[np.abs(shown) >= np.quantile(np.abs(shown), 1 - STANDING_OUT)]
                self._counts[f"contrast_coverage_{diameter}"] += covered.sum(), covered.size
                self._counts[f"bold_contrast_coverage_{diameter}"] += boldest.sum(), boldest.size

    def metrics(self) -> dict[str, float]:
        return {name: float(covered / n) for name, (covered, n) in sorted(self._counts.items())}


def quality_metrics(quality: Quality | None, true: dict[str, float]) -> dict[str, float]:
    if quality is None:
        return {}
    found = {f"predicted_{name}": value for name, value in quality if isinstance(value, float)}
    if "psnr" in true:
        found |= {f"{name}_miss": abs(getattr(quality, name) - true[name]) for name in ("psnr", "ssim")}
        found["psnr_bound_holds"] = float(true["psnr"] >= quality.psnr_lower)
    return found


def trial_metrics(
    predictors: Sequence["Predictor"], index: int, tissue: Flags, shared: "SharedWork"
) -> list[dict[str, float]]:
    """For methods that have answers and share a backbone and a mask, on one slice of a fully sampled scan."""
    from napari_uqrecon.trust.trials import Trial

    first, found = predictors[0], []
    measurement, rng = first.measure([index], shared), np.random.default_rng(index)
    trial = Trial.of(first.card.backbone, first.kspaces(index), measurement, first.volume.acquired, rng)
    for predictor in predictors:
        estimate = predictor.estimate(measurement, shared)
        maps = predictor.maps_of(measurement, estimate)
        outcome = trial.outcome(measurement, estimate.mean, lambda other: predictor.estimate(other, shared).mean)  # noqa: B023
        predicted, true = outcome.survivals(maps["survival"], tissue)
        metrics = (
            {"survival_miss": np.abs(predicted - true).mean(), "survival_excess": (predicted - true).mean()}
            if len(true)
            else {}
        )
        if "noise_variance" in maps:
            noise = outcome.noise_square[0, 0].numpy()[tissue].mean() * measurement.deviation.item() ** 2
            metrics["noise_ratio"] = maps["noise_variance"][tissue].mean(dtype=np.float64) / (noise or np.nan)
        found.append({name: float(value) for name, value in metrics.items()})
    return found
