"""One result as an HTML report: a summary, the reader's marks, and the suspect regions close up."""

from collections.abc import Sequence
from pathlib import Path

from napari_uqrecon.analysis import sentences
from napari_uqrecon.analysis.regions import Region, suspect_regions
from napari_uqrecon.analysis.shown_maps import shown_maps
from napari_uqrecon.export.figures import Tile, overlay_figure
from napari_uqrecon.export.overlay import NOT_SAFE, ColourScale
from napari_uqrecon.export.pages import MADE_BY, write_page
from napari_uqrecon.io.arrays import display_bright
from napari_uqrecon.io.output import Output, starts_with_all
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.io.review import Mark, Place, Review
from napari_uqrecon.io.words import counted

MOST_SHOWN = 8


def write_report(
    prediction: Prediction, path: Path, overlay: str, scale: ColourScale, marks: Sequence[Mark], overwrite: bool
) -> None:
    output = Output.file(
        path, "a report", lambda found: starts_with_all(found, MADE_BY, "<title>Uncertainty"), overwrite
    )
    images, made = prediction.reconstruction, prediction.provenance
    bright = display_bright(prediction.zero_filled.__getitem__, len(images))

    def section(title: str, index: int, at: Region | Place | None = None) -> dict[str, object]:
        image, percent = images[index], shown_maps(prediction.at(index), bright, made.interval_level)[overlay]
        if at:
            ring = (at.row, at.column, at.diameter)
            tiles = [Tile("Where", image, None, ring), Tile("Close up", image, None, ring, True)]
            tiles.append(Tile("With colour", image, percent, ring, True))
        else:
            ring, tiles = None, [Tile("Reconstruction", image), Tile("With colour", image, percent)]
        if prediction.reference is not None:
            tiles.append(Tile("Reference, fully sampled", prediction.reference[index], None, ring, bool(at)))
        text = sentences.spot_text(prediction, bright, index, at.row, at.column, at.diameter) if at else ""
        return {"title": title, "text": text, "figure": overlay_figure(tiles, bright, scale, made)}

    regions, n_slices = suspect_regions(prediction, bright), len(images)
    placed = [
        (mark, at)
        for mark in marks
        if (at := mark.place) and all(a < n for a, n in zip((at.index, at.row, at.column), images.shape, strict=True))
    ]
    middle = n_slices // 2
    with output.writing() as draft:
        write_page(
            draft / path.name,
            "result.html",
            made=made,
            headline=sentences.headline(made, made.quality.survival if made.quality else None),
            sampling=sentences.sampling_text(made),
            verdict=Review(marks=tuple(marks)).verdict_on(made.label),
            n_regions=counted(len(regions), "suspect region"),
            marks=marks,
            marked=[
                section(f"Marked {mark.verdict or 'with a note'}: slice {at.index + 1}", at.index, at)
                for mark, at in placed
            ],
            overview=section(sentences.slice_text(middle, n_slices).capitalize(), middle),
            regions=[
                section(f"{rank}. Slice {region.index + 1}: {region}", region.index, region)
                for rank, region in enumerate(regions[:MOST_SHOWN], 1)
            ],
            scale=scale,
            not_safe=NOT_SAFE,
        )
