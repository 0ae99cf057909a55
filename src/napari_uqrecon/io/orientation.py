"""How a stored image is turned for people to look at, and which way its edges face."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_uqrecon.io.arrays import Floats

_Row = tuple[float, float, float, float]
Affine = tuple[_Row, _Row, _Row]  # from an image's slice, row and column to the patient's LPS, in mm
LETTERS = ("RL", "AP", "IS")  # towards the negative and the positive end of each axis
# Radiologists' views of sagittal, coronal and axial slices: the directions down the screen, and to its right.
VIEWS = (((0, 0, -1), (0, 1, 0)), ((0, 0, -1), (1, 0, 0)), ((0, 1, 0), (1, 0, 0)))


@dataclass(frozen=True)
class Orientation:
    """The axes are swapped first, and then flipped. fastMRI stores its images upside down, which is the default."""

    swaps: bool = False
    flips_down: bool = True
    flips_across: bool = False

    @classmethod
    def upright(cls, affine: Affine | None) -> "Orientation":
        if affine is None:
            return cls()
        _, rows, columns, _ = np.array(affine).T
        down, right = VIEWS[int(np.abs(np.cross(rows, columns)).argmax())]
        if swaps := bool(abs(_unit(columns) @ down) > abs(_unit(rows) @ down)):
            rows, columns = columns, rows
        return cls(swaps, bool(rows @ down < 0), bool(columns @ right < 0))

    @property
    def mirrored(self) -> "Orientation":
        return replace(self, flips_across=not self.flips_across)

    @property
    def turned(self) -> "Orientation":
        """A quarter turn, clockwise."""
        return Orientation(not self.swaps, self.flips_across, not self.flips_down)

    def shown[Array: Any](self, images: Array) -> Array:
        """A view of (..., row, column)."""
        images = images.swapaxes(-2, -1) if self.swaps else images
        return images[..., :: -1 if self.flips_down else 1, :: -1 if self.flips_across else 1]

    def ordered(self, values: tuple[float, ...]) -> tuple[float, ...]:
        """Sizes that end in a row's and a column's, as they are shown."""
        return (*values[:-2], *values[-2:][:: -1 if self.swaps else 1])

    def to_stored(self, shape: tuple[int, ...]) -> Floats:
        """(4, 4) from a shown slice, row and column to the stored ones, for a volume of this stored shape."""
        matrix = np.eye(4)
        for axis, (flips, n) in enumerate(
            zip((self.flips_down, self.flips_across), self.ordered(shape)[-2:], strict=True), 1
        ):
            matrix[axis, [axis, 3]] = (-1, n - 1) if flips else (1, 0)
        return matrix[[0, 2, 1, 3]] if self.swaps else matrix

    def edges(self, affine: Affine) -> dict[str, str]:
        """The letter for the top, bottom, left and right of the shown image."""
        _, down, right, _ = (np.array(affine) @ self.to_stored((1, 1, 1))).T
        sides = {"top": -down, "bottom": down, "left": -right, "right": right}
        return {side: LETTERS[np.abs(to).argmax()][int(max(to, key=abs) > 0)] for side, to in sides.items()}


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1)
