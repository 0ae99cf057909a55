"""What the viewer says about a slice or a pixel. No Qt here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_uqrecon.analysis import sentences
from napari_uqrecon.export.overlay import N_COLOURS, NOT_SAFE, ColourScale
from napari_uqrecon.io.annotations import Box
from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.map_kinds import KINDS, UNIT
from napari_uqrecon.io.sampling import AS_ACQUIRED
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.scene import BESIDE, review_overlay
from napari_uqrecon.viewer.work import View
from napari_uqrecon.viewer.workspace import DIFFERENCE, FLICKER, SIDE_BY_SIDE, Workspace

PENDING = "NOT COMPUTED YET: this slice shows nothing about errors."
HIDDEN = "OVERLAY HIDDEN"

# The limits of the layers that are drawn, bottom first. napari's own controls can change both.
Drawn = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Legend:
    title: str
    unit: str
    colours: np.ndarray  # (1, colour, RGB)
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Caption:
    lines: Sequence[str]
    is_alarming: bool
    legend: Legend | None = None


def caption_of(workspace: Workspace, view: View | None, drawn: Drawn) -> Caption | None:
    if view == "review" and (result := workspace.reviewed):
        return _review_caption(workspace, result, drawn)
    return _compare_caption(workspace, drawn) if view == "compare" and workspace.cells else None


def _review_caption(workspace: Workspace, result: OpenResult, drawn: Drawn) -> Caption:
    look, index, made = workspace.review_look, min(workspace.index, result.shape[0] - 1), result.provenance
    images = [_image_title(key, result) for key in drawn if key in KINDS and KINDS[key].colours == "grey"][-1:]
    images = [_image_title(look.beside or "", result)] * (BESIDE in drawn) + images
    shown = (
        f"Left: {images[0]}. Right: {images[1]}." if len(images) > 1 else f"Showing {''.join(images) or 'no image'}."
    )
    maps, legend = [key for key in drawn if key in KINDS and KINDS[key].colours == "heat"], None
    if not result.done[index]:
        state = PENDING
    elif look.overlay == SIDE_BY_SIDE:
        state, legend = (
            "Each source has its own scale, which its title gives.",
            _plain_legend("inferno", "Deviation", ("0", "its top")),
        )
    elif maps:
        state, legend = NOT_SAFE, _legend(ColourScale.of(maps[-1]), drawn[maps[-1]])
    else:
        state = HIDDEN if review_overlay(result, look) else "No overlay."
    is_widened, is_warned = bool(made and index in (made.widened_slices or ())), bool(made and made.warnings)
    state += " THE MAPS MAY NOT HOLD." * is_warned + " They are widened on this slice." * is_widened
    lines = [f"{slice_line(result, index)} {shown}", sentences.sampling_text(made) if made else "", state]
    return Caption(lines, is_warned or not result.done[index], legend)


def _image_title(name: str, result: OpenResult) -> str:
    made = result.provenance
    if name == "reconstruction":
        return f"the image {made.image}" if made and made.image else "the RECONSTRUCTION"
    return {"reference": "the REFERENCE", "zero_filled": "the ZERO-FILLED image"}.get(name, "our own image")


def _compare_caption(workspace: Workspace, drawn: Drawn) -> Caption:
    look, cells, pair = workspace.compare_look, workspace.cells, workspace.pair
    index, legend = min(workspace.index, cells[0].shape[0] - 1), None
    on_view = [pair[look.flickered]] if pair and look.layout == FLICKER else cells
    limits, pending = [drawn.get(f"{cell.key}/overlay") for cell in on_view], not all(c.done[index] for c in cells)
    if pair and look.layout == DIFFERENCE:
        low, high = drawn.get("difference", (0, 0))
        state, legend = (
            "NOT COMPUTED YET" * pending,
            _plain_legend("coolwarm", "Difference", (f"{low:g}", "0", f"{high:g}")),
        )
    elif look.overlay and limits[0] and all(limits):
        state, legend = (
            f"{NOT_SAFE} It may mean overconfident.",
            _legend(ColourScale.of(look.overlay, look.threshold), limits[0]),
        )
    else:
        state = HIDDEN if look.overlay else "No overlay."
    boxes = "; ".join(_box_text(box, cells) for box in look.boxes if box.index == index)
    return Caption([f"{slice_line(cells[0], index)} Its index is {index}.", state, boxes], pending, legend)


def _legend(scale: ColourScale, limits: tuple[float, float]) -> Legend:
    values = np.interp([float(text) for _, text in scale.ticks], (scale.start, scale.top), limits)
    return Legend(
        scale.title, scale.unit, scale.bar(), [(at, f"{v:.3g}") for (at, _), v in zip(scale.ticks, values, strict=True)]
    )


def _plain_legend(colours: str, title: str, ticks: Sequence[str]) -> Legend:
    from matplotlib import colormaps

    bar = colormaps[colours](np.linspace(0, 1, N_COLOURS)[None], bytes=True)[..., :3]
    return Legend(title, UNIT, bar, list(zip(np.linspace(0.03, 0.95, len(ticks)).tolist(), ticks, strict=True)))


def _box_text(box: Box, cells: Sequence[OpenResult]) -> str:
    """The mean expected error inside a box, for each cell."""
    place = (box.index, box.rows, box.columns)
    means = (f"{c.percent['expected_error'][place].mean():.1f} %" if c.done[box.index] else "n/a" for c in cells)
    return f"{box.label}: {', '.join(means)}"


def cells_warning(cells: Sequence[OpenResult]) -> str:
    """Warnings, and masks that differ at one acceleration, which would be unfair to a cell."""
    masks: dict[float, Flags] = {}
    is_unfair = any(
        not np.array_equal(masks.setdefault(one.provenance.nominal_acceleration, one.mask), one.mask)
        for one in filter(None, (cell.prediction for cell in cells))
    )
    faults = dict.fromkeys(filter(None, map(warning_text, cells)))
    return " ".join([*faults, *["Cells at the same acceleration have different masks."] * is_unfair])


def warning_text(result: OpenResult) -> str:
    warnings = result.provenance.warnings if result.provenance else result.volume.warnings if result.volume else ()
    return f"The maps may not hold for this scan. {' '.join(warnings)}" if warnings else ""


def headline(result: OpenResult, is_running: bool) -> tuple[str, bool]:
    made = result.provenance
    if made and result.done.all():
        return sentences.headline(made, made.quality.survival if made.quality else None)
    if not is_running:
        return "This scan is not computed. Click it in the list to try again.", True
    return (f"Computing: {result.done.sum()} of {len(result.done)} slices." if made else "Loading the model…"), False


def settings_text(result: OpenResult) -> str:
    """The model, method and acceleration in plain words."""
    if (made := result.provenance) is None:
        return "Model and sampling…"
    how = {"distilled": "one fast network", "two-stage": "an ensemble"}.get(made.method, made.method)
    sampling = "as scanned" if made.mask_kind == AS_ACQUIRED else "sped up by us"
    return f"{'Saved: ' * (result.volume is None)}{made.model}, {how}, {made.acceleration_text} {sampling}"


def slice_line(result: OpenResult, index: int) -> str:
    made = result.provenance
    simulated = result.volume.is_simulated if result.volume else made and made.source_is_simulated
    return f"{result.path.name}{' (simulated)' if simulated else ''}, {sentences.slice_text(index, result.shape[0])}."


def pixel_text(result: OpenResult, position: tuple[int, int, int]) -> str:
    """In per cent of bright tissue."""
    if not (result.done[position[0]] and result.bright and result.provenance):
        return "Not computed yet."
    value, lower, upper = (
        100 * result.arrays[name][position] / result.bright for name in ("reconstruction", "lower", "upper")
    )
    true = f", true error {result.percent['true_error'][position]:.1f} %" if "true_error" in result.percent else ""
    return (
        f"Value {value:.0f} %, expected error {result.percent['expected_error'][position]:.1f} %, "
        f"{100 * result.provenance.interval_level:g} % interval {lower:.0f} to {upper:.0f} %{true}"
    )


def short_pixel_text(result: OpenResult, position: tuple[int, int, int]) -> str:
    if not (result.done[position[0]] and result.bright):
        return "pending"
    value = 100 * result.arrays["reconstruction"][position] / result.bright
    text = f"{value:.0f} ± {result.percent['expected_error'][position]:.1f}"
    return text + (f" ({result.percent['true_error'][position]:.1f})" if "true_error" in result.percent else "")
