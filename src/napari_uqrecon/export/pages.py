"""Self-contained HTML pages. Everything that is written into one is escaped."""

import base64
import math
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from napari_uqrecon import __version__
from napari_uqrecon.export.figures import figure_bytes
from napari_uqrecon.io.atomic import write_text

MADE_BY = "<p>Made by napari-uqrecon"


def write_page(path: Path, template: str, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, embedded=_embedded)
    write_text(path, environment.get_template(template).render(values, version=__version__))


def _number(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, form)


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(figure_bytes(figure)).decode()
