"""From a scanner's readouts to slices of k-space, for ISMRMRD and twix alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags, centred_inverse
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats import readouts
from napari_uqrecon.io.formats.merging import Slab, noise_whitening
from napari_uqrecon.io.formats.placement import affine_of, in_spatial_order
from napari_uqrecon.io.formats.readouts import ismrmrd
from napari_uqrecon.io.formats.reference_lines import with_computed_centre
from napari_uqrecon.io.formats.scan import StoredScan
from napari_uqrecon.io.formats.spool import BLOCK_SAMPLES, Spool
from napari_uqrecon.io.header import Header
from napari_uqrecon.io.limits import check_limits

MOST_NOISE_READOUTS = 256
OUTSIDE = "a readout lies outside the encoded matrix that the header gives"

COMPUTED_CENTRE = (
    "Its reference lines are of another contrast, so GRAPPA computed the central lines. The maps do not count that "
    "error."
)


@dataclass(frozen=True, eq=False)
class RawData:
    heads: np.ndarray  # (readout,) in ISMRMRD's form
    read: Callable[[np.ndarray], list[Complexes]]  # (coil, sample) for each of these rising numbers
    header: Header
    centres: np.ndarray  # (readout, 2) the line and partition that the file calls the centre
    has_separate_reference: bool
    is_siemens: bool
    notes: tuple[str, ...] = ()

    @cached_property
    def imaging(self) -> Flags:
        if not (found := readouts.roles_of(self.heads) == readouts.IMAGING).any():
            raise UqreconError("holds no imaging readouts")
        return found

    @cached_property
    def counters(self) -> np.ndarray:
        """(readout, 2) line and partition."""
        return np.column_stack([self.heads["idx"][f"kspace_encode_step_{axis}"] for axis in (1, 2)]).astype(int)


def scan_of_readouts(raw: RawData, selection: Mapping[str, int]) -> StoredScan:
    imaging, (wanted, repeats, notes) = raw.imaging, readouts.choose(raw.heads, selection)
    header, heads, imaging = raw.header, raw.heads, imaging & wanted
    is_3d, n_coils = bool(raw.counters[imaging, 1].any()), int(heads["active_channels"][imaging].max())
    (n_samples, n_lines, n_partitions), counters = header.encoded_matrix, in_spatial_order(heads[imaging])
    n_partitions, crop = n_partitions if is_3d else 1, header.crop or header.encoded_matrix
    if is_3d and n_partitions == 1:
        raise UqreconError("its readouts are 3-D, and its header's matrix is not")
    if is_3d and len(counters) > 1:
        raise UqreconError(f"is 3-D with {len(counters)} slabs; only one is supported")
    shape = (crop[0], n_coils, n_lines, n_partitions) if is_3d else (len(counters), n_coils, n_samples, n_lines)
    check_limits(shape)
    places, matrix = np.zeros((len(heads), 2), int), np.array([n_lines, n_partitions])
    places[wanted] = _places(raw.counters[wanted], raw.centres[wanted] * [1, is_3d], matrix, notes)
    lines = partial(_lines, raw, n_coils, _whitening(raw, n_coils, notes))

    def slab_of(counter: int) -> Slab:
        numbers = np.flatnonzero(wanted & (heads["idx"]["slice"] == counter))
        passes = np.column_stack([~imaging[numbers], heads["idx"]["average"][numbers], repeats[numbers]])
        return Slab(
            lines, numbers, places[numbers], passes, matrix, raw.has_separate_reference, needs_whole_lines=is_3d
        )

    slabs = list(map(slab_of, counters))
    notes += (middle := slabs[len(slabs) // 2]).notes
    if is_3d:
        spool = Spool((shape[0], len(middle.lines), n_coils), partial(_planes, middle, n_coils * n_samples, shape[0]))
        read = partial(_read_plane, middle, spool, shape)
        notes.append("It is 3-D, so its slices lie along the readout.")
    else:
        read = partial(_read_slice, slabs, shape)
    firsts = heads[[slab.numbers[imaging[slab.numbers]][0] for slab in slabs]]
    affine, spacing_mm = affine_of(firsts, header, shape, is_3d, raw.is_siemens, notes)
    image_shape = (crop[1], crop[2]) if is_3d else (crop[0], crop[1])
    stored = StoredScan(shape, read, image_shape, spacing_mm, affine, is_raw=True, notes=(*raw.notes, *notes))
    return stored if middle.reference_is_alike else replace(stored, warnings=(COMPUTED_CENTRE,))


def _places(counters: np.ndarray, centres: np.ndarray, matrix: np.ndarray, notes: list[str]) -> np.ndarray:
    for places in (counters - centres + matrix // 2, counters):
        if ((places >= 0) & (places < matrix)).all():
            notes += ["Its centre line does not fit its matrix, and was not used."] * (places is counters)
            return places
    raise UqreconError(OUTSIDE)


def _whitening(raw: RawData, n_coils: int, notes: list[str]) -> Complexes | None:
    is_noise = (readouts.roles_of(raw.heads) == readouts.NOISE) & (raw.heads["active_channels"] == n_coils)
    numbers = np.flatnonzero(is_noise)[:MOST_NOISE_READOUTS]
    weights = noise_whitening(np.hstack(raw.read(numbers))) if len(numbers) else None
    notes += ["Its coils were whitened by its noise scan."] * (weights is not None)
    return weights


def _lines(raw: RawData, n_coils: int, whitening: Complexes | None, numbers: np.ndarray) -> Complexes:
    """(readout, coil, sample) on the encoded matrix, for numbers in any order."""
    n_rows, (rising, back) = raw.header.encoded_matrix[0], np.unique(numbers, return_inverse=True)
    lines = np.zeros((len(rising), n_coils, n_rows), np.complex64)
    for line, head, samples in zip(lines, raw.heads[rising], raw.read(rising), strict=True):
        n_samples, first, last = samples.shape[1], int(head["discard_pre"]), int(head["discard_post"])
        samples = samples[:, first : n_samples - last]
        if readouts.flagged(head, ismrmrd.ACQ_IS_REVERSE):
            samples, first = samples[:, ::-1], last
        top = n_rows // 2 - (int(head["center_sample"]) or n_samples // 2) + first
        top = max(min(top, n_rows - samples.shape[1]), 0)  # the volume finds an echo that this leaves off centre
        if samples.shape[1] > n_rows or len(samples) != n_coils:
            raise UqreconError(OUTSIDE)
        line[:, top : top + samples.shape[1]] = samples
    if not np.isfinite(lines.view(np.float32)).all():
        raise UqreconError("its readouts hold non-finite samples (NaN or infinity)")
    return (lines if whitening is None else whitening @ lines)[back]


def _read_slice(slabs: list[Slab], shape: tuple[int, ...], index: int) -> Complexes:
    slab, grids = slabs[index], np.zeros((2, *shape[1:]), np.complex64)
    grids[slab.lines[:, 0], :, :, slab.lines[:, 1]] = slab.merged(slice(None))
    return _joined(slab, *grids)


def _planes(slab: Slab, line_samples: int, n_kept: int) -> Iterator[Complexes]:
    """(slice, line, coil)."""
    step = max(BLOCK_SAMPLES // line_samples, 1)
    for start in range(0, len(slab.lines), step):
        planes = centred_inverse(slab.merged(slice(start, start + step)), 2).transpose(2, 0, 1)
        yield planes[(len(planes) - n_kept) // 2 :][:n_kept]


def _read_plane(slab: Slab, spool: Spool, shape: tuple[int, ...], index: int) -> Complexes:
    grids = np.zeros((2, *shape[1:]), np.complex64)
    grids[slab.lines[:, 0], :, slab.lines[:, 1], slab.lines[:, 2]] = spool[index]
    return _joined(slab, *grids)


def _joined(slab: Slab, imaging: Complexes, reference: Complexes) -> Complexes:
    if slab.reference_is_alike:
        return np.where(imaging.any(axis=0), imaging, reference)
    return with_computed_centre(imaging, reference)
