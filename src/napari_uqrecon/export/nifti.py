"""A result as NIfTI files, in the source's units, with their voxels in the order of the DICOM export's."""

import gzip
from pathlib import Path

import nibabel
import numpy as np

from napari_uqrecon.io.atomic import write_bytes
from napari_uqrecon.io.map_kinds import datasets
from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.io.output import Output
from napari_uqrecon.io.prediction import Prediction

SUFFIXES = (".nii.gz", ".nii")
MARK = "research only; "
LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def write_nifti(prediction: Prediction, path: Path, overwrite: bool) -> None:
    """A NIfTI name takes the reconstruction, with the maps beside it. Any other name is a folder for all."""
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)
    if suffix:
        beside = {name: f"{path.name[: -len(suffix)]}_{name}{suffix}" for name in datasets()}
        folder, names = path.parent, beside | {"reconstruction": path.name}
    else:
        folder, names = path, {name: f"{name}.nii.gz" for name in datasets()}
    made = prediction.provenance
    view = Orientation.upright(made.affine)
    # Every kind is named, so that a map which only the last result had goes too.
    with Output(folder, list(names.values()), "an export", _is_ours, overwrite).writing() as draft:
        for name, values in prediction.arrays.items():
            image = nibabel.Nifti1Image(view.shown(values).T, affine=None)  # (column, row, slice)
            if made.affine:
                to_patient = np.vstack([made.affine, [0, 0, 0, 1]]) @ view.to_stored(values.shape)
                for set_form in (image.set_qform, image.set_sform):
                    set_form(LPS_TO_RAS @ to_patient[:, [2, 1, 0, 3]], code="scanner")
            if made.spacing_mm:
                image.header.set_zooms(view.ordered(made.spacing_mm)[::-1])
                image.header.set_xyzt_units("mm")
            caution = "FIT CHECK FAILED; " if made.warnings else ""
            image.header["descrip"] = f"{caution}{MARK}{name}; {made.method}".encode()[:79]
            image.header["aux_file"] = f"uqrecon {made.version}".encode()[:23]
            content = image.to_bytes()
            write_bytes(draft / names[name], content if suffix == ".nii" else gzip.compress(content, compresslevel=1))


def _is_ours(path: Path) -> bool:
    header = nibabel.Nifti1Image.from_filename(path).header
    return MARK.encode() in header["descrip"].item()
