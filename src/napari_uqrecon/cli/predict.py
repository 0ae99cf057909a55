"""`uqrecon predict`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import Refusals, say
from napari_uqrecon.io.discovery import find_files, result_name
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.words import counted

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model
    from napari_uqrecon.inference.predictor import Predictor
    from napari_uqrecon.io.prediction import Provenance

NOT_SETTINGS = {"warnings", "raised_share", "widened_slices", "quality", "version", "source_id", "source_fingerprint"}
NOT_SETTINGS |= {"notes", "affine", "spacing_mm"}


def predict(
    files: common.Scans,
    output: common.Output,
    model: common.ModelName = None,
    method: common.MethodName = None,
    acceleration: common.Acceleration = None,
    mask: common.Mask = None,
    image: common.Image = None,
    level: Annotated[float, typer.Option(help="The share of tissue that the interval covers.")] = 0.9,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
    shard: common.Shard = None,
) -> None:
    """Reconstruct scans with their uncertainty, into a folder of results with the same file names."""
    from napari_uqrecon.inference.card import find_model
    from napari_uqrecon.inference.loading import load_model, require_torch
    from napari_uqrecon.io.images import image_for
    from napari_uqrecon.mri.masks import check_mask_settings
    from napari_uqrecon.trust.scales import check_level

    paths, folder, refusals = find_files(files), find_model(model, method), Refusals()
    check_mask_settings(mask, acceleration)
    check_level(level)
    open_volume = common.opener(key, axes, select)
    first_with_name = {result_name(path).casefold(): path for path in reversed(paths)}

    @cache  # a bad file is refused without waiting for torch
    def loaded() -> "Model":
        require_torch()
        return load_model(folder, common.local_device(device), precision)

    share = common.own_share(paths, shard)
    for path in share:
        volume = None
        with refusals.attempt(path):
            if (twin := first_with_name[result_name(path).casefold()]) != path:
                raise UqreconError(f"{path}: has the same name as {twin}; predict it into another folder")
            volume = open_volume(path)
        if volume:
            loaded().engine(method or loaded().card.default_method, seed)  # a fault here is no file's own
            with refusals.attempt(path):
                theirs = image and image_for(path, image, len(paths) == 1)
                if theirs and (output / result_name(path)).resolve() == theirs.resolve():
                    raise UqreconError(f"{theirs}: is the image to check, and is never overwritten")
                _write(
                    loaded().start(volume, method, acceleration, mask, seed, level, theirs),
                    output / result_name(path),
                    overwrite,
                )
    if len(share) > 1:
        say(f"{len(share) - len(refusals.messages)} of {len(share)} files done, {len(refusals.messages)} refused")
    refusals.exit_if_refused()


def _write(predictor: "Predictor", path: Path, overwrite: bool) -> None:
    from napari_uqrecon.io.output import OvertakenError
    from napari_uqrecon.io.prediction import read_provenance, refuse_foreign_file
    from napari_uqrecon.io.review import tie_marks

    volume, state, wanted = predictor.volume, counted(predictor.volume.n_slices, "slice"), predictor.provenance()
    if path.exists() and path.stat().st_size and not overwrite:
        refuse_foreign_file(path)
        if not _is_of(made := read_provenance(path), predictor):
            raise UqreconError(f"{path}: holds a result of other data or settings; add --overwrite to replace it")
        if made.version == wanted.version:
            return _report(made, path, "already done")
        tie_marks(path, volume.content_id)
        state += f", in place of version {made.version}'s"
    try:
        predictor.save(path)
    except OvertakenError:
        if not _is_of(read_provenance(path), predictor):
            raise
    return _report(predictor.provenance(), path, state)


def _is_of(made: "Provenance", predictor: "Predictor") -> bool:
    """Whether a result is of the same samples and settings. The first release knew a scan by its size and time."""
    from napari_uqrecon.inference.card import RELEASED_HASHES, read_card, shipped_models

    volume, wanted = predictor.volume, predictor.provenance()
    # The shipped models change with the package.
    is_shipped = any(read_card(folder) == predictor.card for folder in shipped_models().values())
    is_upgraded = made.version != wanted.version and is_shipped and made.model_hash in RELEASED_HASHES
    ignored = NOT_SETTINGS | ({"model_hash"} if is_upgraded else set())
    has_settings = made.model_dump(exclude=ignored) == wanted.model_dump(exclude=ignored)
    return has_settings and made.source_fingerprint == (volume.fingerprint if made.source_id else volume.stamp)


def _report(made: "Provenance", path: Path, state: str) -> None:
    say(f"{path}: {made.label}, {state}")
    for line in filter(None, (made.quality and f"Predicted {made.quality}.", made.widened_text, *made.notes)):
        say(f"  {line}")
    for warning in made.warnings:
        common.warn(f"{path.name}: {warning}")
