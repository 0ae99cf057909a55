"""The three files of an evaluation: metrics.csv, summary.json and report.html."""

import json
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from napari_uqrecon.analysis.evaluation import Gathered
from napari_uqrecon.analysis.summary import score_table, summarise
from napari_uqrecon.export.figures import decomposition_figure, draw_curves
from napari_uqrecon.export.pages import write_page
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.tables import write_csv

N_WORST = 10


def write_evaluation(gathered: Gathered, refused: Sequence[str]) -> dict[str, Any]:
    """Returns the summary."""
    table, folder = score_table(gathered.scores), gathered.folder
    summary = _without_nan(summarise(gathered.scores, table) | {"refused": list(refused)})
    write_csv(folder / "metrics.csv", list(table.columns), table.itertuples(index=False))
    write_text(folder / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
    orders = {"The worst reconstructions": "psnr", "The most overconfident maps": "tissue_coverage"}
    write_page(
        folder / "report.html",
        "evaluation.html",
        summary=summary,
        plots=[_plot(group) for group in summary["groups"]],
        examples=[(one.title, decomposition_figure(one.images, one.maps)) for one in gathered.examples],
        worst={
            title: table.dropna(subset=key).sort_values(key).drop_duplicates("volume")[:N_WORST].to_dict("records")
            for title, key in orders.items()
            if key in table
        },
    )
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
