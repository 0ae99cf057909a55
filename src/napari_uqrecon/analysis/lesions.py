"""Plant a lesion in k-space, reconstruct again, and see how much of it survives. No reference is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from napari_uqrecon.analysis.regions import interior_of
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.arrays import Complexes, Floats, centre_crop
from napari_uqrecon.io.prediction import SliceMaps
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.fourier import coil_power, to_image, to_kspace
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


def probe(predictor: Predictor, lesion: Lesion, bright: float) -> Probe:
    return _probe_on(predictor, lesion.index, bright)[1](lesion)


def _probe_on(predictor: Predictor, index: int, bright: float) -> tuple[SliceMaps, Callable[[Lesion], Probe]]:
    """A slice's maps, and a probe that reuses them and its coil maps."""
    kspaces, middle = predictor.kspaces(index), predictor.card.backbone.reach
    measurement = predictor.card.backbone.measure(kspaces, predictor.sampling, predictor.volume.image_shape)
    before, weights = predictor.maps_of(measurement)[0], _coil_weights(kspaces[middle], predictor.sampling)

    def maps_with(change: Complexes) -> SliceMaps:
        changed = kspaces[middle] + to_kspace(weights * change).astype(np.complex64)
        return predictor.maps_of(measurement.replace([*kspaces[:middle], changed, *kspaces[middle + 1 :]]))[0]

    return before, partial(_planted, predictor, bright, before, maps_with)


def _planted(
    predictor: Predictor, bright: float, before: SliceMaps, maps_with: Callable[[Complexes], SliceMaps], lesion: Lesion
) -> Probe:
    image, volume = before["reconstruction"], predictor.volume
    rows, columns = np.indices(image.shape)
    disc = np.clip(lesion.diameter / 2 + 0.5 - np.hypot(rows - lesion.row, columns - lesion.column), 0, 1)
    wanted = np.zeros(volume.grid_shape, np.complex64)
    centre_crop(wanted, volume.image_shape)[:] = disc * np.maximum(lesion.contrast * bright, -image.clip(0))
    after = maps_with(wanted)

    # Zero padding blurs the lesion in the fully sampled image too, which is no fault of the model.
    measured = predictor.sampling.measured_columns
    acquired = volume.acquired.copy()
    acquired[measured[0] : measured[-1] + 1] = True
    planted = centre_crop(to_image(to_kspace(wanted) * acquired).real, volume.image_shape)
    expected, change = planted.astype(np.float64) * disc, after["reconstruction"] - image
    doubt = [float((result["expected_error"] * disc).sum()) for result in (before, after)]
    return Probe(
        lesion,
        image,
        planted,
        after["reconstruction"],
        survival=float((change * expected).sum() / ((planted * expected).sum() or np.nan)),
        error_rise=doubt[1] / (doubt[0] or np.nan),
    )


def lesion_study(predictor: Predictor) -> list[dict[str, float]]:
    """One lesion of each size and contrast, at seeded places deep in tissue, on a few slices."""
    n_slices, bright, rng, outcomes = predictor.volume.n_slices, predictor.bright(), np.random.default_rng(0), []
    for index in np.unique(np.linspace(0, n_slices, MOST_STUDIED_SLICES + 2)[1:-1].astype(int)).tolist():
        before, probe_here = _probe_on(predictor, index, bright)
        # From the zero-filled image, so that every method gets the same places.
        image = before["zero_filled"]
        places = np.argwhere(interior_of(image, Tissue.of(image[None], bright=bright)) & (image > 0.25 * bright))
        for diameter, contrast in product(DIAMETERS, CONTRASTS) if len(places) else ():
            row, column = places[rng.integers(len(places))]
            found = probe_here(Lesion(index, row, column, diameter, contrast))
            outcome = {"survival": found.survival, "error_rise": found.error_rise}
            outcomes.append({"diameter": diameter, "contrast": contrast} | outcome)
    return outcomes


def _coil_weights(kspace: Complexes, sampling: Sampling) -> Complexes:
    """Each coil's share of the tissue's signal, with its phase, from the sampled centre."""
    centre = np.where(sampling.measured, kspace, 0)
    widths = (max(sampling.centre_lines, 2 if sampling.is_2d else 32), sampling.centre_lines)
    for axis, width in enumerate(widths, start=1):
        offsets = (np.arange(centre.shape[axis]) - centre.shape[axis] // 2) / (width / 2 + 0.5)
        window = np.cos(np.pi / 2 * offsets.clip(-1, 1)).astype(np.float32)
        centre = centre * np.expand_dims(window, 2 - axis)
    coils = to_image((centre / (np.abs(centre).max() or 1)).astype(np.complex64))
    return coils / (np.sqrt(coil_power(coils)) + 1e-12)
