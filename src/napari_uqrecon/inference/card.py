"""A model folder's `model.json`, and where model folders are found. Nothing here imports torch."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from napari_uqrecon.io import plugins
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.schema import Schema, StoredSchema
from napari_uqrecon.networks.architectures import Backbone, NetworkSpec
from napari_uqrecon.trust.cohort import Cohort
from napari_uqrecon.trust.fit_check import FitRanges
from napari_uqrecon.trust.scales import AnswerScales, Calibration, ImageScales

CARD_NAME = "model.json"
PRETRAINED = Path(__file__).parents[1] / "pretrained"
SHIPPED = ("adaptive-cs", "unet")  # in order of preference
RELEASED_HASHES = ("5e42546dca4ba751", "3e82d24d152ea487")  # of the models that earlier releases shipped
DEFAULT_METHOD = "distilled"
NetworkName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9.-]*$")]


class NetworkEntry(Schema):
    spec: NetworkSpec
    sha256: str


class MethodEntry(Schema):
    summary: str
    networks: tuple[NetworkName, ...]
    calibration: Calibration
    fit_ranges: FitRanges
    reduced_precision: bool  # whether it was shown to change nothing that a reader would see
    answers: AnswerScales | None = None
    images: ImageScales = ImageScales()  # from `calibrate --image`


class ModelCard(StoredSchema):
    FORMAT_VERSION = 2

    backbone: Backbone
    networks: dict[NetworkName, NetworkEntry]
    methods: Annotated[dict[str, MethodEntry], Field(min_length=1)]
    dropout_samples: Annotated[int, Field(ge=2, le=1000)]
    trained_on: Cohort
    calibrated_on: Cohort
    recipe: dict[str, Any]
    version: str = "0.1.0"  # of the package that calibrated it
    copy_of: str | None = None  # the model that `calibrate` copied

    @model_validator(mode="after")
    def _lists_every_network(self) -> Self:
        if missing := {name for entry in self.methods.values() for name in entry.networks} - set(self.networks):
            raise ValueError(f"the network {min(missing)!r} is not described")
        return self

    @property
    def hash(self) -> str:
        """Covers the weights, through their own hashes, and the calibration."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]

    @property
    def method_names(self) -> list[str]:
        """With those that plugins add."""
        return list(dict.fromkeys([*self.methods, *plugins.offered(plugins.METHODS)]))

    @property
    def default_method(self) -> str:
        return next((name for name in (DEFAULT_METHOD, "two-stage") if name in self.methods), next(iter(self.methods)))


def weights_path(folder: Path, network: str) -> Path:
    return folder / f"{network}.safetensors"


def read_card(folder: Path) -> ModelCard:
    return ModelCard.read(folder / CARD_NAME)


def shipped_models() -> dict[str, Path]:
    return {name: PRETRAINED / name for name in SHIPPED if (PRETRAINED / name / CARD_NAME).exists()}


def find_model(model: str | os.PathLike[str] | None, method: str | None = None) -> Path:
    """The folder of a shipped name or a path. With neither, the first shipped model that has `method`."""
    check_type(model, "model", str | os.PathLike | None, "a shipped model's name or a model folder")
    shipped = shipped_models()
    if model is None:
        cards = {folder: read_card(folder) for folder in shipped.values()}
        for folder, card in cards.items():
            if (method or DEFAULT_METHOD) in card.method_names:
                return folder
        known = dict.fromkeys(name for card in cards.values() for name in card.method_names)
        raise UqreconError(f"unknown method {method!r}; choose from {', '.join(known)}")
    folder = Path(model).expanduser()
    is_folder = (folder / CARD_NAME).is_file()
    if isinstance(model, str) and model in shipped:
        if is_folder and folder.resolve() != shipped[model].resolve():
            raise UqreconError(
                f"{model}: is both a shipped model and a folder here; write ./{model} for the folder, "
                "or rename it to use the shipped one"
            )
        return shipped[model]
    if not is_folder:
        raise UqreconError(f"{model}: neither a folder with {CARD_NAME} nor one of {', '.join(shipped)}")
    return folder.resolve()
