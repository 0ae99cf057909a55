"""A result as two Secondary Capture series, marked as derived and for research.

They hold no patient identity, position or orientation, because the source establishes none.
"""

from copy import deepcopy
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from napari_uqrecon.export.overlay import NOT_SAFE, TOP_OVER_THRESHOLD, WHITE_OVER_BRIGHT, overlaid
from napari_uqrecon.io.arrays import display_bright
from napari_uqrecon.io.atomic import replacing
from napari_uqrecon.io.output import Output
from napari_uqrecon.io.prediction import Prediction

SERIES = ("image", "overlay")
MANUFACTURER = "napari-uqrecon"
MOST_STORED = 2**16 - 1
UNKNOWN = ("PatientName", "PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber")


def write_dicom(prediction: Prediction, folder: Path, threshold: float, overwrite: bool) -> None:
    """Rows are flipped, as the viewer shows them. The image series rescales to the source's units."""
    with Output(folder, SERIES, "an exported series", _is_ours, overwrite).writing() as draft:
        _write_series(prediction, draft, threshold)


def _is_ours(series: Path) -> bool:
    files = [path for path in series.iterdir() if not path.name.startswith(".")]
    return all(dcmread(path, stop_before_pixels=True).Manufacturer == MANUFACTURER for path in files)


def _write_series(prediction: Prediction, folder: Path, threshold: float) -> None:
    images = prediction.reconstruction[:, ::-1]
    bright = display_bright(prediction.zero_filled.__getitem__, len(images))
    lowest = min(float(images.min()), 0.0)
    slope = (float(images.max()) - lowest) / MOST_STORED or 1.0
    study = _study(prediction)
    for number, series in enumerate(SERIES, start=1):
        series_uid = generate_uid(None)
        for index, image in enumerate(images):
            dataset = deepcopy(study)
            dataset.SeriesInstanceUID, dataset.SeriesNumber, dataset.InstanceNumber = (series_uid, number, index + 1)
            dataset.SOPInstanceUID = generate_uid(None)
            caution = "FIT CHECK FAILED " if prediction.warnings else ""
            dataset.SeriesDescription = f"RESEARCH ONLY {caution}uqrecon {series}"
            if series == "image":
                stored = np.round((image.astype(np.float64) - lowest) / slope).astype(np.uint16)
                dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
                dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType = (_ds(slope), _ds(lowest), "US")
                dataset.WindowCenter = _ds(WHITE_OVER_BRIGHT * bright / 2)
                dataset.WindowWidth, dataset.VOILUTFunction = _ds(WHITE_OVER_BRIGHT * bright), "LINEAR_EXACT"
            else:
                percent = prediction.expected_error[index, ::-1] * (100 / bright)
                dataset.set_pixel_data(
                    overlaid(image, percent, bright, threshold), "RGB", 8, generate_instance_uid=False
                )
                dataset.DerivationDescription = (
                    f"Expected error, from red at {threshold:g} % to yellow at {TOP_OVER_THRESHOLD * threshold:g} % "
                    f"of bright tissue. {NOT_SAFE}"
                )
            with replacing(folder / series / f"{index:04d}.dcm") as draft:
                dataset.save_as(draft, enforce_file_format=True)


def _study(prediction: Prediction) -> Dataset:
    made, now, dataset = prediction.provenance, datetime.now().astimezone(), Dataset()
    dataset.SpecificCharacterSet, dataset.SOPClassUID = "ISO_IR 192", SecondaryCaptureImageStorage
    for keyword in (*UNKNOWN, "PatientOrientation", "Laterality"):
        setattr(dataset, keyword, "")
    dataset.StudyInstanceUID = generate_uid(None)
    # A new id for each export, so that an archive never files two people as one.
    dataset.PatientID, dataset.StudyID = f"UQRECON-{dataset.StudyInstanceUID[-12:]}", "RESEARCH"
    dataset.StudyDate, dataset.StudyTime = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    dataset.Modality, dataset.ConversionType, dataset.Manufacturer = "MR", "WSD", MANUFACTURER
    dataset.SoftwareVersions = made.version[:64]
    dataset.ImageType, dataset.BurnedInAnnotation = ["DERIVED", "SECONDARY"], "NO"
    comment = " ".join(
        [
            "Research use only, not for diagnosis.",
            f"{made.label}.",
            f"Predicted {made.quality}." * bool(made.quality),
            *made.warnings,
            made.widened_text,
        ]
    )
    dataset.ImageComments = "".join(filter(str.isprintable, comment))[:2000]
    if made.spacing_mm:
        dataset.PixelSpacing = [_ds(size) for size in made.spacing_mm[1:]]
        dataset.SpacingBetweenSlices = _ds(made.spacing_mm[0])
    return dataset


def _ds(value: float) -> str:
    return format_number_as_ds(float(value))
