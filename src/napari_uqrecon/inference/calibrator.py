"""Run one method over fully sampled slices, and calibrate it on them."""

from collections.abc import Hashable
from typing import Any

from napari_uqrecon.calibration import precision
from napari_uqrecon.calibration.fit_check import FitRanges, Signs
from napari_uqrecon.calibration.fitting import CalibrationFit
from napari_uqrecon.inference.devices import fast_dtype
from napari_uqrecon.inference.engine import Engine
from napari_uqrecon.inference.preparation import PreparedSlice
from napari_uqrecon.io.arrays import Flags, Floats

N_PRECISION_CHECKS = 12


class Calibrator:
    def __init__(self, engine: Engine, n_slices: int, precision_wanted: str) -> None:
        """`n_slices` is how many will be added, so that the precision checks can be spread over them."""
        self._engine, self._fit = engine, CalibrationFit()
        self._signs: list[Signs] = []
        self._check_every = max(1, n_slices // N_PRECISION_CHECKS)
        self._reduced_agrees = precision_wanted == "auto" and fast_dtype(engine.device) is not None

    def add(self, patient: Hashable, prepared: PreparedSlice, reference: Floats, tissue: Flags) -> None:
        if not prepared.units.deviation:
            return
        target = prepared.units.apply(reference)
        (estimate,) = self._engine.estimate([prepared.inputs], reduced=False)
        if self._reduced_agrees and len(self._signs) % self._check_every == 0:
            (reduced,) = self._engine.estimate([prepared.inputs], reduced=True)
            self._reduced_agrees = precision.agree(*(precision.summary(e, target) for e in (estimate, reduced)))
        self._fit.add(patient, prepared.zero_filled.sampling, estimate, target, tissue)
        self._signs.append(Signs.of(prepared.zero_filled, estimate.motion_odds))

    def result(self) -> dict[str, Any]:
        """The calibrated fields of a `MethodEntry`."""
        return {
            "calibration": self._fit.result(),
            "fit_ranges": FitRanges.spanning(self._signs),
            "reduced_precision": self._reduced_agrees,
        }
