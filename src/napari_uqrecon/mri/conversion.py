"""Write a scan of any format in fastMRI's layout."""

import json
from pathlib import Path

import numpy as np

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.io.volume_writer import scan_output, write_volume
from napari_uqrecon.mri.zero_filled import fully_sampled_image


def convert(volume: Volume, output: Path, overwrite: bool, sampling: Sampling | None = None) -> None:
    """What was guessed stays with it. Given a `sampling`, it is written as fastMRI's test files are."""
    if output.exists() and any(output.samefile(path) for path in (volume.path, *volume.stored.other_files)):
        raise UqreconError(f"{output}: is the source, and is never overwritten")
    mask = sampling.mask if sampling else None
    affine, sampling = volume.stored.affine, sampling or volume.sampling
    added = {
        "notes": volume.notes,
        "warnings": volume.stored.warnings,
        "affine": None if affine is None else affine.tolist(),
    }
    attributes = {"patient_id": volume.patient_id, "acquisition": volume.acquisition, "uqrecon": json.dumps(added)}
    attributes["simulated"] = "as its source is" * volume.is_simulated
    attributes["acceleration"] = (
        f"{sampling.nominal_acceleration:g}" if sampling and sampling.nominal_acceleration else ""
    )
    with scan_output(output, volume.is_simulated, overwrite).writing() as folder:
        write_volume(
            folder / output.name,
            (
                np.where(sampling.measured if sampling else True, volume.read_kspace(index), 0)
                for index in range(volume.n_slices)
            ),
            volume.shape,
            volume.image_shape,
            target_of=None if sampling else fully_sampled_image,
            mask=mask,
            spacing_mm=volume.spacing_mm,
            attributes={name: value for name, value in attributes.items() if value},
        )
