"""Siemens twix files (VB, VE and XA), through twixtools."""

import io
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import twixtools
from scipy.spatial.transform import Rotation
from twixtools.mdb import Mdb

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError, naming
from napari_uqrecon.io.formats.raw_data import RawData, scan_of_readouts
from napari_uqrecon.io.formats.readouts import NOISE, flagged, ismrmrd, roles_of
from napari_uqrecon.io.formats.scan import StoredScan
from napari_uqrecon.io.header import SIMULTANEOUS, Header

FORMAT = "a Siemens twix file"
FLAGS = {
    "NOISEADJSCAN": ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    "PATREFSCAN": ismrmrd.ACQ_IS_PARALLEL_CALIBRATION,
    "PATREFANDIMASCAN": ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING,
    "REFLECT": ismrmrd.ACQ_IS_REVERSE,
    **dict.fromkeys(
        ("PHASCOR", "RTFEEDBACK", "HPFEEDBACK", "PHASESTABSCAN", "REFPHASESTABSCAN", "RETRO_DUMMYSCAN", "noname60"),
        ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ),
}
COUNTERS = {"kspace_encode_step_1": "Lin", "kspace_encode_step_2": "Par", "slice": "Sli", "average": "Ave"}
COUNTERS |= {"contrast": "Eco", "phase": "Phs", "repetition": "Rep", "set": "Set"}
CARTESIAN, SEPARATE_REFERENCE = 1, 4  # in the protocol
LEAST_BLOCK = 128  # bytes


def open_twix(path: Path, selection: Mapping[str, int]) -> StoredScan:
    """The last measurement in the file. Those before it are the scanner's adjustments, and may hold the noise."""
    with naming(path, FORMAT):
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            options = {"parse_data": False, "parse_pmu": False, "parse_geometry": False, "verbose": False}
            try:
                *adjustments, last = twixtools.read_twix(str(path), **options)
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # twixtools leaves the file open in one
                raise
        protocol, is_ve = last["hdr"]["MeasYaps"], "raidfile_hdr" in last
        if protocol["sKSpace"].get("ucTrajectory", CARTESIAN) != CARTESIAN:
            raise UqreconError("its trajectory is not Cartesian, and only Cartesian data is supported")
        if protocol.get("sSliceAcceleration", {}).get("lMultiBandFactor", 1) > 1:
            raise UqreconError(SIMULTANEOUS)
        blocks = list(_blocks(path, last))
        if not any(flagged(head, ismrmrd.ACQ_IS_NOISE_MEASUREMENT) for head, *_ in blocks):
            blocks[:0] = [block for one in adjustments for block in _blocks(path, one) if roles_of(block[0]) == NOISE]
        heads, centres, places = (np.array(part) for part in zip(*blocks, strict=True))
        raw = RawData(
            heads,
            partial(_read, path, is_ve, places),
            Header(),
            centres,
            has_separate_reference=protocol.get("sPat", {}).get("ucRefScanMode") == SEPARATE_REFERENCE,
            is_siemens=True,
        )
        scan = scan_of_readouts(_with_header(raw, last["hdr"]), selection)
    patient = str(last["hdr"].get("Config", {}).get("PatientID", "")).strip()
    return replace(scan, patient_id=patient if patient.strip("xX") else "")  # anonymisers overwrite it with these


def _blocks(path: Path, measurement: dict[str, Any]) -> Iterator[tuple[np.ndarray, tuple[int, int], int]]:
    """Each readout's head as ISMRMRD has it, its central line and partition, and its place in the file."""
    entry, size = measurement.get("raidfile_hdr"), path.stat().st_size
    start, end = (0, size) if entry is None else (int(entry["off_"]), int(entry["off_"] + entry["len_"]))
    place = start + len(measurement["hdr_str"])
    with path.open("rb") as file:
        while place + LEAST_BLOCK <= end:
            file.seek(place)
            block = Mdb(file, entry is not None)
            if block.is_flag_set("ACQEND"):
                return
            if block.dma_len < LEAST_BLOCK or place + int(block.dma_len) > size:
                break
            if not block.is_flag_set("SYNCDATA"):
                yield _head(block), (block.mdh.CenterLin, block.mdh.CenterPar), place
            place += int(block.dma_len)
    if place != size or end != size:
        raise UqreconError("is damaged or cut short: its readouts end before the scan does")


def _head(block: Mdb) -> np.ndarray:
    head, mdh = np.zeros((), ismrmrd.hdf5.acquisition_header_dtype), block.mdh
    head["flags"] = sum({1 << (flag - 1) for name, flag in FLAGS.items() if block.is_flag_set(name)})
    head["number_of_samples"], head["active_channels"] = mdh.SamplesInScan, mdh.UsedChannels
    head["center_sample"], head["discard_pre"], head["discard_post"] = mdh.CenterCol, mdh.CutOff.Pre, mdh.CutOff.Post
    for ours, theirs in COUNTERS.items():
        head["idx"][ours] = getattr(mdh.Counter, theirs)
    position = mdh.SliceData.SlicePos
    head["position"] = position.Sag, position.Cor, position.Tra
    if abs(np.linalg.norm(quaternion := np.array(mdh.SliceData.Quaternion, float)) - 1) < 1e-3:
        axes = Rotation.from_quat(quaternion, scalar_first=True).as_matrix().T
        head["phase_dir"], head["read_dir"], head["slice_dir"] = axes
    return head


def _with_header(raw: RawData, headers: dict[str, Any]) -> RawData:
    """A sequence such as Pulseq's ignores the protocol, and then only the readouts tell the matrix."""
    protocol, imaging = headers["MeasYaps"], raw.imaging
    kspace, slab = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
    counts, n_samples = raw.counters[imaging].max(axis=0) + 1, int(raw.heads["number_of_samples"][imaging].max())
    centre, oversampling = raw.centres[imaging][0], headers.get("Dicom", {}).get("flReadoutOSFactor") or 2.0
    n_rows = round(kspace["lBaseResolution"] * oversampling)
    if "pulseq" in str(protocol.get("tSequenceFileName")).lower() or n_samples > 1.25 * n_rows or not centre[0]:
        matrix, note = (
            (n_samples, *counts.tolist()),
            "Its protocol does not describe its readouts, so it has no geometry.",
        )
        return replace(
            raw, header=Header(matrix), centres=np.broadcast_to(counts // 2, raw.centres.shape), notes=(note,)
        )
    image_mm = (slab["dReadoutFOV"], slab["dPhaseFOV"], slab["dThickness"])
    extras = (kspace.get(f"d{name}OversamplingForDialog", 0.0) for name in ("Phase", "Slice"))
    factors = (oversampling * max(n_samples / n_rows, 1), *(1 + extra for extra in extras))
    encoded_mm = tuple(size * factor for size, factor in zip(image_mm, factors, strict=True))
    # Lines are padded until the pixels are square, as the scanner's own are.
    wanted = (round(encoded_mm[1] * kspace["lBaseResolution"] / image_mm[0]), kspace.get("lPartitions", 1))
    lines, partitions = np.maximum(wanted, np.maximum(2 * centre, 2 * (counts - centre) - 1)).tolist()
    matrix = (max(n_rows, n_samples), lines, partitions if counts[1] > 1 else 1)
    return replace(raw, header=Header(matrix, encoded_mm, (), image_mm))


def _read(path: Path, is_ve: bool, places: np.ndarray, numbers: np.ndarray) -> list[Complexes]:
    found = []
    with naming(path, FORMAT), path.open("rb") as file:
        for place in places[numbers].tolist():
            file.seek(place)
            found.append(Mdb(file, is_ve).data)
    return found
