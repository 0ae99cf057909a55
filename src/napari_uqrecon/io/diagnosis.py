"""Signs that an array is not k-space as it is expected, each with its likely cause and its mend."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Flags, Floats, centre_crop, centred_inverse

PEAK_WIDTH = 1 / 16  # of an axis
MOST_FLAT, LEAST_PEAKED = 0.3, 0.4  # shares of the power inside that width
SKETCH_SHAPE = (64, 24)
EMPTY_MIDDLE = 0.07  # of the edges' power
LEAST_SYMMETRY = 0.999
NOISY_COIL = 4.0  # times the others' noise
MOST_ROUGHNESS = 0.055
MOST_COMPARED = 4  # slices


def axes_without_echo(kspace: Complexes) -> list[int]:
    """Of (coil, row, column): 1 for rows and 2 for columns, if they peak only once they are transformed."""
    found = []
    for axis in (1, 2):
        if (stored := peakedness(kspace, axis)) < MOST_FLAT:
            transformed = peakedness(np.fft.fft(kspace, axis=axis), axis)
            found += [axis] * (transformed > max(LEAST_PEAKED, 2 * stored))
    return found


def peakedness(kspace: Complexes, axis: int) -> float:
    power = sum(np.einsum("crx,crx->rx", part, part) for part in (kspace.real, kspace.imag))
    profile = np.asarray(power, np.float64).sum(axis=2 - axis)
    width = max(round(PEAK_WIDTH * len(profile)), 1)
    return float(np.convolve(np.concatenate([profile, profile[:width]]), np.ones(width)).max() / profile.sum())


def not_kspace(axes: list[int]) -> str:
    if len(axes) == 2:
        return "This looks like images and not k-space, since it has no peak. Apply a centred 2-D Fourier transform."
    name = "rows" if axes == [1] else "columns"
    return f"This looks like hybrid data, already an image along its {name}. Transform that axis back to k-space."


def doubts_about(kspace: Complexes, measured: Flags, n_slices: int, read: Callable[[int], Complexes]) -> list[str]:
    """For a slice's centred (coil, row, column), with its peak at 1 and zeros where it was not measured."""
    measured = np.broadcast_to(measured, kspace.shape[1:])
    found = [_misplaced(kspace, measured), _symmetric(kspace, measured), _noisy_coil(kspace, measured)]
    if n_slices > 1 and (len(kspace) == 1 or not _are_coils(_sketch(kspace, measured))):
        indices = range(max(n_slices - MOST_COMPARED, 0) // 2, n_slices)[:MOST_COMPARED]
        if _are_coils(np.stack([_sketch(read(index)[len(kspace) // 2][None], measured)[0] for index in indices])):
            found.append(
                "Its slices look like the coils of one slice. Add a first axis, or give --axes coil,row,column."
                if len(kspace) == 1
                else "Its coils and slices look swapped. Swap the first two axes, or give --axes coil,slice,row,column."
            )
    return [text for text in found if text]


def _sketch(kspace: Complexes, measured: Flags, most: tuple[int, int] = SKETCH_SHAPE) -> Floats:
    """(coil, row, column) small magnitude images, from the fully sampled centre, so that nothing aliases."""
    sides = []
    for line, longest in zip((measured[:, measured.shape[1] // 2], measured[len(measured) // 2]), most, strict=True):
        reach = np.abs(np.flatnonzero(~line) - len(line) // 2).min(initial=len(line) // 2)
        sides.append(max(min(2 * int(reach) - 1, longest - 1), 1))
    top, left = (n // 2 - side // 2 for n, side in zip(measured.shape, sides, strict=True))
    centre = np.zeros((len(kspace), *(2 * n + 1 for n in most)), np.complex128)
    window = np.outer(*(np.kaiser(side, 3) for side in sides))
    centre_crop(centre, sides)[:] = kspace[:, top : top + sides[0], left : left + sides[1]] * window
    return np.abs(centred_inverse(centred_inverse(centre, 1), 2))


def _misplaced(kspace: Complexes, measured: Flags) -> str | None:
    power = (_sketch(kspace, measured, (48, 48)) ** 2).sum(axis=0)
    for profile in (power.sum(axis=1), power.sum(axis=0)):
        reach, edges = len(profile) // 12, min(profile[0], profile[-1])
        middle = profile[len(profile) // 2 - reach : len(profile) // 2 + reach + 1]
        if middle.min() < EMPTY_MIDDLE * edges and edges > profile.mean() / 2:
            return (
                "The middle of the image is empty and its edges are bright. A shift is likely missing before the "
                "transform that made this k-space: change the sign of every other row, column or both."
            )
    return None


def _symmetric(kspace: Complexes, measured: Flags) -> str | None:
    odd = np.s_[..., 1 - len(measured) % 2 :, 1 - measured.shape[1] % 2 :]
    samples, paired = kspace[odd], measured[odd] & measured[odd][::-1, ::-1]
    paired[len(paired) * 3 // 8 : len(paired) * 5 // 8] = False  # away from the echo, noise would break it
    one, mirrored = samples[0][paired], samples[0, ::-1, ::-1][paired].conj()
    if one.any() and abs(np.vdot(one, mirrored)) > LEAST_SYMMETRY * np.vdot(one, one).real:
        return (
            "Its k-space is conjugate-symmetric, so it was made from magnitude images and not measured. "
            "Use the raw data, or simulate phase and noise with `uqrecon-train simulate`."
        )
    return None


def _noisy_coil(kspace: Complexes, measured: Flags) -> str | None:
    """A coil close to the body is loud at the echo too."""
    rows = np.flatnonzero(kspace.any(axis=(0, 2)))
    n_outer = max(len(rows) // 16, 1)
    edge = np.sqrt((np.abs(kspace[:, np.r_[rows[:n_outer], rows[-n_outer:]]]) ** 2).sum(axis=(1, 2)))
    coil = int(edge.argmax())
    if len(kspace) < 3 or not 0 < NOISY_COIL * (others := np.delete(edge, coil).max()) < edge[coil]:
        return None
    peaks = np.abs(kspace).max(axis=(1, 2))
    if edge[coil] > NOISY_COIL * others * max(peaks[coil] / np.delete(peaks, coil).max(), 1):
        return f"Coil {coil} has {edge[coil] / others:.0f} times the noise of the others. Is it broken? Leave it out."
    return None


def _are_coils(images: Floats) -> bool:
    """Coils see the same detail under other shading, and slices see other detail."""
    roughness = _roughness(images)
    return len(roughness) > 0 and float(np.median(roughness)) < MOST_ROUGHNESS


def _roughness(images: Floats) -> list[float]:
    """For each pair of neighbours, how much of the variation in their ratio is from one row to the next few."""
    found = []
    for first, second in pairwise(images / (np.linalg.norm(images, axis=(1, 2), keepdims=True) + 1e-30)):
        weights = np.minimum((first + second) ** 2, np.quantile((first + second) ** 2, 0.9))
        if first.any() and second.any():
            share, both = first / (first + second + 1e-30), np.minimum(weights[3:], weights[:-3]) ** 2
            spread = np.average((share - np.average(share, weights=weights**2)) ** 2, weights=weights**2)
            found.append(
                float(np.average((share[3:] - share[:-3]) ** 2, weights=both) / spread) if spread > 0.05**2 else 1.0
            )
    return found
