"""The `uqrecon-train` command. Heavy imports stay inside the commands, so that it starts quickly."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import ListsCommand, Refusals, refusing, say
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.words import counted

if TYPE_CHECKING:
    from uqrecon_training.running.ranks import Hardware

MOST_WORKERS = 8

Data = Annotated[Path, typer.Option(help="A folder of fully sampled fastMRI files, or of images to simulate from.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE...", help="Change settings.")]
Workers = Annotated[int | None, typer.Option(min=0, help="Processes that load data. Default: 0 on the CPU.")]

app = common.new_app("Simulate data, train models, and repeat the papers' regression experiments.")


@app.command(cls=ListsCommand)
@refusing
def simulate(
    images: Annotated[list[Path], typer.Argument(help="NIfTI volumes, pictures, or folders of them.")],
    output: common.Output,
    copies: Annotated[int, typer.Option(min=1, help="Scans of each image, each on another scanner.")] = 1,
    overrides: Overrides = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Turn magnitude images into fastMRI-layout scans. --set takes coils, columns and noise, as [LOW,HIGH]."""
    from napari_uqrecon.io.discovery import find_files
    from napari_uqrecon.io.volume_writer import scan_output
    from uqrecon_training.recipe import overridden
    from uqrecon_training.simulation.files import output_stems, simulate_file
    from uqrecon_training.simulation.images import IMAGE_SUFFIXES
    from uqrecon_training.simulation.scanner import SimulationRanges

    ranges, refusals, n_written = SimulationRanges.checked(overridden({}, overrides or ()), "--set"), Refusals(), 0
    for image, stem in output_stems(find_files(images, IMAGE_SUFFIXES, recursive=True)).items():
        with refusals.attempt(image):
            for copy in range(copies):
                path = output / (f"{stem}_{copy}.h5" if copies > 1 else f"{stem}.h5")
                with scan_output(path, is_simulated=True, overwrite=overwrite).writing() as draft:
                    simulate_file(image, draft / path.name, ranges, seed)
                n_written += 1
    say(f"Wrote {counted(n_written, 'simulated scan')} to {output}")
    refusals.exit_if_refused()


@app.command(cls=ListsCommand)
@refusing
def fit(
    recipe: Annotated[
        str, typer.Argument(help="A YAML file or a shipped recipe, such as fine-tune, smoke, unet or adaptive-cs.")
    ],
    data: Data,
    output: common.Output,
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Start from this model. Default for fine-tune: adaptive-cs."),
    ] = None,
    methods: Annotated[list[str] | None, typer.Option(help="Default: the recipe's.")] = None,
    overrides: Overrides = None,
    stages: Annotated[
        list[str] | None, typer.Option(help="Train only these, such as member-0, and take no locks.")
    ] = None,
    device: common.Device = "auto",
    devices: Annotated[int, typer.Option(min=1, help="On each node.")] = 1,
    nodes: Annotated[int, typer.Option(min=1)] = 1,
    workers: Workers = None,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Between checkpoints.")] = 60,
    keep_cache: Annotated[bool, typer.Option("--keep-cache", help="Keep the pooled slices at the end.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the stages, the split and the cost.")] = False,
) -> None:
    """Train and calibrate a model folder. Run it again to go on, or several times at once to share the stages."""
    from napari_uqrecon.inference.card import find_model, read_card
    from napari_uqrecon.inference.loading import require_torch
    from uqrecon_training.recipe import load_recipe

    settings = load_recipe(recipe, overrides or ())
    start = find_model(origin) if origin or recipe == "fine-tune" else None
    if start:
        require_torch()
        from uqrecon_training import fine_tuning

        settings = fine_tuning.recipe_from(read_card(start), settings, overrides or ())
    if methods:
        settings = settings.model_copy(update={"methods": _names(methods)})
    hardware = _hardware(device, workers, devices=devices, nodes=nodes, checkpoint_seconds=checkpoint_seconds)
    from uqrecon_training.running.dry_run import describe
    from uqrecon_training.running.study import Study

    study = Study(settings, data, output, hardware, origin=start)
    if start:
        fine_tuning.check_data(study)
    for warning in study.warnings:
        common.warn(warning)
    if dry_run:
        for line in describe(study):
            say(line)
    elif left := study.fit(_names(stages or []), keep_cache):
        say(f"Left for other jobs, or for the next run: {', '.join(left)}")
    elif left is not None:
        say(f"{output} is trained and calibrated.")
        if start:
            say(fine_tuning.report(study, start))


@app.command(cls=ListsCommand)
@refusing
def adopt(
    checkpoints: Annotated[
        list[Path], typer.Argument(help="fastMRI U-Net or VarNet weights. Several make an ensemble.")
    ],
    data: Data,
    output: common.Output,
    network: Annotated[
        str | None, typer.Option(help="A plugin's network, whose state dicts the checkpoints are.")
    ] = None,
    recipe: Annotated[str, typer.Option(help="For the networks that are added.")] = "adopt",
    overrides: Overrides = None,
    device: common.Device = "auto",
    workers: Workers = None,
) -> None:
    """Add two-stage, quantile and multi-task to trained networks, on scans that they never saw."""
    from uqrecon_training.recipe import load_recipe

    settings, hardware = load_recipe(recipe, overrides or ()), _hardware(device, workers)
    from uqrecon_training.adopt import adopt_checkpoints

    loss = adopt_checkpoints(checkpoints, data, output, settings, hardware, network)
    say(f"{output} is written, but {loss}" if loss else f"{output} is trained and calibrated.")


@app.command(cls=ListsCommand)
@refusing
def reproduce(
    experiment: Annotated[str, typer.Argument(metavar="curve|uci")],
    output: common.Output,
    data: Annotated[Path | None, typer.Option(help="For uci: the folder of data sets.")] = None,
    sets: Annotated[list[str] | None, typer.Option(help="For uci. Default: all that are there.")] = None,
    repeats: Annotated[int, typer.Option(min=2, help="For curve.")] = 100,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Repeat the papers' regression experiments."""
    from napari_uqrecon.inference.loading import require_torch
    from uqrecon_training.regression.output import experiment_output

    if experiment not in ("curve", "uci"):
        raise UqreconError(f"unknown experiment {experiment!r}; choose curve or uci")
    target = experiment_output(output, overwrite)
    require_torch()
    from uqrecon_training.regression.curve_report import reproduce_curve
    from uqrecon_training.regression.uci_report import reproduce_uci

    if experiment == "uci" and data is None:
        raise UqreconError("uci needs --data, the folder that holds the data sets")
    uci = experiment == "uci" and data
    with target.writing() as draft:
        for line in (
            reproduce_uci(uci, _names(sets or []), draft, seed) if uci else reproduce_curve(draft, repeats, seed)
        ):
            say(line)


def _names(words: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for word in words for name in word.split(",") if name.strip()))


def _hardware(device: str, workers: int | None, devices: int = 1, nodes: int = 1, **more: float) -> "Hardware":
    from napari_uqrecon.inference.loading import require_torch

    require_torch()
    import torch

    from napari_uqrecon.inference.devices import choose_device
    from uqrecon_training.running.ranks import Hardware

    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun has chosen already
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        nodes = int(os.environ["WORLD_SIZE"]) // devices
    chosen = choose_device(device)
    present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(chosen.type, devices)
    if devices > present:
        raise UqreconError(f"--devices {devices}: there are only {present} of the kind {chosen.type}")
    if workers is None:
        workers = 0 if chosen.type == "cpu" else min(MOST_WORKERS, (os.cpu_count() or 1) // devices)
    return Hardware(chosen, devices, nodes, workers, **more)
