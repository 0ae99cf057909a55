"""ISMRMRD and twix files that the tests write. They use none of the product's code."""

import struct
import warnings
from dataclasses import dataclass, field

import h5py
import numpy as np
from twixtools import mdh_def

from scans import header

with warnings.catch_warnings(record=True):  # importing it turns every warning on
    import ismrmrd


@dataclass
class Line:
    samples: np.ndarray  # (coil, sample)
    counters: dict = field(default_factory=dict)
    flag: int = 0
    position: tuple = (0, 0, 0)


def lines_of(kspace, columns=None, flag=0, position=(0, 0, 0), **counters):
    """From (coil, row, column)."""
    chosen = range(kspace.shape[2]) if columns is None else np.flatnonzero(columns)
    return [Line(kspace[..., column], {"kspace_encode_step_1": column} | counters, flag, position) for column in chosen]


def write_ismrmrd(path, lines, xml=None, axes=np.eye(3)):  # noqa: B008
    """`axes` are the directions of the readout, the phase encoding and the slices."""
    patient = "<subjectInformation><patientID>secret</patientID></subjectInformation>"
    table = np.zeros(len(lines), ismrmrd.hdf5.acquisition_dtype)
    for record, line in zip(table, lines, strict=True):
        head, samples = record["head"], np.ascontiguousarray(line.samples, np.complex64)
        head["active_channels"], head["number_of_samples"] = samples.shape
        head["center_sample"], head["flags"] = samples.shape[1] // 2, line.flag and 1 << (line.flag - 1)
        head["position"], (head["read_dir"], head["phase_dir"], head["slice_dir"]) = line.position, axes
        for name, value in line.counters.items():
            head["idx"][name] = value
        record["traj"], record["data"] = np.zeros(0, np.float32), samples.view(np.float32).ravel()
    with h5py.File(path, "w") as file:
        file["dataset/xml"], file["dataset/data"] = [xml or header((48, 40), (48, 40), extra=patient)], table
    return path


def write_twix(path, lines, base, centre=(0, 0), settings=(), quaternion=(0.5**0.5, 0, 0, 0.5**0.5)):
    """Version VB, with a field of view of 200 mm and `base` pixels."""
    protocol = {"sKSpace.lBaseResolution": base, "sSliceArray.asSlice[0].dThickness": 4}
    protocol |= {f"sSliceArray.asSlice[0].d{axis}FOV": 200 for axis in ("Readout", "Phase")} | dict(settings)
    text = "\n".join(["### ASCCONV BEGIN ###", *(f"{k} = {v}" for k, v in protocol.items()), "### ASCCONV END ###"])
    buffer = b"MeasYaps\0" + struct.pack("<I", len(text)) + text.encode()
    content = [struct.pack("<II", 10_240, 1) + buffer.ljust(10_232, b"\0")]
    flags = {ismrmrd.ACQ_IS_NOISE_MEASUREMENT: "NOISEADJSCAN", ismrmrd.ACQ_IS_PARALLEL_CALIBRATION: "PATREFSCAN"}
    names = {"kspace_encode_step_1": "Lin", "kspace_encode_step_2": "Par", "slice": "Sli", "contrast": "Eco"}
    for line in lines:
        head = mdh_def.VB17_header()
        head.UsedChannels, head.SamplesInScan = line.samples.shape
        head.CenterCol, (head.CenterLin, head.CenterPar) = line.samples.shape[1] // 2, centre
        head.SliceData.Quaternion[:], place = quaternion, head.SliceData.SlicePos
        place.Sag, place.Cor, place.Tra = line.position
        for name, value in line.counters.items():
            setattr(head.Counter, names[name], value)
        if line.flag:
            mdh_def.add_flag(head, flags[line.flag])
        content += [bytes(head) + coil.astype(np.complex64).tobytes() for coil in line.samples]
    mdh_def.add_flag(end := mdh_def.VB17_header(), "ACQEND")
    path.write_bytes(b"".join([*content, bytes(end), bytes(256)]))
    return path


def write_cfl(path, values):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n")
    values.astype(np.complex64).T.tofile(path)
    return path
