"""Score one method on one volume."""

import time
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from napari_uqrecon.analysis.alpha import AlphaSums
from napari_uqrecon.analysis.image_metrics import image_metrics
from napari_uqrecon.analysis.lesions import lesion_study
from napari_uqrecon.analysis.map_metrics import Curves, ErrorMaps
from napari_uqrecon.inference.runner import Run
from napari_uqrecon.io.arrays import Floats, bright_level, tissue_of
from napari_uqrecon.io.prediction import Provenance
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.io.volume import UNKNOWN_PATIENT, hash_patient


class Score(Schema):
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    made: Provenance
    patient: str  # a hash
    acquisition: str
    seen_in: Literal["", "training", "calibration"]
    n_parameters: int
    seconds_per_slice: float
    # The rest is empty for a scan without a reference.
    metrics: dict[str, float] = Field(default_factory=dict)
    alpha: AlphaSums | None = None
    curves: Curves | None = None
    slice_errors: list[float] = Field(default_factory=list)  # mean in tissue, as a share of bright tissue, or NaN
    lesions: list[dict[str, float]] = Field(default_factory=list)


def score_run(run: Run, reference: Floats | None, lesions: bool = False) -> Score:
    start = time.perf_counter()
    prediction = run.collect()
    seconds = time.perf_counter() - start
    volume, card = run.volume, run.card
    patient = hash_patient(volume.path.name if volume.patient_id == UNKNOWN_PATIENT else volume.patient_id)
    trained, calibrated = patient in card.trained_on.patients, patient in card.calibrated_on.patients
    score = Score(
        made=prediction.provenance,
        patient=patient,
        acquisition=volume.acquisition,
        seen_in="training" if trained else "calibration" if calibrated else "",
        n_parameters=run.n_parameters,
        seconds_per_slice=seconds / volume.n_slices,
        lesions=lesion_study(run, bright_level(prediction.zero_filled)) if lesions else [],
    )
    if reference is None:
        return score
    maps, tissue = ErrorMaps(prediction.arrays, reference, bright_level(reference)), tissue_of(reference)
    metrics = image_metrics(reference, prediction.reconstruction)
    metrics |= _prefixed("zero_filled", image_metrics(reference, prediction.zero_filled))
    metrics |= maps.metrics(np.ones_like(tissue)) | _prefixed("tissue", maps.metrics(tissue))
    slice_errors = [float(e[t].mean()) if t.any() else np.nan for e, t in zip(maps.error, tissue, strict=True)]
    alpha = AlphaSums.of(maps.error, maps.expected, maps.bright)
    return score.model_copy(
        update={
            "metrics": metrics,
            "alpha": alpha,
            "curves": maps.curves(tissue),
            "slice_errors": slice_errors,
        }
    )


def _prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in metrics.items()}
