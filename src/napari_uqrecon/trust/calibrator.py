"""Run methods over fully sampled slices, and calibrate them. `fit` and `calibrate` both come through here."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from napari_uqrecon.io.arrays import Floats
from napari_uqrecon.methods.base import Estimate
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.trust import precision
from napari_uqrecon.trust.answer_fitting import AnswerSample, fit_answer_scales
from napari_uqrecon.trust.fit_check import FitRanges, Readings
from napari_uqrecon.trust.fitting import Sample, fit_scales
from napari_uqrecon.trust.tissue import Tissue, body_level
from napari_uqrecon.trust.trials import Trial

N_PRECISION_CHECKS = 12
N_TRIALS = 40  # slices or so, since each takes two more reconstructions
# If most of this many scans or more look moved, it is the site's sequence that looks so.
LEAST_SCANS_TO_OUTVOTE = 5

Estimator = Callable[[Measurement, bool, SharedWork], Estimate]  # the flag is for reduced precision


class _Slice(NamedTuple):
    scan: Path
    readings: Readings
    sample: Sample
    answers: AnswerSample | None


def _exact_image(estimate_of: Estimator, shared: SharedWork, measurement: Measurement) -> Tensor:
    return estimate_of(measurement, False, shared).mean


class Calibrator:
    def __init__(self, methods: Mapping[str, Estimator], n_slices: int, may_reduce: bool) -> None:
        """`n_slices` is how many will be added, so that the precision checks can be spread over them."""
        self._methods, self._check_every = methods, max(1, n_slices // N_PRECISION_CHECKS)
        self._slices: dict[str, list[_Slice]] = {name: [] for name in methods}
        self._reduced_agrees = dict.fromkeys(methods, may_reduce)
        self._rng, self._tried_share = np.random.default_rng(0), N_TRIALS / max(n_slices, 1)

    def add(
        self,
        scan: Path,
        patient: Hashable,
        measurement: Measurement,
        reference: Floats,
        tissue: Tissue,
        make_trial: Callable[[], Trial],
    ) -> None:
        """One slice, with its volume's tissue. A slice that holds none teaches nothing, and is passed over."""
        inside, target, shared = tissue.in_slice(reference), measurement.normalised(reference), SharedWork()
        if not (measurement.deviation and inside.any() and body_level(reference) > tissue.least):
            return
        assert measurement.sampling is not None
        is_tried, mean = self._rng.random() < self._tried_share, measurement.mean * measurement.gain
        for name, estimate_of in self._methods.items():
            estimate, slices = estimate_of(measurement, False, shared), self._slices[name]
            if self._reduced_agrees[name] and len(slices) % self._check_every == 0:
                reduced = estimate_of(measurement, True, shared)
                self._reduced_agrees[name] = precision.agree(estimate, reduced, target)
            answers = outcome = None
            if estimate.answers:
                if is_tried:
                    image_of = partial(_exact_image, estimate_of, shared)
                    outcome = shared.once("trial", make_trial).outcome(measurement, estimate.mean, image_of)
                image, true = ((values.cpu() + mean)[0, 0].numpy() for values in (estimate.mean, target))
                answers = AnswerSample.of(patient, estimate.answers, image, true, inside, outcome)
            sample = Sample.of(patient, measurement.sampling, estimate, target, inside, seed=len(slices))
            slices.append(_Slice(scan, Readings.of(measurement, estimate.motion_odds), sample, answers))

    def leave_out_moved(self, earlier: Mapping[str, FitRanges]) -> set[Path]:
        """A moved scan's reference is no truth, and it would lift the limit until no motion is seen. Returns them."""
        scans = {one.scan for slices in self._slices.values() for one in slices}
        moved = {scan for scan in scans if any(earlier[m].has_moved(self.readings(m, scan)) for m in self._methods)}
        if len(scans) >= LEAST_SCANS_TO_OUTVOTE and len(moved) > len(scans) / 2:
            return set()
        self._slices = {name: [one for one in slices if one.scan not in moved] for name, slices in self._slices.items()}
        return moved

    def readings(self, method: str, scan: Path) -> list[Readings]:
        return [one.readings for one in self._slices[method] if one.scan == scan]

    def result(self, method: str) -> dict[str, Any]:
        """The calibrated fields of a `MethodEntry`. Slices that would be shown widened are not fitted on."""
        ranges = FitRanges.spanning([one.readings for one in self._slices[method]])
        kept = [one for one in self._slices[method] if not ranges.widens(one.readings)]
        answers = [one.answers for one in kept if one.answers]
        return {
            "calibration": fit_scales([one.sample for one in kept]),
            "fit_ranges": ranges,
            "reduced_precision": self._reduced_agrees[method],
            "answers": fit_answer_scales(answers) if answers else None,
        }
