"""From the workspace to descriptions of layers. It changes nothing, and there is no Qt here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_uqrecon.export.overlay import TOP_OVER_THRESHOLD
from napari_uqrecon.io.map_kinds import KINDS, sources, titles
from napari_uqrecon.viewer import layers
from napari_uqrecon.viewer.layers import LayerSpec
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.workspace import DIFFERENCE, FLICKER, SIDE_BY_SIDE, ReviewLook, Workspace

OUTLINE = "outline"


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
    return [name for name in reversed(titles("heat") | titles("grey")) if name in held and name != "missed"]


def review_scene(result: OpenResult, look: ReviewLook, hidden: bool = False) -> Scene:
    preview = None if result.done.any() else result.preview
    bright, alone = result.bright or (preview.bright if preview else 1), look.overlay == SIDE_BY_SIDE
    images, maps = [], []
    for name in (held := kinds_of(result, look.kinds)):
        kind = KINDS[name]
        if preview and name == preview.kind:
            images.append(layers.image_spec(name, kind.title, preview.images, preview.bright))
        elif kind.colours == "grey":
            values, shown = result.arrays.get(name, layers.pending(result)), name == look.image and not preview
            images.append(replace(layers.image_spec(name, kind.title, values, bright, shown), titled=alone))
        else:
            shown = not preview and (
                name in sources(held) if alone else name == look.overlay and not (hidden or look.outline)
            )
            percent = result.percent.get(name, layers.pending(result))
            maps.append(layers.overlay_spec(name, kind, percent, look.threshold, shown, look.opacity, alone))
    if alone:  # cells follow the order of the list
        maps.reverse()
    elif look.outline:
        outlined = result.percent.get(look.overlay)
        lines = np.zeros(result.shape, bool) if outlined is None else layers.outline_of(outlined, look.threshold)
        maps.append(layers.line_spec(OUTLINE, "Outline", lines, layers.AMBER, not (hidden or preview), look.opacity))
    specs = [replace(spec, result=result) for spec in images + maps]
    return Scene(result, specs, int(alone))


def _compare_scene(workspace: Workspace) -> Scene:
    look, pair, bright = workspace.compare_look, workspace.pair, workspace.compared_bright or 1.0
    layout, kind, specs = look.layout if pair else SIDE_BY_SIDE, KINDS[look.overlay], []
    for cell in workspace.cells:
        shown = layout == SIDE_BY_SIDE or (layout == FLICKER and cell is pair[look.flickered])
        state = "" if look.overlay in cell.percent else f": HAS NO {kind.title.upper()} MAP"
        state = state if cell.done[min(workspace.index, cell.shape[0] - 1)] else ": NOT COMPUTED YET"
        images, percent = _images(cell), cell.percent.get(look.overlay, layers.pending(cell))
        colour = layers.overlay_spec(f"{cell.key}/overlay", kind, percent, look.threshold, shown > workspace.is_holding)
        own = [
            replace(layers.image_spec(f"{cell.key}/image", cell.label + state, images, bright, shown), titled=True),
            replace(colour, style=colour.style | {"name": f"Overlay of {cell.label}"}, titled=False),
        ]
        if (lines := look.box_lines) is not None:
            own.append(layers.line_spec(f"{cell.key}/boxes", f"Boxes on {cell.label}", lines, layers.BLUE, shown))
        specs += [replace(spec, result=cell) for spec in own]
    if layout == DIFFERENCE:
        top, name = TOP_OVER_THRESHOLD * look.threshold, f"{pair[0].label} minus {pair[1].label} (%)"
        style = {"name": name, "colormap": "coolwarm", "contrast_limits": (-top, top), "visible": True}
        difference = layers.displayed((_images(pair[0]) - _images(pair[1])) * np.float32(100 / bright))
        specs.append(LayerSpec("difference", difference, style, legend=True, titled=True))
    return Scene(workspace.cells[0], specs, len(own) if layout == SIDE_BY_SIDE else 0)


def _images(cell: OpenResult) -> np.ndarray:
    return cell.arrays.get("reconstruction", layers.pending(cell))
