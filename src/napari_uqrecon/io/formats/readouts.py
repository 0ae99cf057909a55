"""Which of a scanner's readouts make one image. Heads are in ISMRMRD's form, whatever the file's."""

import warnings
from collections.abc import Mapping

import numpy as np

from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.io.errors import UqreconError

with warnings.catch_warnings(record=True):  # importing it turns every warning on, for the whole program
    import ismrmrd

IMAGING, REFERENCE, NOISE, OTHER = range(4)
NOT_IMAGING = (
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
)
COUNTERS = ("repetition", "contrast", "phase", "set")  # each of their values is another image
REPEAT = "repeat"  # counts the readouts whose counters are all the same


def flagged(heads: np.ndarray, *flags: int) -> Flags:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def roles_of(heads: np.ndarray) -> np.ndarray:
    conditions = [
        flagged(heads, ismrmrd.ACQ_IS_NOISE_MEASUREMENT),
        flagged(heads, *NOT_IMAGING) | (heads["encoding_space_ref"] != 0),
        flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING),
        flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION),
    ]
    return np.select(conditions, [NOISE, OTHER, IMAGING, REFERENCE], IMAGING)


def choose(heads: np.ndarray, selection: Mapping[str, int]) -> tuple[Flags, np.ndarray, list[str]]:
    """The readouts of one image, each readout's REPEAT, and notes. A counter's default is its first value."""
    if unknown := set(selection) - {*COUNTERS, REPEAT}:
        raise UqreconError(f"cannot select by {min(unknown)!r}; choose from {', '.join(COUNTERS)} and {REPEAT}")
    roles, notes = roles_of(heads), []
    wanted, reference, repeats = roles <= REFERENCE, roles == REFERENCE, _repeats(heads, roles)
    for counter in (*COUNTERS, *[REPEAT] * (REPEAT in selection)):
        values = repeats if counter == REPEAT else heads["idx"][counter]
        found = np.unique(values[wanted & ~reference]).tolist()
        if (chosen := selection.get(counter, found[0])) not in found:
            raise UqreconError(f"has no {counter} {chosen}, only {found[:12]}")
        if len(found) > 1:
            advice = "" if counter in selection else f"; choose another with --select {counter}=N"
            notes.append(f"It took {counter} {chosen} of {len(found)}{advice}.")
        # Reference lines that were measured once serve every image.
        is_shared = not (wanted & reference & (values == chosen)).any()
        wanted &= (values == chosen) | (reference & is_shared)
    if len(np.unique(flagged(heads[wanted & ~reference], ismrmrd.ACQ_IS_REVERSE))) > 1:
        raise UqreconError("reads every other line backwards, as EPI does, which is not supported")
    lines = heads["idx"]["kspace_encode_step_1"][wanted & ~reference]
    if len(lines) > 1 and not np.ptp(lines):
        raise UqreconError(f"all {len(lines)} of its readouts have line number {lines[0]}; label the sequence's lines")
    return wanted, repeats, notes


def _repeats(heads: np.ndarray, roles: np.ndarray) -> np.ndarray:
    names = ("kspace_encode_step_1", "kspace_encode_step_2", "slice", "average", *COUNTERS)
    labels = np.column_stack([roles, *(heads["idx"][name] for name in names)])
    groups = np.unique(labels, axis=0, return_inverse=True)[1]
    order, repeats = np.argsort(groups, kind="stable"), np.zeros(len(heads), int)
    repeats[order] = np.arange(len(heads)) - np.searchsorted(groups[order], groups[order])
    return repeats
