"""A training recipe: what it may say, and how it is read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.mri.masks import check_mask_settings
from napari_uqrecon.networks.architectures import AnyArchitecture, Backbone, ContextArchitecture, UnetArchitecture
from uqrecon_training.simulation.scanner import SimulationRanges

SHIPPED = Path(__file__).parent / "recipes"
Share = Annotated[float, Field(ge=0, lt=1)]


class Undersampling(Schema):
    """Every pairing of a mask and an acceleration is used. Repeat an entry to draw it more often."""

    masks: Annotated[tuple[str, ...], Field(min_length=1)] = ("random", "equispaced_fraction")
    accelerations: Annotated[tuple[float, ...], Field(min_length=1)] = (4, 8)
    partial_fourier: Share = 0.0  # of the slices, which also lose up to 3/8 of k-space on one side

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for mask in self.masks:
            for acceleration in self.accelerations:
                try:
                    check_mask_settings(mask, acceleration)
                except UqreconError as error:
                    raise ValueError(str(error)) from error
        return self


class ForEachPool(Schema):
    fit: PositiveInt | None = None
    distillation: PositiveInt | None = None
    error: PositiveInt | None = None
    motion: PositiveInt | None = None
    answers: PositiveInt | None = None


class Data(Undersampling):
    acquisitions: tuple[str, ...] | None = None
    # How often each folder inside the data's is drawn from; one that is not named has 1. null draws slices evenly.
    parts: dict[str, PositiveFloat] | None = None
    error_share: Share = 0.15  # of patients
    test_share: Share = 0.0  # neither trained nor calibrated on; fine-tuning is judged on them
    calibration_share: Annotated[float, Field(gt=0, lt=1)] = 0.15
    centre_jitter: Annotated[float, Field(ge=0, le=0.8)] = 0.0
    pools: ForEachPool = ForEachPool()  # slices that are drawn once and kept; null draws new ones throughout
    reuse: ForEachPool = ForEachPool()  # steps for each batch, which then has one shape and stays on the device
    rows: Annotated[int, Field(ge=16)] | None = None  # train on strips of this height
    error_rows: Annotated[int, Field(ge=16)] | None = None  # for the error networks, if other than `rows`
    pooled_rows: Annotated[int, Field(ge=16)] | None = None  # keep only a band of each drawn slice
    error_masks: tuple[str, ...] | None = None  # for the error networks, if other than `masks`
    simulation: SimulationRanges = SimulationRanges()


class CalibrationPlan(Undersampling):
    slices: PositiveInt = 8  # for each patient and acceleration


class Budgets(Schema):
    """Lengths of the other stages, as shares of a reconstruction network's."""

    error: PositiveFloat = 1.0
    student: PositiveFloat = 1.0
    spread: PositiveFloat = 1.0  # it shares the error's stage, so this is its weight there
    fine_tuning: PositiveFloat = 0.5
    motion: PositiveFloat | None = None  # null leaves the fit check without its motion network
    answers: PositiveFloat | None = 1.0  # null leaves out survival, findings, quality and the noise part


class Training(Schema):
    steps: PositiveInt | None = None
    epochs: PositiveFloat = 50  # used unless `steps` is given
    batch_size: PositiveInt = 1  # on each device
    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    error_learning_rate: PositiveFloat | None = None
    weight_decay: Share = 0.0  # of the kernels, for each unit of learning rate
    schedule: Literal["step", "linear"] = "step"
    loss: Literal["l1", "rms", "log-rms", "ms-ssim-l1"] = "l1"
    ssim_weight: Annotated[float, Field(ge=0, le=1)] = 0.84
    own_error: Annotated[float, Field(ge=0)] = 0.0  # the weight of an unrolled backbone's guess at its error
    precision: Literal["auto", "float32"] = "auto"
    # Train one network for this many times the steps first, and start every member from it.
    common_start: PositiveFloat | None = None
    warm_student: bool = False  # start the student from the first member
    budgets: Budgets = Budgets()
    weights: Literal["float16", "float32"] = "float32"


class Recipe(Schema):
    methods: Annotated[tuple[str, ...], Field(min_length=1)] = ("two-stage", "distilled")
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    backbone: Backbone
    error_network: AnyArchitecture = ContextArchitecture(channels=16, pools=3)
    answers_network: ContextArchitecture = ContextArchitecture(channels=24, pools=3)
    motion_network: ContextArchitecture = ContextArchitecture(channels=16, pools=3)
    variance_network: UnetArchitecture | None = None  # for multi-task; null is the backbone's own
    members: Annotated[int, Field(ge=1, le=64)] = 5
    dropout_samples: Annotated[int, Field(ge=2, le=1000)] = 20
    data: Data = Data()
    calibration: CalibrationPlan = CalibrationPlan()
    training: Training = Training()

    @model_validator(mode="after")
    def _error_network_is_fed(self) -> Self:
        name = self.error_network.name
        if name not in ("context", "unet") and not name == self.backbone.name == "adaptive-cs":
            raise ValueError(f"an error network of the kind {name!r} does not go with this backbone")
        if self.training.own_error and not self.backbone.n_features:
            raise ValueError("training.own_error needs the adaptive-cs backbone")
        return self


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """`overrides` are KEY=VALUE, with dots between the levels of a key."""
    shipped = name_or_path in shipped_recipes()
    path = SHIPPED / f"{name_or_path}.yaml" if shipped else Path(name_or_path).expanduser()
    if not path.is_file():
        raise UqreconError(f"{path}: no such recipe; give a YAML file or one of {', '.join(shipped_recipes())}")
    values = _parse(path.read_bytes(), name_or_path)
    if not isinstance(values, dict):
        raise UqreconError(f"{name_or_path}: a recipe is a YAML mapping of keys to values")
    return Recipe.checked(overridden(values, overrides), name_or_path)


def overridden(values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        _apply(values, override)
    return values


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UqreconError(f"{origin}: {line}{error.problem}") from error
    except yaml.YAMLError as error:
        raise UqreconError(f"{origin}: not UTF-8 or UTF-16 text ({' '.join(str(error).split())})") from error


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise UqreconError(f"--set {override}: expected KEY=VALUE")
    *parents, last = key.strip().split(".")
    for parent in parents:
        values = values.setdefault(parent, {})
        if not isinstance(values, dict):
            raise UqreconError(f"--set {override}: {parent!r} has no keys")
    values[last] = _parse(text, f"--set {override}")
