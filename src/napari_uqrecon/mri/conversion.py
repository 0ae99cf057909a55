"""Turn ISMRMRD or BART k-space into fastMRI's layout."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.foreign.bart import open_bart, pair_of
from napari_uqrecon.io.foreign.ismrmrd_file import open_ismrmrd
from napari_uqrecon.io.identity import keyed, plain_hash, real_id
from napari_uqrecon.io.sampling import has_gaps, pattern_of
from napari_uqrecon.io.volume import open_volume
from napari_uqrecon.io.volume_writer import scan_output, write_volume
from napari_uqrecon.mri.zero_filled import fully_sampled_image


def convert(source: Path, output: Path, selection: Mapping[str, int], overwrite: bool) -> tuple[str, ...]:
    """Returns notes for the user. Nothing is written unless the converted file opens."""
    pair = pair_of(source)
    if output.exists() and any(path.exists() and output.samefile(path) for path in pair or [source]):
        raise UqreconError(f"{output}: is the source, and is never overwritten")
    target = scan_output(output, is_simulated=False, overwrite=overwrite)
    scan = open_bart(*pair) if pair else open_ismrmrd(source, selection)

    def read(index: int) -> Complexes:
        kspace = scan.read_kspace(index)
        if not np.isfinite(kspace).all():
            raise UqreconError(f"{source}: slice {index} holds non-finite samples (NaN or infinity)")
        return kspace

    indices = range(scan.shape[0])
    held = next((held for index in indices if (held := read(index).any(axis=0)).any()), None)
    if held is None:
        raise UqreconError(f"{source}: k-space is zero everywhere")
    with target.writing() as folder:
        draft = folder / output.name
        write_volume(
            draft,
            map(read, indices),
            scan.shape,
            scan.image_shape,
            target_of=None if has_gaps(pattern_of(np.asarray(held))) else fully_sampled_image,
            spacing_mm=scan.spacing_mm,
            attributes={"patient_id": keyed(plain_hash(scan.patient_id))} if real_id(scan.patient_id) else {},
        )
        try:
            open_volume(draft)
        except UqreconError as error:
            raise UqreconError(str(error).replace(str(draft.absolute()), str(source))) from error
    return scan.notes
