"""The overlay's look, shared by the viewer and every exported picture."""

import numpy as np

from napari_uqrecon.io.arrays import Floats

DEFAULT_THRESHOLD = 4.0  # per cent
TOP_OVER_THRESHOLD = 2.5
NOT_SAFE = "No colour does not mean correct."
N_COLOURS = 256
MOST_OPACITY = 0.65
WHITE_OVER_BRIGHT = 1.2  # the top of the grey window


def overlay_colours() -> Floats:
    """(colour, RGBA) from the threshold up. It fades in, so that unflagged tissue stays pure grey."""
    from matplotlib import colormaps

    position = np.linspace(0, 1, N_COLOURS)
    colours = colormaps["inferno"](0.55 + 0.4 * position)
    # Visible as soon as the threshold is passed.
    colours[:, 3] = MOST_OPACITY * np.minimum(0.25 + 3 * position, 1) * (position > 0)
    return colours


def overlaid(image: Floats, percent: Floats, bright: float, threshold: float) -> np.ndarray:
    """(row, column, RGB) uint8, in the orientation of the inputs."""
    grey = np.clip(image / (WHITE_OVER_BRIGHT * bright), 0, 1)[..., None]
    position = np.clip((percent / threshold - 1) / (TOP_OVER_THRESHOLD - 1), 0, 1)
    colour = overlay_colours()[np.ceil(position * (N_COLOURS - 1)).astype(int)]
    return np.round(255 * (grey + colour[..., 3:] * (colour[..., :3] - grey))).astype(np.uint8)
