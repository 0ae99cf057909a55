"""From the workspace to descriptions of layers. It changes nothing, and there is no Qt here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_uqrecon.analysis.shown_maps import leading_map
from napari_uqrecon.export.overlay import ColourScale
from napari_uqrecon.io.map_kinds import KINDS, sources, titles
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.workspace import DIFFERENCE, FLICKER, SIDE_BY_SIDE, ReviewLook, Workspace

BESIDE = "beside"
DIFFERENCE_OVER_THRESHOLD = 2.5


@dataclass(frozen=True)
class Scene:
    result: OpenResult  # which gives the geometry
    layers: Sequence[LayerSpec]  # bottom first
    stride: int = 0  # if given, each run of this many layers has its own cell


def scene_of(workspace: Workspace) -> Scene | None:
    if workspace.front == "review" and workspace.reviewed:
        return review_scene(workspace.reviewed, workspace.review_look, workspace.is_holding)
    return _compare_scene(workspace) if workspace.front == "compare" and workspace.cells else None


def kinds_of(result: OpenResult, likely: Collection[str] = ()) -> list[str]:
    """The layers of a result, bottom first. Before its first slice, they are the required and the `likely` ones."""
    held = {*result.arrays, *result.percent, *(name for name, kind in KINDS.items() if kind.is_required)}
    if result.volume and not result.done.any():
        held |= {*likely, "reference"} if result.volume.has_reference else set(likely) - {"reference", "true_error"}
    summed = "bias_noise_variance" if "bias_variance" in held else None
    return [
        name for name in reversed(titles("heat") | titles("grey")) if name in held and name not in ("missed", summed)
    ]


def review_overlay(result: OpenResult, look: ReviewLook) -> str:
    held = kinds_of(result, look.kinds)
    return look.overlay if look.overlay in ("", SIDE_BY_SIDE, *held) else leading_map(held)


def review_scene(result: OpenResult, look: ReviewLook, hidden: bool = False) -> Scene:
    preview, held = None if result.done.any() else result.preview, kinds_of(result, look.kinds)
    bright, overlay = result.bright or (preview.bright if preview else 1), review_overlay(result, look)
    is_split, images, maps = overlay == SIDE_BY_SIDE and not preview, [], []
    for name in held:
        kind, percent = KINDS[name], result.percent.get(name, layers.pending(result))
        if preview and name == preview.kind:
            images.append(layers.image_spec(name, kind.title, preview.images, preview.bright))
        elif kind.colours == "grey":
            values, shown = result.arrays.get(name, layers.pending(result)), name == "reconstruction" and not preview
            images.append(replace(layers.image_spec(name, kind.title, values, bright, shown), titled=is_split))
        elif is_split and name in sources(held):
            maps.append(layers.source_spec(name, kind, percent))
        else:
            maps.append(
                layers.overlay_spec(name, ColourScale.of(name), percent, name == overlay and not (hidden or preview))
            )
    specs, stride = images + (maps[::-1] if is_split else maps), int(is_split)  # cells follow the order of the list
    if look.beside in result.arrays and not is_split:
        # The hidden layers fill up the first cell, so that the second has room for whatever is drawn later.
        other = layers.image_spec(BESIDE, f"{KINDS[look.beside].title}, beside", result.arrays[look.beside], bright)
        second = [spec for spec in specs if spec.key in ("reconstruction", overlay)]
        first = [other, *(spec for spec in specs if spec.key not in ("reconstruction", overlay))]
        specs, stride = first + second, len(first)
    coming = ("reconstruction", overlay)
    return Scene(result, [replace(spec, result=result, is_next=spec.key in coming) for spec in specs], stride)


def _compare_scene(workspace: Workspace) -> Scene:
    look, pair, bright = workspace.compare_look, workspace.pair, workspace.compared_bright or 1.0
    layout, name, specs = look.layout if pair else SIDE_BY_SIDE, look.overlay or "expected_error", []
    scale, blank = ColourScale.of(name, look.threshold), layers.pending(workspace.cells[0])
    cells = [(cell.key, cell, cell.label, _images(cell), cell.percent.get(name)) for cell in workspace.cells]
    if look.has_reference and (owner := workspace.compared_reference) and layout == SIDE_BY_SIDE:
        cells.insert(0, ("reference", owner, "Reference, fully sampled", owner.arrays["reference"], blank))
    for key, cell, label, images, percent in cells:
        shown = layout == SIDE_BY_SIDE or (layout == FLICKER and cell is pair[look.flickered])
        state = f": HAS NO {scale.title.upper()} MAP" if percent is None else ""
        state = state if cell.done[min(workspace.index, cell.shape[0] - 1)] else ": NOT COMPUTED YET"
        is_coloured = shown and bool(look.overlay) and not workspace.is_holding
        colour = layers.overlay_spec(f"{key}/overlay", scale, blank if percent is None else percent, is_coloured)
        own = [
            replace(layers.image_spec(f"{key}/image", label + state, images, bright, shown), titled=True),
            replace(colour, style=colour.style | {"name": f"Overlay of {label}"}),
        ]
        if (lines := look.box_lines) is not None:
            own.append(layers.line_spec(f"{key}/boxes", f"Boxes on {label}", lines, layers.BLUE, shown))
        specs += [replace(spec, result=cell) for spec in own]
    if layout == DIFFERENCE:
        top, name = DIFFERENCE_OVER_THRESHOLD * look.threshold, f"{pair[0].label} minus {pair[1].label} (%)"
        style = {"name": name, "colormap": "coolwarm", "contrast_limits": (-top, top), "visible": True}
        difference = layers.displayed((_images(pair[0]) - _images(pair[1])) * np.float32(100 / bright))
        specs.append(LayerSpec("difference", difference, style, titled=True))
    return Scene(workspace.cells[0], specs, len(own) if layout == SIDE_BY_SIDE else 0)


def _images(cell: OpenResult) -> np.ndarray:
    return cell.arrays.get("reconstruction", layers.pending(cell))
