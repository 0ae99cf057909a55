"""A reconstruction with its uncertainty, and its file."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from pydantic import PositiveFloat

import napari_uqrecon
from napari_uqrecon.io import hdf5
from napari_uqrecon.io.arrays import Flags, Floats
from napari_uqrecon.io.contrast import REACHES, Finding, finding_in
from napari_uqrecon.io.errors import UqreconError, check_type
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.limits import MOST_VOXELS
from napari_uqrecon.io.map_kinds import KINDS, datasets
from napari_uqrecon.io.orientation import Affine
from napari_uqrecon.io.output import Output, refuse_foreign
from napari_uqrecon.io.quality import Quality
from napari_uqrecon.io.review import tie_marks
from napari_uqrecon.io.sampling import AS_ACQUIRED
from napari_uqrecon.io.schema import Schema, check_format_version

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
JSON_ATTRIBUTES = {"warnings", "quality", "notes"}
_RESULT = ("a readable result", lambda path: kind_of(path) == "result")

SliceMaps = Mapping[str, Floats]  # (row, column) arrays, by their names in the table of kinds


class Provenance(Schema):
    """How a result was made. These are its file's attributes."""

    method: str
    model: str
    model_hash: str
    backbone: str
    source: str  # the scan's file name
    source_fingerprint: str  # of all its samples, once every slice is done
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
    # The first release stored none of these.
    version: str = "0.1.0"  # of the package
    source_id: str = ""  # the scan's content id
    quality: Quality | None = None  # once every slice is done, if the model predicts it
    widened_slices: tuple[int, ...] | None = None  # whose maps the fit check widened
    affine: Affine | None = None
    image: str = ""  # the name of an image that was made elsewhere, and is checked here
    image_id: str = ""  # of its values
    notes: tuple[str, ...] = ()  # what was guessed or chosen when the scan was read

    @property
    def widened_text(self) -> str:
        """Empty if none is. Runs of slices are given by their ends, counting from 1."""
        runs = [
            [index + 1 for _, index in run]
            for _, run in groupby(enumerate(self.widened_slices or ()), lambda p: p[1] - p[0])
        ]
        listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return listed and f"The maps were widened on slice{'s' * (not listed.isdecimal())} {listed}."

    @property
    def sampling_label(self) -> str:
        if self.mask_kind == AS_ACQUIRED:
            return f"as acquired, {self.true_acceleration:.1f}x"
        return f"{self.nominal_acceleration:g}x {self.mask_kind} mask, truly {self.true_acceleration:.1f}x"

    @property
    def acceleration_text(self) -> str:
        """The nominal one only where it is close to the truth."""
        is_close = self.mask_kind != AS_ACQUIRED and abs(self.true_acceleration / self.nominal_acceleration - 1) < 0.05
        return f"{self.nominal_acceleration:.2g}x" if is_close else f"{self.true_acceleration:.1f}x"

    @property
    def method_label(self) -> str:
        backbone = "" if self.backbone == self.model else f" ({self.backbone})"
        return f"{self.image}, checked by " * bool(self.image) + f"{self.method} on {self.model}{backbone}"

    @property
    def label(self) -> str:
        return f"{self.method_label}, {self.sampling_label}"


