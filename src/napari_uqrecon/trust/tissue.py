"""Which pixels are tissue. Calibration, scores, regions and the fit check all ask here."""

from dataclasses import dataclass
from typing import Self

from napari_uqrecon.io.arrays import Flags, Floats, bright_level

SHARE_OF_BRIGHT = 0.1


@dataclass(frozen=True)
class Tissue:
    bright: float  # in the images' units

    @classmethod
    def of(cls, images: Floats) -> Self:
        return cls(bright_level(images))

    def in_slice(self, image: Floats) -> Flags:
        return image > SHARE_OF_BRIGHT * self.bright
