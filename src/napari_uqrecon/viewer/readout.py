"""What the viewer says about a slice, a pixel or a region. No Qt here."""

import textwrap

import numpy as np

from napari_uqrecon.io.arrays import Flags
from napari_uqrecon.viewer.case import Case

CAPTION_WIDTH = 62


def fit_check_text(case: Case) -> str:
    """Empty unless the check found something."""
    warnings = case.provenance.warnings if case.provenance else ()
    return f"The maps may not hold for this scan. {' '.join(warnings)}" if warnings else ""


def fit_check_line(case: Case) -> str:
    if warning := fit_check_text(case):
        return textwrap.fill(warning, CAPTION_WIDTH)
    if not case.done.any():
        return "Fit check: not run yet"
    return "Fit check: nothing unusual" + ("" if case.is_complete else " so far")


def slice_line(case: Case, index: int) -> str:
    simulated = case.volume.is_simulated if case.volume else case.provenance and case.provenance.source_is_simulated
    return f"{case.path.name}{' (simulated)' if simulated else ''}, slice {index} of 0-{case.shape[0] - 1}"


def pixel_text(case: Case, position: tuple[int, int, int]) -> str:
    """In per cent of bright tissue."""
    if not (case.done[position[0]] and case.level and case.provenance):
        return "not computed yet"
    value, lower, upper = (
        100 * case.arrays[name][position] / case.level for name in ("reconstruction", "lower", "upper")
    )
    text = (
        f"value {value:.0f} %, expected error {case.percent['expected_error'][position]:.1f} %, "
        f"{100 * case.provenance.interval_level:g} % interval {lower:.0f} to {upper:.0f} %"
    )
    return text + (f", true error {case.percent['true_error'][position]:.1f} %" if "true_error" in case.percent else "")


def short_pixel_text(case: Case, position: tuple[int, int, int]) -> str:
    if not (case.done[position[0]] and case.level):
        return "pending"
    value = 100 * case.arrays["reconstruction"][position] / case.level
    text = f"{value:.0f} ± {case.percent['expected_error'][position]:.1f}"
    return text + (f" ({case.percent['true_error'][position]:.1f})" if "true_error" in case.percent else "")


def region_text(case: Case, index: int, inside: Flags) -> str:
    """`inside` is (row, column), in the stored orientation."""
    if not (case.done[index] and case.level):
        return "not computed yet"
    if not inside.any():
        return "outside the image"
    errors, count = case.percent["expected_error"][index][inside], int(inside.sum())
    area = f"{count * np.prod(case.spacing_mm[1:]):.0f} mm²" if case.spacing_mm else f"{count} pixels"
    text = (
        f"{area}, mean value {100 * case.arrays['reconstruction'][index][inside].mean() / case.level:.0f} %, "
        f"expected error {errors.mean():.1f} % (peak {errors.max():.1f} %)"
    )
    true = case.percent.get("true_error")
    return text if true is None else f"{text}, true error {true[index][inside].mean():.1f} %"
