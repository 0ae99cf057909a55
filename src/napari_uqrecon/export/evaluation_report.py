"""The three files of an evaluation: metrics.csv, summary.json and report.html."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from napari_uqrecon.analysis.evaluation import Evaluation, ScoredVolume
from napari_uqrecon.analysis.summary import score_table, scores_of, summarise
from napari_uqrecon.export.figures import decomposition_figure, draw_curves
from napari_uqrecon.export.pages import MADE_BY, write_page
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.contrast import DIAMETERS
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.tables import write_csv

N_WORST = 10
# With what each is known by.
FILES = {
    "report.html": (MADE_BY, "<title>Evaluation of"),
    "metrics.csv": ("volume,patient,acquisition,kspace,model,backbone,method",),
    "summary.json": ('{\n "nmse_floor"',),
}


def evaluation_output(folder: Path) -> Output:
    """Whether an earlier evaluation of ours may be replaced is for its claim on the folder to say."""
    return Output(folder, list(FILES), "an evaluation", lambda path: starts_with_all(path, *FILES[path.name]), True)


def write_evaluation(
    evaluation: Evaluation, volumes: Sequence[ScoredVolume], refused: Sequence[str], across_models: bool
) -> dict[str, Any]:
    """Returns the summary."""
    table = score_table(volumes, {model.name: model.card for model, _ in evaluation.contenders})
    summary = _without_nan(summarise(scores_of(volumes), table, across_models) | {"refused": list(refused)})
    table, shown = table.drop(columns="person"), evaluation.shown_slices(volumes)
    orders = {"The worst reconstructions": "psnr", "The most overconfident maps": "tissue_coverage"}
    # Shards that finish together write the same report.
    with evaluation_output(evaluation.folder).writing(last_wins=True) as draft:
        write_csv(draft / "metrics.csv", list(table.columns), table.itertuples(index=False))
        write_text(draft / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
        write_page(
            draft / "report.html",
            "evaluation.html",
            summary=summary,
            diameters=DIAMETERS,
            plots=[_plot(group) for group in summary["groups"]],
            examples=[(one.title, decomposition_figure(one.images, one.maps)) for one in shown],
            worst={
                title: table.dropna(subset=key).sort_values(key).drop_duplicates("volume")[:N_WORST].to_dict("records")
                for title, key in orders.items()
                if key in table
            },
        )
        evaluation.keep_claim()
    return summary


def _plot(group: dict[str, Any]) -> Figure:
    curves = {
        f"{entry['method']} on {entry['model']}": entry["curves"] for entry in group["methods"] if entry["curves"]
    }
    return draw_curves(Figure(figsize=(11.5, 3.8), layout="constrained"), curves)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
