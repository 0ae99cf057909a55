"""Tell a file's format, and hand it to that reader. A format's library is imported only if it is used."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.errors import UqreconError, naming
from napari_uqrecon.io.formats import array_files
from napari_uqrecon.io.formats.arrays import READOUT, StoredArray, choose_array, plain_axes, scan_of
from napari_uqrecon.io.formats.fastmri_file import open_fastmri
from napari_uqrecon.io.formats.scan import Choices, StoredScan

NOT_HDF5 = (".dat", ".npy", ".mat", *array_files.BART_SUFFIXES)
BART_COIL_AXIS, BART_SLICE_AXIS = 3, 13


def open_scan(path: Path, choices: Choices) -> StoredScan:
    suffix = path.suffix.lower()
    if pair := array_files.bart_pair(path):
        array = array_files.bart_array(*pair)
        with naming(path, "BART data"):
            return replace(scan_of(array, choices.axes or _bart_axes(array)), other_files=pair)
    if suffix == ".dat":
        from napari_uqrecon.io.formats.twix import open_twix

        return open_twix(path, choices.select)
    if suffix in (".npy", ".mat"):
        with naming(path, f"a {suffix} file"):
            if suffix == ".npy":
                array = choose_array({"the array": array_files.npy_array(path)}, None)
            else:
                array = choose_array(array_files.matlab_arrays(path, choices.key), choices.key)
            return scan_of(array, choices.axes or plain_axes(array))
    with hdf5.reading(path) as file:
        if not file.get("dataset/xml", getlink=True):
            return open_fastmri(path, file, choices)
        from napari_uqrecon.io.formats.ismrmrd_file import open_ismrmrd

        return open_ismrmrd(path, file, choices.select)


def kind_of(path: Path) -> Literal["scan", "result", "other"]:
    """A quick look at what a file holds. Unsupported MRI layouts count as scans."""
    if path.suffix.lower() in NOT_HDF5 or array_files.bart_pair(path):
        return "scan"
    with hdf5.reading(path) as file:
        if any(name.startswith("kspace") for name in file) or file.get("dataset/xml", getlink=True):
            return "scan"
        return "result" if "uncertainty" in file and "format_version" in file.attrs else "other"


def _bart_axes(array: StoredArray) -> list[str]:
    spatial = [axis for axis, side in enumerate(array.sides[:BART_COIL_AXIS]) if side != 1]
    if len(spatial) < 2:
        raise UqreconError(f"is {' x '.join(map(str, array.sides[:3]))}; only Cartesian k-space is supported")
    names = dict(zip(spatial, (READOUT, "row", "column")[-len(spatial) :], strict=True)) | {BART_COIL_AXIS: "coil"}
    names |= {BART_SLICE_AXIS: "slice"} if len(spatial) == 2 else {}
    if others := [axis for axis, side in enumerate(array.sides) if side != 1 and axis not in names]:
        raise UqreconError(f"uses BART's dimension {others[0]}; only coils (3) and 2-D slices (13) are supported")
    return [names.get(axis, "") for axis in range(len(array.sides))]
