"""The results that are being compared, and their layers. No Qt here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from napari_uqrecon.analysis.image_metrics import image_metrics
from napari_uqrecon.analysis.map_metrics import Curves, ErrorMaps
from napari_uqrecon.analysis.percent import TITLES, TOP_OVER_THRESHOLD
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import TISSUE_SHARE_OF_BRIGHT, Flags, Floats, bright_level, tissue_of
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.case import Case
from napari_uqrecon.viewer.layers import LayerSpec

MOST_CELLS = 9
_numbers = count()


@dataclass(eq=False)
class Cell:
    case: Case
    key: str = field(default_factory=lambda: f"cell-{next(_numbers)}")
    volume_scores: dict[str, float] | None = None
    curves: Curves | None = None

    @property
    def label(self) -> str:
        """Names the backbone, so that its merit is not taken for the method's."""
        made, chosen = self.case.provenance, self.case.settings
        if made:
            return f"{made.method_label}, {made.nominal_acceleration:.3g}x" + (
                ", FIT CHECK FAILED" if made.warnings else ""
            )
        return f"{chosen.method} on {chosen.model.name}" if chosen else ""

    def overlay(self, name: str) -> Floats:
        return self.case.percent.get(name, layers.pending(self.case))

    def compute(self, visible: Callable[[], int]) -> Iterator[int | None]:
        yield from self.case.compute(visible, find_regions=False)
        if (reference := self.case.arrays.get("reference")) is not None:
            maps, tissue = (
                ErrorMaps(self.case.arrays, reference, bright_level(reference)),
                tissue_of(reference),
            )
            self.curves = maps.curves(tissue)
            self.volume_scores = image_metrics(reference, self.case.arrays["reconstruction"]) | maps.metrics(tissue)

    def slice_scores(self, index: int) -> dict[str, float] | None:
        """Against the volume's peak and tissue level, once all of it is known."""
        if self.volume_scores is None:
            return None
        arrays = {name: values[index : index + 1] for name, values in self.case.arrays.items()}
        whole = self.case.arrays["reference"]
        bright = bright_level(whole[:, ::2, ::2])
        scores = image_metrics(arrays["reference"], arrays["reconstruction"], float(whole.max()))
        tissue = arrays["reference"] > TISSUE_SHARE_OF_BRIGHT * bright
        return scores | ErrorMaps(arrays, arrays["reference"], bright).metrics(tissue)


def check_comparable(new: Case, cells: list[Cell]) -> None:
    """A saved result must be of the same scan as the others."""
    if len(cells) >= MOST_CELLS:
        raise UqreconError(f"The limit is {MOST_CELLS} cells; remove one first.")
    for other in [cell.case for cell in cells]:
        if (_source(new), new.shape) != (_source(other), other.shape):
            raise UqreconError(
                f"{new.path.name}: is a result of {_source(new)}, and the others are of {_source(other)}"
            )


def masks_differ(cells: list[Cell]) -> bool:
    """Whether two cells at one acceleration were sampled differently, which would be unfair to one."""
    seen: dict[float, np.ndarray] = {}
    return any(
        not np.array_equal(seen.setdefault(made.nominal_acceleration, mask), mask)
        for cell in cells
        if (made := cell.case.provenance) and (mask := cell.case.mask) is not None
    )


def cell_specs(
    cell: Cell, overlay: str, level: float, threshold: float, index: int, shown: bool, hidden: bool
) -> list[LayerSpec]:
    """Always two layers, the image and then its overlay."""
    case = cell.case
    lacking = bool(case.percent) and overlay not in case.percent
    state = "NOT COMPUTED YET" if not case.done[index] else f"HAS NO {TITLES[overlay].upper()} MAP" if lacking else ""
    name = f"{cell.label}: {state}" if state else cell.label
    image = layers.image_spec(
        f"{cell.key}/image", name, case.arrays.get("reconstruction", layers.pending(case)), level, shown
    )
    colour = layers.overlay_spec(f"{cell.key}/overlay", "", cell.overlay(overlay), threshold, shown and not hidden)
    return [
        replace(image, titled=True),
        replace(colour, style=colour.style | {"name": f"Overlay of {cell.label}"}, titled=False),
    ]


def box_lines(boxes: Sequence[Box], shape: tuple[int, ...]) -> Flags:
    """(slice, row, column), true on a line around each box."""
    lines = np.zeros(shape, bool)
    for box in boxes:
        inside = np.zeros(shape[1:], np.float32)
        inside[box.rows, box.columns] = 1
        lines[box.index] |= layers.outline_of(inside, 0.5)
    return lines


def boxes_spec(cell: Cell, lines: Flags, shown: bool) -> LayerSpec:
    return layers.line_spec(f"{cell.key}/boxes", f"Boxes on {cell.label}", lines, layers.BLUE, shown)


def difference_spec(first: Cell, second: Cell, level: float, threshold: float) -> LayerSpec:
    a, b = (cell.case.arrays.get("reconstruction", layers.pending(cell.case)) for cell in (first, second))
    top = TOP_OVER_THRESHOLD * threshold
    style = {
        "name": f"{first.label} minus {second.label} (%)",
        "colormap": "coolwarm",
        "contrast_limits": (-top, top),
    }
    data = layers.displayed((a - b) * np.float32(100 / level))
    return LayerSpec("difference", data, style | {"visible": True}, legend=True, titled=True)


def _source(case: Case) -> str:
    return case.provenance.source if case.provenance else case.path.name
