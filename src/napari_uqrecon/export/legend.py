"""A legend that is part of a picture's pixels, so that it goes wherever the picture does."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_uqrecon.export.overlay import ColourScale

LEAST_WIDTH = 384  # pixels
CHARACTERS = 66  # in a line


def legend_band(width: int, scale: ColourScale, lines: Sequence[str]) -> np.ndarray:
    """(row, column, RGB) uint8, to go under a picture at least LEAST_WIDTH wide."""
    size = width // 34
    lines = [part for line in (scale.label, *lines) for part in textwrap.wrap(line, CHARACTERS)]
    step, margin, font = round(1.25 * size), 2 * size, ImageFont.load_default(size)
    band = Image.new("RGB", (width, step * (len(lines) + 3)))
    band.paste(Image.fromarray(scale.bar()).resize((width - 2 * margin, size)), (margin, step // 2))
    draw = ImageDraw.Draw(band)
    for position, text in scale.ticks:
        draw.text((margin + position * (width - 2 * margin), 1.4 * step), text, "white", font, anchor="ma")
    for number, line in enumerate(lines):
        draw.text((size / 2, (number + 2.6) * step), line, "white", font)
    return np.asarray(band)
