"""`uqrecon evaluate` and `uqrecon calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import Refusals, say
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError

if TYPE_CHECKING:
    from napari_uqrecon.inference.model import Model


def evaluate(
    files: common.Scans,
    output: common.Output,
    model: Annotated[list[str] | None, typer.Option(help="A name or folder; repeat for several.")] = None,
    method: common.MethodNames = None,
    acceleration: Annotated[list[float] | None, typer.Option(help="Repeat for several. Default: 4.")] = None,
    mask: common.Mask = None,
    acquisition: Annotated[list[str] | None, typer.Option(help="Only scans of this kind, such as AXFLAIR.")] = None,
    lesions: Annotated[bool, typer.Option("--lesions", help="Also plant lesions and see what survives.")] = False,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
    shard: common.Shard = None,
) -> None:
    """Score methods against references, into metrics.csv, summary.json and report.html."""
    from napari_uqrecon.inference.loading import require_torch
    from napari_uqrecon.io.atomic import refuse_existing

    paths, refusals = find_files(files), Refusals()
    accelerations = list(dict.fromkeys(acceleration or [4.0]))
    readable = _readable(paths, mask, accelerations, refusals)
    if not (output / "scores").exists():
        for name in ("metrics.csv", "summary.json", "report.html"):
            refuse_existing(output / name, overwrite)
    require_torch()
    from napari_uqrecon.analysis.evaluation import Evaluation
    from napari_uqrecon.export.evaluation_report import write_evaluation

    contenders = _contenders(model or [], method or [], common.local_device(device), precision)
    evaluation = Evaluation(contenders, output, accelerations, mask, seed, acquisition or (), lesions)
    evaluation.claim_folder(paths, overwrite)
    for path in common.own_share(readable, shard):
        with refusals.attempt(path):
            if evaluation.score(path):
                say(f"{path}: scored")
    gathered = evaluation.gather(readable)
    if gathered is None:
        say("The other shards are not done. The last one to finish writes the report.")
    elif gathered.scores:
        _print(write_evaluation(gathered, list(dict.fromkeys(refusals.messages + gathered.refusals))))
        say(f"Wrote {output / 'report.html'}")
    elif not refusals.messages:
        raise UqreconError(f"no file has the acquisition {' or '.join(acquisition or ())}")
    refusals.exit_if_refused()


def calibrate(
    files: common.Scans,
    output: common.Output,
    model: common.ModelName = None,
    method: common.MethodNames = None,
    acceleration: Annotated[list[float] | None, typer.Option(help="Repeat for several. Default: 4 and 8.")] = None,
    mask: common.Mask = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
) -> None:
    """Copy a model folder, calibrated on your own fully sampled scans."""
    from napari_uqrecon.inference.card import find_model
    from napari_uqrecon.inference.loading import load_model
    from napari_uqrecon.io.volume import open_volume

    refusals, volumes = Refusals(), []
    paths = _readable(find_files(files), mask, acceleration or [], refusals)
    loaded = load_model(find_model(model, method[0] if method else None), device, precision)
    from napari_uqrecon.inference import calibrated_copy

    for path in paths:
        with refusals.attempt(path):
            volumes.append(calibrated_copy.check_usable(loaded, open_volume(path)))
    if volumes:
        accelerations = acceleration or calibrated_copy.DEFAULT_ACCELERATIONS
        for volume in calibrated_copy.calibrate(
            loaded, volumes, output, method or (), accelerations, mask, seed, overwrite
        ):
            say(f"{volume.path}: done")
        say(f"Wrote {output}. {calibrated_copy.promise(output)}")
    refusals.exit_if_refused()


def _readable(paths: list[Path], mask: str | None, accelerations: list[float], refusals: Refusals) -> list[Path]:
    """Bad files and settings are refused first, without waiting for torch."""
    from napari_uqrecon.io.volume import open_volume
    from napari_uqrecon.mri.masks import check_mask_settings

    for acceleration in [None, *accelerations]:
        check_mask_settings(mask, acceleration)
    readable = []
    for path in paths:
        with refusals.attempt(path):
            open_volume(path)
            readable.append(path)
    if not readable:
        refusals.exit_if_refused()
    return readable


def _contenders(names: list[str], methods: list[str], device: str, precision: str) -> "list[tuple[Model, str]]":
    """Each named model's methods. With no model named, each method comes from the first shipped one that has it."""
    from napari_uqrecon.inference.card import shipped_models
    from napari_uqrecon.inference.loading import load_model

    models = [load_model(name, device, precision) for name in names or shipped_models().values()]
    if len({model.name for model in models}) < len(models):
        raise UqreconError("two of the models have the same name; rename one folder")
    known = list(dict.fromkeys(method for model in models for method in model.methods))
    contenders = []
    for method in dict.fromkeys(methods or known):
        if method not in known:
            raise UqreconError(f"unknown method {method!r}; choose from {', '.join(known)}")
        having = [model for model in models if method in model.methods]
        contenders += [(model, method) for model in (having if names else having[:1])]
    for model, method in contenders:
        model.engine(method)
    return contenders


def _print(summary: dict[str, Any]) -> None:
    columns = {"psnr": "PSNR", "ssim": "SSIM", "map_nmse": "map NMSE", "tissue_coverage": "coverage"}
    for group in summary["groups"]:
        title = f"{group['acquisition']}, {group['acceleration']:g}x, {group['n_volumes']} {group['kspace']}"
        say(f"\n{title:<36}" + "".join(f"{name:>10}" for name in columns.values()))
        for entry in group["methods"]:
            figures = ("n/a" if (value := entry["mean"][key]) is None else f"{value:.3f}" for key in columns)
            say(f"{entry['method'] + ' on ' + entry['model']:<36}" + "".join(f"{text:>10}" for text in figures))
    for name in summary["without_reference"]:
        say(f"warning: {name}: has no reference, so it is not scored", error=True)
    for seen in summary["seen_by_model"]:
        say(f"warning: {seen['volume']}: its patient was in the {seen['seen_in']} set of {seen['model']}", error=True)
