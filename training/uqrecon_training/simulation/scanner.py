"""A randomly drawn scanner and protocol, which turns magnitude images into k-space."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field
from skimage import draw

from napari_uqrecon.io.arrays import Complexes, Floats, bright_level, centre_crop
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.fourier import coil_power, to_image, to_kspace
from uqrecon_training.simulation.anatomy import Anatomy, draw_appearance, render, source_step
from uqrecon_training.simulation.measured_coils import with_measured_coils

# Anatomy is drawn on a finer grid and cut in k-space, so that edges ring as measured ones do.
FINENESS = 1.4
MOST_REPEATABLE = 3  # slices, as many as are reconstructed together


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


Coils = Annotated[int, Field(ge=1, le=64)]
Columns = Annotated[int, Field(ge=32, le=1024)]
Noise = Annotated[float, Field(gt=0, le=1)]
Chance = Annotated[float, Field(ge=0, le=1)]


class SimulationRanges(Schema):
    """Each scan draws log-uniformly between these bounds."""

    coils: Annotated[tuple[Coils, Coils], AfterValidator(_rising)] = (1, 16)
    columns: Annotated[tuple[Columns, Columns], AfterValidator(_rising)] = (96, 320)
    noise: Annotated[tuple[Noise, Noise], AfterValidator(_rising)] = (0.003, 0.12)  # of bright tissue
    column_step: Annotated[int, Field(ge=1, le=32)] = 1  # sides are multiples of this
    # The most that a scan departs from one image under fixed coil maps, as a share of its signal.
    imperfection: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    coil_counts: tuple[Coils, ...] = ()  # if given, each scan draws one of these in place of `coils`
    # Shares of the scans.
    wrapped: Chance = 0.15
    irregular_coils: Chance = 0.0
    pulsation: Chance = 0.0
    gradient_echo: Chance = 0.0
    noisy_coil: Chance = 0.0  # one coil has 2 to 12 times the noise
    measured_coils: Chance = 0.0  # if the images come with any


class SimulatedScan:
    """Settings are drawn once, and hold for every slice. `frame` draws the shapes, for scans that share them."""

    def __init__(
        self,
        anatomy: Anatomy,
        ranges: SimulationRanges,
        rng: np.random.Generator,
        arrays: Sequence[Path] = (),
        frame: np.random.Generator | None = None,
    ) -> None:
        self._anatomy, self._rng = anatomy, rng
        self._noises: dict[int, Complexes] = {}
        self.n_coils = int(_log_uniform(rng, ranges.coils[0], ranges.coils[1] + 0.99))
        if ranges.coil_counts:
            self.n_coils = int(rng.choice(ranges.coil_counts))
        self.grid_shape, self.image_shape = _draw_shapes(frame or rng, ranges)
        n_rows, n_columns = self.grid_shape

        wrapped = rng.random() < ranges.wrapped
        self._overhang = round(n_columns * rng.uniform(0.04, 0.2)) if wrapped else 0
        self._object_shape = (n_rows, n_columns + 2 * self._overhang)
        zoomed = rng.random() < 0.15
        fill = rng.uniform(1, 1.5) if zoomed else rng.uniform(0.9 if wrapped else 0.65, 1)
        self._look = draw_appearance(rng, fill)
        self._coils = draw_coil_array(
            rng,
            self.n_coils,
            self._object_shape,
            reach=_log_uniform(rng, 0.3, 1.5),
            shading=rng.uniform(0, 1 if self.n_coils > 3 else 0.5),
            irregular=_happens(rng, ranges.irregular_coils),
        )
        self._noise = _log_uniform(rng, *ranges.noise) / self.n_coils**0.25
        self.acquired = _draw_acquired_columns(rng, n_columns)
        self._echo_offset = (rng.normal(0, 2.5), rng.normal(0, min(1.0, n_columns / 200)))  # samples
        self._window = _draw_window(rng, self.grid_shape) * self.acquired
        self._imperfection = ranges.imperfection and ranges.imperfection * rng.random() ** 2
        self._pulsates = _happens(rng, ranges.pulsation)
        self._look = replace(self._look, is_gradient_echo=_happens(rng, ranges.gradient_echo))
        if arrays and self.n_coils > 3 and _happens(rng, ranges.measured_coils):
            self._coils = with_measured_coils(self._coils, arrays[int(rng.integers(len(arrays)))], rng)
        if self.n_coils > 1 and _happens(rng, ranges.noisy_coil):
            self._coils.noise_mixing[rng.integers(self.n_coils)] *= _log_uniform(rng, 2, 12)

    @property
    def spacing_mm(self) -> Spacing | None:
        if self._anatomy.spacing_mm is None:
            return None
        slice_mm, *pixel_mm = self._anatomy.spacing_mm
        size = source_step(self._anatomy.extent, self._look, self._object_shape[1]) * sum(pixel_mm) / 2
        return slice_mm, size, size

    def read_kspace(self, index: int) -> Complexes:
        """(coil, row, column)."""
        fine_shape = (round(self._object_shape[0] * FINENESS), round(self._object_shape[1] * FINENESS))
        fine = render(self._anatomy, index, self._look, fine_shape, self._rng)
        anatomy = to_image(_central_frequencies(to_kspace(fine), self._object_shape))
        for axis, offset in enumerate(self._echo_offset):
            ramp = np.exp(2j * np.pi * offset * np.arange(anatomy.shape[axis]) / self.grid_shape[axis])
            anatomy *= np.expand_dims(ramp, 1 - axis)
        coil_images = self._coils.sensitivities * anatomy
        if self._imperfection:
            coil_images += self._displaced_signal(anatomy)
        kspace = to_kspace(self._folded(coil_images))
        if self._pulsates:
            kspace += self._pulsation(coil_images)
        if self._imperfection:  # lines differ a little in phase and height, from flow and echo trains
            jitter = self._rng.normal(0, self._imperfection / 5, (2, self.grid_shape[1]))
            kspace *= np.exp(jitter[0] + 1j * jitter[1]).astype(np.complex64)
        self._noises = dict([*self._noises.items(), (index, self._draw_noise())][-MOST_REPEATABLE:])
        return (kspace + self._noises[index]) * self._window

    def repeated(self, index: int, kspace: Complexes) -> Complexes:
        """A slice that has just been read, scanned again: all is the same but the noise."""
        return kspace + (self._draw_noise() - self._noises[index]) * self._window

    def _draw_noise(self) -> Complexes:
        level = self._noise * FINENESS * bright_level(self._look.contrast[:-1])
        return np.float32(level) * self._coils.noise(self._rng, self.grid_shape)

    def _displaced_signal(self, anatomy: Complexes) -> Complexes:
        """Signal from elsewhere in the slice's thickness, which the coils see with other weights."""
        shifted = np.roll(anatomy, self._rng.integers(-2, 3, 2), (0, 1)) - anatomy
        weights = self._rng.normal(0, 2 * self._imperfection, (self.n_coils, 1, 2)).view(np.complex128)
        return self._coils.sensitivities * weights.astype(np.complex64) * shifted

    def _pulsation(self, coil_images: Complexes) -> Complexes:
        """k-space of a few vessels whose signal changes from line to line, and so ghosts along their rows."""
        rng, (n_rows, n_columns) = self._rng, self.grid_shape
        inside = centre_crop(coil_images, self.grid_shape)
        power = coil_power(inside).astype(np.float64) + 1e-20
        vessels = np.zeros(self.grid_shape, np.float32)
        for place in rng.choice(power.size, rng.integers(1, 5), p=power.ravel() / power.sum()):
            vessels[draw.disk(divmod(place, n_columns), rng.uniform(1, 2 + n_rows / 80), shape=vessels.shape)] = 1
        beat = np.sin(2 * np.pi * (np.arange(n_columns) / rng.uniform(2, 12) + rng.random()))
        course = rng.uniform(0, 0.6) * (rng.random() * beat + rng.normal(0, 0.5, (n_columns, 2)) @ [1, 1j])
        return to_kspace(inside * vessels) * course.astype(np.complex64)

    def _folded(self, coil_images: Complexes) -> Complexes:
        """Anatomy outside the field of view comes back in on the other side."""
        inside, overhang = centre_crop(coil_images, self.grid_shape), self._overhang
        if overhang:
            inside[..., -overhang:] += coil_images[..., :overhang]
            inside[..., :overhang] += coil_images[..., -overhang:]
        return inside


