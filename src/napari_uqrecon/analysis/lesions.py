"""Plant a lesion in k-space, reconstruct again, and see how much of it survives. No reference is needed."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from napari_uqrecon.analysis.regions import interior_of
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.mri.planting import Planter, disc
from napari_uqrecon.trust.tissue import Tissue

DIAMETERS = (3.0, 6.0, 12.0)  # pixels
CONTRASTS = (-0.2, 0.2, 0.5)  # of bright tissue
LOST_BELOW = 0.5  # survival
MOST_STUDIED_SLICES = 3


@dataclass(frozen=True)
class Lesion:
    """Positions are in the stored orientation."""

    index: int  # slice
    row: float
    column: float
    diameter: float  # pixels
    contrast: float  # of bright tissue; a dark lesion takes away no more than is there


@dataclass(frozen=True)
class Probe:
    """Images are (row, column). `after` is not the patient's image."""

    lesion: Lesion
    before: Floats
    planted: Floats  # the change that a perfect reconstruction would show
    after: Floats
    survival: float  # 1 if the lesion comes back whole, and 0 if it is gone
    error_rise: float  # mean expected error in the lesion, over what it was


class SliceProbe:
    """Every lesion in one slice shares its first reconstruction and its coil maps."""

    def __init__(self, predictor: Predictor, index: int, bright: float) -> None:
        self._predictor, self._bright, self._kspaces = predictor, bright, predictor.kspaces(index)
        volume, sampling, backbone = predictor.volume, predictor.sampling, predictor.card.backbone
        self._measurement = backbone.measure(
            [self._kspaces], sampling, volume.image_shape, predictor.engine.method.reads_kspace
        )
        self._planter = Planter(self._kspaces[backbone.reach], sampling, volume.acquired)
        self.before = predictor.maps_of(self._measurement)

    def __call__(self, lesion: Lesion) -> Probe:
        image, kspaces = self.before["reconstruction"], list(self._kspaces)
        shape = disc(
            np.arange(len(image))[:, None] - lesion.row, np.arange(image.shape[1]) - lesion.column, lesion.diameter
        )
        wanted = shape * np.maximum(lesion.contrast * self._bright, -image.clip(0))
        kspaces[len(kspaces) // 2], planted = self._planter.plant(wanted)
        after = self._predictor.maps_of(self._measurement.replace(kspaces))
        expected, change = planted.astype(np.float64) * shape, after["reconstruction"] - image
        doubt = [float((maps["expected_error"] * shape).sum()) for maps in (self.before, after)]
        survival = float((change * expected).sum() / ((planted * expected).sum() or np.nan))
        return Probe(lesion, image, planted, after["reconstruction"], survival, doubt[1] / (doubt[0] or np.nan))


_last_slice = lru_cache(maxsize=1)(SliceProbe)


def probe(predictor: Predictor, lesion: Lesion, bright: float) -> Probe:
    return _last_slice(predictor, lesion.index, bright)(lesion)


def lesion_study(predictor: Predictor) -> list[dict[str, float]]:
    """One lesion of each size and contrast, at seeded places deep in tissue, on a few slices."""
    n_slices, bright, rng, outcomes = predictor.volume.n_slices, predictor.bright(), np.random.default_rng(0), []
    for index in np.unique(np.linspace(0, n_slices, MOST_STUDIED_SLICES + 2)[1:-1].astype(int)).tolist():
        probe_here = SliceProbe(predictor, index, bright)
        # From the zero-filled image, so that every method gets the same places.
        image = probe_here.before["zero_filled"]
        places = np.argwhere(interior_of(image, Tissue.of(image[None], bright=bright)) & (image > 0.25 * bright))
        for diameter, contrast in product(DIAMETERS, CONTRASTS) if len(places) else ():
            row, column = places[rng.integers(len(places))]
            found = probe_here(Lesion(index, row, column, diameter, contrast))
            outcome = {"survival": found.survival, "error_rise": found.error_rise}
            outcomes.append({"diameter": diameter, "contrast": contrast} | outcome)
    return outcomes
