"""A reconstruction with its uncertainty, and its file."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from pydantic import PositiveFloat

from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.kspace_layout import MOST_VOXELS
from napari_uqrecon.io.sampling import AS_ACQUIRED
from napari_uqrecon.io.schema import Schema, check_format_version

FORMAT_VERSION = 1
IMAGES = ("reconstruction", "zero_filled", "reference")
MAPS = ("expected_error", "total_variance", "parameter_variance", "bias_noise_variance", "lower", "upper")
OPTIONAL = ("reference", "parameter_variance", "bias_noise_variance")
DATASETS = {name: name for name in IMAGES} | {name: f"uncertainty/{name}" for name in MAPS}

SliceMaps = Mapping[str, Floats]  # (row, column) arrays, by their names in `Prediction`


class Provenance(Schema):
    """How a result was made. These are its file's attributes."""

    method: str
    model: str
    model_hash: str
    backbone: str
    source: str  # the scan's file name
    source_fingerprint: str
    source_is_simulated: bool
    seed: int
    mask_kind: str
    nominal_acceleration: float
    true_acceleration: float
    interval_level: float
    precision: str
    spacing_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None  # slice, row, column
    raised_share: float = 0.0  # of pixels, where the total was raised to the parameter variance
    warnings: tuple[str, ...] = ()

    @property
    def sampling_label(self) -> str:
        if self.mask_kind == AS_ACQUIRED:
            return f"as acquired, {self.true_acceleration:.1f}x"
        return f"{self.nominal_acceleration:g}x {self.mask_kind} mask, truly {self.true_acceleration:.1f}x"

    @property
    def method_label(self) -> str:
        backbone = "" if self.backbone == self.model else f" ({self.backbone})"
        return f"{self.method} on {self.model}{backbone}"

    @property
    def label(self) -> str:
        return f"{self.method_label}, {self.sampling_label}"


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Arrays are float32 (slice, row, column), in the source's units and stored orientation."""

    provenance: Provenance
    mask: Flags
    reconstruction: Floats
    zero_filled: Floats
    expected_error: Floats
    total_variance: Floats
    lower: Floats
    upper: Floats
    parameter_variance: Floats | None = None
    bias_noise_variance: Floats | None = None
    reference: Floats | None = None

    @property
    def warnings(self) -> list[str]:
        return list(self.provenance.warnings)

    @property
    def arrays(self) -> dict[str, Floats]:
        return {name: array for name in DATASETS if (array := getattr(self, name)) is not None}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file. It may replace an earlier result, and never any other file."""
        n_slices = len(self.reconstruction)
        slices = ({name: array[index] for name, array in self.arrays.items()} for index in range(n_slices))
        write_result(Path(path).expanduser(), slices, n_slices, self.mask, lambda: self.provenance)

    def __repr__(self) -> str:
        made = self.provenance
        return f"<Prediction of {made.source} by {made.model}/{made.method}, {self.reconstruction.shape}>"


def write_result(
    path: Path, slices: Iterable[SliceMaps], n_slices: int, mask: Flags, provenance: Callable[[], Provenance]
) -> None:
    """Write slices as they come. `provenance` is asked for last, when the fit check has seen them all."""
    refuse_foreign_file(path)
    with hdf5.writing(path) as file:
        for index, maps in enumerate(slices):
            for name, values in maps.items():
                file.require_dataset(DATASETS[name], (n_slices, *values.shape), np.float32)[index] = values
        file["mask"] = mask
        attributes = provenance().model_dump(exclude_none=True)
        attributes["warnings"] = json.dumps(attributes["warnings"])
        file.attrs.update(format_version=FORMAT_VERSION, **attributes)


def refuse_foreign_file(path: Path) -> None:
    try:
        replaceable = not path.exists() or hdf5.kind_of(path) == "result"
    except UqreconError:
        replaceable = path.is_file() and not path.stat().st_size
    if not replaceable:
        raise UqreconError(f"{path}: exists and is not a readable result, so it is never overwritten")


def read_provenance(path: Path) -> Provenance:
    with hdf5.reading(path) as file:
        return _provenance_in(file)


def load_prediction(path: str | os.PathLike[str]) -> Prediction:
    with hdf5.reading(Path(path).expanduser()) as file:
        provenance = _provenance_in(file)
        stored = {name: hdf5.own_dataset(file, place) for name, place in (DATASETS | {"mask": "mask"}).items()}
        if missing := [name for name, dataset in stored.items() if dataset is None and name not in OPTIONAL]:
            raise UqreconError(f"the result lacks {missing[0]!r}")
        datasets = {name: dataset for name, dataset in stored.items() if dataset is not None}
        mask = hdf5.read_small(datasets.pop("mask")).astype(bool)
        shape = datasets["reconstruction"].shape
        arrays = {}
        for name, dataset in datasets.items():
            if dataset.shape != shape or len(shape) != 3 or not 0 < dataset.size <= MOST_VOXELS:
                raise UqreconError(f"the result is damaged: {name!r} has shape {dataset.shape}")
            arrays[name] = dataset.astype(np.float32)[()]
            if not np.isfinite(arrays[name]).all():
                raise UqreconError(f"the result is damaged: {name!r} holds non-finite values")
    return Prediction(provenance, mask, **arrays)


def _provenance_in(file: h5py.File) -> Provenance:
    if "format_version" not in file.attrs:
        raise UqreconError("not a uqrecon result")
    stored = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    check_format_version(stored["format_version"], FORMAT_VERSION, "the result")
    stored["warnings"] = json.loads(stored["warnings"])
    return Provenance.checked({k: v for k, v in stored.items() if k in Provenance.model_fields}, "attributes")
