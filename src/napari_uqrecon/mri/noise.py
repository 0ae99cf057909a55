"""The coils' noise, from the edge of k-space, and the weights that whiten it."""

import numpy as np

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.mri.fourier import coil_power

EDGE_SHARES = (0.05, 0.3)  # of the measured points: the least, and the most that many coils can ask for
SAMPLES_A_COIL = 40
CENTRAL_ROWS = 1 / 16  # on each side of the middle


def edge_covariance(lines: Complexes, column_frequencies: np.ndarray) -> Complexes:
    """(coil, coil) of the points of (coil, row, line) farthest from the centre. Frequencies run from -0.5 to 0.5."""
    if not (held := coil_power(lines) > 0).any():
        return np.zeros((len(lines),) * 2, np.complex128)
    radius = np.linspace(-0.5, 0.5, len(held))[:, None] ** 2 + column_frequencies**2
    share = np.clip(SAMPLES_A_COIL * len(lines) / held.sum(), *EDGE_SHARES)
    edge = lines[:, held & (radius >= np.quantile(radius[held], 1 - share))].astype(np.complex128)
    return edge @ edge.conj().T / edge.shape[1]


def whitening(lines: Complexes, column_frequencies: np.ndarray) -> tuple[Complexes, float]:
    """(coil, coil) weights that keep the signal's power, and the noise over all coils that they leave.

    Quiet directions are not lifted in full, since few samples, or a dead coil, make them look quieter than they are.
    """
    powers, vectors = np.linalg.eigh(edge_covariance(lines, column_frequencies))
    if powers[-1] <= 0:
        return np.eye(len(lines), dtype=np.complex64), 0.0
    powers = np.maximum(powers, 0)
    gains = 1 / (powers + max(powers[(len(powers) - 1) // 2] / 2, powers.mean() / 100))
    middle, reach = lines.shape[1] // 2, max(round(lines.shape[1] * CENTRAL_ROWS), 1)
    centre = vectors.conj().T @ lines[:, middle - reach : middle + reach].reshape(len(lines), -1)
    signal = np.maximum((np.abs(centre) ** 2).mean(axis=1) - powers, 1e-3 * powers.mean())
    gains *= signal.sum() / (gains * signal).sum()
    return ((vectors * np.sqrt(gains)) @ vectors.conj().T).astype(np.complex64), float(np.sqrt(gains @ powers))
