"""One result as an HTML report of its flagged regions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_uqrecon.analysis.regions import Region, suspect_regions
from napari_uqrecon.export.figures import overlay_figure
from napari_uqrecon.export.overlay import NOT_SAFE
from napari_uqrecon.export.pages import MADE_BY, write_page
from napari_uqrecon.io.arrays import Floats, display_bright
from napari_uqrecon.io.map_kinds import KINDS, percent_maps
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.io.review import Mark, Place

MOST_SHOWN = 8
OVERLAYS = ("expected_error", "survival")
FINDING_SIZES = (3, 12)  # pixels


def write_report(prediction: Prediction, path: Path, threshold: float, marks: Sequence[Mark], overwrite: bool) -> None:
    output = Output.file(
        path, "a report", lambda found: starts_with_all(found, MADE_BY, "<title>Uncertainty"), overwrite
    )
    images, made = prediction.reconstruction, prediction.provenance
    bright = display_bright(prediction.zero_filled.__getitem__, len(images))
    _, row_mm, column_mm = made.spacing_mm or (1, 1, 1)

    def view(index: int, ring: tuple[float, float, float] | None) -> object:
        maps = percent_maps(prediction.at(index), bright)
        cells: list[tuple[str, Floats, Floats | None]] = [("Reconstruction", images[index], None)]
        cells += [(KINDS[name].title, images[index], maps[name]) for name in OVERLAYS if name in maps]
        if prediction.reference is not None:
            cells.append(("Reference", prediction.reference[index], None))
        return overlay_figure(cells, bright, threshold, "Colour", row_mm / column_mm, ring)

    def spot(index: int, row: int, column: int, diameter: float) -> str:
        found = prediction.finding(index, row, column, size := float(np.clip(round(diameter), *FINDING_SIZES)))
        if found is None:
            return ""
        contrast, lower, upper = (100 * value / bright for value in (found.contrast, found.lower, found.upper))
        return (
            f"Over {size:g} pixels, the contrast here is {contrast:+.0f} %, "
            f"and with full sampling likely {lower:+.0f} to {upper:+.0f} %. "
            f"A small lesion would keep {prediction.survival[index, row, column]:.0%} of its contrast."
        )

    def section(title: str, at: Region | Place) -> tuple[str, str, object]:
        is_inside = at.row < images.shape[1] and at.column < images.shape[2]
        text = spot(at.index, at.row, at.column, at.diameter) if is_inside else ""
        return title, text, view(at.index, (at.row, at.column, at.diameter))

    doubt = "expected error" if prediction.survival is None else "contrast in doubt"
    views = [
        section(f"{rank}. Slice {region.index}: {doubt} up to {100 * region.peak_doubt:.1f} %", region)
        for rank, region in enumerate(suspect_regions(prediction, bright)[:MOST_SHOWN], 1)
    ]
    views += [
        section(f"Marked {mark.verdict or 'with a note'}: slice {at.index}", at)
        for mark in marks
        if (at := mark.place) and at.index < len(images)
    ]
    views = views or [("No region stands out. This is the middle slice.", "", view(len(images) // 2, None))]
    with output.writing() as draft:
        write_page(
            draft / path.name,
            "result.html",
            made=made,
            marks=marks,
            views=views,
            threshold=threshold,
            not_safe=NOT_SAFE,
        )
