"""`uqrecon export` and `uqrecon convert`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.io.errors import UqreconError


def export(
    result: Annotated[Path, typer.Argument(help="A result of `uqrecon predict` or the viewer.")],
    output: common.Output,
    kind: Annotated[str, typer.Option("--format", help="html, nifti or dicom.")],
    threshold: Annotated[float | None, typer.Option(help="Where colour starts, in per cent. Default: 4.")] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Export a result as an HTML report, NIfTI files or DICOM series."""
    from napari_uqrecon.export.overlay import DEFAULT_THRESHOLD
    from napari_uqrecon.export.results import export_result
    from napari_uqrecon.io.prediction import load_prediction
    from napari_uqrecon.io.review import load_review

    prediction, marks = load_prediction(result), load_review(result).marks if kind == "html" else ()
    export_result(prediction, output, kind, DEFAULT_THRESHOLD if threshold is None else threshold, marks, overwrite)
    common.say(f"Wrote {output}")


def convert(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="An ISMRMRD file, or a BART .cfl.")],
    output: common.Output,
    select: Annotated[
        list[str] | None, typer.Option(metavar="COUNTER=N", help="ISMRMRD's repetition, contrast, phase or set.")
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Turn 2-D Cartesian ISMRMRD or BART k-space into fastMRI's layout."""
    from napari_uqrecon.mri import conversion

    selection = {}
    for text in select or ():
        counter, _, value = text.partition("=")
        if not value.isdecimal():
            raise UqreconError(f"--select {text}: expected COUNTER=N")
        selection[counter] = int(value)
    for note in conversion.convert(source, output, selection, overwrite):
        common.warn(f"{source}: {note}")
    common.say(f"Wrote {output}")
