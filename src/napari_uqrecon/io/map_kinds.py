"""The kinds of array that a result may hold. Files, layers and exports all follow this table."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.contrast import REACHES

UNIT, LESION_UNIT = "% of bright tissue", "% of a small lesion's contrast"


@dataclass(frozen=True)
class MapKind:
    title: str
    # "grey" is anatomy, "heat" lies over it in colour, and None is only read out.
    colours: Literal["grey", "heat"] | None
    power: Literal[0, 1, 2] = 1  # of the scan's unit: 1 for an intensity, 2 for a variance, 0 for a share
    is_required: bool = False
    is_source: bool = False  # shown among the sources of the error, side by side
    # One that follows from the reference and the others is never stored.
    from_reference: Callable[[Mapping[str, Floats]], Floats] | None = None
    is_stored: bool = True

    @property
    def unit(self) -> str:
        return UNIT if self.power else LESION_UNIT

    def in_percent(self, values: Floats, bright: float) -> Floats:
        """In its unit. A variance becomes a standard deviation, and a share the part that is lost."""
        if not self.power:
            return 100 * (1 - values)
        return (np.sqrt(np.abs(values)) if self.power == 2 else values) * np.float32(100 / bright)


def _true_error(arrays: Mapping[str, Floats]) -> Floats:
    return np.abs(arrays["reference"] - arrays["reconstruction"])


def _missed(arrays: Mapping[str, Floats]) -> Floats:
    return _true_error(arrays) * ((arrays["reference"] < arrays["lower"]) | (arrays["reference"] > arrays["upper"]))


KINDS = {
    "reconstruction": MapKind("Reconstruction", "grey", is_required=True),
    "zero_filled": MapKind("Zero-filled", "grey", is_required=True),
    "reference": MapKind("Reference", "grey"),
    "own_image": MapKind("Our own image", "grey"),  # beside one that was made elsewhere
    "risk": MapKind("Detail at risk", "heat", 0, is_stored=False),
    "contradiction": MapKind("Contradicted by the data", "heat"),
    "expected_error": MapKind("Expected error", "heat", is_required=True),
    "total_variance": MapKind("Total uncertainty", "heat", 2, is_required=True),
    "parameter_variance": MapKind("Parameter: the models disagree", "heat", 2, is_source=True),
    "bias_noise_variance": MapKind("Bias plus noise", "heat", 2, is_source=True),
    "bias_variance": MapKind("Bias: what the scan could not tell", "heat", 2, is_source=True),
    "noise_variance": MapKind("Noise", "heat", 2, is_source=True),
    "survival": MapKind("Contrast lost", "heat", 0),
    **{name: MapKind(f"Doubt in a contrast over {size} pixels", None) for size, name in REACHES.items()},
    "lower": MapKind("Lower bound", None, is_required=True),
    "upper": MapKind("Upper bound", None, is_required=True),
    "true_error": MapKind("True error", "heat", from_reference=_true_error),
    "missed": MapKind("True error where the interval missed", "heat", from_reference=_missed),
}


def titles(colours: Literal["grey", "heat"]) -> dict[str, str]:
    return {name: kind.title for name, kind in KINDS.items() if kind.colours == colours}


def sources(held: Collection[str]) -> list[str]:
    """Those of these kinds that are shown side by side. Bias and noise take the place of their sum."""
    summed = "bias_noise_variance" if "bias_variance" in held else None
    found = [name for name, kind in KINDS.items() if kind.is_source and name in held and name != summed]
    return found or ["total_variance"]


def datasets() -> dict[str, str]:
    """Where a result file keeps each kind that is stored."""
    stored = {name: kind for name, kind in KINDS.items() if kind.is_stored and not kind.from_reference}
    return {name: name if kind.colours == "grey" else f"uncertainty/{name}" for name, kind in stored.items()}


def percent_maps(arrays: Mapping[str, Floats], bright: float) -> dict[str, Floats]:
    """Every coloured map that these arrays allow."""
    return {
        name: kind.in_percent(kind.from_reference(arrays) if kind.from_reference else arrays[name], bright)
        for name, kind in KINDS.items()
        if kind.colours == "heat" and ("reference" if kind.from_reference else name) in arrays
    }
