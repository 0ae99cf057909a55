"""One result as an HTML report of its flagged regions."""

from collections.abc import Sequence
from pathlib import Path

from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.export.figures import overlay_figure
from napari_uqrecon.export.overlay import NOT_SAFE
from napari_uqrecon.export.pages import MADE_BY, write_page
from napari_uqrecon.io.arrays import display_bright
from napari_uqrecon.io.map_kinds import KINDS
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.io.review import Mark

MOST_SHOWN = 8


def write_report(prediction: Prediction, path: Path, threshold: float, marks: Sequence[Mark], overwrite: bool) -> None:
    output = Output.file(
        path, "a report", lambda found: starts_with_all(found, MADE_BY, "<title>Uncertainty"), overwrite
    )
    images, made, kind = prediction.reconstruction, prediction.provenance, KINDS["expected_error"]
    bright = display_bright(prediction.zero_filled.__getitem__, len(images))
    _, row_mm, column_mm = made.spacing_mm or (1, 1, 1)

    def view(index: int, ring: tuple[float, float, float] | None) -> object:
        percent = kind.in_percent(prediction.expected_error[index], bright)
        cells = [("Reconstruction", images[index], None), (kind.title, images[index], percent)]
        if prediction.reference is not None:
            cells.append(("Reference", prediction.reference[index], None))
        return overlay_figure(cells, bright, threshold, kind, row_mm / column_mm, ring)

    views = [
        (
            f"{rank}. Slice {region.index}: expected error up to {100 * region.peak_error:.1f} %",
            view(region.index, (region.row, region.column, region.diameter)),
        )
        for rank, region in enumerate(suspect_regions(images, prediction.expected_error, bright)[:MOST_SHOWN], 1)
    ]
    views += [
        (f"Marked {mark.verdict or 'with a note'}: slice {at.index}", view(at.index, (at.row, at.column, at.diameter)))
        for mark in marks
        if (at := mark.place) and at.index < len(images)
    ]
    views = views or [("No region stands out. This is the middle slice.", view(len(images) // 2, None))]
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
