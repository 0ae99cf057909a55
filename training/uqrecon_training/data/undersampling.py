"""Draw one slice under a mask, with its reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_uqrecon.io.arrays import Complexes, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import to_image, to_kspace
from napari_uqrecon.mri.masks import CENTRE_SHARE_OF_SAMPLES, POINT_MASKS, draw_sampling
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.trust.trials import Trial
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Recipe
from uqrecon_training.simulation.motion import with_motion
from uqrecon_training.simulation.scanner import SimulatedScan

PARTIAL_SHARES = (0.1, 0.39)
ALONG_READOUT = 0.15  # of the slices with partial Fourier


@dataclass(frozen=True)
class Protocol:
    mask: str
    acceleration: float
    partial_fourier: float  # its chance
    centre_share: float = CENTRE_SHARE_OF_SAMPLES
    motion: str | None = None
    most_rows: int | None = None  # where the mask ties the rows together, only a band this high is scanned


def undersample(
    recipe: Recipe,
    source: Source,
    index: int,
    protocol: Protocol,
    rng: np.random.Generator,
    frame: np.random.Generator | None = None,
) -> tuple[Measurement, Floats, Callable[..., Trial]]:
    """A slice, its (row, column) reference, and what makes a trial of it. `frame` draws what sets its shapes."""
    frame, backbone, middle = frame or rng, recipe.backbone, recipe.backbone.reach
    scan = source.scan(recipe.data.simulation, rng, frame)
    kspaces, shape = backbone.read_around(scan.read_kspace, index, source.n_slices), scan.image_shape
    seed, whole = rng.integers(2**32, size=2).tolist(), kspaces[middle]
    chance, band = protocol.partial_fourier, None
    along_readout = chance > 0 and frame.random() < chance * ALONG_READOUT
    is_partial = along_readout or (chance > 0 and rng.random() < chance * (1 - ALONG_READOUT))
    if (along_readout or protocol.mask in POINT_MASKS) and protocol.most_rows and protocol.most_rows < shape[0]:
        top = (scan.grid_shape[0] - shape[0]) // 2 + round(rng.beta(2, 2) * (shape[0] - protocol.most_rows))
        band, shape = slice(top, top + protocol.most_rows), (protocol.most_rows, shape[1])

    def scanned(kspace: Complexes) -> Complexes:
        return to_kspace(to_image(kspace)[:, band]) * scan.acquired if band else kspace

    kspaces = list(map(scanned, kspaces))
    n_rows, reference = kspaces[middle].shape[1], fully_sampled_image(kspaces[middle], shape)
    try:
        sampling = draw_sampling(
            scan.acquired, n_rows, protocol.mask, protocol.acceleration, seed, protocol.centre_share
        )
    except UqreconError as error:
        raise UqreconError(f"{source.path}: {error}") from error
    if is_partial:
        sampling = _with_partial_fourier(sampling, n_rows, along_readout, rng)
    if protocol.motion:
        kspaces[middle] = with_motion(kspaces[middle], protocol.motion, rng)
    measurement = backbone.measure([kspaces], sampling, shape)

    def trial(varied: bool = False) -> Trial:
        repeat = scanned(scan.repeated(index, whole)) if isinstance(scan, SimulatedScan) else None
        return Trial.of(backbone, kspaces, measurement, scan.acquired, rng, repeat, varied)

    return measurement, reference, trial


def _with_partial_fourier(sampling: Sampling, n_rows: int, along_readout: bool, rng: np.random.Generator) -> Sampling:
    """The whole centre stays."""
    n = n_rows if along_readout else sampling.mask.shape[-1]
    offsets = (np.arange(n) - n // 2) * rng.choice([-1, 1])
    reach = n / 2 if along_readout else np.abs(offsets[sampling.measured_columns]).max()
    kept = offsets <= max(reach * (1 - 2 * rng.uniform(*PARTIAL_SHARES)), min(sampling.centre_lines / 2, reach / 2))
    measured = sampling.measured & (kept[:, None] if along_readout else kept)
    return replace(sampling, measured=measured)
