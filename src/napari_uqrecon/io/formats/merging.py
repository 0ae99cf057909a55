"""Merge the readouts that a slice or slab holds of each line, and whiten its coils."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.readouts import REPEAT

MOST_COMPARED = 48  # lines
# Two passes agree if their difference is under this many times the noise's power, plus a share of the signal's.
NOISE_ALLOWANCE, REPEAT_ALLOWANCE, REFERENCE_ALLOWANCE = 4.0, 0.1**2, 0.02**2
ECHO_SHARE, TURN_HELPS = 0.01, 0.8  # the samples that tell the phase, and the most of their difference it may leave
NOTED_PHASE = 0.05  # radians
WHITE_TOLERANCE = 1.2


@dataclass(frozen=True, eq=False)
class Slab:
    """A pass is one time through the lines: an average, a repeat of it, or the same for the reference lines."""

    read: Callable[[np.ndarray], Complexes]  # (readout, coil, sample)
    numbers: np.ndarray  # (readout,)
    places: np.ndarray  # (readout, 2) line and partition
    passes: np.ndarray  # (readout, 3) whether it is a reference line, its average and its repeat
    matrix: np.ndarray  # lines and partitions
    has_separate_reference: bool
    needs_whole_lines: bool

    @property
    def lines(self) -> np.ndarray:
        """(line, 3): whether it is a reference line, and its place."""
        return self._lines[0]

    @property
    def reference_is_alike(self) -> bool:
        """Whether the reference lines are of the same image, and so may join it."""
        return self._alignment[1]

    @property
    def notes(self) -> list[str]:
        turns = np.abs(np.angle(self._alignment[0][self.passes[:, 0] == 0]))
        found = {
            f"Its averages were aligned in phase, by up to {turns.max():.2f} rad.": turns.max() > NOTED_PHASE,
            "Lines that repeat under the same counters agree, and were averaged.": self.passes[:, 2].any(),
        }
        return [note for note, holds in found.items() if holds]

    def merged(self, part: slice) -> Complexes:
        """(line, coil, sample) for this part of `lines`."""
        start, stop, _ = part.indices(len(self.lines))
        return self._mean((self._lines[1] >= start) & (self._lines[1] < stop), self._alignment[0])

    def _mean(self, chosen: Flags, factors: Complexes) -> Complexes:
        """Of the chosen readouts of each line, in the order of `lines`."""
        samples = self.read(self.numbers[chosen]) * factors[chosen, None, None]
        lines, which = np.unique(self._lines[1][chosen], return_inverse=True)
        sums = np.zeros((len(lines), *samples.shape[1:]), np.complex64)
        counts = np.zeros((len(lines), 1, samples.shape[2]), np.float32)
        for line, one in zip(which, samples, strict=True):
            sums[line] += one
            counts[line] += one.any(axis=0)
        return sums / np.maximum(counts, 1)

    @cached_property
    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(np.column_stack([self.passes[:, 0], self.places]), axis=0, return_inverse=True)

    @cached_property
    def _alignment(self) -> tuple[Complexes, bool]:
        """A factor for each readout, from the central lines that its pass shares with earlier ones."""
        kinds, which = np.unique(self.passes, axis=0, return_inverse=True)
        flat, distance = self.places @ [self.matrix[1], 1], np.abs(self.places - self.matrix // 2).sum(axis=1)
        factors, is_alike = np.ones(len(flat), np.complex64), not (self.has_separate_reference and kinds[-1, 0])
        for number, (is_reference, _, repeat) in enumerate(kinds):
            meets_image = bool(is_reference and not kinds[number - 1, 0])
            own, earlier = which == number, (which < number) & (self.passes[:, 0] == is_reference - meets_image)
            shared = own & np.isin(flat, flat[earlier])
            if not len(central := flat[shared][np.argsort(distance[shared], kind="stable")][:MOST_COMPARED]):
                continue
            new, old = (self._mean(some & np.isin(flat, central), factors) for some in (own, earlier))
            factor, agrees = _fitted(new, old, REFERENCE_ALLOWANCE if meets_image else REPEAT_ALLOWANCE)
            if meets_image:
                is_alike = agrees and not (self.needs_whole_lines and (new == 0).mean() > (old == 0).mean() + 0.1)
            elif repeat and not agrees:
                raise UqreconError(
                    "some lines repeat under the same counters and disagree, so it holds more than one image; "
                    f"label them, or take one with --select {REPEAT}=0"
                )
            factors[own] = factor if meets_image else factor / abs(factor)
        return factors, bool(is_alike)


def _fitted(new: Complexes, old: Complexes, allowance: float) -> tuple[complex, bool]:
    """The factor that brings (line, coil, sample) closest to the old ones, and whether they then agree."""
    if not (held := new.any(axis=(0, 1)) & old.any(axis=(0, 1))).any():
        return 1, True
    power = (np.abs(old.astype(np.complex128)) ** 2).mean(axis=(0, 1))
    new, old = (lines[..., held].astype(np.complex128) for lines in (new, old))
    strongest = (strength := np.abs(new * old)) >= np.quantile(strength, 1 - ECHO_SHARE)
    first, second = new[strongest], old[strongest]
    gain, turn = np.linalg.norm(second) / np.linalg.norm(first), np.exp(1j * np.angle(np.vdot(first, second)))
    is_turned = np.linalg.norm(gain * turn * first - second) < TURN_HELPS * np.linalg.norm(gain * first - second)
    factor = complex(gain * (turn if is_turned else 1))
    left, signal = ((np.abs(lines) ** 2).mean(axis=(0, 1)) for lines in (factor * new - old, old))
    # What differs at the readout's quiet ends is noise, unless the signal there is weaker still.
    noise = min(left[signal <= np.quantile(signal, 0.25)].mean(), 2 * np.quantile(power[power > 0], 0.125))
    return factor, bool(left.mean() <= NOISE_ALLOWANCE * noise + allowance * signal.mean())


def noise_whitening(noise: Complexes) -> Complexes | None:
    """(coil, coil) weights that keep the mean noise power. None if (coil, sample) cannot tell it from white."""
    n_coils, n_samples = noise.shape
    if n_samples < 4 * n_coils or not np.isfinite(noise).all():
        return None
    noise = noise.astype(np.complex128)
    powers, vectors = np.linalg.eigh(noise @ noise.conj().T / n_samples)
    reach = np.sqrt(n_coils / n_samples)  # of white noise's eigenvalues, by Marchenko and Pastur
    if (
        powers[-1] <= 0
        or powers[-1] <= WHITE_TOLERANCE * ((1 + reach) / (1 - reach)) ** 2 * powers[0]
        or powers[0] <= 1e-9 * powers[-1]
    ):
        return None
    gains = np.sqrt(powers.mean() / np.maximum(powers, 1e-3 * np.median(powers)))
    return ((vectors * gains) @ vectors.conj().T).astype(np.complex64)
