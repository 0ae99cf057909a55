"""The geometry in an ISMRMRD header. Nothing that identifies a patient is read."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

Spacing = tuple[float, float, float]
OWN_START = '<?xml version="1.0" encoding="utf-8"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>'


@dataclass(frozen=True)
class Header:
    encoded_shape: tuple[int, int] | None = None  # rows, columns
    image_shape: tuple[int, int] | None = None
    spacing_mm: Spacing | None = None  # slice, row, column


def parse_header(xml: str) -> Header:
    """Raises ElementTree.ParseError unless `xml` is well formed. Missing entries come back as None."""
    root = ElementTree.fromstring(xml)

    def number(path: str) -> float:
        """0 where the entry is absent or unusable."""
        text = root.findtext("/".join(f"{{*}}{step}" for step in f"encoding/{path}".split("/")))
        try:
            value = float(text or 0)
        except ValueError:
            return 0
        return value if math.isfinite(value) and value > 0 else 0

    def matrix(space: str) -> tuple[int, int] | None:
        rows, columns = (int(number(f"{space}/matrixSize/{axis}")) for axis in "xy")
        return (rows, columns) if rows and columns else None

    image_shape = matrix("reconSpace")
    height, width, thickness = (number(f"reconSpace/fieldOfView_mm/{axis}") for axis in "xyz")
    step = number("spacingBetweenSlices") or thickness
    spacing = None
    if image_shape and height and width and step:
        spacing = (step, height / image_shape[0], width / image_shape[1])
    return Header(matrix("encodedSpace"), image_shape, spacing)


def format_header(
    grid_shape: tuple[int, int], image_shape: tuple[int, int], acquired: range, spacing_mm: Spacing | None
) -> str:
    """The entries that fastMRI's loader and `parse_header` read."""
    step, row_mm, column_mm = spacing_mm or (0, 0, 0)

    def space(name: str, rows: int, columns: int) -> str:
        return (
            f"<{name}><matrixSize><x>{rows}</x><y>{columns}</y><z>1</z></matrixSize><fieldOfView_mm>"
            f"<x>{rows * row_mm:g}</x><y>{columns * column_mm:g}</y><z>{step:g}</z></fieldOfView_mm></{name}>"
        )

    return (
        f"{OWN_START}{space('encodedSpace', *grid_shape)}{space('reconSpace', *image_shape)}"
        f"<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>{len(acquired) - 1}</maximum>"
        f"<center>{grid_shape[1] // 2 - acquired.start}</center></kspace_encoding_step_1></encodingLimits>"
        "<trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"
    )
