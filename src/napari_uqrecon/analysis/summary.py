"""From the scores of many volumes to tables that say which method to believe."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from napari_uqrecon import __version__
from napari_uqrecon.analysis.alpha import cross_validated
from napari_uqrecon.analysis.evaluation import Evaluation, ScoredVolume
from napari_uqrecon.analysis.lesions import LOST_BELOW
from napari_uqrecon.analysis.map_metrics import NMSE_FLOOR
from napari_uqrecon.analysis.scoring import Score
from napari_uqrecon.inference.card import ModelCard
from napari_uqrecon.io.sampling import AS_ACQUIRED

GROUP = ["acquisition", "kspace", "sampling", "acceleration"]
CONTENDER = ["model", "method"]
COMPARED = {"psnr": 0.02, "map_nmse": -0.001, "tissue_nll": -0.002}  # the least gain; rounding can give less
LEAST_PATIENTS = 5  # with fewer, a bootstrap interval is far too narrow
N_RESAMPLES = 4000


def score_table(evaluation: Evaluation, volumes: Sequence[ScoredVolume]) -> pd.DataFrame:
    """A row for each score, in their order. `person` is there even where `patient` is unknown."""
    scores, known = scores_of(volumes), {one.person for one in volumes if one.volume.ids[0]}
    models = {model.card.hash: model.card for model, _ in evaluation.contenders}
    table = pd.DataFrame(
        [_row(one, score, one.person in known, models) for one in volumes for score in one.stored.scores]
    )
    if evaluation.pools_acquisitions:
        table["acquisition"] = "all acquisitions"
    scored = table[[score.alpha is not None for score in scores]]
    alphas: dict[int, dict[str, float]] = {}
    for _, rows in scored.groupby(GROUP + CONTENDER):
        sums = [alpha for index in rows.index if (alpha := scores[index].alpha)]
        alphas |= dict(zip(rows.index, cross_validated(sums, rows["person"].tolist()), strict=True))
    return table.join(pd.DataFrame.from_dict(alphas, orient="index")) if alphas else table


def summarise(scores: Sequence[Score], table: pd.DataFrame, across_models: bool) -> dict[str, Any]:
    """What summary.json holds. Volumes weigh equally, as in fastMRI."""
    scored = table[table["has_reference"]]
    numeric = [name for name in table.select_dtypes("number") if name not in (*GROUP, "person", "seed")]
    groups = []
    for key, rows in scored.groupby(GROUP):
        methods = [
            dict(zip(CONTENDER, contender, strict=True))
            | {
                "backbone": own["backbone"].iloc[0],
                "n_volumes": len(own),
                "mean": own[numeric].mean().to_dict(),
                "deviation": own[numeric].std().to_dict(),
                "curves": _mean_curves([scores[index] for index in own.index]),
            }
            for contender, own in rows.groupby(CONTENDER, sort=False)
        ]
        n_patients = rows["person"].nunique() if (rows["patient"] != "").all() else None
        counts = {"n_volumes": rows["volume"].nunique(), "n_patients": n_patients}
        groups.append(
            dict(zip(GROUP, key, strict=True)) | counts | {"methods": methods, "paired": _paired(rows, across_models)}
        )
    warned = table[table["warnings"] != ""]
    seen = table[table["seen_in"] != ""].drop_duplicates(["volume", "model"])
    return {
        "nmse_floor": NMSE_FLOOR,
        "version": __version__,
        "groups": groups,
        "lesions": _lesions(scores, table),
        "without_reference": table.loc[~table["has_reference"], "volume"].unique().tolist(),
        "target_faults": {
            name: s.target_fault for name, s in zip(table["volume"], scores, strict=True) if s.target_fault
        },
        "warnings": warned[["volume", "model", "acceleration", "warnings"]].drop_duplicates().to_dict("records"),
        "seen_by_model": seen[["volume", "model", "seen_in"]].to_dict("records"),
    }


def bootstrap_interval(differences: np.ndarray) -> tuple[float, float]:
    """A 95 % interval of the mean of one difference for each patient."""
    if len(differences) < LEAST_PATIENTS:
        return np.nan, np.nan
    found = stats.bootstrap([differences], np.mean, n_resamples=N_RESAMPLES, method="percentile", rng=0)
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def scores_of(volumes: Sequence[ScoredVolume]) -> list[Score]:
    return [score for one in volumes for score in one.stored.scores]


def _row(one: ScoredVolume, score: Score, is_known: bool, models: Mapping[str, ModelCard]) -> dict[str, Any]:
    card = models.get(score.made.model_hash)
    cohorts = {"training": card.trained_on, "calibration": card.calibrated_on} if card else {}
    made = score.made
    as_acquired = made.mask_kind == AS_ACQUIRED
    return {
        "volume": one.name,
        "patient": f"patient {one.person + 1}" if is_known else "",
        "acquisition": one.volume.acquisition or "unspecified",
        "kspace": "simulated" if made.source_is_simulated else "measured",
        "model": made.model,
        "backbone": made.backbone,
        "method": made.method,
        "sampling": made.mask_kind,
        "acceleration": float(round(made.nominal_acceleration)) if as_acquired else made.nominal_acceleration,
        "true_acceleration": made.true_acceleration,
        "has_reference": "psnr" in score.metrics,
        "seen_in": next((name for name, cohort in cohorts.items() if cohort.holds(one.volume)), ""),
        "warnings": " ".join(made.warnings),
        "parameters": np.nan if score.n_parameters is None else score.n_parameters,
        "seconds_per_slice": score.seconds_per_slice,
        "raised_share": made.raised_share,
        "widened_slices": " ".join(map(str, made.widened_slices or ())),
        "version": made.version,
        "model_hash": made.model_hash,
        "seed": made.seed,
        "person": one.person,
    } | score.metrics


def _mean_curves(scores: Sequence[Score]) -> dict[str, list[float]]:
    curves = [vars(score.curves) for score in scores if score.curves]
    return {name: np.mean([one[name] for one in curves], axis=0).tolist() for name in (curves[0] if curves else ())}


def _paired(rows: pd.DataFrame, across_models: bool) -> list[dict[str, Any]]:
    """Each method against its own model's two-stage or first, since a better backbone helps every method.

    With `across_models`, those in turn stand against the first model's.
    """
    by_volume = {
        key: own.groupby(["person", "volume"])[list(COMPARED)].mean()
        for key, own in rows.groupby(CONTENDER, sort=False)
    }
    anchors = {key[0]: key for key in reversed(by_volume)} | {key[0]: key for key in by_volume if key[1] == "two-stage"}
    first, are_known, found = anchors[next(iter(by_volume))[0]], (rows["patient"] != "").all(), []
    for key, own in by_volume.items():
        anchor = first if across_models and key == anchors[key[0]] else anchors[key[0]]
        for metric, least in COMPARED.items() if key != anchor else ():
            differences = (own[metric] - by_volume[anchor][metric]).dropna().groupby("person").mean()
            low, high = bootstrap_interval(differences.to_numpy()) if are_known else (np.nan, np.nan)
            gains = np.array([low, high]) / least
            verdict = "better" if (gains > 1).all() else "worse" if (gains < -1).all() else "no clear difference"
            if np.isnan(low):
                verdict = "too few patients" if are_known else "patients unknown"
            found.append(
                dict(zip(CONTENDER, key, strict=True))
                | {"against": "/".join(anchor), "metric": metric, "difference": differences.mean()}
                | {"low": low, "high": high, "verdict": verdict}
            )
    return found


def _lesions(scores: Sequence[Score], table: pd.DataFrame) -> list[dict[str, Any]]:
    keys = [*CONTENDER, "acceleration"]
    rows = [table.loc[index, keys].to_dict() | lesion for index, score in enumerate(scores) for lesion in score.lesions]
    if not rows:
        return []
    lesions = pd.DataFrame(rows).dropna()
    lesions["lost"] = lesions["survival"] < LOST_BELOW
    lesions["rise_if_lost"] = lesions["error_rise"].where(lesions["lost"])
    grouped = lesions.groupby([*keys, "diameter", "contrast"]).agg(
        n=("survival", "size"),
        survival=("survival", "mean"),
        lost_share=("lost", "mean"),
        error_rise=("error_rise", "mean"),
        error_rise_if_lost=("rise_if_lost", "mean"),
    )
    return grouped.reset_index().to_dict("records")
