"""From the scores of many volumes to tables that say which method to believe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from napari_uqrecon.analysis.alpha import cross_validated
from napari_uqrecon.analysis.lesions import LOST_BELOW
from napari_uqrecon.analysis.map_metrics import NMSE_FLOOR
from napari_uqrecon.analysis.scoring import Score
from napari_uqrecon.io.sampling import AS_ACQUIRED

GROUP = ["acquisition", "kspace", "sampling", "acceleration"]
CONTENDER = ["model", "method"]
COMPARED = {"psnr": 1, "map_nmse": -1, "tissue_nll": -1}  # the sign of a gain
LEAST_PATIENTS = 5  # with fewer, a bootstrap interval is far too narrow
N_RESAMPLES = 4000


def score_table(scores: Sequence[Score]) -> pd.DataFrame:
    """A row for each score, in their order."""
    table = pd.DataFrame([_row(score) for score in scores])
    scored = table[[score.alpha is not None for score in scores]]
    alphas: dict[int, dict[str, float]] = {}
    for _, rows in scored.groupby(GROUP + CONTENDER):
        sums = [alpha for index in rows.index if (alpha := scores[index].alpha)]
        alphas |= dict(zip(rows.index, cross_validated(sums, rows["patient"].tolist()), strict=True))
    return table.join(pd.DataFrame.from_dict(alphas, orient="index")) if alphas else table


def summarise(scores: Sequence[Score], table: pd.DataFrame) -> dict[str, Any]:
    """What summary.json holds. Volumes weigh equally, as in fastMRI."""
    scored = table[table["has_reference"]]
    numeric = [name for name in table.select_dtypes("number") if name not in GROUP]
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
        counts = {"n_volumes": rows["volume"].nunique(), "n_patients": rows["patient"].nunique()}
        groups.append(dict(zip(GROUP, key, strict=True)) | counts | {"methods": methods, "paired": _paired(rows)})
    seen = table[table["seen_in"] != ""].drop_duplicates(["volume", "model"])
    return {
        "nmse_floor": NMSE_FLOOR,
        "groups": groups,
        "lesions": _lesions(scores, table),
        "without_reference": table.loc[~table["has_reference"], "volume"].unique().tolist(),
        "seen_by_model": seen[["volume", "model", "seen_in"]].to_dict("records"),
    }


def bootstrap_interval(differences: np.ndarray) -> tuple[float, float]:
    """A 95 % interval of the mean of one difference for each patient."""
    if len(differences) < LEAST_PATIENTS:
        return np.nan, np.nan
    found = stats.bootstrap([differences], np.mean, n_resamples=N_RESAMPLES, method="percentile", rng=0)
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def _row(score: Score) -> dict[str, Any]:
    made = score.made
    as_acquired = made.mask_kind == AS_ACQUIRED
    return {
        "volume": made.source,
        "patient": score.patient,
        "acquisition": score.acquisition or "unspecified",
        "kspace": "simulated" if made.source_is_simulated else "measured",
        "model": made.model,
        "backbone": made.backbone,
        "method": made.method,
        "sampling": made.mask_kind,
        "acceleration": float(round(made.nominal_acceleration)) if as_acquired else made.nominal_acceleration,
        "true_acceleration": made.true_acceleration,
        "has_reference": bool(score.metrics),
        "seen_in": score.seen_in,
        "warnings": " ".join(made.warnings),
        "parameters": score.n_parameters,
        "seconds_per_slice": score.seconds_per_slice,
        "raised_share": made.raised_share,
    } | score.metrics


def _mean_curves(scores: Sequence[Score]) -> dict[str, list[float]]:
    curves = [vars(score.curves) for score in scores if score.curves]
    return {name: np.mean([one[name] for one in curves], axis=0).tolist() for name in (curves[0] if curves else ())}


def _paired(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Each method against two-stage, or else against the first, on the patients that both have."""
    by_patient = {
        key: own.groupby("patient")[list(COMPARED)].mean() for key, own in rows.groupby(CONTENDER, sort=False)
    }
    anchor = next((key for key in by_patient if key[1] == "two-stage"), next(iter(by_patient)))
    found = []
    for key, own in by_patient.items():
        for metric, sign in COMPARED.items() if key != anchor else ():
            differences = (own[metric] - by_patient[anchor][metric]).dropna()
            low, high = bootstrap_interval(differences.to_numpy())
            gains = np.array([low, high]) * sign
            verdict = "better" if (gains > 0).all() else "worse" if (gains < 0).all() else "no clear difference"
            found.append(
                dict(zip(CONTENDER, key, strict=True))
                | {"against": "/".join(anchor), "metric": metric, "difference": differences.mean()}
                | {"low": low, "high": high, "verdict": "too few patients" if np.isnan(low) else verdict}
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
