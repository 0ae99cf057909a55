"""`uqrecon predict`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import Refusals, say
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model
    from napari_uqrecon.inference.predictor import Predictor

FOUND_BY_RUNNING = {"warnings", "raised_share"}


def predict(
    files: common.Scans,
    output: common.Output,
    model: common.ModelName = None,
    method: common.MethodName = None,
    acceleration: common.Acceleration = None,
    mask: common.Mask = None,
    level: Annotated[float, typer.Option(help="The share of tissue that the interval covers.")] = 0.9,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
    shard: common.Shard = None,
) -> None:
    """Reconstruct scans with their uncertainty, into a folder of results with the same file names."""
    from napari_uqrecon.inference.card import find_model
    from napari_uqrecon.inference.loading import load_model, require_torch
    from napari_uqrecon.io.volume import open_volume
    from napari_uqrecon.mri.masks import check_mask_settings

    paths, folder, refusals = find_files(files), find_model(model, method), Refusals()
    check_mask_settings(mask, acceleration)
    first_with_name = {path.name.casefold(): path for path in reversed(paths)}

    @cache  # a bad file is refused without waiting for torch
    def loaded() -> "Model":
        require_torch()
        return load_model(folder, common.local_device(device), precision)

    share = common.own_share(paths, shard)
    for path in share:
        volume = None
        with refusals.attempt(path):
            if (twin := first_with_name[path.name.casefold()]) != path:
                raise UqreconError(f"{path}: has the same name as {twin}; predict it into another folder")
            volume = open_volume(path)
        if volume:
            loaded().engine(method or loaded().card.default_method, seed)  # a fault here is no file's own
            with refusals.attempt(path):
                _write(loaded().start(volume, method, acceleration, mask, seed, level), output / path.name, overwrite)
    if len(share) > 1:
        say(f"{len(share) - len(refusals.messages)} of {len(share)} files done, {len(refusals.messages)} refused")
    refusals.exit_if_refused()


def _write(predictor: "Predictor", path: Path, overwrite: bool) -> None:
    from napari_uqrecon.io.prediction import read_provenance, refuse_foreign_file

    refuse_foreign_file(path)
    if path.exists() and not overwrite:
        made, state = read_provenance(path), "already done"
        if made.model_dump(exclude=FOUND_BY_RUNNING) != predictor.provenance().model_dump(exclude=FOUND_BY_RUNNING):
            raise UqreconError(f"{path}: holds a result of other data or settings; add --overwrite to replace it")
    else:
        predictor.save(path)
        made, state = predictor.provenance(), f"{predictor.volume.n_slices} slice(s)"
    say(f"{path}: {made.label}, {state}")
    for warning in made.warnings:
        say(f"warning: {predictor.volume.path.name}: {warning}", error=True)
