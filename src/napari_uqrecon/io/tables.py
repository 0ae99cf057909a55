"""CSV files that a spreadsheet opens safely."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_uqrecon.io.atomic import write_text

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In UTF-8."""
    write_text(path, csv_text(columns, rows))


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(_cell, row) for row in rows)])
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
