"""Which k-space points a scan holds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags, Floats

DENSITY_WINDOW = 7  # points
AS_ACQUIRED = "acquired"
# Integer-valued data holds stray zeros; more holes than this are a 2-D sampling pattern.
MOST_STRAY_ZEROS = 0.15
LEAST_WHOLE_LINE = 0.85
LEAST_PARTIAL_SHARE = 0.04  # of the width; 7/8 partial Fourier lacks 0.125


@dataclass(frozen=True, eq=False)
class Sampling:
    """A mask over columns, (column,), or over points, (row, column)."""

    mask: Flags
    measured: Flags  # the mask without the zero padding that it may cover
    kind: str = AS_ACQUIRED
    nominal_acceleration: float | None = None
    reference_columns: Flags | None = None  # that the full scan holds, if the mask was drawn on one
    readout: Flags | None = None  # (row,) that a column mask's lines hold, if the echo is asymmetric
    wanted: Flags | None = None  # what `completed` adds: the points that the image should be made of
    is_transposed: bool = False  # its rows are the stored k-space's columns

    @property
    def is_2d(self) -> bool:
        return self.measured.ndim == 2

    @property
    def true_acceleration(self) -> float:
        """fastMRI's figure: the whole grid over the mask."""
        return self.mask.size / int(self.mask.sum())

    @cached_property
    def measured_columns(self) -> np.ndarray:
        return np.flatnonzero(columns_of(self.measured))

    @property
    def frequencies(self) -> np.ndarray:
        """Of the measured columns, from -0.5 to 0.5."""
        return self.measured_columns / self.mask.shape[-1] - 0.5

    @cached_property
    def unsampled_neighbours(self) -> Floats:
        """(measured column,) or (row, measured column): how many missing points each measured one stands for."""
        columns, n_columns = self.measured_columns, self.mask.shape[-1]
        if self.is_2d:
            from scipy.ndimage import uniform_filter

            density = uniform_filter(self.measured.astype(np.float32), DENSITY_WINDOW)[:, columns]
            return np.maximum(1 / np.maximum(density, DENSITY_WINDOW**-2) - 1, 0)
        spacing = np.gradient(columns) if len(columns) > 1 else np.ones(1)
        # A line also stands for its mirror image, where that is wanted and past the last measured one.
        mirrors = np.minimum(n_columns // 2 * 2 - columns, n_columns - 1)
        is_alone = ~self.known[mirrors] & ((mirrors < columns[0]) | (mirrors > columns[-1]))
        return (spacing * (1 + is_alone) - 1).astype(np.float32)

    @cached_property
    def known(self) -> Flags:
        """The measured points, and those that are taken for zero padding."""
        return self.measured | ~(_span(columns_of(self.measured)) if self.wanted is None else self.wanted)

    @cached_property
    def by_columns(self) -> "Sampling":
        """A mask over whole rows, as one over the columns of the transposed k-space. Any other stays as it is."""
        if not self.is_2d or self.wanted is not None:
            return self
        rows, columns = columns_of(self.measured.T), columns_of(self.measured)
        if (
            not has_gaps(rows)
            or has_gaps(columns)
            or self.measured[np.ix_(rows, columns)].mean() < 1 - MOST_STRAY_ZEROS / 3
        ):
            return self
        readout = columns if partial_share_of(columns) else None
        return Sampling(rows, rows, self.kind, self.nominal_acceleration, readout=readout, is_transposed=True)

    @cached_property
    def completed(self) -> "Sampling":
        """With the side that partial Fourier left out wanted too. Only what both sides lack is padding.

        Under a drawn mask, a side that the reference itself lacks is not wanted.
        """
        if self.wanted is not None:
            return self
        measured = self.measured if self.readout is None else self.readout[:, None] & self.measured
        wanted = _mirrored_span(columns_of(measured))
        if self.reference_columns is not None and partial_share_of(self.reference_columns):
            wanted = wanted & self.reference_columns
        if measured.ndim == 2:
            wanted = _mirrored_span(columns_of(measured.T))[:, None] & wanted
        return replace(self, measured=measured, wanted=wanted)

    @cached_property
    def partial_share(self) -> float:
        """How much partial Fourier left out, in the direction that lacks more."""
        whole = self.reference_columns
        if (
            whole is not None
            and np.array_equal(self.measured, self.mask & whole)
            and (self.nominal_acceleration or partial_share_of(whole))
        ):
            return 0.0  # what is lopsided is a drawn mask, by chance, or the reference itself
        rows = columns_of(self.measured.T) if self.is_2d else self.readout
        return max(partial_share_of(columns_of(self.measured)), 0.0 if rows is None else partial_share_of(rows))

    def take_lines(self, kspace: Complexes) -> Complexes:
        """A copy of the measured columns of (coil, row, column). No unsampled value gets into it."""
        lines = kspace.take(self.measured_columns, axis=2)
        return np.where(self.measured[:, self.measured_columns], lines, 0) if self.is_2d else lines

    @cached_property
    def effective_acceleration(self) -> float:
        """The acceleration inside the padding."""
        return 1 / float((_trimmed(self.measured) if self.wanted is None else self.measured[self.wanted]).mean())

    @cached_property
    def skipped_row_share(self) -> float:
        """Of the rows between the outermost measured ones."""
        return 1 - float(_trimmed(np.atleast_2d(self.measured)).any(axis=1).mean())

    @cached_property
    def centre_lines(self) -> int:
        """The length of the unbroken run of measured columns through the centre of k-space."""
        line = self.measured[len(self.measured) // 2] if self.is_2d else self.measured
        middle = len(line) // 2
        if not line[middle]:
            return 0
        gaps = np.concatenate([[-1], np.flatnonzero(~line), [len(line)]])
        return int(gaps[gaps > middle].min() - gaps[gaps < middle].max() - 1)

    @property
    def centre_blur(self) -> tuple[float, float]:
        """A Gaussian's deviations along the stored rows and columns, in pixels, that leave what the centre measured."""
        sigma = self.mask.shape[-1] / (2 * max(self.centre_lines, 2))
        return (sigma, sigma) if self.mask.ndim == 2 else (sigma, 0) if self.is_transposed else (0, sigma)


def columns_of(pattern: Flags) -> Flags:
    """(column,), true where any point is."""
    return np.asarray(np.atleast_2d(pattern).any(axis=0))


def partial_share_of(held: Flags) -> float:
    """The share of a line through k-space that one side lacks, unless its own gaps can explain that."""
    places, whole = np.flatnonzero(held), int(_mirrored_span(held).sum())
    lacking = whole - int(places[-1] - places[0] + 1)
    return lacking / whole if lacking > max(2 * np.diff(places).max(initial=1), LEAST_PARTIAL_SHARE * whole) else 0.0


def _span(held: Flags) -> Flags:
    return np.logical_or.accumulate(held) & np.logical_or.accumulate(held[::-1])[::-1]


def _mirrored_span(held: Flags) -> Flags:
    distance = np.abs(np.arange(len(held)) - len(held) // 2)
    return distance <= distance[held].max()


def pattern_of(nonzero: Flags) -> Flags:
    """The sampling pattern behind the (row, column) points that hold signal in any coil."""
    columns = columns_of(nonzero)
    box = _trimmed(nonzero[:, columns])
    # Scanners may leave out the corners of k-space, so only the inscribed ellipse counts.
    y, x = (np.linspace(-1, 1, n + 2)[1:-1] for n in box.shape)
    inside = y[:, None] ** 2 + x**2 <= 1
    reached = np.logical_or.accumulate(box) & np.logical_or.accumulate(box[::-1])[::-1]
    # Reference lines with a short readout, or a box of them, lie among whole lines.
    has_short = ((reached & inside).sum(axis=0) < LEAST_WHOLE_LINE * inside.sum(axis=0))[abs(x) < 0.7].any()
    has_skipped_rows = np.count_nonzero(~box.any(axis=1)) > 1
    return nonzero if 1 - box[inside].mean() > MOST_STRAY_ZEROS or has_short or has_skipped_rows else columns


def has_gaps(pattern: Flags) -> bool:
    """Whether points are missing inside the acquired range. Padding and partial Fourier are no gaps."""
    return not _trimmed(pattern).all()


def _trimmed(pattern: Flags) -> Flags:
    return pattern[tuple(slice(index.min(), index.max() + 1) for index in np.nonzero(pattern))]
