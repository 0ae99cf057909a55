"""A scan in fastMRI's layout, read one slice at a time."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import ParseError

import h5py
import numpy as np
import xxhash

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Complexes, Flags, Floats, centre_crop
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.header import Header, Spacing, parse_header
from napari_uqrecon.io.identity import real_id
from napari_uqrecon.io.kspace_layout import LEAST_SIDE, KspaceLayout, find_kspace
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.stored_sampling import check_slice, find_sampling, read_mask


@dataclass(frozen=True, eq=False)
class Volume:
    """Holds no open file, so it can cross threads and processes."""

    path: Path
    layout: KspaceLayout
    image_shape: tuple[int, int]  # rows, columns of the crop
    spacing_mm: Spacing | None
    acquired: Flags = field(repr=False)  # (column,), false where no data is held
    sampling: Sampling | None = field(repr=False)  # None if fully sampled
    target_name: str | None
    acquisition: str
    patient_id: str = field(repr=False)  # empty if it has none
    is_simulated: bool
    warnings: tuple[str, ...]
    content_id: str  # the same for every copy of this scan
    stamp: str  # the file's size and time
    _slice_digests: dict[int, int] = field(default_factory=dict, repr=False)

    @property
    def n_slices(self) -> int:
        return self.layout.shape[0]

    @property
    def n_coils(self) -> int:
        return self.layout.shape[1]

    @property
    def grid_shape(self) -> tuple[int, int]:
        return self.layout.shape[2:]

    @property
    def has_reference(self) -> bool:
        return self.sampling is None or self.target_name is not None

    @property
    def name(self) -> str:
        """Its file's, as text that can be stored."""
        return self.path.name.encode(errors="replace").decode()

    @property
    def ids(self) -> tuple[str | None, str]:
        """Of the patient, if the file gives a real one, and of the content."""
        return real_id(self.patient_id), self.content_id

    @property
    def fingerprint(self) -> str:
        """Changes with any sample. It reads the slices that have not been read yet."""
        for index in set(range(self.n_slices)) - set(self._slice_digests):
            self.read_kspace(index)
        mask = self.sampling and self.sampling.mask.tobytes()
        parts = (self.layout.shape, self.image_shape, mask, sorted(self._slice_digests.items()))
        return xxhash.xxh3_128_hexdigest(repr(parts).encode())

    def is_same_file(self, other: "Volume") -> bool:
        return (self.path, self.stamp) == (other.path, other.stamp)

    def read_kspace(self, index: int) -> Complexes:
        """(coil, row, column) complex64."""
        with hdf5.reading(self.path) as file:
            if _stamp(self.path) != self.stamp:
                raise UqreconError("has changed since it was opened")
            kspace = self.layout.read(file["kspace"], index)
            check_slice(kspace, index, self.sampling.measured if self.sampling else self.acquired)
        self._slice_digests[int(index) % self.n_slices] = xxhash.xxh3_64_intdigest(kspace.data)
        return kspace

    def read_target(self, index: int) -> Floats:
        """(row, column) float32 of the stored target."""
        with hdf5.reading(self.path) as file:
            target = file[self.target_name]
            where = np.unravel_index(index, target.shape[:-2]) if target.ndim > 2 else ()
            with np.errstate(over="ignore", invalid="ignore"):
                image = centre_crop(np.abs(target[where]).astype(np.float32), self.image_shape)
            if not np.isfinite(image).all():
                raise UqreconError(f"slice {index} of {self.target_name!r} holds non-finite values")
        return image


def open_volume(path: str | os.PathLike[str]) -> Volume:
    """Open a fastMRI file. Raises UqreconError with the cause if it cannot be used."""
    path = Path(path).expanduser().absolute()
    with hdf5.reading(path) as file:
        dataset, layout = find_kspace(file)
        n_slices, n_coils, *_ = layout.shape
        header, warnings = _read_header(file, layout.shape[2:])
        target_name, target_shape = _find_target(file, n_slices, n_coils)
        stored_acceleration = _number(file.attrs.get("acceleration"))
        acquired, sampling, content = find_sampling(dataset, layout, read_mask(file, layout), stored_acceleration)
        image_shape = _crop_shape(target_shape or header.image_shape, layout.shape[2:])
        if target_shape and image_shape[0] > target_shape[0]:
            target_name = None
        return Volume(
            path=path,
            layout=layout,
            image_shape=image_shape,
            spacing_mm=header.spacing_mm,
            acquired=acquired,
            sampling=sampling,
            target_name=target_name,
            acquisition=hdf5.as_text(file.attrs.get("acquisition")),
            patient_id=hdf5.as_text(file.attrs.get("patient_id")),
            is_simulated="simulated" in file.attrs,
            warnings=warnings,
            content_id=content,
            stamp=_stamp(path),
        )


def content_id_of(path: Path) -> str:
    """Of a scan, or of the scan that a result was made from."""
    if hdf5.kind_of(path) != "result":
        return open_volume(path).content_id
    with hdf5.reading(path) as file:
        return hdf5.as_text(file.attrs.get("source_id") or file.attrs["source_fingerprint"])


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def _number(value: object) -> float | None:
    try:
        number = float(hdf5.as_text(value))
    except ValueError:
        return None
    return number if 1 <= number < np.inf else None


def _read_header(file: h5py.File, grid_shape: tuple[int, int]) -> tuple[Header, tuple[str, ...]]:
    dataset = hdf5.own_dataset(file, "ismrmrd_header")
    xml = hdf5.as_text(file.attrs.get("ismrmrd_header") if dataset is None else hdf5.read_small(dataset))
    try:
        header = parse_header(xml) if xml else Header()
    except ParseError as error:
        return Header(), (f"The header is not valid XML ({error}), so its crop and voxel size are not used.",)
    if header.encoded_shape == grid_shape[::-1] != grid_shape:
        return Header(), ("Rows and columns are swapped against the header, so the header is not used.",)
    return header, ()


def _find_target(file: h5py.File, n_slices: int, n_coils: int) -> tuple[str | None, tuple[int, int] | None]:
    """The target's name and (row, column) shape. A single coil's `rss` comes from another scan."""
    own = "reconstruction_esc" if n_coils == 1 else "reconstruction_rss"
    for name in (own, "reconstruction_rss"):
        if (target := hdf5.own_dataset(file, name)) is not None:
            if target.ndim < 2 or np.prod(target.shape[:-2]) != n_slices or target.dtype.kind not in "fciu":
                raise UqreconError(
                    f"{name!r} is {target.dtype} with shape {target.shape}, "
                    f"which does not fit k-space of {n_slices} slices and {n_coils} coils"
                )
            return (name if name == own else None), target.shape[-2:]
    return None, None


def _crop_shape(wanted: tuple[int, int] | None, grid_shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = wanted or grid_shape
    if columns > grid_shape[1]:  # fastMRI's rule for the "FLAIR 203" files
        rows = columns = grid_shape[1]
    if min(rows, columns) < LEAST_SIDE:
        raise UqreconError(f"the image is {rows} x {columns}; the limit is at least {LEAST_SIDE} a side")
    return min(rows, grid_shape[0]), columns
