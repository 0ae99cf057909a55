"""Export a result in any of the formats."""

from collections.abc import Sequence
from pathlib import Path

from napari_uqrecon.analysis.shown_maps import leading_map
from napari_uqrecon.export.overlay import DEFAULT_THRESHOLD, ColourScale
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.io.review import Mark

FORMATS = ("html", "nifti", "dicom")


def export_result(
    prediction: Prediction,
    path: Path,
    kind: str,
    threshold: float | None = None,
    marks: Sequence[Mark] = (),
    overwrite: bool = False,
    study: Path | None = None,
) -> None:
    """Given a `threshold` in per cent of bright tissue, the colour is the expected error's from there on.

    Each format's library is imported only if it is used.
    """
    if kind not in FORMATS:
        raise UqreconError(f"unknown format {kind!r}; choose from {', '.join(FORMATS)}")
    if threshold is not None and not 0 < threshold <= 100:
        raise UqreconError(f"the threshold must be above 0 and at most 100 per cent, not {threshold:g}")
    if study and kind != "dicom":
        raise UqreconError("only DICOM series are filed under a study")
    overlay = "expected_error" if threshold else leading_map(prediction.arrays)
    scale = ColourScale.of(overlay, threshold or DEFAULT_THRESHOLD)
    if kind == "nifti":
        from napari_uqrecon.export.nifti import write_nifti

        write_nifti(prediction, path, overwrite)
    elif kind == "dicom":
        from napari_uqrecon.export.dicom import write_dicom

        write_dicom(prediction, path, overlay, scale, study, overwrite)
    else:
        from napari_uqrecon.export.result_report import write_report

        path = path / "report.html" if path.is_dir() else path
        write_report(prediction, path, overlay, scale, marks, overwrite)
