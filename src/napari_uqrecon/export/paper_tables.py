"""An evaluation's means as tables for a paper."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from napari_uqrecon.analysis.summary import CONTENDER, GROUP
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.tables import write_csv

LATEX_START = "% Made by napari-uqrecon. It needs the booktabs package."
COLUMNS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "nmse": ("NMSE", ".4f"),
    "map_nmse": ("Map NMSE", ".3f"),
    "tissue_blurred_pearson": ("Correlation", ".2f"),
    "tissue_error_ratio": ("Predicted / true", ".2f"),
    "tissue_coverage": ("Coverage", ".2f"),
}
HEADS = (*GROUP, *CONTENDER, "n_volumes")


def write_tables(summary: Mapping[str, Any], folder: Path) -> None:
    entries = [
        {name: group[name] for name in GROUP} | entry for group in summary["groups"] for entry in group["methods"]
    ]
    measures = list(dict.fromkeys([*COLUMNS, *(name for entry in entries for name in entry["mean"])]))
    columns = [*HEADS, *(name + ending for name in measures for ending in ("", "_deviation"))]
    rows = (
        [
            *(entry[name] for name in HEADS),
            *(entry[part].get(name) for name in measures for part in ("mean", "deviation")),
        ]
        for entry in entries
    )
    write_csv(folder / "tables.csv", columns, rows)
    write_text(folder / "tables.tex", "\n".join([LATEX_START, *map(_latex, summary["groups"])]))


def _latex(group: Mapping[str, Any]) -> str:
    title = f"{group['acquisition']}, {group['acceleration']:g}x {group['sampling']}, {group['kspace']} k-space"
    table = pd.DataFrame(
        {title: f"{entry['method']} on {entry['model']}"}
        | {heading: entry["mean"].get(name) for name, (heading, _) in COLUMNS.items()}
        for entry in group["methods"]
    )
    forms: Any = {heading: f"{{:{form}}}" for heading, form in COLUMNS.values()}
    style = table.style.hide().format(forms, na_rep="--", escape="latex").format_index(escape="latex", axis=1)
    return style.to_latex(hrules=True, column_format="l" + "r" * len(COLUMNS))
