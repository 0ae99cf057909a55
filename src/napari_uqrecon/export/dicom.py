"""A result as two Secondary Capture series, marked as derived and for research.

They hold position and direction only if the source does, and an identity only if a study is named.
"""

import math
import warnings
from copy import deepcopy
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from napari_uqrecon.analysis.shown_maps import shown_maps
from napari_uqrecon.export.legend import LEAST_WIDTH, legend_band
from napari_uqrecon.export.overlay import NOT_SAFE, WHITE_OVER_BRIGHT, ColourScale, overlaid
from napari_uqrecon.io.arrays import Floats, display_bright
from napari_uqrecon.io.atomic import replacing
from napari_uqrecon.io.errors import UqreconError, naming
from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.io.output import Output
from napari_uqrecon.io.prediction import Prediction, Provenance

SERIES = ("image", "overlay")
FIRST_SERIES_NUMBER = 9001  # clear of a scanner's own
MANUFACTURER = "napari-uqrecon"
BRIGHT_GREY, MOST_STORED = 1000, 2**16 - 1
OF_PATIENT = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex")
OF_STUDY = ("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "AccessionNumber")


def write_dicom(
    prediction: Prediction, folder: Path, overlay: str, scale: ColourScale, study: Path | None, overwrite: bool
) -> None:
    """Images are turned as the viewer shows them."""
    shared = _shared(prediction.provenance, study)
    with Output(folder, SERIES, "an exported series", _is_ours, overwrite).writing() as draft:
        made, bright = prediction.provenance, display_bright(prediction.zero_filled.__getitem__, len(prediction.done))
        view, uids = Orientation.upright(made.affine), {series: generate_uid(None) for series in SERIES}
        zoom = math.ceil(LEAST_WIDTH / view.shown(prediction.reconstruction).shape[2])
        for index, image in enumerate(view.shown(prediction.reconstruction)):
            grey, coloured = (_instance(shared, series, uids[series], index) for series in SERIES)
            _set_grey(grey, image, bright)
            percent = view.shown(shown_maps(prediction.at(index), bright, made.interval_level)[overlay])
            _set_overlay(
                coloured, overlaid(image, percent, bright, scale).repeat(zoom, 0).repeat(zoom, 1), scale, made, grey
            )
            for dataset, series, factor in zip((grey, coloured), SERIES, (1, zoom), strict=True):
                _place(dataset, prediction, index, factor)
                with replacing(draft / series / f"{index:04d}.dcm") as path:
                    dataset.save_as(path, enforce_file_format=True)


def _is_ours(series: Path) -> bool:
    files = [path for path in series.iterdir() if not path.name.startswith(".")]
    return all(dcmread(path, stop_before_pixels=True).Manufacturer == MANUFACTURER for path in files)


def _shared(made: Provenance, study: Path | None) -> Dataset:
    now, dataset = datetime.now().astimezone(), Dataset()
    dataset.SpecificCharacterSet, dataset.SOPClassUID = "ISO_IR 192", SecondaryCaptureImageStorage
    for keyword in (*OF_PATIENT, *OF_STUDY, "Laterality"):
        setattr(dataset, keyword, "")
    dataset.StudyInstanceUID = generate_uid(None)
    # A new id for each export, so that an archive never files two people as one.
    dataset.PatientID, dataset.StudyID = f"UQRECON-{dataset.StudyInstanceUID[-12:]}", "RESEARCH"
    dataset.StudyDate, dataset.StudyTime = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    if study:
        _file_under(dataset, study)
    if made.affine:  # its own, since the table may have moved between this scan and the study's others
        dataset.FrameOfReferenceUID, dataset.PositionReferenceIndicator = generate_uid(None), ""
    dataset.Modality, dataset.ConversionType, dataset.Manufacturer = "MR", "WSD", MANUFACTURER
    dataset.SoftwareVersions = made.version[:64]
    dataset.ImageType, dataset.BurnedInAnnotation = ["DERIVED", "SECONDARY"], "NO"
    dataset.SeriesDescription = f"RESEARCH ONLY {'FIT CHECK FAILED ' * bool(made.warnings)}uqrecon"
    said = [_label(made), f"Predicted {made.quality}." * bool(made.quality), *made.warnings, made.widened_text]
    dataset.ImageComments = "".join(filter(str.isprintable, " ".join(said)))[:2000]
    return dataset


def _label(made: Provenance) -> str:
    """Without the name of a checked image's file, which may be a patient's."""
    return (
        f"Research use only, not for diagnosis. {made.model_copy(update={'image': made.image and 'An image'}).label}."
    )


def _file_under(dataset: Dataset, study: Path) -> None:
    with naming(study, "a DICOM file"), warnings.catch_warnings(action="ignore"):
        source = dcmread(study, stop_before_pixels=True)
        if not source.get("StudyInstanceUID"):
            raise UqreconError("names no study; give any image of the study to file these series under")
        for keyword in (*OF_PATIENT, *OF_STUDY, *filter(source.get, ("IssuerOfPatientID", "StudyDescription"))):
            setattr(dataset, keyword, str(source.get(keyword) or ""))


def _instance(shared: Dataset, series: str, series_uid: str, index: int) -> Dataset:
    dataset = deepcopy(shared)
    dataset.SeriesInstanceUID, dataset.SeriesNumber = series_uid, FIRST_SERIES_NUMBER + SERIES.index(series)
    dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(None), index + 1
    dataset.SeriesDescription += f" {series}"
    return dataset


def _set_grey(dataset: Dataset, image: Floats, bright: float) -> None:
    """Ordinary grey values. The way back to the scan's units is a mapping that no viewer applies to its window."""
    stored = np.round(np.clip(image * (BRIGHT_GREY / bright), 0, MOST_STORED)).astype(np.uint16)
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.WindowWidth = round(WHITE_OVER_BRIGHT * BRIGHT_GREY)
    dataset.WindowCenter = round(WHITE_OVER_BRIGHT * BRIGHT_GREY / 2)
    mapping, unit = Dataset(), Dataset()
    unit.CodeValue, unit.CodingSchemeDesignator, unit.CodeMeaning = "[arb'U]", "UCUM", "arbitrary unit"
    mapping.LUTLabel, mapping.LUTExplanation, mapping.MeasurementUnitsCodeSequence = "SCAN", "The scan's units", [unit]
    mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
    mapping.add_new("RealWorldValueLastValueMapped", "US", MOST_STORED)
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = bright / BRIGHT_GREY, 0.0
    dataset.RealWorldValueMappingSequence = [mapping]


def _set_overlay(dataset: Dataset, picture: np.ndarray, scale: ColourScale, made: Provenance, grey: Dataset) -> None:
    lines = [f"{NOT_SAFE}{' THE MAPS MAY NOT HOLD FOR THIS SCAN.' * bool(made.warnings)}", _label(made)]
    lines.append(f"Over series {grey.SeriesNumber}.")
    dataset.set_pixel_data(
        np.vstack([picture, legend_band(picture.shape[1], scale, lines)]), "RGB", 8, generate_instance_uid=False
    )
    dataset.DerivationDescription = f"{scale.label}, from {scale.start:g} to {scale.top:g}. {NOT_SAFE}"
    source = Dataset()
    source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID = grey.SOPClassUID, grey.SOPInstanceUID
    dataset.SourceImageSequence = [source]


def _place(dataset: Dataset, prediction: Prediction, index: int, zoom: int) -> None:
    made = prediction.provenance
    view = Orientation.upright(made.affine)
    if made.spacing_mm:
        step, *pixel = view.ordered(made.spacing_mm)
        dataset.PixelSpacing, dataset.SpacingBetweenSlices = [_ds(size / zoom) for size in pixel], _ds(step)
    if made.affine is None:
        dataset.PatientOrientation = ""
        return
    to_patient, corner = np.array(made.affine) @ view.to_stored(prediction.reconstruction.shape), (1 / zoom - 1) / 2
    directions = to_patient[:, [2, 1]] / np.linalg.norm(to_patient[:, [2, 1]], axis=0)
    dataset.ImageOrientationPatient = [_ds(value) for value in directions.T.ravel()]
    dataset.ImagePositionPatient = [_ds(value) for value in to_patient @ [index, corner, corner, 1]]
    edges = view.edges(made.affine)
    dataset.PatientOrientation, dataset.SliceThickness = (
        [{"S": "H", "I": "F"}.get(edges[side], edges[side]) for side in ("right", "bottom")],
        "",
    )


def _ds(value: float) -> str:
    return format_number_as_ds(float(value))
