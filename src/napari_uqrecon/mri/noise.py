"""The coils' noise, from the edge of k-space, and the weights that whiten it. Lines are (item, coil, row, line)."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from napari_uqrecon.mri.lines import beside, power_of

EDGE_SHARES = (0.05, 0.3)  # of the measured points: the least, and the most that many coils can ask for
SAMPLES_A_COIL = 40
MOST_TIES = 16  # points that lie as far from the centre as the last one taken
CENTRAL_ROWS = 1 / 16  # on each side of the middle


def edge_covariance(lines: Tensor, power: Tensor, frequencies: np.ndarray, least_samples: int) -> Tensor:
    """(item, coil, coil) of the points farthest from the centre, where noise outweighs anatomy.

    `power` is the lines' (item, row, line), and their `frequencies` run from -0.5 to 0.5.
    """
    order, rings = (beside(part, lines) for part in _inwards(lines.shape[2], frequencies.tobytes()))
    counts = (power > 0).flatten(1).index_select(1, order).cumsum(1)
    n_held = counts[:, -1:]
    share = (least_samples / n_held.double()).clamp(*EDGE_SHARES)
    n_most = min(max(int(EDGE_SHARES[0] * len(order)), least_samples) + MOST_TIES, len(order))
    numbers = torch.arange(1, n_most + 1, device=lines.device).repeat(len(lines), 1)
    places = torch.searchsorted(counts, numbers).clamp(max=len(order) - 1)
    last = (share * (n_held - 1)).long().clamp(min=0)
    is_edge = (numbers <= n_held) & (rings[places] <= rings[places.gather(1, last)])
    edge = lines.flatten(2).gather(2, order[places][:, None].expand(-1, lines.shape[1], -1)) * is_edge[:, None]
    edge = edge.to(torch.complex128)
    return edge @ edge.mH / is_edge.sum(1).clamp(min=1)[:, None, None]


def coil_covariance(lines: Tensor, frequencies: np.ndarray) -> Tensor:
    """From enough points to tell the coils apart."""
    return edge_covariance(lines, power_of(lines), frequencies, SAMPLES_A_COIL * lines.shape[1])


@lru_cache(maxsize=8)
def _inwards(n_rows: int, frequencies: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The flat points from the farthest on, and a number that equally far ones share."""
    radius = (np.linspace(-0.5, 0.5, n_rows)[:, None] ** 2 + np.frombuffer(frequencies) ** 2).ravel()
    order = np.argsort(-radius)
    return order, np.cumsum(np.diff(radius[order], prepend=0) != 0)


def whitening(lines: Tensor, frequencies: np.ndarray) -> tuple[Tensor, Tensor]:
    """(item, coil, coil) weights that keep the signal's power, and the (item,) noise that they leave over all coils.

    Quiet directions are not lifted in full, since few samples, or a dead coil, make them look quieter than they are.
    """
    powers, vectors = torch.linalg.eigh(coil_covariance(lines, frequencies))
    powers, n_coils = powers.clamp(min=0), lines.shape[1]
    mean = powers.mean(1, keepdim=True)
    gains = 1 / (powers + torch.maximum(powers[:, (n_coils - 1) // 2, None] / 2, mean / 100))
    middle, reach = lines.shape[2] // 2, max(round(lines.shape[2] * CENTRAL_ROWS), 1)
    centre = vectors.mH.to(torch.complex64) @ lines[:, :, middle - reach : middle + reach].flatten(2)
    signal = torch.maximum(power_of(centre, 2) / centre.shape[2] - powers, 1e-3 * mean)
    gains = torch.where(mean > 0, gains * signal.sum(1, keepdim=True) / (gains * signal).sum(1, keepdim=True), 1)
    return ((vectors * gains.sqrt()[:, None]) @ vectors.mH).to(torch.complex64), (gains * powers).sum(1).sqrt().float()
