"""A method's stored calibration."""

from numbers import Real
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from napari_uqrecon.io.contrast import DIAMETERS
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.schema import Schema

MOST_PIXELS_A_SLICE = 2000  # that scales are fitted on
DEFAULT_LEVEL = 0.9
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
ForLevels = Annotated[tuple[PositiveFloat, ...], Field(min_length=len(LEVELS), max_length=len(LEVELS))]


class Scales(NamedTuple):
    error: float  # times the root of the raw variance
    variance: float  # times the raw variance
    interval: float  # times the raw half-widths

    def widened(self, factor: float) -> "Scales":
        return Scales(self.error * factor, self.variance * factor**2, self.interval * factor)


class Knot(Schema):
    """The scales that were fitted at one acceleration."""

    acceleration: PositiveFloat  # the mean effective one
    is_2d: bool
    error: PositiveFloat
    variance: PositiveFloat
    intervals: ForLevels


class Calibration(Schema):
    knots: Annotated[tuple[Knot, ...], Field(min_length=1)]

    def scales(self, sampling: Sampling, level: float) -> Scales:
        """Interpolated between the knots of the same kind of mask, and constant beyond them."""
        alike = [knot for knot in self.knots if knot.is_2d == sampling.is_2d] or self.knots
        knots = sorted(alike, key=lambda knot: knot.acceleration)
        table = np.array([(k.error, k.variance, np.interp(level, LEVELS, k.intervals)) for k in knots])
        places = [knot.acceleration for knot in knots]
        return Scales(*(float(np.interp(sampling.effective_acceleration, places, of)) for of in table.T))


class AnswerScales(Schema):
    """What was fitted for the answers network, over all accelerations."""

    survival_offset: float
    noise: PositiveFloat  # times the raw noise variance
    psnr_offset: float  # dB
    psnr_deviation: PositiveFloat  # dB, of a slice's true PSNR about the predicted one
    dissimilarity: PositiveFloat  # times 1 less the raw SSIM
    reaches: Annotated[tuple[ForLevels, ...], Field(min_length=len(DIAMETERS), max_length=len(DIAMETERS))]

    def reach_factors(self, level: float) -> list[float]:
        return [float(np.interp(level, LEVELS, factors)) for factors in self.reaches]


class ImageScales(Schema):
    """For one reconstructor's images, which may know what ours does not."""

    pull: Annotated[float, Field(ge=0, le=1)] = 0.0  # how far the truth lies from our image towards theirs
    spread: PositiveFloat = 1.0  # times our deviation


def gaussian_calibration() -> Calibration:
    """Takes a raw variance at its word."""
    intervals = tuple(NormalDist().inv_cdf((1 + level) / 2) for level in LEVELS)
    return Calibration(
        knots=(Knot(acceleration=4, is_2d=False, error=(2 / np.pi) ** 0.5, variance=1, intervals=intervals),)
    )


def check_level(level: float) -> None:
    check_type(level, "level", Real, "a number, such as 0.9")
    if not LEVELS[0] <= level <= LEVELS[-1]:
        raise UqreconError(f"the interval level must be from {LEVELS[0]} to {LEVELS[-1]}, not {level:g}")
