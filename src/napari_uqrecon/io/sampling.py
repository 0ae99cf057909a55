"""Which k-space points a scan holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags

AS_ACQUIRED = "acquired"
# Integer-valued data holds stray zeros; more holes than this are a 2-D sampling pattern.
MOST_STRAY_ZEROS = 0.15


@dataclass(frozen=True, eq=False)
class Sampling:
    """A mask over columns, (column,), or over points, (row, column)."""

    mask: Flags
    measured: Flags  # the mask without the zero padding that it may cover
    kind: str = AS_ACQUIRED
    nominal_acceleration: float | None = None

    @property
    def is_2d(self) -> bool:
        return self.mask.ndim == 2

    @property
    def true_acceleration(self) -> float:
        """fastMRI's figure: the whole grid over the mask."""
        return self.mask.size / int(self.mask.sum())

    @cached_property
    def measured_columns(self) -> np.ndarray:
        return np.flatnonzero(columns_of(self.measured))

    @cached_property
    def known(self) -> Flags:
        """The measured points, and the columns beyond the outermost of them, which are taken for zero padding."""
        columns = np.arange(self.mask.shape[-1])
        return self.measured | (columns < self.measured_columns[0]) | (columns > self.measured_columns[-1])

    def take_lines(self, kspace: Complexes) -> Complexes:
        """A copy of the measured columns of (coil, row, column). No unsampled value gets into it."""
        lines = kspace.take(self.measured_columns, axis=2)
        return np.where(self.measured[:, self.measured_columns], lines, 0) if self.is_2d else lines

    @cached_property
    def effective_acceleration(self) -> float:
        """The acceleration between the outermost measured points, which padding does not change."""
        return 1 / float(_trimmed(self.measured).mean())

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


def columns_of(pattern: Flags) -> Flags:
    """(column,), true where any point is."""
    return np.asarray(np.atleast_2d(pattern).any(axis=0))


def pattern_of(nonzero: Flags) -> Flags:
    """The sampling pattern behind the (row, column) points that hold signal in any coil."""
    columns = columns_of(nonzero)
    box = _trimmed(nonzero[:, columns])
    # Scanners may leave out the corners of k-space, so only the inscribed ellipse counts.
    y, x = (np.linspace(-1, 1, n + 2)[1:-1] for n in box.shape)
    holes = 1 - box[y[:, None] ** 2 + x**2 <= 1].mean()
    return nonzero if holes > MOST_STRAY_ZEROS else columns


def has_gaps(pattern: Flags) -> bool:
    """Whether points are missing inside the acquired range. Padding and partial Fourier are no gaps."""
    return not _trimmed(pattern).all()


def _trimmed(pattern: Flags) -> Flags:
    return pattern[tuple(slice(index.min(), index.max() + 1) for index in np.nonzero(pattern))]
