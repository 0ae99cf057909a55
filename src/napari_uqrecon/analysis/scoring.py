"""Score one method on one volume, slice by slice, in memory that does not grow with the slices."""

from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from napari_uqrecon.analysis.alpha import AlphaSums
from napari_uqrecon.analysis.answer_metrics import ContrastSums
from napari_uqrecon.analysis.map_metrics import Curves, MapSums, pixel_terms
from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.io.prediction import Provenance, SliceMaps
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.mri.image_metrics import ImageSums, peak_of
from napari_uqrecon.trust.tissue import MANY_COILS, Tissue


class Score(Schema):
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    made: Provenance
    n_parameters: int | None
    seconds_per_slice: float
    lesions: list[dict[str, float]] = Field(default_factory=list)
    target_fault: str | None = None  # why a stored target was not believed
    # The rest is empty for a scan without a reference.
    metrics: dict[str, float] = Field(default_factory=dict)
    alpha: AlphaSums | None = None
    curves: Curves | None = None
    slice_errors: dict[int, float] = Field(default_factory=dict)  # mean in tissue, as a share of bright tissue


class Truth:
    """A (slice, row, column) reference, and what all of its scorers need to know of it."""

    def __init__(self, reference: Floats, n_coils: int = MANY_COILS) -> None:
        self.reference, self.peak, rule = reference, peak_of(reference), Tissue.of(reference, n_coils)
        self.bright, self.tissue = rule.bright, np.stack([rule.in_slice(image) for image in reference])


class Scorer:
    """Takes finished slices, as a `Prediction` does."""

    def __init__(self, truth: Truth | None, with_contrasts: bool = True) -> None:
        self._truth, self._has_maps = truth, True
        self.slice_errors: dict[int, float] = {}
        self.alpha: AlphaSums | None = None
        if truth:
            self._images = {"reconstruction": ImageSums(truth.peak), "zero_filled": ImageSums(truth.peak)}
            self._contrasts = ContrastSums() if with_contrasts else None
            self._whole, self._tissue = MapSums(truth.tissue.size), MapSums(int(truth.tissue.sum()))

    def record(self, index: int, maps: SliceMaps) -> None:
        if (truth := self._truth) is None:
            return
        reference, tissue = truth.reference[index], truth.tissue[index].ravel()
        for name, sums in self._images.items():
            sums.add(reference, maps[name])
        if "expected_error" not in maps:  # a stored result may have no maps
            self._has_maps = False
            return
        if self._contrasts:
            self._contrasts.add(maps, reference, truth.tissue[index], truth.bright)
        terms = pixel_terms(maps, reference, truth.bright)
        self._whole.add(terms, index)
        self._tissue.add({name: values[tissue] for name, values in terms.items()}, index)
        alpha = AlphaSums.of(terms["error"], terms["expected"], truth.bright)
        self.alpha = self.alpha + alpha if self.alpha else alpha
        if tissue.any():
            self.slice_errors[index] = float(terms["error"][tissue].mean())

    def metrics(self) -> dict[str, float]:
        if self._truth is None:
            return {}
        zero_filled = {f"zero_filled_{name}": value for name, value in self._images["zero_filled"].metrics().items()}
        if not self._has_maps:
            return self._images["reconstruction"].metrics() | zero_filled
        contrasts = self._contrasts.metrics() if self._contrasts else {}
        whole, tissue = (sums.metrics(self._truth.bright) for sums in (self._whole, self._tissue))
        in_tissue = {f"tissue_{name}": value for name, value in tissue.items()}
        return self._images["reconstruction"].metrics() | whole | contrasts | zero_filled | in_tissue

    def score(self, made: Provenance, metrics: dict[str, float], **more: Any) -> Score:
        return Score(
            made=made, metrics=metrics, alpha=self.alpha, curves=self.curves(), slice_errors=self.slice_errors, **more
        )

    def curves(self) -> Curves | None:
        return self._tissue.curves() if self._truth and self._has_maps else None