def _draw_shapes(rng: np.random.Generator, ranges: SimulationRanges) -> tuple[tuple[int, int], tuple[int, int]]:
    """Of k-space, and of the image, which phase oversampling makes narrower."""

    def side(length: float) -> int:
        return round(max(length, 32) / ranges.column_step) * ranges.column_step

    n_columns = side(_log_uniform(rng, *ranges.columns))
    n_rows = side(n_columns * rng.uniform(0.85, 1.3))
    return (n_rows, n_columns), (n_rows, side(n_columns * rng.uniform(0.8, 0.95)) if rng.random() < 0.2 else n_columns)


def _happens(rng: np.random.Generator, chance: float) -> bool:
    """What is switched off draws nothing, and so leaves the rest of a seed's scan as it is."""
    return chance > 0 and rng.random() < chance


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _central_frequencies(kspace: Complexes, shape: tuple[int, int]) -> Complexes:
    top, left = (old // 2 - new // 2 for old, new in zip(kspace.shape, shape, strict=True))
    return kspace[top : top + shape[0], left : left + shape[1]]


def _draw_acquired_columns(rng: np.random.Generator, n_columns: int) -> np.ndarray:
    """Flags that are false in zero padding, which partial Fourier makes lopsided."""
    padding = round(n_columns * rng.uniform(0.02, 0.2)) if rng.random() < 0.35 else 0
    partial = round(n_columns * rng.uniform(0.05, 0.15)) if rng.random() < 0.1 else 0
    position = np.arange(n_columns)
    return (position >= padding + partial) & (position < n_columns - padding)


def _draw_window(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """The filter that some scanners lay over k-space."""
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in shape)
    strength = rng.uniform(0, 0.8) * (rng.random() < 0.15)
    return np.exp(-np.float32(strength) * (y[:, None] ** 2 + x**2))
