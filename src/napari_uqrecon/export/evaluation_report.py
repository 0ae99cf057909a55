"""The files of an evaluation: its report, scores, tables and figures."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from napari_uqrecon.analysis.evaluation import Evaluation, ScoredVolume
from napari_uqrecon.analysis.summary import score_table, scores_of, summarise
from napari_uqrecon.export.figures import CREATOR, decomposition_figure, draw_curves, save_figure
from napari_uqrecon.export.pages import MADE_BY, write_page
from napari_uqrecon.export.paper_tables import HEADS, LATEX_START, write_tables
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
    "tables.csv": (",".join(HEADS),),
    "tables.tex": (LATEX_START,),
}
FIGURES = "figures"


def evaluation_output(folder: Path) -> Output:
    """Whether an earlier evaluation of ours may be replaced is for its claim on the folder to say."""
    return Output(folder, [*FILES, FIGURES], "an evaluation", _is_ours, overwrite=True)


def _is_ours(path: Path) -> bool:
    if path.name == FIGURES:
        return all(CREATOR.encode() in figure.read_bytes() for figure in path.iterdir() if figure.name[0] != ".")
    return starts_with_all(path, *FILES[path.name])


def write_evaluation(
    evaluation: Evaluation, volumes: Sequence[ScoredVolume], refused: Sequence[str], across_models: bool
) -> dict[str, Any]:
    """Returns the summary."""
    table = score_table(evaluation, volumes)
    summary = _without_nan(summarise(scores_of(volumes), table, across_models or bool(evaluation.results)))
    models = {model.name: model.card.hash for model, _ in evaluation.contenders}
    summary |= {"seed": evaluation.seed, "models": models, "refused": list(refused)}
    table, shown = table.drop(columns="person"), evaluation.shown_slices(volumes)
    orders = {"The worst reconstructions": "psnr", "The most overconfident maps": "tissue_coverage"}
    plots = [_plot(group) for group in summary["groups"]]
    examples = [(one.title, decomposition_figure(one.images, one.maps)) for one in shown]
    figures = {f"curves-{number}": plot for number, plot in enumerate(plots, 1)}
    figures |= {f"{title.split()[0].lower()}-slice": figure for title, figure in examples}
    for figure in figures.values():  # or each format would lay it out again, in a drawing of its own
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
    # Shards that finish together write the same report.
    with evaluation_output(evaluation.folder).writing(last_wins=True) as draft:
        write_csv(draft / "metrics.csv", list(table.columns), table.itertuples(index=False))
        write_text(draft / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
        write_tables(summary, draft)
        for name, figure in figures.items():
            save_figure(figure, draft / FIGURES / f"{name}.pdf")
        write_page(
            draft / "report.html",
            "evaluation.html",
            summary=summary,
            diameters=DIAMETERS,
            plots=plots,
            examples=examples,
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
    title = f"{group['acquisition']}, {group['acceleration']:g}x {group['sampling']}, {group['kspace']} k-space"
    return draw_curves(Figure(figsize=(11.5, 4), layout="constrained"), curves, title)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
