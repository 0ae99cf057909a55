"""Cartesian ISMRMRD files."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.raw_data import RawData, scan_of_readouts
from napari_uqrecon.io.formats.scan import StoredScan
from napari_uqrecon.io.header import parse_header

HEADS_A_READ = 512


def open_ismrmrd(path: Path, file: h5py.File, selection: Mapping[str, int]) -> StoredScan:
    xml, table = (hdf5.own_dataset(file, f"dataset/{name}") for name in ("xml", "data"))
    if xml is None or table is None or not len(table):
        raise UqreconError("has no /dataset/xml and /dataset/data, so it is not ISMRMRD raw data")
    text = hdf5.as_text(hdf5.read_small(xml))
    try:
        header, root = parse_header(text), ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UqreconError(f"its header is not valid XML ({error})") from error

    def entry(place: str) -> str:
        return (root.findtext("/".join(f"{{*}}{step}" for step in place.split("/"))) or "").strip()

    if (trajectory := entry("encoding/trajectory") or "cartesian") != "cartesian" or not header.encoded_matrix:
        raise UqreconError(f"its trajectory is {trajectory}; only Cartesian data with a matrix size is supported")
    if len(table) * table.dtype["head"].itemsize > 1000 * path.stat().st_size:
        raise UqreconError(f"is damaged: it is too small for its {len(table):,} readouts")
    heads = np.concatenate([table[at : at + HEADS_A_READ]["head"].copy() for at in range(0, len(table), HEADS_A_READ)])
    centres = [
        int(entry(f"encoding/encodingLimits/kspace_encoding_step_{axis}/center") or header.encoded_matrix[axis] // 2)
        for axis in (1, 2)
    ]
    raw = RawData(
        heads,
        partial(_read, path),
        header,
        np.broadcast_to(centres, (len(heads), 2)),
        has_separate_reference=entry("encoding/parallelImaging/calibrationMode") in ("separate", "external"),
        is_siemens="siemens" in entry("acquisitionSystemInformation/systemVendor").lower(),
    )
    return replace(scan_of_readouts(raw, selection), patient_id=entry("subjectInformation/patientID"))


def _read(path: Path, numbers: np.ndarray) -> list[Complexes]:
    with hdf5.reading(path) as file:
        records = file["dataset/data"][numbers]
        return [data.view(np.complex64).reshape(head["active_channels"], -1) for head, _, data in records]
