"""A scan in any format, read one slice at a time."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from napari_uqrecon.io import diagnosis, hdf5
from napari_uqrecon.io.arrays import Complexes, Flags, Floats, centre_crop
from napari_uqrecon.io.errors import UqreconError, check_type, naming
from napari_uqrecon.io.formats.array_files import bart_pair
from napari_uqrecon.io.formats.opening import kind_of, open_scan
from napari_uqrecon.io.formats.scan import Choices, StoredScan
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.identity import content_id, keyed, plain_hash, real_id
from napari_uqrecon.io.limits import COILS_LAST, LEAST_SIDE, Shape, may_have_coils_last
from napari_uqrecon.io.orientation import Affine
from napari_uqrecon.io.sampling import Sampling, columns_of
from napari_uqrecon.io.stored_sampling import (
    LEAST_CENTRE_LINES,
    Acquisition,
    centre_on_echo,
    check_slice,
    find_acquisition,
    non_finite,
)


@dataclass(frozen=True, eq=False)
class Volume:
    """Holds no open file, so it can cross threads and processes. Its k-space is centred on the echo."""

    path: Path
    stored: StoredScan = field(repr=False)
    image_shape: tuple[int, int]  # rows, columns of the crop
    acquired: Flags = field(repr=False)  # (column,), false where no data is held
    sampling: Sampling | None = field(repr=False)  # None if fully sampled
    target_name: str | None
    patient_id: str = field(repr=False)  # empty if it has none
    notes: tuple[str, ...]  # what was guessed or chosen
    warnings: tuple[str, ...]
    is_in_doubt: bool  # a warning says that it may not be what it seems
    content_id: str  # the same for every copy of this scan
    stamp: str  # the file's size and time
    _found: Acquisition = field(repr=False)
    _slice_digests: dict[int, int] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    @property
    def n_slices(self) -> int:
        return self.shape[0]

    @property
    def n_coils(self) -> int:
        return self.shape[1]

    @property
    def grid_shape(self) -> tuple[int, int]:
        return self.shape[2:]

    @property
    def spacing_mm(self) -> Spacing | None:
        return self.stored.spacing_mm

    @property
    def affine(self) -> Affine | None:
        """Of the cropped image. None unless the file gives position and direction."""
        if (whole := self.stored.affine) is None:
            return None
        top, left = ((n - kept) // 2 for n, kept in zip(self.grid_shape, self.image_shape, strict=True))
        first, second, third = map(tuple, np.column_stack([whole[:, :3], whole @ [0, top, left, 1]]).tolist())
        return first, second, third

    @property
    def acquisition(self) -> str:
        return self.stored.acquisition

    @property
    def is_simulated(self) -> bool:
        return self.stored.is_simulated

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
        parts = (self.shape, self.image_shape, mask, sorted(self._slice_digests.items()))
        return xxhash.xxh3_128_hexdigest(repr(parts).encode())

    def is_same_file(self, other: "Volume") -> bool:
        return (self.path, self.stamp) == (other.path, other.stamp)

    def read_kspace(self, index: int) -> Complexes:
        """(coil, row, column) complex64."""
        if not -self.n_slices <= index < self.n_slices:
            raise UqreconError(f"{self.path}: has no slice {index}, only {self.n_slices}")
        if self.stamp and _stamp(self.path) != self.stamp:
            raise UqreconError(f"{self.path}: has changed since it was opened")
        with _named(self.path, self.stamp):
            kspace, found = self.stored.read_kspace(index), self._found
            check_slice(kspace, index, found.held if self.sampling else columns_of(found.held))
        self._slice_digests[int(index) % self.n_slices] = xxhash.xxh3_64_intdigest(kspace.data)
        return found.centred(kspace)

    def read_target(self, index: int) -> Floats:
        """(row, column) float32 of the stored target."""
        assert self.stored.read_target is not None
        image = centre_crop(self.stored.read_target(index), self.image_shape)
        if not np.isfinite(image).all():
            raise UqreconError(f"{self.path}: slice {index} of {self.target_name!r} holds non-finite values")
        return image


def open_volume(
    path: str | os.PathLike[str],
    key: str | None = None,
    axes: str | Sequence[str] | None = None,
    select: Mapping[str, int] | None = None,
) -> Volume:
    """Open a scan in any format. Raises UqreconError with the cause if it cannot be used.

    `key` names the array in a file that holds several, and `axes` its axes, as in "row,column,coil".
    `select` picks one of raw data's images, as in {"contrast": 1}.
    """
    check_type(path, "a scan", str | os.PathLike, "a path or a volume (from_array makes one of an array)")
    check_type(key, "key", str | None, "an array's name")
    check_type(axes, "axes", str | Sequence | None, "names, such as 'row,column,coil'")
    check_type(select, "select", Mapping | None, "a mapping, such as {'contrast': 1}")
    path = Path(path).expanduser().absolute()
    path = (bart_pair(path) or [path])[0]
    names = axes.split(",") if isinstance(axes, str) else axes
    choices = Choices(key, tuple(str(name).strip().lower() for name in names) if names else None, dict(select or {}))
    stamp = _stamp(path)
    return volume_of(open_scan(path, choices), path, stamp)


def volume_of(scan: StoredScan, path: Path, stamp: str = "") -> Volume:
    """Make sense of what a reader found. With no `stamp`, it is in no file."""
    with _named(path, stamp):
        if scan.mask is not None and not scan.mask.any():
            raise UqreconError("the mask is empty")
        kspace, magnitude = _first_signal(scan)
        found = find_acquisition(magnitude, scan.mask)
        samples_id, unit = content_id(kspace), kspace
        unit[:, np.broadcast_to(~found.held, magnitude.shape)] = 0
        unit.view(np.float32)[:] /= np.where(found.held, magnitude, 0).max()
        if may_have_coils_last(scan.shape) and diagnosis.peakedness(unit, 2) < diagnosis.MOST_FLAT:
            raise UqreconError(f"k-space as (slice, coil, row, column) is {scan.shape}, with no echo. {COILS_LAST}")
        if axes := diagnosis.axes_without_echo(unit):
            doubts = [diagnosis.not_kspace(axes)]
        else:
            centre_on_echo(found, magnitude)
        sampling = found.sampling(scan.nominal_acceleration)
        if sampling.by_columns.centre_lines < LEAST_CENTRE_LINES:
            raise UqreconError("the centre of k-space is not sampled, and a reconstruction needs it")
        if not axes:

            def centred(index: int) -> Complexes:
                return found.centred(np.nan_to_num(scan.read_kspace(index), posinf=0, neginf=0))

            doubts = diagnosis.doubts_about(found.centred(unit), sampling.measured, scan.shape[0], centred)
        image_shape = _crop_shape(scan.image_shape, scan.shape[2:])
        is_whole = not scan.image_shape or image_shape[0] <= scan.image_shape[0]
        return Volume(
            path=path,
            stored=scan,
            image_shape=image_shape,
            acquired=columns_of(sampling.measured),
            sampling=sampling if found.is_undersampled else None,
            target_name=scan.target_name if is_whole else None,
            patient_id=keyed(plain_hash(scan.patient_id))
            if scan.is_raw and real_id(scan.patient_id)
            else scan.patient_id,
            notes=(*scan.notes, *found.notes),
            warnings=tuple(dict.fromkeys((*scan.warnings, *found.warnings, *doubts))),
            is_in_doubt=bool(doubts or found.warnings),
            content_id=samples_id,
            stamp=stamp,
            _found=found,
        )


def content_id_of(path: Path) -> str:
    """Of a scan, or of the scan that a result was made from."""
    if kind_of(path) != "result":
        return open_volume(path).content_id
    with hdf5.reading(path) as file:
        return hdf5.as_text(file.attrs.get("source_id") or file.attrs["source_fingerprint"])


def _named(path: Path, stamp: str) -> AbstractContextManager[None]:
    return naming(path, "k-space") if stamp else nullcontext()


def _stamp(path: Path) -> str:
    with naming(path, "a file"):
        status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def _first_signal(scan: StoredScan) -> tuple[Complexes, Floats]:
    """The non-empty slice nearest the middle, and its (row, column) peak magnitude."""
    n_slices = scan.shape[0]
    for index in sorted(range(n_slices), key=lambda index: abs(index - n_slices // 2)):
        with np.errstate(over="ignore", invalid="ignore"):
            magnitude = np.abs(kspace := scan.read_kspace(index)).max(axis=0)
        inside = magnitude if scan.mask is None else np.where(scan.mask, magnitude, 0)
        if not np.isfinite(inside).all():
            raise non_finite(index)
        if inside.any():
            return kspace, magnitude
    raise UqreconError("k-space is zero everywhere" + ("" if scan.mask is None else " inside the mask"))


def _crop_shape(wanted: tuple[int, int] | None, grid_shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = wanted or grid_shape
    if columns > grid_shape[1]:  # fastMRI's rule for the "FLAIR 203" files
        rows = columns = grid_shape[1]
    if min(rows, columns) < LEAST_SIDE:
        raise UqreconError(f"the image is {rows} x {columns}; the limit is at least {LEAST_SIDE} a side")
    return min(rows, grid_shape[0]), columns
