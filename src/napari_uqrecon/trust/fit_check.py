"""Say, without a reference, whether a scan is one that the calibration holds for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from napari_uqrecon.io.arrays import bright_level
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.io.words import counted
from napari_uqrecon.trust.tissue import Tissue, body_level

if TYPE_CHECKING:
    from torch import Tensor

    from napari_uqrecon.mri.measurement import Measurement

# How far past the calibration scans' own range a scan may lie, as a factor.
ACCELERATION_MARGIN = 1.25
COIL_MARGIN = 2.0
NOISE_MARGIN = 1.5
CENTRE_MARGIN = 1.5
LEAST_CENTRE_LINES = 4
AMPLE_CENTRE_LINES = 20  # however small a share of the lines they are
MOST_SKIPPED_ROWS = 0.2
LEAST_SPIKE = 0.002  # of bright tissue; weaker ones cannot be seen
LEAST_LOST_AREA = 0.003  # of a slice
FALSE_ALARMS = 0.02  # of the calibration slices, taken for moved
LEAST_MOTION = 0.0  # log odds
MOTION_RAMP = 2.0  # log odds past the limit, over which the widening grows from nothing to all
MOVED_SHARE = 0.2  # of a scan's slices; fewer are widened without a warning


@dataclass(frozen=True)
class Readings:
    """What one slice shows of its scan. Levels are shares of bright tissue."""

    acceleration: float
    is_2d: bool
    skipped_row_share: float
    centre_lines: int
    centre_share: float  # of the measured lines
    unfilled_share: float  # of k-space, that partial Fourier left out and the backbone does not fill in
    n_coils: int
    noise: float
    spike: float
    motion: float | None  # log odds, if the model has a network for it
    lost_area: float  # in which a dark place is likely to be lost signal
    is_empty: bool
    tissue: Tissue  # of this slice's zero-filled image alone
    body_level: float  # likewise

    @classmethod
    def of(cls, measurement: "Measurement", motion: float | None = None, lost_area: float = 0.0) -> Self:
        sampling = measurement.sampling
        assert sampling is not None
        image = measurement.zero_filled[0].numpy()
        tissue = Tissue.of(image, measurement.n_coils, bright_level(image[0, ::2, ::2]))
        bright = tissue.bright * measurement.gain.item()
        return cls(
            acceleration=sampling.effective_acceleration,
            is_2d=sampling.is_2d,
            skipped_row_share=sampling.skipped_row_share,
            centre_lines=sampling.centre_lines,
            centre_share=sampling.centre_lines / len(sampling.measured_columns),
            unfilled_share=sampling.partial_share if sampling.wanted is None else 0,
            n_coils=measurement.n_coils,
            noise=measurement.noise.item() / bright,
            spike=measurement.spike.item() / bright,
            motion=motion,
            lost_area=lost_area,
            is_empty=not measurement.deviation,
            tissue=tissue,
            body_level=body_level(image[0]),
        )

    @property
    def may_have_lost_signal(self) -> bool:
        return self.lost_area > LEAST_LOST_AREA


class FitRanges(Schema):
    """What the calibration scans spanned."""

    accelerations: tuple[PositiveFloat, PositiveFloat]
    coils: tuple[PositiveInt, PositiveInt]
    column_masks: bool
    point_masks: bool
    least_centre_share: float
    most_noise: float
    most_motion: float | None = None
    counts_lost_signal: bool = False  # in the maps; it is warned of either way

    @classmethod
    def spanning(cls, slices: Sequence[Readings]) -> Self:
        if not slices:
            raise UqreconError("the calibration scans hold no tissue that stands out from their noise")
        accelerations, coils = [s.acceleration for s in slices], [s.n_coils for s in slices]
        motion = [readings.motion for readings in slices if readings.motion is not None]
        return cls(
            most_motion=max(float(np.quantile(motion, 1 - FALSE_ALARMS)), LEAST_MOTION) if motion else None,
            counts_lost_signal=True,
            accelerations=(min(accelerations), max(accelerations)),
            coils=(min(coils), max(coils)),
            column_masks=any(not readings.is_2d for readings in slices),
            point_masks=any(readings.is_2d for readings in slices),
            least_centre_share=min((readings.centre_share for readings in slices if not readings.is_2d), default=0),
            most_noise=float(np.quantile([readings.noise for readings in slices], 0.98)),
        )

    def widening(self, acceleration: float) -> float:
        """A factor for the errors of a scan that lies past the calibrated acceleration."""
        return max(1.0, acceleration / self.accelerations[1])

    def motion_share(self, log_odds: "Tensor") -> "Tensor":
        """How much of the error that motion would give is added to each slice's maps."""
        return ((log_odds - (np.inf if self.most_motion is None else self.most_motion)) / MOTION_RAMP).clamp(0, 1)

    def sees_motion(self, readings: Readings) -> bool:
        return readings.motion is not None and self.most_motion is not None and readings.motion > self.most_motion

    def widens(self, readings: Readings) -> bool:
        is_odd = self.widening(readings.acceleration) > 1 or readings.spike > LEAST_SPIKE or self.sees_motion(readings)
        return (is_odd or (self.counts_lost_signal and readings.may_have_lost_signal)) and not readings.is_empty

    def has_moved(self, slices: Sequence[Readings]) -> bool:
        slices = _with_tissue(slices)
        return sum(map(self.sees_motion, slices)) > MOVED_SHARE * len(slices)

    def warnings(self, slices: Sequence[Readings], has_other_cause: bool = False) -> list[str]:
        """Why the maps of a scan, of which these slices have been seen, may not hold.

        Where the file itself is in doubt, spikes, motion and the phase are not blamed.
        """
        slices = [readings for readings in slices if not readings.is_empty]
        if not slices:
            return []
        first, found = slices[0], []
        low, high = self.accelerations
        if not low / ACCELERATION_MARGIN <= first.acceleration <= high * ACCELERATION_MARGIN:
            found.append(
                f"The acceleration, {first.acceleration:.1f}x, is outside the calibrated {low:.1f}x to {high:.1f}x."
            )
        is_narrow = (
            first.centre_share < self.least_centre_share / CENTRE_MARGIN and first.centre_lines < AMPLE_CENTRE_LINES
        )
        if first.unfilled_share:
            found.append(
                f"Partial Fourier left out {first.unfilled_share:.0%} of k-space. This model does not fill that in, "
                "and its maps do not count the blur."
            )
        if first.skipped_row_share > MOST_SKIPPED_ROWS:
            found.append("The mask skips whole rows as well as columns, which no model is calibrated for.")
        elif not (self.point_masks if first.is_2d else self.column_masks):
            found.append(f"The model is not calibrated for {'2-D' if first.is_2d else 'column'} masks.")
        elif first.centre_lines < LEAST_CENTRE_LINES or (is_narrow and not first.is_2d):
            found.append("The sampled centre of k-space is narrower than any that the model is calibrated for.")
        low, high = self.coils
        if not low / COIL_MARGIN < first.n_coils <= high * COIL_MARGIN:
            found.append(
                f"The scan has {counted(first.n_coils, 'coil')}, and the model is calibrated for {low} to {high}."
            )
        if np.median([readings.noise for readings in _with_tissue(slices)]) > self.most_noise * NOISE_MARGIN:
            found.append("The scan is noisier than any that the model is calibrated for.")
        if has_other_cause:
            return found
        if n_spiked := sum(readings.spike > LEAST_SPIKE for readings in slices):
            found.append(f"k-space has a spike in {counted(n_spiked, 'slice')}, which lays stripes over the image.")
        if self.has_moved(slices):
            n_moved = sum(map(self.sees_motion, _with_tissue(slices)))
            found.append(f"There are ghosts like those of motion in {counted(n_moved, 'slice')}.")
        if n_lost := sum(readings.may_have_lost_signal for readings in _with_tissue(slices)):
            found.append(
                f"Dark places may be lost signal in {counted(n_lost, 'slice')}: the phase around them is too steep "
                "for the sampled centre of k-space."
            )
        return found


def hold_tissue(slices: Sequence[Readings]) -> list[bool]:
    """For each slice of one volume."""
    tissues = [readings.tissue for readings in slices if not readings.is_empty] or [Tissue(1)]
    volume = Tissue(max(one.bright for one in tissues), float(np.median([one.air for one in tissues])))
    return [readings.body_level > volume.least for readings in slices]


def _with_tissue(slices: Sequence[Readings]) -> list[Readings]:
    """Limits are fitted on these alone, so they hold for these alone. A scan that has none is judged by all."""
    return list(compress(slices, hold_tissue(slices))) or [readings for readings in slices if not readings.is_empty]
