"""What is said of a result in plain words, in the viewer and in the report alike."""

import numpy as np

from napari_uqrecon.io.contrast import DIAMETERS, LESION_DIAMETER
from napari_uqrecon.io.header import Spacing
from napari_uqrecon.io.prediction import Prediction, Provenance
from napari_uqrecon.io.sampling import AS_ACQUIRED

POOR_SURVIVAL = 0.7
ELSEWHERE = "This image was made elsewhere. Colour shows where the data does not bear it out."
# Each phrase holds from its share up.
SHARES = (
    (0.0, "almost none"), (0.15, "about a quarter"), (0.29, "about a third"), (0.42, "about half"),
    (0.58, "about two thirds"), (0.71, "about three quarters"), (0.8, "most"), (0.92, "nearly all"),
)  # fmt: skip


def size_text(pixels: float, spacing_mm: Spacing | None) -> str:
    if spacing_mm is None:
        return f"{pixels:.0f}-pixel"
    size = pixels * float(np.mean(spacing_mm[1:]))
    return f"{size:.{int(size < 2)}f} mm"


def headline(made: Provenance, survival: float | None) -> tuple[str, bool]:
    """One sentence on the scan, and whether it is poor."""
    if made.image:
        return ELSEWHERE, bool(made.warnings)
    if survival is None:
        return "This model cannot tell how much of a small lesion would show.", bool(made.warnings)
    share = next(words for least, words in reversed(SHARES) if max(survival, 0) >= least)
    size = size_text(LESION_DIAMETER, made.spacing_mm)
    article = "An" if size.startswith(("8", "11", "18")) else "A"
    text = f"{article} {size} lesion keeps {share} of its contrast in this scan."
    return text, survival < POOR_SURVIVAL or bool(made.warnings)


def sampling_text(made: Provenance) -> str:
    if made.mask_kind == AS_ACQUIRED:
        return f"The scan was accelerated {made.true_acceleration:.1f}x on the scanner."
    return f"The scan was FULLY SAMPLED, and we undersampled it {made.acceleration_text} as a test."


def slice_text(index: int, n_slices: int) -> str:
    """People count slices from 1."""
    return f"slice {index + 1} of {n_slices}" if n_slices > 1 else "its only slice"


def spot_text(prediction: Prediction, bright: float, index: int, row: int, column: int, diameter: float) -> str:
    """How sure a spot's contrast is. Empty if the model cannot say."""
    size = float(np.clip(round(diameter), DIAMETERS[0], DIAMETERS[-1]))
    if (found := prediction.finding(index, row, column, size)) is None:
        return ""
    contrast, lower, upper = (round(100 * value / bright) for value in (found.contrast, found.lower, found.upper))
    if not found.lower <= found.contrast <= found.upper:
        verdict = "The measured data does not bear this out."
    elif found.lower <= 0 <= found.upper:
        verdict = "It could be nothing."
    else:
        verdict = f"It is likely {'brighter' if found.lower > 0 else 'darker'} than its surround."
    kept = prediction.survival
    return (
        f"This {size_text(size, prediction.provenance.spacing_mm)} spot has a contrast of {contrast:+d} %; "
        f"a full scan would likely show {lower:+d} to {upper:+d} %. {verdict}"
    ) + ("" if kept is None else f" A small lesion here would keep {kept[index, row, column]:.0%}.")
