"""The `uqrecon` command."""

import atexit
import gc
from collections.abc import Callable

from napari_uqrecon.cli.common import ListsCommand, new_app, refusing
from napari_uqrecon.cli.describe import info, models
from napari_uqrecon.cli.evaluate import calibrate, evaluate
from napari_uqrecon.cli.files import convert, export, undersample
from napari_uqrecon.cli.predict import predict
from napari_uqrecon.cli.view import view

app = new_app("See where an accelerated MRI reconstruction is wrong. Research software, not a medical device.")
COMMANDS: list[Callable[..., None]] = [view, info, models, predict, evaluate, calibrate, export, convert, undersample]


@app.callback()
def _collect_seldom() -> None:
    """Importing torch makes a million lasting objects, and searching them for cycles takes a second in all."""
    gc.set_threshold(30_000)
    atexit.register(gc.freeze)


for command in COMMANDS:
    app.command(cls=ListsCommand)(refusing(command))
