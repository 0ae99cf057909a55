"""Score results that are stored in a folder, ours or anyone's, as they are: nothing is matched or rescaled."""

from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np

from napari_uqrecon.analysis.scoring import Score, Scorer, Truth
from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Flags, Floats, centre_crop
from napari_uqrecon.io.discovery import HDF5_SUFFIXES
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.images import image_for, read_images
from napari_uqrecon.io.prediction import Provenance, read_provenance
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.zero_filled import zero_filled_image
from napari_uqrecon.trust.outside_image import TO_DEVIATION
from napari_uqrecon.trust.scales import DEFAULT_LEVEL

MAPS = ("expected_error", "total_variance", "lower", "upper")
METHOD = "stored"
MOST_SCALE = 1.5


def stamp_of(folder: Path, volume: Volume) -> str:
    """Changes when the scan's result does."""
    try:
        status = image_for(volume.path, folder, is_only_scan=False).stat()
    except UqreconError:
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def score_stored(folder: Path, volume: Volume, samplings: Sequence[Sampling], truth: Truth) -> Score:
    """Under the one of the evaluation's masks that it was made with."""
    path = image_for(volume.path, folder, is_only_scan=False)
    arrays, mask = _read(path, volume)
    made = read_provenance(path) if path.suffix.lower() in HDF5_SUFFIXES and _is_ours(path) else None
    if made and made.source_id not in ("", volume.content_id) and made.mask_kind != "acquired":
        raise UqreconError(f"{path}: is a result of another scan than {volume.name}")
    fitting = [
        one
        for one in samplings
        if mask is None or np.array_equal(mask.squeeze(), one.mask) or np.array_equal(mask.squeeze(), one.measured)
    ]
    if not fitting:
        raise UqreconError(f"{path}: was made under another mask; `uqrecon undersample` writes this evaluation's")
    if len(fitting) > 1:
        raise UqreconError(
            f"{path}: holds no mask to tell its acceleration by; store one, or evaluate at one acceleration"
        )
    sampling, scorer, warnings = fitting[0], Scorer(truth), list(made.warnings if made else ())
    for index in range(volume.n_slices):
        zero_filled = zero_filled_image(volume.read_kspace(index), sampling, volume.image_shape)
        scorer.record(
            index, _completed({name: values[index] for name, values in arrays.items()}) | {"zero_filled": zero_filled}
        )
    ratio = (
        float(arrays["reconstruction"][truth.tissue].mean() / truth.reference[truth.tissue].mean())
        if truth.tissue.any()
        else 1
    )
    if not 1 / MOST_SCALE < ratio < MOST_SCALE:
        warnings.append(f"Its images are {ratio:.2g} times the reference. Scores need the scan's own units.")
    if made and made.interval_level != DEFAULT_LEVEL:
        warnings.append(f"Its intervals are at the {made.interval_level:.0%} level.")
    described = Provenance(
        method=f"{METHOD} {made.method}" if made else METHOD,
        model=folder.name,
        model_hash=made.model_hash if made else "",
        backbone=made.backbone if made else folder.name,
        source=volume.name,
        source_fingerprint="",
        source_is_simulated=volume.is_simulated,
        seed=made.seed if made else 0,
        mask_kind=sampling.kind,
        nominal_acceleration=sampling.nominal_acceleration or sampling.true_acceleration,
        true_acceleration=sampling.true_acceleration,
        interval_level=DEFAULT_LEVEL,
        precision="",
        version=made.version if made else "",
        warnings=tuple(warnings),
    )
    return scorer.score(described, scorer.metrics(), n_parameters=None, seconds_per_slice=np.nan)


def _is_ours(path: Path) -> bool:
    return kind_of(path) == "result"


def _read(path: Path, volume: Volume) -> tuple[dict[str, Floats], Flags | None]:
    arrays, mask = {"reconstruction": read_images(path)}, None
    if path.suffix.lower() in HDF5_SUFFIXES:
        with hdf5.reading(path) as file:
            mask = None if (stored := hdf5.own_dataset(file, "mask")) is None else hdf5.read_small(stored) != 0
            for name in MAPS:
                if (dataset := hdf5.own_dataset(file, f"uncertainty/{name}")) is not None:
                    if dataset.size != arrays["reconstruction"].size:
                        raise UqreconError(f"uncertainty/{name} has shape {dataset.shape}, unlike its reconstruction")
                    arrays[name] = values = dataset.astype(np.float32)[()].reshape(arrays["reconstruction"].shape)
                    if not np.isfinite(values).all() or (name in MAPS[:2] and values.min() < 0):
                        raise UqreconError(f"uncertainty/{name} holds negative or non-finite values")
    shape = arrays["reconstruction"].shape
    if shape[0] != volume.n_slices or np.less(shape[1:], volume.image_shape).any():
        raise UqreconError(f"{path}: has shape {shape}, and the reference {(volume.n_slices, *volume.image_shape)}")
    return {name: centre_crop(values, volume.image_shape) for name, values in arrays.items()}, mask


def _completed(maps: dict[str, Floats]) -> dict[str, Floats]:
    """Whichever of the maps it lacks follow from the others, as for a Gaussian error."""
    image, reach = maps["reconstruction"], NormalDist().inv_cdf((1 + DEFAULT_LEVEL) / 2)
    if "total_variance" in maps:
        deviation = np.sqrt(maps["total_variance"])
    elif "expected_error" in maps:
        deviation = maps["expected_error"] * TO_DEVIATION
    elif {"lower", "upper"} <= set(maps):
        deviation = np.abs(maps["upper"] - maps["lower"]) / (2 * reach)
    else:
        return maps
    implied = (deviation / TO_DEVIATION, deviation**2, image - reach * deviation, image + reach * deviation)
    return dict(zip(MAPS, implied, strict=True)) | maps
