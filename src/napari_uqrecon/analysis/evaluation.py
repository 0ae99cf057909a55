"""Evaluate methods over many volumes, one at a time. Several processes may share the work and the folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, groupby
from pathlib import Path

import xxhash
from pydantic import ConfigDict

from napari_uqrecon import __version__
from napari_uqrecon.analysis.answer_metrics import quality_metrics, trial_metrics
from napari_uqrecon.analysis.lesions import lesion_study
from napari_uqrecon.analysis.scoring import Score, Scorer, Truth
from napari_uqrecon.analysis.stored_results import score_stored, stamp_of
from napari_uqrecon.inference.model import Model
from napari_uqrecon.inference.predictor import Predictor, fill
from napari_uqrecon.io.arrays import Floats, as_array, bright_level
from napari_uqrecon.io.atomic import write_text
from napari_uqrecon.io.errors import UqreconError, refusing_lack_of_memory
from napari_uqrecon.io.identity import people_of
from napari_uqrecon.io.map_kinds import percent_maps
from napari_uqrecon.io.output import Output, OvertakenError
from napari_uqrecon.io.schema import StoredSchema
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.reference import read_reference, reference_reader, target_fault

DIGESTS = re.compile(r"([0-9a-f]{16,32}\s*)+")


class VolumeScores(StoredSchema):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    data: str  # changes with any sample of the scan or its reference
    scores: tuple[Score, ...] = ()
    refusals: tuple[str, ...] = ()


@dataclass(frozen=True)
class ShownSlice:
    """For a figure: (row, column) images in the file's units, and maps in per cent."""

    title: str
    images: dict[str, Floats]
    maps: dict[str, Floats]


@dataclass(frozen=True)
class ScoredVolume:
    volume: Volume
    name: str  # its file's, and its content id too if another has that name
    person: int
    stored: VolumeScores


