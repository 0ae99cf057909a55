"""The overlay's look, shared by the viewer and every exported picture."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.map_kinds import KINDS, LESION_UNIT

DEFAULT_THRESHOLD = 4.0  # per cent of bright tissue
TOP_OVER_THRESHOLD = 10.0
LESION_RANGE = (30.0, 100.0)  # per cent of a lesion's contrast
NOT_SAFE = "No colour does not mean correct."
N_COLOURS = 256
MOST_OPACITY = 0.5
LEGEND_GREY = 0.45  # of tissue, over which a legend shows the colours
WHITE_OVER_BRIGHT = 1.2  # the top of the grey window


@dataclass(frozen=True)
class ColourScale:
    """Colour follows the logarithm of a map in per cent, so that both ends of a wide range can be told apart."""

    title: str
    unit: str
    start: float
    top: float

    @classmethod
    def of(cls, name: str, threshold: float = DEFAULT_THRESHOLD) -> "ColourScale":
        kind = KINDS[name]
        limits = LESION_RANGE if kind.unit == LESION_UNIT else (threshold, TOP_OVER_THRESHOLD * threshold)
        return cls(kind.title, kind.unit, *limits)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"

    @property
    def values(self) -> Floats:
        """Of each colour."""
        return np.geomspace(self.start, self.top, N_COLOURS)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Each one's share of the way along the bar, and its text."""
        values = [self.start, *(float(f"{value:.1g}") for value in self.values[[85, 170]]), self.top]
        return [(float(self.position(np.array(value))), f"{value:.3g}") for value in values]

    def position(self, percent: Floats) -> Floats:
        return np.log(np.clip(np.nan_to_num(percent) / self.start, 1, self.top / self.start)) / np.log(
            self.top / self.start
        )

    def over(self, grey: Floats, percent: Floats) -> np.ndarray:
        """(row, column, RGB) uint8, for an image from 0 to 1."""
        colour = overlay_colours()[np.ceil(self.position(percent).clip(0, 1) * (N_COLOURS - 1)).astype(int)]
        grey = np.clip(grey, 0, 1)[..., None]
        return np.round(255 * (grey + colour[..., 3:] * (colour[..., :3] - grey))).astype(np.uint8)

    def bar(self) -> np.ndarray:
        """(1, colour, RGB): just what the overlay looks like on tissue."""
        return self.over(np.full((1, N_COLOURS), LEGEND_GREY), self.values[None])


@cache
def overlay_colours() -> Floats:
    """(colour, RGBA) from the start up. It fades in, so that unflagged tissue stays pure grey."""
    from matplotlib import colormaps

    position = np.linspace(0, 1, N_COLOURS)
    colours = colormaps["inferno"](0.5 + 0.45 * position)
    colours[:, 3] = MOST_OPACITY * np.minimum(0.4 + 1.2 * position, 1) * (position > 0)
    return colours


def overlaid(image: Floats, percent: Floats, bright: float, scale: ColourScale) -> np.ndarray:
    return scale.over(image / (WHITE_OVER_BRIGHT * bright), percent)
