"""`uqrecon evaluate` and `uqrecon calibrate`."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import Refusals, say, warn
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError

if TYPE_CHECKING:
    from napari_uqrecon.io.volume import Volume


def evaluate(
    files: common.Scans,
    output: common.Output,
    model: Annotated[list[str] | None, typer.Option(help="A name or folder; repeat for several.")] = None,
    method: common.MethodNames = None,
    acceleration: Annotated[list[float] | None, typer.Option(help="Repeat for several. Default: 4.")] = None,
    mask: common.Mask = None,
    acquisition: Annotated[list[str] | None, typer.Option(help="Only scans of this kind, such as AXFLAIR.")] = None,
    results: Annotated[
        list[Path] | None, typer.Option(metavar="DIR...", help="Stored results to score too, ours or anyone's.")
    ] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Make one table of all acquisitions.")] = False,
    lesions: Annotated[bool, typer.Option("--lesions", help="Also plant lesions and see what survives.")] = False,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
    shard: common.Shard = None,
) -> None:
    """Score methods against references, into a report, tables and figures."""
    from napari_uqrecon.inference.loading import contenders_of, require_torch

    paths, refusals, accelerations = find_files(files), Refusals(), list(dict.fromkeys(acceleration or [4.0]))
    volumes = [
        v
        for v in _opened(paths, common.opener(key, axes, select), mask, accelerations, refusals)
        if not acquisition or v.acquisition in acquisition
    ]
    if not volumes:
        raise UqreconError(f"no file has the acquisition {' or '.join(acquisition or ())}")
    require_torch()
    from napari_uqrecon.analysis.evaluation import Evaluation, without_folders
    from napari_uqrecon.export.evaluation_report import evaluation_output, write_evaluation

    has_report, unopened = evaluation_output(output).exists, [without_folders(m, *paths) for m in refusals.messages]
    contenders = contenders_of(model or [], method or [], common.local_device(device), precision)
    for warning in dict.fromkeys(text for one, _ in contenders for text in one.leakage_warnings):
        warn(warning)
    evaluation = Evaluation(contenders, volumes, output, accelerations, mask, seed, lesions, results or (), pool)
    evaluation.claim_folder(has_report, overwrite)
    for volume in common.own_share(volumes, shard):
        with refusals.attempt(volume.path):
            if found := evaluation.score(volume, again=overwrite):
                for message in found.refusals:
                    refusals.add(message.replace(volume.name, str(volume.path), 1))
                say(f"{volume.path}: {'scored' if found.scores else 'not scored'}")
    if (gathered := evaluation.gather()) is None:
        say("The other shards are not done. The last one to finish writes the report.")
    elif any(one.stored.scores for one in gathered):
        refused = unopened + [message for one in gathered for message in one.stored.refusals]
        _print(write_evaluation(evaluation, gathered, refused, across_models=len(model or ()) > 1))
        say(f"Wrote {output / 'report.html'}")
    refusals.exit_if_refused()


def calibrate(
    files: common.Scans,
    output: common.Output,
    model: common.ModelName = None,
    method: common.MethodNames = None,
    acceleration: Annotated[list[float] | None, typer.Option(help="Repeat for several. Default: 4 and 8.")] = None,
    mask: common.Mask = None,
    image: Annotated[
        Path | None,
        typer.Option(help="Another reconstructor's images of these scans, to fit the checking of its others."),
    ] = None,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    overwrite: common.Overwrite = False,
) -> None:
    """Copy a model folder, calibrated on your own fully sampled scans."""
    from napari_uqrecon.inference.card import find_model, read_card
    from napari_uqrecon.inference.loading import load_model

    refusals = Refusals()
    volumes = _opened(find_files(files), common.opener(key, axes, select), mask, acceleration or [], refusals)
    loaded = load_model(find_model(model, method[0] if method else None), device, precision)
    from napari_uqrecon.inference.calibrated_copy import CalibratedCopy

    copy, n_refused = CalibratedCopy(loaded, output, method or (), overwrite, image), len(refusals.messages)
    for volume in volumes:
        with refusals.attempt(volume.path):
            copy.add(volume)
    if len(refusals.messages) < n_refused + len(volumes):
        for volume in copy.write(acceleration or (), mask, seed):
            say(f"{volume.path}: done")
        for warning in copy.warnings:
            warn(warning)
        say(f"Wrote {output}. {read_card(output).calibrated_on.promise}")
    refusals.exit_if_refused()


def _opened(
    paths: list[Path],
    open_volume: "Callable[[Path], Volume]",
    mask: str | None,
    accelerations: list[float],
    refusals: Refusals,
) -> "list[Volume]":
    """Bad files and settings are refused first, without waiting for torch."""
    from napari_uqrecon.mri.masks import check_mask_settings

    for acceleration in [None, *accelerations]:
        check_mask_settings(mask, acceleration)
    volumes = []
    for path in paths:
        with refusals.attempt(path):
            volumes.append(open_volume(path))
    if not volumes:
        refusals.exit_if_refused()
    return volumes


def _print(summary: dict[str, Any]) -> None:
    columns = {"psnr": "PSNR", "ssim": "SSIM", "map_nmse": "map NMSE", "tissue_coverage": "coverage"}
    for group in summary["groups"]:
        title = f"{group['acquisition']}, {group['acceleration']:g}x, {group['n_volumes']} {group['kspace']}"
        for _, entries in groupby(group["methods"], lambda entry: entry["model"]):  # a table for each backbone
            say(f"\n{title:<36}" + "".join(f"{name:>10}" for name in columns.values()))
            for entry in entries:
                figures = ("n/a" if (value := entry["mean"].get(key)) is None else f"{value:.3f}" for key in columns)
                fewer = f"  (only {entry['n_volumes']})" * (entry["n_volumes"] < group["n_volumes"])
                say(f"{entry['method'] + ' on ' + entry['model']:<36}" + "".join(f"{t:>10}" for t in figures) + fewer)
    for name in summary["without_reference"]:
        fault = summary["target_faults"].get(name)
        warn(f"{name}: has no reference{f' ({fault})' if fault else ''}, so it is not scored")
    for found in summary["warnings"]:
        warn(f"{found['volume']}: {found['warnings']} ({found['model']}, {found['acceleration']:g}x)")
    for seen in summary["seen_by_model"]:
        warn(f"{seen['volume']}: its patient was in the {seen['seen_in']} set of {seen['model']}")