@dataclass(frozen=True)
class Evaluation:
    contenders: Sequence[tuple[Model, str]]  # each a model and one of its methods
    volumes: Sequence[Volume]
    folder: Path
    accelerations: Sequence[float]
    mask: object = None  # a name or an array
    seed: int = 0
    lesions: bool = False
    results: Sequence[Path] = ()  # folders of stored ones
    pools_acquisitions: bool = False

    def __post_init__(self) -> None:
        if missing := [folder for folder in self._result_folders if not folder.is_dir()]:
            raise UqreconError(f"{missing[0]}: no such folder of results")
        if len({folder.name for folder in self._result_folders}) < len(self.results):
            raise UqreconError("two of the folders of results have the same name; rename one")

    @property
    def _result_folders(self) -> list[Path]:
        return [folder.expanduser().resolve() for folder in self.results]

    def claim_folder(self, has_report: bool, overwrite: bool) -> None:
        """The same evaluation may go on in its folder, with more scans too. Another is replaced only on request."""
        Output.file(self._record, "a record", lambda path: bool(DIGESTS.fullmatch(path.read_text())), overwrite=True)
        if has_report and not overwrite and not self._has_claim():
            raise UqreconError(f"{self.folder}: holds an evaluation of other files or settings; add --overwrite")
        write_text(self._record, "\n".join(self._claim))

    def keep_claim(self) -> None:
        """For just before the report is written. Scores that are no part of it are deleted."""
        if not self._has_claim():
            raise OvertakenError(f"{self.folder}: another evaluation has taken this folder meanwhile")
        for path in set(self._record.parent.glob("*.json")) - set(map(self._path, self.volumes)):
            if len(path.stem) >= 24 and DIGESTS.fullmatch(path.stem):
                path.unlink(missing_ok=True)

    def score(self, volume: Volume, again: bool) -> VolumeScores | None:
        """Score one volume. None if that was done already, for the same data."""
        try:
            with refusing_lack_of_memory(volume.path):
                reference, stored = read_reference(volume), None if again else self._stored(volume)
                target = "" if reference is None else xxhash.xxh3_64_hexdigest(reference.data)
                target += "".join(stamp_of(folder, volume) for folder in self._result_folders)
                if stored and not stored.refusals and stored.data == volume.fingerprint + target:
                    return None
                scores, refusals = self._scores(volume, None if reference is None else Truth(reference, volume.n_coils))
                data = volume.fingerprint + target if scores else ""
        except UqreconError as error:
            data, scores, refusals = "", [], [str(error)]
        causes = tuple(without_folders(text, volume.path) for text in refusals)
        found = VolumeScores(data=data, scores=tuple(scores), refusals=causes)
        found.write(self._path(volume))
        return found

    def gather(self) -> list[ScoredVolume] | None:
        """None while any volume is not scored."""
        uses, found = Counter(volume.path.name for volume in self.volumes), []
        for volume, person in zip(self.volumes, people_of([volume.ids for volume in self.volumes]), strict=True):
            if (stored := self._stored(volume)) is None:
                return None
            name = volume.name + f" [{volume.content_id}]" * (uses[volume.path.name] > 1)
            found.append(ScoredVolume(volume, name, person, stored))
        return found

    def shown_slices(self, scored: Sequence[ScoredVolume]) -> Iterator[ShownSlice]:
        """A typical and the worst slice of two-stage, or else of the first method, reconstructed again."""
        model, method = next((pair for pair in self.contenders if pair[1] == "two-stage"), self.contenders[0])
        slices = [
            (error, index, one, score.made)
            for one in scored
            for score in one.stored.scores
            if (score.made.model, score.made.method) == (model.name, method)
            for index, error in score.slice_errors.items()
        ]
        slices.sort(key=lambda found: found[0])
        chosen = {"Typical": slices[(len(slices) - 1) // 2], "Worst": slices[-1]} if slices else {}
        for kind, (_, index, one, made) in chosen.items():
            read = reference_reader(one.volume)
            assert read is not None
            acceleration = None if one.volume.sampling else made.nominal_acceleration
            predictor = model.start(one.volume, method, acceleration, self.mask, self.seed)
            arrays = {**predictor.maps_of(predictor.measure([index])), "reference": read(index)}
            title = f"{kind} slice: {one.name}, slice {index}, {made.label}"
            yield ShownSlice(title, arrays, percent_maps(arrays, bright_level(arrays["reference"])))

    def _scores(self, volume: Volume, truth: Truth | None) -> tuple[list[Score], list[str]]:
        """With the refusals of single methods, which do not stop the others."""
        scores, refusals = [], []
        accelerations = self.accelerations[: None if isinstance(self.mask, str | None) and not volume.sampling else 1]
        for acceleration in accelerations:
            scorers, refused = {}, dict[Predictor, UqreconError]()
            for model, method in self.contenders:
                try:
                    scorers[model.start(volume, method, acceleration, self.mask, self.seed)] = Scorer(truth)
                except UqreconError as error:
                    refusals.append(f"{error} ({method} on {model.name})")
            tried_index, shared = int(truth.tissue.sum(axis=(1, 2)).argmax()) if truth else 0, SharedWork()
            if scorers:
                fill(scorers, [index for index in range(volume.n_slices) if index != tried_index], refusals=refused)
                fill(scorers, [tried_index], shared, refused)
            refusals += [f"{error} ({one.provenance().method_label})" for one, error in refused.items()]
            tried = _trials([one for one in scorers if one not in refused], truth, tried_index, shared)
            scores += [self._score(one, scorers[one], metrics) for one, metrics in tried.items()]
        for folder in self._result_folders if truth else ():
            assert truth is not None
            try:
                scores.append(
                    score_stored(folder, volume, [sampling_for(volume, one, self.mask) for one in accelerations], truth)
                )
            except UqreconError as error:
                refusals.append(str(error).replace(str(folder), folder.name))
        return scores, list(dict.fromkeys(refusals))

    def _score(self, predictor: Predictor, scorer: Scorer, tried: dict[str, float]) -> Score:
        volume, made, metrics = predictor.volume, predictor.provenance(), scorer.metrics()
        return scorer.score(
            made,
            n_parameters=predictor.n_parameters,
            seconds_per_slice=predictor.seconds / volume.n_slices,
            lesions=lesion_study(predictor) if self.lesions else [],
            target_fault=None if metrics else target_fault(volume),
            metrics=metrics | tried | quality_metrics(made.quality, metrics),
        )

    @cached_property
    def _claim(self) -> list[str]:
        """The settings, and then each scan."""
        models = [(model.name, model.card.hash, model.precision, method) for model, method in self.contenders]
        mask = self.mask if isinstance(self.mask, str | None) else as_array(self.mask, "the mask").tobytes()
        settings = _digest(models, self.accelerations, mask, self.seed, self.lesions, *self._result_folders)
        return [settings, *(volume.content_id for volume in self.volumes)]

    @property
    def _record(self) -> Path:
        return self.folder / "scores" / "evaluation"

    def _has_claim(self) -> bool:
        earlier = self._record.read_text().split() if self._record.exists() else []
        return earlier[:1] == self._claim[:1] and set(earlier) <= set(self._claim)

    def _path(self, volume: Volume) -> Path:
        name = _digest(self._claim[0], __version__, volume.content_id, volume.name, self._repeats[volume])
        return self._record.with_name(f"{name}.json")

    @cached_property
    def _repeats(self) -> dict[Volume, int]:
        """Tells apart files that have one name and one middle slice."""
        counts: dict[tuple[str, str], Iterator[int]] = defaultdict(count)
        return {volume: next(counts[volume.name, volume.content_id]) for volume in self.volumes}

    def _stored(self, volume: Volume) -> VolumeScores | None:
        try:
            return VolumeScores.read(self._path(volume))
        except UqreconError:  # missing or damaged, and so computed again
            return None


def _trials(
    predictors: Sequence[Predictor], truth: Truth | None, index: int, shared: SharedWork
) -> dict[Predictor, dict[str, float]]:
    """Each method's survival and noise against a trial on one slice, whose reconstructions `shared` holds."""
    found: dict[Predictor, dict[str, float]] = {predictor: {} for predictor in predictors}
    if truth and truth.tissue.any():
        answering = (one for one in predictors if one.calibrated.answers and one.volume.sampling is None)
        for alike in (list(group) for _, group in groupby(answering, lambda one: one.card.backbone)):
            found |= zip(alike, trial_metrics(alike, index, truth.tissue[index], shared), strict=True)
    return found


def without_folders(message: str, *paths: Path) -> str:
    """For a file that may be shared. Folders give away users, sites and patients."""
    for path in paths:
        for form in (path.absolute(), path):
            message = message.replace(str(form), path.name)
    return message.encode(errors="replace").decode()


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())
