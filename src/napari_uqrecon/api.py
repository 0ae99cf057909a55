"""The jobs of the commands, for notebooks and scripts."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.inference.loading import contenders_of, load_model, require_torch
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.prediction import Prediction
from napari_uqrecon.io.volume import Volume, open_volume

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from napari_uqrecon.inference.model import Model

PathLike = str | os.PathLike[str]
Scans = PathLike | Volume | Iterable[PathLike | Volume]


def evaluate(
    scans: Scans,
    output: PathLike | None = None,
    model: "PathLike | Model | Sequence[PathLike | Model] | None" = None,
    method: str | Sequence[str] = (),
    acceleration: float | Sequence[float] = 4.0,
    mask: object = None,
    results: PathLike | Sequence[PathLike] = (),
    pool: bool = False,
    lesions: bool = False,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> "pd.DataFrame":
    """Score methods and stored `results` against references, with a row for each scan, acceleration and method.

    The arguments are those of `uqrecon evaluate`. Given `output`, its files are written there too.
    """
    volumes, folders = _volumes(scans), [Path(one) for one in _listed(results, "results", str | os.PathLike, "folders")]
    require_torch()
    from napari_uqrecon.analysis.evaluation import Evaluation
    from napari_uqrecon.analysis.summary import score_table
    from napari_uqrecon.export.evaluation_report import evaluation_output, write_evaluation
    from napari_uqrecon.inference.model import Model

    models = _listed(model, "model", str | os.PathLike | Model, "names, folders or loaded models")
    contenders = contenders_of(models, _listed(method, "method", str, "names"), device, precision)
    check_type(output, "output", str | os.PathLike | None, "a folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(output or scratch).expanduser()
        evaluation = Evaluation(
            contenders, volumes, folder, _accelerations(acceleration) or [4.0], mask, seed, lesions, folders, pool
        )
        evaluation.claim_folder(evaluation_output(folder).exists, overwrite)
        for volume in volumes:
            if (found := evaluation.score(volume, again=overwrite)) and found.refusals:
                raise UqreconError(found.refusals[0])
        gathered = evaluation.gather() or []
        if output:
            write_evaluation(evaluation, gathered, (), across_models=len(models) > 1)
        return score_table(evaluation, gathered).drop(columns="person")


def calibrate(
    scans: Scans,
    output: PathLike,
    model: "PathLike | Model | None" = None,
    method: str | Sequence[str] = (),
    acceleration: float | Sequence[float] = (),
    mask: object = None,
    image: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> "Model":
    """Copy a model into `output`, calibrated on fully sampled scans, as `uqrecon calibrate` does. Returns the copy."""
    volumes, methods = _volumes(scans), _listed(method, "method", str, "names")
    check_type(output, "output", str | os.PathLike, "a folder")
    check_type(image, "image", str | os.PathLike | None, "a folder of images with the scans' names")
    loaded = load_model(model or find_model(None, next(iter(methods), None)), device, precision)
    from napari_uqrecon.inference.calibrated_copy import CalibratedCopy

    copy = CalibratedCopy(
        loaded, folder := Path(output).expanduser(), methods, overwrite, Path(image) if image else None
    )
    for volume in volumes:
        copy.add(volume)
    for _ in copy.write(_accelerations(acceleration), mask, seed):
        pass
    for text in copy.warnings:
        warnings.warn(text, stacklevel=2)
    return load_model(folder, device, precision)


def plot(result: Prediction, index: int | None = None) -> "Figure":
    """One slice, by default the middle one: the image, and each main map over it."""
    check_type(result, "result", Prediction, "a result of predict")
    from napari_uqrecon.export.figures import result_figure

    return result_figure(result, result.checked_index(len(result.done) // 2 if index is None else index))


def _listed(given: object, name: str, kind: object, described: str) -> list:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    found = list(given) if is_many else [] if given is None else [given]  # type: ignore[call-overload]
    for one in found:
        check_type(one, name, kind, f"one or more {described}")
    return found


def _accelerations(given: object) -> list[float]:
    from numbers import Real

    return list(dict.fromkeys(map(float, _listed(given, "acceleration", Real, "numbers"))))


def _volumes(scans: Scans) -> list[Volume]:
    found: list[Volume] = []
    for scan in _listed(
        scans, "scans", str | os.PathLike | Volume, "paths or volumes (from_array makes one of an array)"
    ):
        found += [scan] if isinstance(scan, Volume) else map(open_volume, find_files([Path(scan)]))
    if not found:
        raise UqreconError("no scan was given")
    return found
