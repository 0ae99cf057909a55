"""Copy a model folder, calibrated on a site's own fully sampled scans."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from napari_uqrecon.inference.card import CARD_NAME, Cohort, read_card, weights_path
from napari_uqrecon.inference.model import Model
from napari_uqrecon.io.atomic import refuse_existing, write_bytes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.volume import UNKNOWN_PATIENT, Volume, hash_patient
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.trust.calibrator import Calibrator
from napari_uqrecon.trust.tissue import Tissue

DEFAULT_ACCELERATIONS = (4.0, 8.0)
SLICES_A_VOLUME = 4
LEAST_PATIENTS = 9


def check_usable(model: Model, volume: Volume) -> Volume:
    if volume.sampling is not None:
        raise UqreconError(f"{volume.path}: is already undersampled, and calibration needs fully sampled scans")
    if hash_patient(volume.patient_id) in model.card.trained_on.patients:
        raise UqreconError(f"{volume.path}: {model.name} was trained on this patient, whose errors are too small")
    model.start(volume)
    return volume


def calibrate(
    model: Model,
    volumes: Sequence[Volume],
    output: Path,
    methods: Sequence[str] = (),
    accelerations: Sequence[float] = DEFAULT_ACCELERATIONS,
    mask: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Iterator[Volume]:
    """Yields each volume when it is done, and writes the copy at the end. It holds only these methods."""
    if output.resolve() == model.folder.resolve() or (output / "training").exists():
        raise UqreconError(f"{output}: holds the model itself or a training run; name a new folder for the copy")
    refuse_existing(output / CARD_NAME, overwrite)
    chosen = {volume: _spread_slices(volume.n_slices) for volume in volumes}
    n_slices = sum(map(len, chosen.values())) * len(accelerations)
    names, backbone = methods or model.methods, model.card.backbone
    calibrator = Calibrator({name: model.engine(name, seed).estimate for name in names}, n_slices, model.may_reduce)
    for volume, indices in chosen.items():
        stacks = [backbone.read_around(volume.read_kspace, index, volume.n_slices) for index in indices]
        references = np.stack([fully_sampled_image(stack[backbone.reach], volume.image_shape) for stack in stacks])
        slices = zip(stacks, references, Tissue.of(references).in_slice(references), strict=True)
        for (stack, reference, tissue), acceleration in product(slices, accelerations):
            measurement = backbone.measure(stack, sampling_for(volume, acceleration, mask), volume.image_shape)
            calibrator.add(volume.patient_id, measurement, reference, tissue)
        yield volume

    card = model.card
    entries = {name: card.methods[name].model_copy(update=calibrator.result(name)) for name in names}
    networks = {name: card.networks[name] for entry in entries.values() for name in entry.networks}
    cohort = Cohort(
        patients=tuple(sorted({hash_patient(v.patient_id) for v in volumes if v.patient_id != UNKNOWN_PATIENT})),
        n_files=len(volumes),
        is_simulated=any(volume.is_simulated for volume in volumes),
    )
    for name in networks:
        write_bytes(weights_path(output, name), weights_path(model.folder, name).read_bytes())
    card.model_copy(update={"methods": entries, "networks": networks, "calibrated_on": cohort}).write(
        output / CARD_NAME
    )


def promise(folder: Path) -> str:
    n_patients = len(read_card(folder).calibrated_on.patients)
    if n_patients < LEAST_PATIENTS:
        return f"With {n_patients} patient(s), fewer than {LEAST_PATIENTS}, the interval carries no guarantee."
    return (
        f"With {n_patients} patients, the 90 % interval covers on average at least "
        f"{90 * n_patients // (n_patients + 1)} % of the tissue of a new patient like them."
    )


def _spread_slices(n_slices: int) -> list[int]:
    return np.unique((np.arange(SLICES_A_VOLUME) + 0.5) * n_slices // SLICES_A_VOLUME).astype(int).tolist()
