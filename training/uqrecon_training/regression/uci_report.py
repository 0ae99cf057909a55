"""Our UCI figures beside the published ones."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.errors import UqreconError
from uqrecon_training.regression.uci import run_benchmark
from uqrecon_training.regression.uci_data import available_sets, load_benchmark

PUBLISHED_COLUMNS = ("PBP", "MC dropout", "Deep ensemble", "James")
# James and James, Table 1: RMSE, then NLL. Their own NLL may lack the constant 0.919.
PUBLISHED = {
    "boston": ("3.01±0.18 2.97±0.85 3.28±1.00 2.96±0.16", "2.57±0.09 2.46±0.25 2.41±0.25 2.01±0.32"),
    "concrete": ("5.67±0.09 5.23±0.53 6.03±0.58 5.03±0.76", "3.16±0.02 3.04±0.09 3.06±0.18 2.82±0.62"),
    "energy": ("1.80±0.05 1.66±0.19 2.09±0.29 2.03±0.22", "2.04±0.02 1.99±0.09 1.38±0.22 1.11±0.21"),
    "kin8nm": ("0.10±0.00 0.10±0.00 0.09±0.00 0.09±0.01", "-0.90±0.01 -0.95±0.03 -1.20±0.02 -1.14±0.01"),
    "naval": ("0.01±0.00 0.01±0.00 0.00±0.00 0.00±0.00", "-3.73±0.01 -3.80±0.05 -5.63±0.05 -2.65±0.00"),
    "power": ("4.12±0.03 4.02±0.18 4.11±0.17 4.20±0.21", "2.84±0.01 2.80±0.05 2.79±0.04 2.71±0.17"),
    "protein": ("4.73±0.01 4.36±0.04 4.71±0.06 4.34±0.00", "2.97±0.00 2.89±0.01 2.83±0.02 2.56±0.00"),
    "wine_red": ("0.64±0.01 0.62±0.04 0.64±0.04 0.52±0.05", "0.97±0.01 0.93±0.06 0.94±0.12 0.29±0.05"),
    "yacht": ("1.02±0.05 1.11±0.38 1.58±0.48 0.82±0.43", "1.63±0.02 1.55±0.12 1.18±0.21 0.64±0.34"),
}
MEASURES = ("rmse", "nll")

Summary = dict[str, dict[str, dict[str, float]]]


def reproduce_uci(folder: Path, names: Sequence[str], output: Path, seed: int) -> Iterator[str]:
    """Writes summary.json and table.md, and yields lines for the user."""
    available = available_sets(folder)
    if not available or set(names) - set(available):
        missing = ", ".join(sorted(set(names) - set(available))) or "any UCI set"
        raise UqreconError(f"{folder}: does not hold {missing}; it has {', '.join(available) or 'none'}")
    summary: Summary = {}
    for name, data in {name: load_benchmark(folder, name) for name in names or available}.items():
        torch.manual_seed(seed)
        summary[name] = {
            method: {key: float(values.mean()) for key, values in scores.items()}
            | {f"{key}_deviation": float(values.std()) for key, values in scores.items()}
            for method, scores in run_benchmark(data).items()
        }
        yield f"{name}: done"
    table = "\n\n".join(_table(summary, measure) for measure in MEASURES)
    write_text(output / "summary.json", json.dumps(summary, indent=1))
    write_text(output / "table.md", table + "\n")
    yield table


def _table(summary: Summary, measure: str) -> str:
    methods = list(next(iter(summary.values())))
    rows = [[measure.upper(), *methods, *(f"{name}, published" for name in PUBLISHED_COLUMNS)]]
    rows.append(["---"] * len(rows[0]))
    for name, found in summary.items():
        digits = 4 if abs(found[methods[0]][measure]) < 0.2 else 2
        ours = [f"{one[measure]:.{digits}f}±{one[f'{measure}_deviation']:.{digits}f}" for one in found.values()]
        published = PUBLISHED[name][MEASURES.index(measure)].split() if name in PUBLISHED else [""] * 4
        rows.append([name, *ours, *published])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
