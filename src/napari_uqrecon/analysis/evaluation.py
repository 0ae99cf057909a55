"""Evaluate methods over many volumes, one at a time. Several processes may share the work and the folder."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import ConfigDict

from napari_uqrecon.analysis.lesions import lesion_study
from napari_uqrecon.analysis.scoring import Score, Scorer, Truth
from napari_uqrecon.inference.model import Model
from napari_uqrecon.inference.predictor import Predictor, fill
from napari_uqrecon.io.arrays import Floats, bright_level
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.map_kinds import percent_maps
from napari_uqrecon.io.schema import StoredSchema
from napari_uqrecon.io.volume import UNKNOWN_PATIENT, Volume, hash_patient, open_volume
from napari_uqrecon.mri.reference import read_reference, reference_reader


class VolumeScores(StoredSchema):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    scores: tuple[Score, ...] = ()
    refusal: str | None = None


@dataclass(frozen=True)
class Example:
    """One slice for a figure: (row, column) images in the file's units, and maps in per cent."""

    title: str
    images: dict[str, Floats]
    maps: dict[str, Floats]


@dataclass
class Gathered:
    folder: Path
    scores: list[Score] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class Evaluation:
    contenders: Sequence[tuple[Model, str]]  # each a model and one of its methods
    folder: Path
    accelerations: Sequence[float]
    mask: str | None = None
    seed: int = 0
    acquisitions: Sequence[str] = ()
    lesions: bool = False

    def claim_folder(self, paths: Sequence[Path], overwrite: bool) -> None:
        """The same evaluation may go on in its folder. Another one's report is replaced only on request."""
        record, key = (self.folder / "scores" / "evaluation", _digest(self._settings, [p.resolve() for p in paths]))
        if (self.folder / "report.html").exists() and not overwrite and record.read_bytes() != key.encode():
            raise UqreconError(f"{self.folder}: holds an evaluation of other files or settings; add --overwrite")
        write_text(record, key)

    def score(self, path: Path) -> bool:
        """Score one volume, unless that is done. Returns whether there was anything to do."""
        volume = open_volume(path)
        stored = self._stored(volume)
        if not self._wants(volume) or (stored and stored.scores):
            return False
        try:
            scores = VolumeScores(scores=tuple(self._scores(volume)))
        except UqreconError as error:
            VolumeScores(refusal=str(error).encode(errors="replace").decode()).write(self._path(volume))
            raise
        scores.write(self._path(volume))
        return True

    def gather(self, paths: Sequence[Path]) -> Gathered | None:
        """None while any volume is not scored."""
        gathered, volumes = Gathered(self.folder), []
        for volume in filter(self._wants, map(open_volume, paths)):
            if (stored := self._stored(volume)) is None:
                return None
            gathered.scores += stored.scores
            gathered.refusals += [stored.refusal] if stored.refusal else []
            volumes += [volume] * len(stored.scores)
        gathered.examples = list(self._examples(gathered.scores, volumes))
        return gathered

    @cached_property
    def _settings(self) -> str:
        models = [(model.name, model.card.hash, model.precision, method) for model, method in self.contenders]
        return repr((models, self.accelerations, self.mask, self.seed, self.acquisitions, self.lesions))

    def _wants(self, volume: Volume) -> bool:
        return not self.acquisitions or volume.acquisition in self.acquisitions

    def _path(self, volume: Volume) -> Path:
        return self.folder / "scores" / f"{_digest(self._settings, volume.path.resolve(), volume.fingerprint)}.json"

    def _stored(self, volume: Volume) -> VolumeScores | None:
        try:
            return VolumeScores.read(self._path(volume))
        except UqreconError:  # missing or damaged, and so computed again
            return None

    def _scores(self, volume: Volume) -> Iterator[Score]:
        truth = None if (reference := read_reference(volume)) is None else Truth(reference)
        for acceleration in self.accelerations[: 1 if volume.sampling else None]:
            started = (model.start(volume, name, acceleration, self.mask, self.seed) for model, name in self.contenders)
            scorers = {predictor: Scorer(truth) for predictor in started}
            fill(scorers, range(volume.n_slices))
            yield from (self._score(*pair) for pair in scorers.items())

    def _score(self, predictor: Predictor, scorer: Scorer) -> Score:
        volume, card = predictor.volume, predictor.card
        patient = hash_patient(volume.path.name if volume.patient_id == UNKNOWN_PATIENT else volume.patient_id)
        trained, calibrated = patient in card.trained_on.patients, patient in card.calibrated_on.patients
        return Score(
            made=predictor.provenance(),
            patient=patient,
            acquisition=volume.acquisition,
            seen_in="training" if trained else "calibration" if calibrated else "",
            n_parameters=predictor.n_parameters,
            seconds_per_slice=predictor.seconds / volume.n_slices,
            lesions=lesion_study(predictor) if self.lesions else [],
            metrics=scorer.metrics(),
            alpha=scorer.alpha,
            curves=scorer.curves(),
            slice_errors=scorer.slice_errors,
        )

    def _examples(self, scores: Sequence[Score], volumes: Sequence[Volume]) -> Iterator[Example]:
        """A typical and the worst slice of two-stage, or else of the first method, reconstructed again."""
        model, method = next((pair for pair in self.contenders if pair[1] == "two-stage"), self.contenders[0])
        slices = sorted(
            (error, number, index)
            for number, score in enumerate(scores)
            if (score.made.model, score.made.method) == (model.name, method)
            for index, error in score.slice_errors.items()
        )
        chosen = {"Typical": slices[(len(slices) - 1) // 2], "Worst": slices[-1]} if slices else {}
        for kind, (_, number, index) in chosen.items():
            volume, made = volumes[number], scores[number].made
            read = reference_reader(volume)
            assert read is not None
            predictor = model.start(volume, method, made.nominal_acceleration, self.mask, self.seed)
            arrays = dict(predictor.maps_of(predictor.measure(index))[0]) | {"reference": read(index)}
            title = f"{kind} slice: {made.source}, slice {index}, {made.label}"
            yield Example(title, arrays, percent_maps(arrays, bright_level(arrays["reference"])))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
