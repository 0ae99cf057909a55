"""What a reader is asked for, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from napari_uqrecon.io.arrays import Complexes, Flags, Floats
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.limits import Shape


@dataclass(frozen=True)
class Choices:
    """For a file that holds several things, or does not say what they are. A format ignores those that it lacks."""

    key: str | None = None  # the array's name
    axes: tuple[str, ...] | None = None
    select: Mapping[str, int] = field(default_factory=dict)  # among raw data's counters


@dataclass(frozen=True, eq=False)
class StoredScan:
    """Its functions hold no open file, and can be sent to another process."""

    shape: Shape
    read_kspace: Callable[[int], Complexes]  # (coil, row, column), a contiguous complex64 copy that callers change
    image_shape: tuple[int, int] | None = None
    spacing_mm: Spacing | None = None
    affine: Floats | None = None  # (3, 4) from the whole grid's slice, row and column to the patient's LPS in mm
    mask: Flags | None = None
    nominal_acceleration: float | None = None
    target_name: str | None = None
    read_target: Callable[[int], Floats] | None = None
    acquisition: str = ""
    patient_id: str = field(default="", repr=False)
    is_raw: bool = False  # the id is then the scanner's, and no pseudonym
    is_simulated: bool = False
    notes: tuple[str, ...] = ()  # what was guessed or chosen
    warnings: tuple[str, ...] = ()
    other_files: tuple[Path, ...] = ()
