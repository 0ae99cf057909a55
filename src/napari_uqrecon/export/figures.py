"""Plots, drawn without a window. Images are flipped top to bottom, as the viewer shows them."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from scipy import ndimage

from napari_uqrecon.analysis.map_metrics import BLUR_SIGMA, REMOVED_SHARES
from napari_uqrecon.export.overlay import TOP_OVER_THRESHOLD, WHITE_OVER_BRIGHT, overlaid, overlay_colours
from napari_uqrecon.io.arrays import Floats, bright_level
from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.map_kinds import KINDS, UNIT, sources

FORMATS = ("png", "pdf", "svg")


def draw_curves(figure: Figure, curves: Mapping[str, Mapping[str, Sequence[float]]], stacked: bool = False) -> Figure:
    """Reliability and sparsification inside tissue, from each contender's `Curves` as a dict."""
    reliability, sparsification = figure.subplots(*((2, 1) if stacked else (1, 2)))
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
        figure.legend(loc="outside lower center" if stacked else "outside right center", fontsize="small")
    return figure


def decomposition_figure(images: Mapping[str, Floats], maps: Mapping[str, Floats]) -> Figure:
    """Hu's Figure 3 for one slice, with every map on one scale."""
    shown = {KINDS[name].title: maps[name] for name in sources(maps) if name != "true_error"}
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


def overlay_figure(
    cells: Sequence[tuple[str, Floats, Floats | None]],
    bright: float,
    threshold: float,
    legend: str,
    aspect: float = 1.0,
    ring: tuple[float, float, float] | None = None,
) -> Figure:
    """Titled (row, column) images, each under its map in per cent. `ring` is a row, column and diameter."""
    figure = Figure(figsize=(3.6 * len(cells) + 1, 4.2), layout="constrained")
    axes = figure.subplots(1, len(cells), squeeze=False)[0]
    for panel, (title, image, percent) in zip(axes, cells, strict=True):
        picture = image if percent is None else overlaid(image, percent, bright, threshold)
        panel.imshow(picture, cmap="gray", vmin=0, vmax=WHITE_OVER_BRIGHT * bright, origin="lower", aspect=aspect)
        panel.set_title(_plain(title), fontsize=9)
        panel.set_axis_off()
        if ring:
            angle, radius = np.linspace(0, 2 * np.pi), ring[2] / 2 + 6
            outline = (ring[1] + radius * np.cos(angle), ring[0] + radius * np.sin(angle))
            panel.plot(*outline, color="#57b5e8", linewidth=1, scalex=False, scaley=False)
    colours = ListedColormap(overlay_colours()[:, :3])
    scale = ScalarMappable(Normalize(threshold, TOP_OVER_THRESHOLD * threshold), colours)
    figure.colorbar(scale, ax=axes, label=f"{legend} ({UNIT})", extend="max", shrink=0.8)
    return figure


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 100) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=dpi)
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise UqreconError(f"{path}: a figure's name must end in .{', .'.join(FORMATS)}")
    write_bytes(path, figure_bytes(figure, kind, dpi=300))


def _plain(text: str) -> str:
    """Matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")
