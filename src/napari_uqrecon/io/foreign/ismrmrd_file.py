"""2-D Cartesian ISMRMRD files."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import ismrmrd
import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.foreign.scan import ForeignScan
from napari_uqrecon.io.header import parse_header
from napari_uqrecon.io.kspace_layout import check_limits

NOT_IMAGING = (
    ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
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
LEAST_CALIBRATION_LIKENESS = 0.9
HEADS_A_READ = 512


def open_ismrmrd(path: Path, selection: Mapping[str, int]) -> ForeignScan:
    """`selection` picks among COUNTERS. One that is not given takes its first value."""
    with hdf5.reading(path) as file:
        xml, table = (hdf5.own_dataset(file, f"dataset/{name}") for name in ("xml", "data"))
        if xml is None or table is None or not len(table):
            raise UqreconError("has no /dataset/xml and /dataset/data, so it is not ISMRMRD raw data")
        text = hdf5.as_text(hdf5.read_small(xml))
        try:
            header, root = parse_header(text), ElementTree.fromstring(text)
        except ElementTree.ParseError as error:
            raise UqreconError(f"its header is not valid XML ({error})") from error
        trajectory = root.findtext("{*}encoding/{*}trajectory", "cartesian").strip()
        if trajectory != "cartesian" or header.encoded_shape is None:
            raise UqreconError(f"its trajectory is {trajectory}; only Cartesian data with a matrix size is supported")
        heads = np.concatenate(
            [table[at : at + HEADS_A_READ]["head"].copy() for at in range(0, len(table), HEADS_A_READ)]
        )
        wanted, notes = _choose(heads, selection)
        slices = _in_spatial_order(heads[wanted])
        shape = (len(slices), int(heads[wanted]["active_channels"].max()), *header.encoded_shape)
        check_limits(shape)
        centre_line = int(
            root.findtext("{*}encoding/{*}encodingLimits/{*}kspace_encoding_step_1/{*}center") or shape[3] // 2
        )

    def read_kspace(index: int) -> Complexes:
        with hdf5.reading(path) as file:
            records = file["dataset/data"][np.flatnonzero(wanted & (heads["idx"]["slice"] == slices[index]))]
            separate = _is_calibration_only(records["head"])
            imaging, calibration = (_gridded(records[part], shape[1:], centre_line) for part in (~separate, separate))
            return _with_calibration(imaging, calibration)

    patient = (root.findtext("{*}subjectInformation/{*}patientID") or "").strip()
    image_shape = header.image_shape or shape[2:]
    if image_shape[1] > shape[3] or image_shape[0] > shape[2]:
        raise UqreconError(f"{path}: its image, {image_shape}, is larger than its encoded matrix, {shape[2:]}")
    return ForeignScan(shape, read_kspace, image_shape, header.spacing_mm, patient, notes)


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _is_calibration_only(heads: np.ndarray) -> np.ndarray:
    also_imaging = _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    return _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION) & ~also_imaging


def _choose(heads: np.ndarray, selection: Mapping[str, int]) -> tuple[np.ndarray, tuple[str, ...]]:
    if unknown := set(selection) - set(COUNTERS):
        raise UqreconError(f"cannot select by {min(unknown)!r}; choose from {', '.join(COUNTERS)}")
    wanted, notes = ~_flagged(heads, *NOT_IMAGING) & (heads["encoding_space_ref"] == 0), []
    separate = _is_calibration_only(heads)
    if not (wanted & ~separate).any():
        raise UqreconError("holds no imaging readouts")
    if heads[wanted]["idx"]["kspace_encode_step_2"].any():
        raise UqreconError("is a 3-D acquisition; only 2-D slices are supported")
    if _flagged(heads[wanted], ismrmrd.ACQ_IS_REVERSE).any():
        raise UqreconError("has reversed readouts, as EPI does, which is not supported")
    for counter in COUNTERS:
        values = heads["idx"][counter]
        found = np.unique(values[wanted & ~separate]).tolist()
        chosen = selection.get(counter, found[0])
        if chosen not in found:
            raise UqreconError(f"has no {counter} {chosen}, only {found}")
        if len(found) > 1 and counter not in selection:
            notes.append(f"took {counter} {chosen} of {len(found)}; choose another with --select {counter}=N")
        # Calibration lines that were measured once serve every image.
        shared = not (wanted & separate & (values == chosen)).any()
        wanted &= (values == chosen) | (separate & shared)
    return wanted, tuple(notes)


def _in_spatial_order(heads: np.ndarray) -> np.ndarray:
    """Slice counters follow the order of acquisition, which is often interleaved."""
    counters, first = np.unique(heads["idx"]["slice"], return_index=True)
    return counters[np.argsort(heads[first]["position"] @ heads[0]["slice_dir"], kind="stable")]


def _gridded(records: np.ndarray, shape: tuple[int, int, int], centre_line: int) -> Complexes:
    """(coil, row, column), with repeated lines averaged."""
    n_coils, n_rows, n_columns = shape
    kspace, counts = np.zeros(shape, np.complex64), np.zeros(shape[1:], np.float32)
    for head, data in zip(records["head"], records["data"], strict=True):
        n_samples, first = int(head["number_of_samples"]), int(head["discard_pre"])
        samples = data.view(np.complex64).reshape(n_coils, n_samples)[:, first : n_samples - int(head["discard_post"])]
        top = n_rows // 2 - (int(head["center_sample"]) or n_samples // 2) + first
        top = 0 if samples.shape[1] == n_rows else top
        column = int(head["idx"]["kspace_encode_step_1"]) - centre_line + n_columns // 2
        if top < 0 or top + samples.shape[1] > n_rows or not 0 <= column < n_columns:
            raise UqreconError("a readout lies outside the encoded matrix that the header gives")
        kspace[:, top : top + samples.shape[1], column] += samples
        counts[top : top + samples.shape[1], column] += 1
    return kspace / np.maximum(counts, 1)


def _with_calibration(imaging: Complexes, calibration: Complexes) -> Complexes:
    """Calibration lines fill the centre, scaled to match where both were measured."""
    has_imaging, has_calibration = imaging.any(axis=0), calibration.any(axis=0)
    if (both := has_imaging & has_calibration).any():
        a, b = (lines[:, both].astype(np.complex128) for lines in (calibration, imaging))
        if abs(np.vdot(a, b)) < LEAST_CALIBRATION_LIKENESS * np.linalg.norm(a) * np.linalg.norm(b):
            raise UqreconError("its calibration lines have another contrast than the image, so they cannot join it")
        calibration = calibration * np.complex64(np.vdot(a, b) / np.vdot(a, a))
    return np.where(has_imaging, imaging, calibration)
