"""A result as NIfTI files, in the source's units and with no claim about the patient's orientation."""

import gzip
from pathlib import Path

import nibabel

from napari_uqrecon.io.atomic import refuse_existing, write_bytes
from napari_uqrecon.io.prediction import Prediction

SUFFIXES = (".nii.gz", ".nii")


def write_nifti(prediction: Prediction, path: Path, overwrite: bool) -> None:
    """A NIfTI name takes the reconstruction, with the maps beside it. Any other name is a folder for all."""
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)
    if suffix:
        stem = path.name[: -len(suffix)]
        paths = {name: path.with_name(f"{stem}_{name}{suffix}") for name in prediction.arrays}
        paths["reconstruction"] = path
    else:
        paths = {name: path / f"{name}.nii.gz" for name in prediction.arrays}
    for target in paths.values():
        refuse_existing(target, overwrite)
    made = prediction.provenance
    for name, values in prediction.arrays.items():
        image = nibabel.Nifti1Image(values.T, affine=None)  # (column, row, slice)
        if made.spacing_mm:
            image.header.set_zooms(made.spacing_mm[::-1])
            image.header.set_xyzt_units("mm")
        caution = "FIT CHECK FAILED; " if made.warnings else ""
        image.header["descrip"] = f"{caution}research only; {name}; {made.method}".encode()[:79]
        content = image.to_bytes()
        write_bytes(paths[name], content if suffix == ".nii" else gzip.compress(content, compresslevel=1))
