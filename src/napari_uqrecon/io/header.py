"""The geometry in an ISMRMRD header. Nothing that identifies a patient is read."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

from napari_uqrecon.io.errors import UqreconError

Spacing = tuple[float, float, float]
OWN_START = '<?xml version="1.0" encoding="utf-8"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>'
SIMULTANEOUS = "has simultaneous slices (multiband), which are not supported; separate them first"
MATRIX_TOLERANCE = 0.01  # scanners round the field of view along the phase encoding


@dataclass(frozen=True)
class Header:
    """Each tuple is along the readout, the lines and the partitions. What is absent is empty."""

    encoded_matrix: tuple[int, ...] = ()
    encoded_mm: tuple[float, ...] = ()
    image_matrix: tuple[int, ...] = ()
    image_mm: tuple[float, ...] = ()
    slice_step: float = 0.0

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return self.encoded_matrix[:2]

    @property
    def pixel_mm(self) -> tuple[float, ...]:
        """Nothing is resampled, so the image's own matrix, which a scanner may interpolate to, says nothing."""
        has_encoded = self.encoded_mm and self.encoded_matrix
        sizes, matrix = (self.encoded_mm, self.encoded_matrix) if has_encoded else (self.image_mm, self.image_matrix)
        return tuple(size / n for size, n in zip(sizes, matrix, strict=False))

    @property
    def crop(self) -> tuple[int, ...]:
        """The pixels inside the image's field of view."""
        if not (self.encoded_mm and self.encoded_matrix and self.image_mm):
            return self.image_matrix
        kept = []
        for axis, whole in enumerate(self.encoded_matrix):
            n = self.image_mm[axis] / self.pixel_mm[axis] if self.image_mm[axis] and self.pixel_mm[axis] else whole
            stated = self.image_matrix[axis] if self.image_matrix else 0
            kept.append(min(stated if abs(n - stated) <= MATRIX_TOLERANCE * n else round(n), whole))
        return tuple(kept)

    @property
    def image_shape(self) -> tuple[int, int] | None:
        return (self.crop[0], self.crop[1]) if self.crop else None

    @property
    def spacing_mm(self) -> Spacing | None:
        """Slice, row and column of a 2-D scan."""
        step = self.slice_step or (self.image_mm or self.encoded_mm or (0,))[-1]
        return (step, self.pixel_mm[0], self.pixel_mm[1]) if step and self.pixel_mm else None


def parse_header(xml: str) -> Header:
    """Raises ElementTree.ParseError unless `xml` is well formed."""
    root = ElementTree.fromstring(xml)

    def number(path: str) -> float:
        """0 where the entry is absent or unusable."""
        text = root.findtext("/".join(f"{{*}}{step}" for step in f"encoding/{path}".split("/")))
        try:
            value = float(text or 0)
        except ValueError:
            return 0
        return value if math.isfinite(value) and value > 0 else 0

    def matrix(space: str) -> tuple[int, ...]:
        rows, columns, depth = (int(number(f"{space}/matrixSize/{axis}")) for axis in "xyz")
        return (rows, columns, depth or 1) if rows and columns else ()

    def extent(space: str) -> tuple[float, ...]:
        sizes = tuple(number(f"{space}/fieldOfView_mm/{axis}") for axis in "xyz")
        return sizes if all(sizes[:2]) else ()

    if number("parallelImaging/multiband/multiband_factor") > 1:
        raise UqreconError(SIMULTANEOUS)
    spaces = (matrix("encodedSpace"), extent("encodedSpace"), matrix("reconSpace"), extent("reconSpace"))
    return Header(*spaces, number("spacingBetweenSlices"))


def format_header(
    grid_shape: tuple[int, int], image_shape: tuple[int, int], acquired: range, spacing_mm: Spacing | None
) -> str:
    """The entries that fastMRI's loader and `parse_header` read."""
    step, row_mm, column_mm = spacing_mm or (0, 0, 0)

    def space(name: str, rows: int, columns: int) -> str:
        return (
            f"<{name}><matrixSize><x>{rows}</x><y>{columns}</y><z>1</z></matrixSize><fieldOfView_mm>"
            f"<x>{rows * row_mm:.10g}</x><y>{columns * column_mm:.10g}</y><z>{step:.10g}</z></fieldOfView_mm></{name}>"
        )

    return (
        f"{OWN_START}{space('encodedSpace', *grid_shape)}{space('reconSpace', *image_shape)}"
        f"<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>{len(acquired) - 1}</maximum>"
        f"<center>{grid_shape[1] // 2 - acquired.start}</center></kspace_encoding_step_1></encodingLimits>"
        "<trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"
    )
