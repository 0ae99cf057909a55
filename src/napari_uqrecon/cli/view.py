"""`uqrecon view`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from napari_uqrecon.cli import common
from napari_uqrecon.io.discovery import find_files
from napari_uqrecon.io.errors import UqreconError


def view(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE|DIR]...", help="Default: the sample.")] = None,
    model: common.ModelName = None,
    method: common.MethodName = None,
    acceleration: common.Acceleration = None,
    mask: common.Mask = None,
    image: common.Image = None,
    key: common.Key = None,
    axes: common.Axes = None,
    select: common.Select = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    precision: common.Precision = "auto",
    screenshot: Annotated[Path | None, typer.Option(help="Save the finished window as a PNG, and quit.")] = None,
) -> None:
    """Open scans or results in napari, with the review panel already predicting."""
    from napari_uqrecon.inference.card import find_model
    from napari_uqrecon.inference.loading import require_torch
    from napari_uqrecon.io.formats.opening import kind_of
    from napari_uqrecon.io.images import image_for
    from napari_uqrecon.mri.masks import check_mask_settings
    from napari_uqrecon.mri.sample import sample_path

    paths, folder = find_files(files or [sample_path()]), find_model(model, method)
    check_mask_settings(mask, acceleration)
    first_kind = kind_of(paths[0]) if len(paths) == 1 else "scan"
    images = {path.absolute(): image_for(path, image, len(paths) == 1).absolute() for path in paths if image}
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise UqreconError("there is no display; use `uqrecon predict`, or run this under xvfb-run with --screenshot")

    def load_torch() -> None:
        with suppress(UqreconError):  # the panel says so, and files still open
            if first_kind != "result":
                require_torch()

    if sys.platform == "win32":  # there, torch may fail to load after Qt
        load_torch()
    try:
        from napari_uqrecon.viewer.app import run_viewer
    except ImportError as error:
        raise UqreconError(f"the viewer needs Qt ({error}); install the `qt` extra, or `pip install PyQt6`") from error
    from napari_uqrecon.viewer.settings import Settings

    Thread(target=load_torch).start()  # while the window opens
    settings = Settings(folder, method, acceleration, mask, seed, device, precision)
    run_viewer(paths, settings, common.opener(key, axes, select), images, screenshot)
    if screenshot:
        common.say(f"Wrote {screenshot.absolute()}")
