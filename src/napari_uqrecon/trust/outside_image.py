"""Maps for an image that was made elsewhere.

The truth is spread about our image with our deviation, so the other image's error is a folded normal about their
difference.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from scipy import ndimage, special

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import LESION_DIAMETER, REACHES, contrast_map
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.planting import disc
from napari_uqrecon.trust.scales import MOST_PIXELS_A_SLICE, ImageScales

TO_DEVIATION = (np.pi / 2) ** 0.5  # from a Gaussian's mean absolute value
ALLOWED_REACH = 0.5  # of our interval, by which a spot may differ; much of our own error is in any image
TYPICAL_REACH = 0.9  # of a small spot's contrast over the expected error, for a model that does not predict it


def checked_maps(
    maps: Mapping[str, Floats], image: Floats, zero_filled: Floats, scales: ImageScales, sampling: Sampling
) -> dict[str, Floats]:
    """From our own (row, column) maps of one slice. The interval is still where the truth should lie."""
    ours, spread = maps["reconstruction"], np.float32(scales.spread)
    best = ours + np.float32(scales.pull) * (image - ours)
    gap, deviation = (
        np.abs(image - best),
        np.maximum(maps["expected_error"] * (spread * np.float32(TO_DEVIATION)), 1e-12),
    )
    ratio = np.minimum(gap / deviation, 10) * np.float32(0.5**0.5)
    found = {
        "reconstruction": image,
        "own_image": best,
        "expected_error": deviation / np.float32(TO_DEVIATION) * np.exp(-(ratio**2)) + gap * special.erf(ratio),
        **{name: best + spread * (maps[name] - ours) for name in ("lower", "upper")},
        **{name: spread * maps[name] for name in REACHES.values() if name in maps},
        **{
            name: spread**2 * values
            for name, values in maps.items()
            if name.endswith("_variance") or name == "squared_error"
        },
    }
    for name in {"total_variance", "bias_noise_variance", "bias_variance", "squared_error"} & set(found):
        found[name] += gap**2
    reach = found.get(REACHES[LESION_DIAMETER], TYPICAL_REACH * ndimage.gaussian_filter(maps["expected_error"], 2))
    return found | {"contradiction": _contradiction(image - best, zero_filled - best, reach, sampling)}


def _contradiction(difference: Floats, aliasing: Floats, reach: Floats, sampling: Sampling) -> Floats:
    """A small spot's contrast that differs from ours, in the measured centre of k-space too.

    `aliasing` is the zero-filled image less ours. An image may have kept any share of that without contradicting the
    data. Further blur and aliasing leave the centre as it was measured, and a painted or erased spot does not.
    """
    kept = np.float32(np.clip(np.vdot(difference, aliasing) / max(np.vdot(aliasing, aliasing), 1e-30), 0, 1))
    difference, allowance = difference - kept * aliasing, ALLOWED_REACH * (1 - kept) * reach
    offsets = np.arange(-(middle := 3 * LESION_DIAMETER), middle + 1)
    spot, blurred = (
        ndimage.gaussian_filter(one, sampling.centre_blur)
        for one in (disc(offsets[:, None], offsets, LESION_DIAMETER), difference)
    )
    seen = contrast_map(blurred, LESION_DIAMETER) / np.float32(contrast_map(spot, LESION_DIAMETER)[middle, middle])
    contrast = contrast_map(difference, LESION_DIAMETER)
    return np.maximum(np.minimum(np.abs(contrast), np.sign(contrast) * seen) - allowance, 0).astype(np.float32)


def image_sample(maps: Mapping[str, Floats], image: Floats, reference: Floats, tissue: Flags, seed: int) -> Floats:
    """(2, pixel) in our own deviations: from our image to the truth, and to the other image."""
    places = np.random.default_rng(seed).permutation(np.flatnonzero(tissue))[:MOST_PIXELS_A_SLICE]
    differences = np.stack([reference, image]) - maps["reconstruction"]
    return (differences / np.maximum(TO_DEVIATION * maps["expected_error"], 1e-30)).reshape(2, -1)[:, places]


def fit_image_scales(samples: Sequence[tuple[Hashable, Floats]]) -> ImageScales:
    """Each patient weighs the same."""
    by_patient = defaultdict(list)
    for patient, sample in samples:
        by_patient[patient].append(sample)
    patients = [np.hstack(parts).astype(float) for parts in by_patient.values()]
    weights = np.concatenate([np.full(one.shape[1], 1 / one.shape[1]) for one in patients])
    truth, theirs = np.hstack(patients)
    pull = float(np.clip((weights * truth) @ theirs / max((weights * theirs) @ theirs, 1e-30), 0, 1))
    spread = float(weights @ np.abs(truth - pull * theirs) / (weights @ np.abs(truth)))
    return ImageScales(pull=pull, spread=max(spread, 0.01))
