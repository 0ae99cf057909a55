"""`uqrecon export`, `convert` and `undersample`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.io.errors import UqreconError


def export(
    result: Annotated[Path, typer.Argument(help="A result of `uqrecon predict` or the viewer.")],
    output: common.Output,
    kind: Annotated[str, typer.Option("--format", help="html, nifti or dicom.")],
    threshold: Annotated[
        float | None, typer.Option(help="Colour the expected error from this per cent, and not the detail at risk.")
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="FILE.dcm", help="File the DICOM series under this image's patient and study."),
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Export a result as an HTML report, NIfTI files or DICOM series."""
    from napari_uqrecon.export.results import export_result
    from napari_uqrecon.io.prediction import load_prediction
    from napari_uqrecon.io.review import marks_of_result

    prediction = load_prediction(result)
    made = prediction.provenance
    marks = marks_of_result(result, made.source, made.source_id or made.source_fingerprint) if kind == "html" else ()
    export_result(prediction, output, kind, threshold, marks, overwrite, study)
    common.say(f"Wrote {output}")


def convert(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="ISMRMRD, Siemens twix, BART, .npy or .mat.")],
    output: common.Output,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write Cartesian k-space in fastMRI's layout. The other commands need no such step."""
    from napari_uqrecon.mri import conversion

    volume = common.opener(key, axes, select)(source)
    conversion.convert(volume, output, overwrite)
    for note in (*volume.notes, *volume.warnings):
        common.warn(f"{source}: {note}")
    common.say(f"Wrote {output}")


def undersample(
    files: common.Scans,
    output: common.Output,
    acceleration: common.Acceleration = None,
    mask: common.Mask = None,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write scans under the masks that `predict` and `evaluate` use, for another reconstructor to take."""
    from napari_uqrecon.io.discovery import find_files, result_name
    from napari_uqrecon.mri import conversion
    from napari_uqrecon.mri.masks import check_mask_settings, sampling_for

    check_mask_settings(mask, acceleration)
    refusals, open_volume, names = common.Refusals(), common.opener(key, axes, select), set()
    for path in find_files(files):
        with refusals.attempt(path):
            if (name := result_name(path)).casefold() in names:
                raise UqreconError(f"{path}: has the same name as another scan; write it into another folder")
            names.add(name.casefold())
            volume = open_volume(path)
            conversion.convert(volume, output / name, overwrite, sampling_for(volume, acceleration, mask))
            common.say(f"Wrote {output / name}")
    refusals.exit_if_refused()
