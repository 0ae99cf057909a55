"""The `uqrecon` command."""

from collections.abc import Callable

from napari_uqrecon.cli.common import new_app, refusing
from napari_uqrecon.cli.describe import info, models
from napari_uqrecon.cli.evaluate import calibrate, evaluate
from napari_uqrecon.cli.files import convert, export
from napari_uqrecon.cli.predict import predict
from napari_uqrecon.cli.view import view

app = new_app("See where an accelerated MRI reconstruction is wrong. Research software, not a medical device.")
COMMANDS: list[Callable[..., None]] = [view, info, models, predict, evaluate, calibrate, export, convert]
for command in COMMANDS:
    app.command()(refusing(command))
