"""Boxes from fastMRI+ (Zhao et al. 2022)."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError

NUMBERS = ("slice", "x", "y", "width", "height")
COLUMNS = ("file", *NUMBERS, "label")
DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Box:
    """In the stored orientation, clipped to the image."""

    index: int  # slice
    rows: slice
    columns: slice
    label: str


def read_boxes(path: Path, volume_name: str, shape: tuple[int, ...]) -> list[Box]:
    """The boxes of one volume, whose images are (slice, row, column). Study-level rows have none."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UqreconError(f"{path}: cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        raise UqreconError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    boxes = []
    for line, row in _rows(path, text):
        if _stem(row["file"]) != _stem(volume_name) or not any(row[name] for name in NUMBERS[1:]):
            continue
        index, x, y, width, height = (_whole(row[name], f"{path}: line {line}: {name}") for name in NUMBERS)
        if not 0 <= index < shape[0]:
            raise UqreconError(f"{path}: line {line}: slice {index} is not among the volume's {shape[0]}")
        # The annotators saw the images flipped top to bottom.
        rows, columns = _clipped(shape[1] - y - height, height, shape[1]), _clipped(x, width, shape[2])
        box = Box(index, rows, columns, row["label"])
        if rows.stop > rows.start and columns.stop > columns.start and box not in boxes:
            boxes.append(box)
    return boxes


def _rows(path: Path, text: str) -> list[tuple[int, dict[str, str]]]:
    """Line numbers and rows after the header, which is the first line that names every column."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in reader:
                names = [name.strip().lower() for name in header]
                if set(COLUMNS) <= set(names):
                    blank = dict.fromkeys(COLUMNS, "")
                    return [
                        (reader.line_num, blank | dict(zip(names, map(str.strip, row), strict=False))) for row in reader
                    ]
        except csv.Error as error:
            raise UqreconError(f"{path}: line {reader.line_num}: {error}") from error
    raise UqreconError(f"{path}: not a fastMRI+ table; no line names the columns {', '.join(COLUMNS)}")


def _stem(name: str) -> str:
    return name.lower().removesuffix(".h5")


def _whole(text: str, where: str) -> int:
    number = text.replace(",", ".")
    try:
        if not float(number).is_integer() or number.endswith(".000"):  # 1,000 may be one or a thousand
            raise ValueError(text)
    except ValueError as error:
        raise UqreconError(f"{where} is {text!r}, not plainly a whole number") from error
    return int(float(number))


def _clipped(start: int, length: int, size: int) -> slice:
    return slice(max(start, 0), min(start + length, size))
