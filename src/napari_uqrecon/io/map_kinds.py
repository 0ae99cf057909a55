"""The kinds of array that a result may hold. Files, layers and exports all follow this table."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.contrast import LESION_CONTRAST, REACHES

UNIT = "% of bright tissue"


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
    as_error: Callable[[Floats], Floats] | None = None  # from a share to an error, as a share of bright tissue

    def in_percent(self, values: Floats, bright: float) -> Floats:
        """As people read it, in UNIT. A variance becomes a standard deviation."""
        linear = self.as_error(values) if self.as_error else np.sqrt(np.abs(values)) if self.power == 2 else values
        return linear * np.float32(100 / (bright if self.power else 1))


def _true_error(arrays: Mapping[str, Floats]) -> Floats:
    return np.abs(arrays["reference"] - arrays["reconstruction"])


def _missed(arrays: Mapping[str, Floats]) -> Floats:
    return _true_error(arrays) * ((arrays["reference"] < arrays["lower"]) | (arrays["reference"] > arrays["upper"]))


KINDS = {
    "reconstruction": MapKind("Reconstruction", "grey", is_required=True),
    "zero_filled": MapKind("Zero-filled", "grey", is_required=True),
    "reference": MapKind("Reference", "grey"),
    "expected_error": MapKind("Expected error", "heat", is_required=True),
    "total_variance": MapKind("Total uncertainty", "heat", 2, is_required=True, is_source=True),
    "parameter_variance": MapKind("Parameter: the models disagree", "heat", 2, is_source=True),
    "bias_noise_variance": MapKind("Bias plus noise", "heat", 2, is_source=True),
    "bias_variance": MapKind("Bias: what the scan could not tell", "heat", 2, is_source=True),
    "noise_variance": MapKind("Noise", "heat", 2, is_source=True),
    "survival": MapKind(
        "Contrast that a 20 % lesion loses", "heat", 0, as_error=lambda kept: LESION_CONTRAST * (1 - kept)
    ),
    **{name: MapKind(f"Doubt in a contrast over {size} pixels", None) for size, name in REACHES.items()},
    "lower": MapKind("Lower bound", None, is_required=True),
    "upper": MapKind("Upper bound", None, is_required=True),
    "true_error": MapKind("True error", "heat", is_source=True, from_reference=_true_error),
    "missed": MapKind("True error where the interval missed", "heat", from_reference=_missed),
}


def titles(colours: Literal["grey", "heat"]) -> dict[str, str]:
    return {name: kind.title for name, kind in KINDS.items() if kind.colours == colours}


def sources(held: Collection[str]) -> list[str]:
    """Those of these kinds that are shown side by side. Bias and noise take the place of their sum."""
    summed = "bias_noise_variance" if "bias_variance" in held else None
    return [name for name, kind in KINDS.items() if kind.is_source and name in held and name != summed]


def datasets() -> dict[str, str]:
    """Where a result file keeps each kind that is stored."""
    stored = {name: kind for name, kind in KINDS.items() if not kind.from_reference}
    return {name: name if kind.colours == "grey" else f"uncertainty/{name}" for name, kind in stored.items()}


def percent_maps(arrays: Mapping[str, Floats], bright: float) -> dict[str, Floats]:
    """Every coloured map that these arrays allow."""
    return {
        name: kind.in_percent(kind.from_reference(arrays) if kind.from_reference else arrays[name], bright)
        for name, kind in KINDS.items()
        if kind.colours == "heat" and ("reference" if kind.from_reference else name) in arrays
    }
