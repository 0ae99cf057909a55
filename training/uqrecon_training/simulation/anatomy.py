"""Varied anatomy from one magnitude image: pose, contrast, texture, lesions and phase."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from skimage import draw, transform

from napari_uqrecon.io.arrays import Complexes, Floats, bright_level
from napari_uqrecon.io.header import Spacing
from uqrecon_training.simulation.gradient_echo import off_resonance

CONTRAST_KNOTS = np.array([0, 0.1, 0.25, 0.45, 0.7, 1.0, 2.0])
TISSUE_LEVEL = 0.12


@dataclass(frozen=True)
class Anatomy:
    images: Floats  # (slice, row, column), bright tissue near 1
    spacing_mm: Spacing | None = None

    @cached_property
    def extent(self) -> Floats:
        """Top, left, bottom and right of the tissue, in pixels."""
        rows, columns = np.nonzero((self.images > TISSUE_LEVEL).any(axis=0))
        return np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1], float)


@dataclass(frozen=True)
class Appearance:
    """What the slices of one scan share."""

    angle: float  # radians
    mirrored: bool
    fill: float  # the anatomy's width over the image's
    shift: tuple[float, float]  # shares of the image's height and width
    contrast: Floats  # the new intensity at each of CONTRAST_KNOTS
    sharpening: float
    texture: float
    smooth_phase: float  # radians
    rough_phase: float  # radians
    fat_phase: float  # radians
    is_gradient_echo: bool = False


def draw_appearance(rng: np.random.Generator, fill: float) -> Appearance:
    contrast = CONTRAST_KNOTS ** rng.uniform(0.55, 1.4)
    style = rng.choice(["plain", "flat", "fat-suppressed", "remapped"], p=[0.4, 0.25, 0.15, 0.2])
    if style == "flat":
        contrast = np.tanh(contrast * rng.uniform(1.2, 2.5))
    elif style == "fat-suppressed":
        contrast[-2:] = contrast[-3] * rng.uniform(0.15, 0.6)
    elif style == "remapped":
        contrast[2:] = rng.uniform(0.2, 1, len(contrast) - 2)
    return Appearance(
        angle=rng.integers(4) * np.pi / 2 + rng.normal(0, 0.15),
        mirrored=bool(rng.integers(2)),
        fill=fill,
        shift=(rng.normal(0, 0.03), rng.normal(0, 0.03)),
        contrast=contrast,
        sharpening=rng.uniform(0, 1.5),
        texture=rng.uniform(0, 0.35) ** 2,
        smooth_phase=rng.uniform(0, 1.3) ** 2,
        rough_phase=rng.uniform(0, 0.9) ** 2 * (rng.random() < 0.5),
        fat_phase=rng.uniform(-2, 2) * (rng.random() < 0.25),
    )


def without_background(images: Floats) -> Floats:
    """(slice, row, column) with bright tissue near 1 and air at 0: the simulation adds its own noise."""
    images = images / np.float32(bright_level(images))
    dim = images[(images > 0) & (images < TISSUE_LEVEL)]
    floor = float(np.median(dim)) if dim.size else 0.0
    return np.maximum(images - floor, 0) / np.float32(1 - floor)


def render(
    anatomy: Anatomy, index: int, look: Appearance, shape: tuple[int, int], rng: np.random.Generator
) -> Complexes:
    """One slice as a complex object on a (row, column) grid."""
    image = anatomy.images[index]
    sharpened = image + look.sharpening * (image - ndimage.gaussian_filter(image, 1.0))
    posed = np.maximum(_pose(sharpened, anatomy.extent, look, shape), 0)
    magnitude = np.interp(posed, CONTRAST_KNOTS, look.contrast).astype(np.float32)
    grain = rng.uniform(1, 3)
    magnitude *= np.exp(look.texture * _random_field(rng, shape, max(shape) / grain))
    _add_lesions(magnitude, rng)
    phase = look.smooth_phase * _random_field(rng, shape, rng.uniform(2.5, 5))
    phase += look.rough_phase * _random_field(rng, shape, rng.uniform(8, 40))
    phase += look.fat_phase * np.clip(4 * (posed - 0.65), 0, 1)
    image = (magnitude * (np.cos(phase) + 1j * np.sin(phase))).astype(np.complex64)
    if look.is_gradient_echo:
        image *= off_resonance(posed, posed > TISSUE_LEVEL, _random_field(rng, shape, rng.uniform(2.5, 4)), rng)
    return image


def source_step(extent: Floats, look: Appearance, n_columns: int) -> float:
    """Source pixels for each rendered pixel."""
    height, width = extent[2:] - extent[:2]
    return float((height if abs(np.sin(look.angle)) > 0.7 else width) / (look.fill * n_columns))


def _pose(image: Floats, extent: Floats, look: Appearance, shape: tuple[int, int]) -> Floats:
    step = source_step(extent, look, shape[1])
    if step > 1.3:
        image = ndimage.gaussian_filter(image, 0.35 * step)
    centre = (0.5 + np.array(look.shift)) * shape
    to_source = (
        transform.AffineTransform(translation=-centre[::-1])
        + transform.AffineTransform(scale=(-step if look.mirrored else step, step), rotation=look.angle)
        + transform.AffineTransform(translation=(extent[:2] + extent[2:])[::-1] / 2)
    )
    return transform.warp(image, to_source, output_shape=shape, order=3, clip=False)


def _random_field(rng: np.random.Generator, shape: tuple[int, int], n_cells: float) -> Floats:
    """Noise of about unit deviation that changes `n_cells` times across the image."""
    coarse = rng.standard_normal((round(n_cells) + 3,) * 2, np.float32)
    to_coarse = transform.AffineTransform(scale=(n_cells - 1) / max(shape), translation=(1.5, 1.5))
    return transform.warp(coarse, to_coarse, output_shape=shape, order=3 if n_cells < 8 else 1, clip=False)


def _add_lesions(magnitude: Floats, rng: np.random.Generator) -> None:
    tissue = np.argwhere(magnitude > TISSUE_LEVEL)
    for _ in range(rng.poisson(2) if len(tissue) else 0):
        row, column = tissue[rng.integers(len(tissue))]
        radii = np.exp(rng.uniform(0, 2)) * rng.uniform(0.6, 1.6, 2)
        lesion = draw.ellipse(row, column, radii[0], radii[1], shape=magnitude.shape, rotation=rng.uniform(-1.5, 1.5))
        magnitude[lesion] = np.maximum(magnitude[lesion] + rng.uniform(-0.4, 0.6), 0.02)
