"""Plots, drawn without a window. Images are turned as the viewer shows them."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import ndimage

from napari_uqrecon.analysis.map_metrics import BLUR_SIGMA, REMOVED_SHARES
from napari_uqrecon.analysis.shown_maps import shown_maps
from napari_uqrecon.export.overlay import WHITE_OVER_BRIGHT, ColourScale, overlaid
from napari_uqrecon.io.arrays import Floats, bright_level, display_bright
from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.map_kinds import KINDS, UNIT, sources
from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.io.prediction import Prediction, Provenance

FORMATS = ("png", "pdf", "svg")
CREATOR = "napari-uqrecon"
MOST_ACROSS = 4
CLOSE_UP_REACH = 24  # pixels


def draw_curves(figure: Figure, curves: Mapping[str, Mapping[str, Sequence[float]]], title: str = "") -> Figure:
    """Reliability and sparsification inside tissue, from each contender's `Curves` as a dict."""
    reliability, sparsification = figure.subplots(1, 2)
    figure.suptitle(_plain(title), fontsize=10)
    for label, curve in curves.items():
        predicted, observed = (100 * np.array(curve[name]) for name in ("predicted", "observed"))
        reliability.plot(predicted, observed, marker=".")
        excess = np.subtract(curve["sparsification"], curve["oracle"])
        sparsification.plot(100 * REMOVED_SHARES, excess, label=_plain(label))
    reliability.axline((0, 0), slope=1, color="grey", linestyle=":")
    reliability.set(xlabel="Expected error (%)", ylabel="True error (%)", title="Above the line is overconfident")
    sparsification.set(
        xlabel="Most doubted pixels removed (%)",
        ylabel="Error left, past the oracle's",
        title="Lower ranks errors better",
    )
    if curves:
        figure.legend(loc="outside right center", fontsize="small")
    return figure


def decomposition_figure(images: Mapping[str, Floats], maps: Mapping[str, Floats]) -> Figure:
    """Hu's Figure 3 for one slice, with every map on one scale."""
    shown = {KINDS[name].title: maps[name] for name in dict.fromkeys(["total_variance", *sources(maps)])}
    smoothed = np.sqrt(ndimage.gaussian_filter(maps["true_error"] ** 2, BLUR_SIGMA))
    shown = {"True error, smoothed": smoothed} | shown
    figure = Figure(figsize=(2.5 * (len(shown) + 2) + 1, 3.2), layout="constrained")
    axes = figure.subplots(1, len(shown) + 2)
    white, top = bright_level(images["reference"]), max(bright_level(values) for values in shown.values())
    for panel, name in zip(axes, ("reference", "reconstruction"), strict=False):
        panel.imshow(images[name], cmap="gray", vmin=0, vmax=white, origin="lower")
        panel.set_title(name.capitalize(), fontsize=9)
    for panel, (title, values) in zip(axes[2:], shown.items(), strict=True):
        drawn = panel.imshow(values, cmap="inferno", vmin=0, vmax=top, origin="lower")
        panel.set_title(title, fontsize=9)
    for panel in axes:
        panel.set_axis_off()
    figure.colorbar(drawn, ax=axes, label=UNIT, shrink=0.8)
    return figure


class Tile(NamedTuple):
    """Arrays are (row, column), in the stored orientation."""

    title: str
    image: Floats
    percent: Floats | None = None
    ring: tuple[float, float, float] | None = None  # row, column and diameter
    is_close_up: bool = False  # of the ring, which is then not drawn


def overlay_figure(tiles: Sequence[Tile], bright: float, scale: ColourScale | None, made: Provenance) -> Figure:
    n_rows = math.ceil(len(tiles) / MOST_ACROSS)
    n_columns = math.ceil(len(tiles) / n_rows)
    figure = Figure(figsize=(3.1 * n_columns + 1, 3.6 * n_rows), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False).ravel()
    for panel in axes:
        panel.set_axis_off()
    for panel, tile in zip(axes, tiles, strict=False):
        _draw(panel, tile, bright, scale, made)
    if scale:
        _draw_bar(figure, list(axes), scale)
    return figure


def result_figure(result: Prediction, index: int) -> Figure:
    """For a notebook, which shows it as a picture with or without pyplot."""
    made, maps = result.provenance, result.at(index)
    bright = display_bright(result.zero_filled.__getitem__, len(result.done))
    shown = shown_maps(maps, bright, made.interval_level)
    names = [name for name in ("risk", "contradiction", "expected_error") if name in shown]
    figure = _NotebookFigure(figsize=(3.8 * len(names) + 3.2, 4), layout="constrained")
    first, *others = figure.subplots(1, len(names) + 1)
    _draw(first, Tile("Reconstruction", maps["reconstruction"]), bright, None, made)
    for panel, name in zip(others, names, strict=True):
        _draw(panel, Tile(KINDS[name].title, maps["reconstruction"], shown[name]), bright, ColourScale.of(name), made)
        _draw_bar(figure, [panel], ColourScale.of(name))
    caution = " THE MAPS MAY NOT HOLD." * bool(made.warnings)
    figure.suptitle(_plain(f"{made.source}, index {index}: {made.label}.{caution}"), fontsize=10)
    return figure


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        return figure_bytes(self)


def _draw(panel: Axes, tile: Tile, bright: float, scale: ColourScale | None, made: Provenance) -> None:
    view = Orientation.upright(made.affine)
    _, row_mm, column_mm = view.ordered(made.spacing_mm or (1, 1, 1))
    picture = view.shown(tile.image)
    if scale and tile.percent is not None:
        picture = overlaid(picture, view.shown(tile.percent), bright, scale)
    white, aspect = WHITE_OVER_BRIGHT * bright, row_mm / column_mm
    panel.imshow(
        picture, cmap="gray", vmin=0, vmax=white, aspect=aspect, interpolation="bicubic" if tile.is_close_up else None
    )
    panel.set_title(_plain(textwrap.fill(tile.title, 40)), fontsize=9)
    panel.set_axis_off()
    if tile.ring:
        _, row, column, _ = np.linalg.solve(view.to_stored(tile.image.shape), [0, *tile.ring[:2], 1])
        radius = tile.ring[2] / 2 + 6
        if tile.is_close_up:
            reach = max(CLOSE_UP_REACH, 1.5 * radius)
            panel.set(xlim=(column - reach, column + reach), ylim=(row + reach / aspect, row - reach / aspect))
        else:
            panel.add_patch(Circle((column, row), radius, fill=False, color="#57b5e8", linewidth=1.2))
    if made.affine and not tile.is_close_up:
        for side, place in (("left", 0.02), ("right", 0.94)):
            panel.text(place, 0.5, view.edges(made.affine)[side], color="#57b5e8", transform=panel.transAxes)


def _draw_bar(figure: Figure, axes: list[Axes], scale: ColourScale) -> None:
    colours = ScalarMappable(Normalize(0, 1), ListedColormap(scale.bar()[0] / 255))
    bar = figure.colorbar(colours, ax=axes, shrink=0.8, extend="max")
    bar.set_ticks([place for place, _ in scale.ticks], labels=[text for _, text in scale.ticks], fontsize=8)
    bar.set_label(textwrap.fill(scale.label, 40), fontsize=8)


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 100) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=dpi, metadata={"Software" if kind == "png" else "Creator": CREATOR})
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise UqreconError(f"{path}: a figure's name must end in .{', .'.join(FORMATS)}")
    write_bytes(path, figure_bytes(figure, kind, dpi=300))


def _plain(text: str) -> str:
    """Matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")