@dataclass(eq=False, repr=False)
class Prediction:
    """Each kind of map is an attribute: float32 (slice, row, column) in the source's units and stored orientation,
    or None if the method lacks it."""

    provenance: Provenance
    mask: Flags
    done: Flags  # (slice,); the others are NaN
    arrays: dict[str, Floats] = field(default_factory=dict)
    file: h5py.File | None = None  # which holds the arrays, while a result is written

    def __getattr__(self, name: str) -> Any:
        if name not in datasets():
            raise AttributeError(f"a Prediction has no attribute {name!r}")
        return self.arrays.get(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *datasets()]

    def __repr__(self) -> str:
        made = self.provenance
        return f"<Prediction of {made.source} by {made.model}/{made.method}, {np.shape(self.reconstruction)}>"

    @property
    def warnings(self) -> list[str]:
        return list(self.provenance.warnings)

    @property
    def quality(self) -> Quality | None:
        return self.provenance.quality

    def finding(self, index: int, row: float, column: float, diameter: float) -> Finding | None:
        """A spot's contrast with its interval, from pixels in the stored orientation. None if the model gives none."""
        for name, value in {"row": row, "column": column, "diameter": diameter}.items():
            check_type(value, name, Real, "a number of pixels")
        index = self.checked_index(index)
        has_reaches = all(name in self.arrays for name in REACHES.values())
        return finding_in(self.at(index), row, column, diameter) if has_reaches else None

    def plot(self, index: int | None = None) -> "Figure":
        """One slice, by default the middle one, as a matplotlib figure."""
        return napari_uqrecon.plot(self, index)

    def checked_index(self, index: int) -> int:
        check_type(index, "the slice", Integral, "a whole number")
        if not (0 <= index < len(self.done) and self.done[index]):
            raise UqreconError(f"slice {index} is not among the {self.done.sum()} that are computed")
        return int(index)

    def at(self, index: int) -> SliceMaps:
        return {name: array[index] for name, array in self.arrays.items()}

    def record(self, index: int, maps: SliceMaps) -> None:
        """A window may read at any moment, so it is only ever handed whole dicts."""
        arrays = self.arrays or {name: self._blank(name, maps[name].shape) for name in datasets() if name in maps}
        for name, array in arrays.items():
            array[index] = maps[name]
        self.arrays, self.done[index] = arrays, True

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file. It may replace an earlier result, and never any other file."""
        if not self.done.all():
            raise UqreconError(f"{self.provenance.source}: some slices are not computed; run it to the end first")
        check_type(path, "path", str | os.PathLike, "a file's path")
        target = Path(path).expanduser()
        output = result_output(target)
        with output.writing(last_wins=True) as draft, writing_result(draft / target.name, self) as stored:
            for index in range(len(self.done)):
                stored.record(index, self.at(index))

    def _blank(self, name: str, shape: tuple[int, ...]) -> Floats:
        if self.file:
            return self.file.create_dataset(datasets()[name], (len(self.done), *shape), np.float32)
        return np.full((len(self.done), *shape), np.nan, np.float32)


@contextmanager
def writing_result(path: Path, like: Prediction) -> Iterator[Prediction]:
    """Yields a blank prediction that records into the file. Its provenance is written last."""
    with hdf5.writing(path) as file:
        yield (stored := Prediction(like.provenance, like.mask, np.zeros_like(like.done), file=file))
        file["mask"] = stored.mask
        attributes = stored.provenance.model_dump(exclude_none=True)
        whole = stored.provenance.model_dump(include=JSON_ATTRIBUTES)
        attributes |= {name: json.dumps(value) for name, value in whole.items() if value is not None}
        file.attrs.update(format_version=FORMAT_VERSION, **attributes)


def result_output(path: Path) -> Output:
    output = Output.file(path, *_RESULT, overwrite=True)
    tie_marks(path)
    return output


def refuse_foreign_file(path: Path) -> None:
    refuse_foreign(path, *_RESULT)


def read_provenance(path: Path) -> Provenance:
    with hdf5.reading(path) as file:
        return _provenance_in(file)


def load_prediction(path: str | os.PathLike[str]) -> Prediction:
    check_type(path, "path", str | os.PathLike, "a result's path")
    with hdf5.reading(Path(path).expanduser()) as file:
        provenance = _provenance_in(file)
        stored = {name: hdf5.own_dataset(file, place) for name, place in (datasets() | {"mask": "mask"}).items()}
        required = ["mask", *(name for name, kind in KINDS.items() if kind.is_required)]
        if missing := [name for name in required if stored[name] is None]:
            raise UqreconError(f"the result lacks {missing[0]!r}")
        held = {name: dataset for name, dataset in stored.items() if dataset is not None}
        mask = hdf5.read_small(held.pop("mask")).astype(bool)
        shape = held["reconstruction"].shape
        arrays = {}
        for name, dataset in held.items():
            if dataset.shape != shape or len(shape) != 3 or not 0 < dataset.size <= MOST_VOXELS:
                raise UqreconError(f"the result is damaged: {name!r} has shape {dataset.shape}")
            arrays[name] = dataset.astype(np.float32)[()]
            if not np.isfinite(arrays[name]).all():
                raise UqreconError(f"the result is damaged: {name!r} holds non-finite values")
    return Prediction(provenance, mask, np.ones(shape[0], bool), arrays)


def _provenance_in(file: h5py.File) -> Provenance:
    if "format_version" not in file.attrs:
        raise UqreconError("not a uqrecon result")
    stored = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    check_format_version(stored["format_version"], FORMAT_VERSION, "the result")
    stored |= {name: json.loads(stored[name]) for name in JSON_ATTRIBUTES if name in stored or name == "warnings"}
    return Provenance.checked({k: v for k, v in stored.items() if k in Provenance.model_fields}, "attributes")
