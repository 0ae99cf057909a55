"""Maps as people read them: in per cent of bright tissue."""

from collections.abc import Callable, Mapping

import numpy as np

from napari_uqrecon.io.arrays import Floats, bright_level

TITLES = {
    "expected_error": "Expected error",
    "total": "Total uncertainty",
    "parameter": "Parameter: the models disagree",
    "bias_noise": "Bias plus noise",
    "true_error": "True error",
    "missed": "True error where the interval missed",
}
UNIT = "% of bright tissue"
DEFAULT_THRESHOLD = 4.0  # per cent
TOP_OVER_THRESHOLD = 2.5
NOT_SAFE = "No colour does not mean correct."


def display_level(zero_filled_at: Callable[[int], Floats], n_slices: int) -> float:
    """Bright tissue, from three zero-filled slices, so that it is known early and the same for every method."""
    sampled = np.stack([zero_filled_at(index) for index in {n_slices * n // 4 for n in (1, 2, 3)}])
    if not sampled.any():
        sampled = next((image for image in map(zero_filled_at, range(n_slices)) if image.any()), sampled)
    return bright_level(sampled)


def percent_maps(arrays: Mapping[str, Floats], level: float) -> dict[str, Floats]:
    """Those of TITLES that a result's arrays allow. Variances become standard deviations."""
    maps = {"expected_error": arrays["expected_error"]}
    for name in ("total", "parameter", "bias_noise"):
        if f"{name}_variance" in arrays:
            maps[name] = np.sqrt(np.abs(arrays[f"{name}_variance"]))
    if (reference := arrays.get("reference")) is not None:
        maps["true_error"] = np.abs(reference - arrays["reconstruction"])
        maps["missed"] = maps["true_error"] * ((reference < arrays["lower"]) | (reference > arrays["upper"]))
    return {name: values * np.float32(100 / level) for name, values in maps.items()}
