"""What the viewer says about a slice, a pixel or a region. No Qt here."""

import textwrap
from collections.abc import Callable, Sequence

import numpy as np

from napari_uqrecon.export.overlay import NOT_SAFE
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.map_kinds import KINDS, UNIT
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.scene import OUTLINE
from napari_uqrecon.viewer.workspace import DIFFERENCE, FLICKER, SIDE_BY_SIDE, Workspace

CAPTION_WIDTH = 62
PENDING = "NOT COMPUTED YET: this slice shows nothing about errors."
HIDDEN = "OVERLAY HIDDEN"

# Where the colour of these layers starts as they are drawn, which napari's own controls can change. None if hidden.
ColourStart = Callable[[Sequence[str]], float | None]


def caption_of(workspace: Workspace, colour_start: ColourStart) -> tuple[str, bool] | None:
    """The text on the canvas, and whether it is alarming."""
    if workspace.front == "review" and (result := workspace.reviewed):
        return _review_caption(workspace, result, colour_start)
    return _compare_caption(workspace, colour_start) if workspace.front == "compare" and workspace.cells else None


def _review_caption(workspace: Workspace, result: OpenResult, colour_start: ColourStart) -> tuple[str, bool]:
    look, index = workspace.review_look, min(workspace.index, result.shape[0] - 1)
    if not result.done[index]:
        lines = [PENDING]
    elif look.overlay == SIDE_BY_SIDE:
        lines = ["Maps are deviations on one scale, in % of bright tissue."]
    elif (start := colour_start([OUTLINE if look.outline else look.overlay])) is None:
        lines = [HIDDEN]
    else:
        mark, start = ("Outlined", look.threshold) if look.outline else ("Coloured", start)
        lines = [f"{mark}: {KINDS[look.overlay].title.lower()} above {start:.1f} %. {NOT_SAFE}"]
    if result.preview and not result.done.any():
        lines.append(f"Shown meanwhile: the middle slice's {KINDS[result.preview.kind].title.lower()} image")
    if result.provenance and index in (result.provenance.widened_slices or ()):
        lines.append("The fit check has widened this slice's maps.")
    lines += [slice_line(result, index), *([result.provenance.label] if result.provenance else [])]
    return "\n".join([*lines, fit_check_line(result)]), not result.done[index] or bool(fit_check_text(result))


def _compare_caption(workspace: Workspace, colour_start: ColourStart) -> tuple[str, bool]:
    look, cells, pair = workspace.compare_look, workspace.cells, workspace.pair
    index, kind = min(workspace.index, cells[0].shape[0] - 1), KINDS[look.overlay]
    on_view = [pair[look.flickered]] if pair and look.layout == FLICKER else cells
    start, pending = colour_start([f"{c.key}/overlay" for c in on_view]), not all(c.done[index] for c in cells)
    legend = HIDDEN if start is None else f"Coloured: {kind.title.lower()} above {start:.1f} {UNIT}."
    lines = [legend, f"{NOT_SAFE} It may mean overconfident."]
    if pair and look.layout == DIFFERENCE:
        lines = ["NOT COMPUTED YET"] * pending
    lines += [slice_line(cells[0], index), *(_box_text(box, cells) for box in look.boxes if box.index == index)]
    return "\n".join(lines), pending


def _box_text(box: Box, cells: Sequence[OpenResult]) -> str:
    """The mean expected error inside a box, for each cell."""
    place = (box.index, box.rows, box.columns)
    means = (f"{c.percent['expected_error'][place].mean():.1f} %" if c.done[box.index] else "n/a" for c in cells)
    return f"{box.label}: {', '.join(means)}"


def cells_warning(cells: Sequence[OpenResult]) -> str:
    """Failed fit checks, and masks that differ at one acceleration, which would be unfair to a cell."""
    masks: dict[float, Flags] = {}
    is_unfair = any(
        not np.array_equal(masks.setdefault(one.provenance.nominal_acceleration, one.mask), one.mask)
        for one in filter(None, (cell.prediction for cell in cells))
    )
    faults = dict.fromkeys(filter(None, map(fit_check_text, cells)))
    return " ".join([*faults, *["Cells at the same acceleration have different masks."] * is_unfair])


def fit_check_text(result: OpenResult) -> str:
    """Empty unless the check found something."""
    warnings = result.provenance.warnings if result.provenance else ()
    return f"The maps may not hold for this scan. {' '.join(warnings)}" if warnings else ""


def fit_check_line(result: OpenResult) -> str:
    if warning := fit_check_text(result):
        return textwrap.fill(warning, CAPTION_WIDTH)
    if not result.done.any():
        return "Fit check: not run yet"
    return "Fit check: nothing unusual" + ("" if result.done.all() else " so far")


def slice_line(result: OpenResult, index: int) -> str:
    simulated = (
        result.volume.is_simulated if result.volume else result.provenance and result.provenance.source_is_simulated
    )
    return f"{result.path.name}{' (simulated)' if simulated else ''}, slice {index} of 0-{result.shape[0] - 1}"


def pixel_text(result: OpenResult, position: tuple[int, int, int]) -> str:
    """In per cent of bright tissue."""
    if not (result.done[position[0]] and result.bright and result.provenance):
        return "not computed yet"
    value, lower, upper = (
        100 * result.arrays[name][position] / result.bright for name in ("reconstruction", "lower", "upper")
    )
    text = (
        f"value {value:.0f} %, expected error {result.percent['expected_error'][position]:.1f} %, "
        f"{100 * result.provenance.interval_level:g} % interval {lower:.0f} to {upper:.0f} %"
    )
    return text + (
        f", true error {result.percent['true_error'][position]:.1f} %" if "true_error" in result.percent else ""
    )


def short_pixel_text(result: OpenResult, position: tuple[int, int, int]) -> str:
    if not (result.done[position[0]] and result.bright):
        return "pending"
    value = 100 * result.arrays["reconstruction"][position] / result.bright
    text = f"{value:.0f} ± {result.percent['expected_error'][position]:.1f}"
    return text + (f" ({result.percent['true_error'][position]:.1f})" if "true_error" in result.percent else "")


def region_text(result: OpenResult, index: int, inside: Flags) -> str:
    """`inside` is (row, column), in the stored orientation."""
    if not (result.done[index] and result.bright):
        return "not computed yet"
    if not inside.any():
        return "outside the image"
    errors, count = result.percent["expected_error"][index][inside], int(inside.sum())
    area = f"{count * np.prod(result.spacing_mm[1:]):.0f} mm²" if result.spacing_mm else f"{count} pixels"
    text = (
        f"{area}, mean value {100 * result.arrays['reconstruction'][index][inside].mean() / result.bright:.0f} %, "
        f"expected error {errors.mean():.1f} % (peak {errors.max():.1f} %)"
    )
    true = result.percent.get("true_error")
    return text if true is None else f"{text}, true error {true[index][inside].mean():.1f} %"
