"""What a reader of another format returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.header import Spacing


@dataclass(frozen=True)
class ForeignScan:
    shape: tuple[int, int, int, int]  # slice, coil, row, column
    read_kspace: Callable[[int], Complexes]  # (coil, row, column)
    image_shape: tuple[int, int]
    spacing_mm: Spacing | None = None
    patient_id: str = field(default="", repr=False)
    notes: tuple[str, ...] = ()  # choices that the user should know of
