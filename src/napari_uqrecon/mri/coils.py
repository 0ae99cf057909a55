"""Simulated receive coils and their noise."""

from dataclasses import dataclass

import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.mri.fourier import coil_power


@dataclass(frozen=True)
class CoilArray:
    sensitivities: Complexes  # (coil, row, column), root-sum-of-squares about 1
    noise_mixing: Complexes  # (coil, coil): white noise in, correlated noise of about unit power out

    def noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> Complexes:
        """(coil, row, column)."""
        return np.tensordot(self.noise_mixing, _white(rng, len(self.noise_mixing), *shape), 1)


def draw_coil_array(
    rng: np.random.Generator,
    n_coils: int,
    shape: tuple[int, int],
    *,
    reach: float,
    shading: float,
    irregular: bool = False,
) -> CoilArray:
    """Loops on a ring around the field of view or, if `irregular`, laid around the body in three dimensions.

    `reach` is a loop's size in half fields of view: 0.3 is sharp and 1.5 is smooth.
    `shading` runs from 0, an evenly lit image, to 1, the loops' whole fall-off.
    """
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in shape)
    fields = (_irregular_fields if irregular else _ring_fields)(rng, n_coils, x + 1j * y[:, None], reach)
    fields *= (rng.uniform(0.6, 1.4, n_coils) * np.exp(2j * np.pi * rng.random(n_coils)))[:, None, None]
    fields += 0.02 * np.abs(fields).mean() * _white(rng, n_coils, 1, 1)
    combined = np.sqrt(coil_power(fields)) + 1e-6
    fields *= (combined / np.median(combined)) ** shading / combined

    mixing = np.diag(rng.uniform(0.7, 1.3, n_coils)) + rng.uniform(0, 0.6) * _white(rng, n_coils, n_coils) / np.sqrt(
        n_coils
    )
    mixing /= np.sqrt(np.mean(np.abs(mixing) ** 2) * n_coils)
    return CoilArray(fields.astype(np.complex64), mixing.astype(np.complex64))


def _ring_fields(rng: np.random.Generator, n_coils: int, position: Complexes, reach: float) -> Complexes:
    angles = 2 * np.pi * (rng.random() + (np.arange(n_coils) + rng.normal(0, 0.25, n_coils)) / n_coils)
    centres = (rng.uniform(1.0, 1.5, n_coils) * np.exp(1j * angles)).astype(np.complex64)
    sizes = (reach * rng.uniform(0.7, 1.4, n_coils)).astype(np.float32)[:, None, None]
    offset = position - centres[:, None, None]
    distance_squared = offset.real**2 + offset.imag**2
    # The field's phase winds around each loop.
    fields = offset * (sizes**2 / ((distance_squared + sizes**2) * np.sqrt(distance_squared + 0.1)))
    return fields * (1 / np.sqrt(distance_squared + sizes**2))


def _irregular_fields(rng: np.random.Generator, n_coils: int, position: Complexes, reach: float) -> Complexes:
    """Softened dipoles that face inwards from an oval or an arc, in up to three tiers, with the delay of a wave."""
    arc = rng.uniform(0.4, 1) if n_coils > 3 and rng.random() < 0.2 else 1
    angles = 2 * np.pi * (rng.random() + arc * (np.arange(n_coils) + rng.normal(0, 0.15, n_coils)) / n_coils)
    width, height = rng.uniform(0.95, 1.4, 2)
    n_tiers = rng.integers(1, min(n_coils // 4, 3) + 1) if n_coils > 3 else 1
    lifts = 0.6 * (np.arange(n_coils) % n_tiers - (n_tiers - 1) / 2) + rng.normal(0, 0.2)
    facing, centres = (
        values.astype(np.complex64)[:, None, None]
        for values in (-np.exp(1j * angles), width * np.cos(angles) + 1j * height * np.sin(angles))
    )
    offset, size_squared = position - centres, np.float32(0.4 * reach + 0.15) ** 2
    distance_squared = offset.real**2 + offset.imag**2 + (lifts**2).astype(np.float32)[:, None, None]
    fields = 3 * (facing.conj() * offset).real * offset - facing * (distance_squared - 2 * size_squared)
    softened = np.sqrt(distance_squared + size_squared)
    delay = np.float32(rng.uniform(0, 2)) * softened
    return fields * softened ** np.float32(-rng.uniform(4, 5)) * (np.cos(delay) - 1j * np.sin(delay))


def _white(rng: np.random.Generator, *shape: int) -> Complexes:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(0.5**0.5)
