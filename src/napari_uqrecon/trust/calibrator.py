"""Run methods over fully sampled slices, and calibrate them. `fit` and `calibrate` both come through here."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.trust import precision
from napari_uqrecon.trust.fit_check import FitRanges, Readings
from napari_uqrecon.trust.fitting import CalibrationFit

N_PRECISION_CHECKS = 12

Estimator = Callable[[Sequence[Measurement], bool, SharedWork], list[Estimate]]  # the flag is for reduced precision


class Calibrator:
    def __init__(self, methods: Mapping[str, Estimator], n_slices: int, may_reduce: bool) -> None:
        """`n_slices` is how many will be added, so that the precision checks can be spread over them."""
        self._methods, self._check_every = methods, max(1, n_slices // N_PRECISION_CHECKS)
        self._fits = {name: CalibrationFit() for name in methods}
        self._readings: dict[str, list[Readings]] = {name: [] for name in methods}
        self._reduced_agrees = dict.fromkeys(methods, may_reduce)

    def add(self, patient: Hashable, measurement: Measurement, reference: Floats, tissue: Flags) -> None:
        assert measurement.sampling is not None
        target, shared = measurement.normalised(reference), SharedWork()
        for name, estimate_of in self._methods.items() if measurement.deviation else ():
            (estimate,) = estimate_of([measurement], False, shared)
            if self._reduced_agrees[name] and len(self._readings[name]) % self._check_every == 0:
                (reduced,) = estimate_of([measurement], True, shared)
                self._reduced_agrees[name] = precision.agree(estimate, reduced, target)
            self._fits[name].add(patient, measurement.sampling, estimate, target, tissue)
            self._readings[name].append(Readings.of(measurement, estimate.motion_odds))

    def result(self, method: str) -> dict[str, Any]:
        """The calibrated fields of a `MethodEntry`."""
        return {
            "calibration": self._fits[method].result(),
            "fit_ranges": FitRanges.spanning(self._readings[method]),
            "reduced_precision": self._reduced_agrees[method],
        }
