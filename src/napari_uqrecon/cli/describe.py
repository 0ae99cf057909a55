"""`uqrecon info` and `uqrecon models`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.cli.common import Refusals, Scans, say
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.tables import csv_text

if TYPE_CHECKING:
    from napari_uqrecon.io.orientation import Affine
    from napari_uqrecon.io.volume import Volume

QUALITY = ("psnr", "psnr_lower", "ssim", "survival")  # as they are predicted


def info(
    files: Scans,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table, with a row for each file.")] = False,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
) -> None:
    """Describe scans and results, with each result's predicted quality and warnings."""
    if as_json and as_csv:
        raise UqreconError("give --json or --csv, not both")
    refusals, described, open_volume = Refusals(), [], common.opener(key, axes, select)
    for path in find_files(files):
        with refusals.attempt(path):
            described.append({"file": str(path)} | _describe(path, open_volume))
    if as_json:
        say(json.dumps(described, indent=1))
    elif as_csv:
        rows = [_flat(facts) for facts in described]
        columns = list(dict.fromkeys(["file", *QUALITY, "warnings", *(name for row in rows for name in row)]))
        cells = ([_in_words(n, v) if isinstance(v := row.get(n), tuple) else v for n in columns] for row in rows)
        say(csv_text(columns, cells).replace("\r\n", "\n").removesuffix("\n"))
    else:
        for facts in map(_flat, described):
            say(facts.pop("file"))
            for name, value in facts.items():
                if value not in (None, "", ()):
                    say(f"  {'predicted ' * (name in QUALITY) + name.replace('_', ' '):<22}{_in_words(name, value)}")
    refusals.exit_if_refused()


def models(folders: Annotated[list[Path] | None, typer.Argument(help="Model folders to list too.")] = None) -> None:
    """List the shipped models and those in the current folder, with their methods."""
    from napari_uqrecon.inference.card import CARD_NAME, read_card, shipped_models

    refusals = Refusals()
    own = folders or sorted(path.parent for path in Path().glob(f"*/{CARD_NAME}"))
    for name, folder in (shipped_models() | {f"./{f}" if not f.is_absolute() else str(f): f for f in own}).items():
        with refusals.attempt(folder):
            card = read_card(folder)
            cohort = card.calibrated_on
            kind = "simulated" if cohort.is_simulated else "measured"
            say(f"{name}: {card.backbone.name} backbone, calibrated on {kind} scans of {cohort.size}")
            for method in card.method_names:
                summary = (
                    card.methods[method].summary if method in card.methods else "From a plugin, and not calibrated"
                )
                say(f"  {method:<18}{summary}{' (default)' if method == card.default_method else ''}")
    refusals.exit_if_refused()


def _describe(path: Path, open_volume: "Callable[[Path], Volume]") -> dict[str, Any]:
    from napari_uqrecon.io.formats.opening import kind_of

    if kind_of(path) == "result":
        from napari_uqrecon.io.prediction import read_provenance

        made = read_provenance(path)
        return (
            {"kind": "result"}
            | made.model_dump(exclude={"source_fingerprint", "image_id", "affine"})
            | _placement(made.affine)
        )
    volume = open_volume(path)
    sampling, fault = volume.sampling, None
    if sampling and volume.target_name:
        from napari_uqrecon.mri.reference import target_fault

        fault = target_fault(volume)
    return {
        "kind": "scan",
        "content_id": volume.content_id,
        "acquisition": volume.acquisition,
        "slices": volume.n_slices,
        "coils": volume.n_coils,
        "kspace_shape": volume.grid_shape,
        "image_shape": volume.image_shape,
        "spacing_mm": volume.spacing_mm,
        **_placement(volume.affine),
        "fully_sampled": sampling is None,
        "true_acceleration": sampling and sampling.true_acceleration,
        "mask_dimensions": sampling and sampling.by_columns.measured.ndim,
        "centre_lines": sampling and sampling.by_columns.centre_lines,
        "partial_fourier": sampling and 1 - sampling.by_columns.partial_share,
        "has_reference": volume.has_reference and not fault,
        "simulated": volume.is_simulated,
        "notes": volume.notes,
        "warnings": volume.warnings + ((f"There is no reference: {fault}.",) if fault else ()),
    }


def _placement(affine: "Affine | None") -> dict[str, str | None]:
    from napari_uqrecon.io.orientation import Orientation

    edges = affine and Orientation(flips_down=False).edges(affine)
    return {
        "orientation": (edges and "rows from {top} to {bottom}, columns from {left} to {right}".format_map(edges))
        or None
    }


def _flat(facts: dict[str, Any]) -> dict[str, Any]:
    """With the volume's quality spelled out, and without each slice's."""
    quality = facts.get("quality") or {}
    return {name: value for name, value in facts.items() if name != "quality"} | {n: quality.get(n) for n in QUALITY}


def _in_words(name: str, value: object) -> str:
    if isinstance(value, tuple):
        joint = {"warnings": " ", "notes": " ", "widened_slices": ", "}.get(name, " x ")
        return joint.join(_in_words(name, part) for part in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
