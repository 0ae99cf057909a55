"""Divide the sources by patient, so that errors are learned and calibrated on unseen people."""

from dataclasses import dataclass

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.volume import hash_patient
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Data


@dataclass(frozen=True)
class Split:
    fit: list[Source]  # for every network that reconstructs
    error: list[Source]  # for the networks that predict a frozen reconstruction's error
    calibration: list[Source]


def split_sources(sources: list[Source], data: Data, seed: int) -> Split:
    """Sources of unknown patients are used for training only, unless there are no others; then files are split."""
    by_patient = any(source.patient for source in sources)
    keys = [source.patient if by_patient else source.path.name for source in sources]
    people = sorted({key for key in keys if key}, key=lambda key: hash_patient(f"{seed}:{key}"))
    n_calibration = max(1, round(len(people) * data.calibration_share))
    n_error = max(1, round(len(people) * data.error_share)) if data.error_share else 0
    calibration, error = set(people[:n_calibration]), set(people[n_calibration : n_calibration + n_error])

    def having(wanted: set[str]) -> list[Source]:
        return [source for source, key in zip(sources, keys, strict=True) if key in wanted]

    held_out = calibration | error
    fit = [source for source, key in zip(sources, keys, strict=True) if key not in held_out]
    if not fit:
        raise UqreconError(
            f"the data holds {len(people)} patient(s), and the recipe holds out {n_calibration} for "
            f"calibration and {n_error} for the error network, which leaves none to train on"
        )
    # A new simulation of a known image is unseen data too.
    resimulated = [source for source in fit if source.volume is None]
    return Split(fit, having(error) + resimulated or fit, having(calibration))


def patient_hashes(sources: list[Source]) -> tuple[str, ...]:
    return tuple(sorted({hash_patient(source.patient) for source in sources if source.patient}))
