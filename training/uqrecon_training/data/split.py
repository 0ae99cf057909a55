"""Divide the sources by patient, so that errors are learned and calibrated on unseen people."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.identity import people_of, plain_hash
from napari_uqrecon.io.words import counted
from uqrecon_training.data.sources import Source
from uqrecon_training.recipe import Data


@dataclass(frozen=True)
class Split:
    fit: list[Source]  # for every network that reconstructs
    error: list[Source]  # for the networks that predict a frozen reconstruction's error
    calibration: list[Source]
    test: list[Source]


def split_sources(sources: list[Source], data: Data, seed: int, members_learn: bool) -> Split:
    """Copies of a scan stay together. Only a new simulation can stand in for the error networks' own patients."""
    needs_own = members_learn and any(source.volume for source in sources)
    error_share = data.error_share or (Data().error_share if needs_own else 0)
    return _split(
        sources,
        people_of([source.ids for source in sources]),
        error_share,
        data.calibration_share,
        seed,
        data.test_share,
    )


def split_of_format_1(sources: list[Source], data: Data, seed: int) -> Split:
    """A run must keep the split that it began with, and these knew a scan by its name."""
    by_patient = any(source.label for source in sources)
    people = [source.label if by_patient else source.path.name for source in sources]
    return _split(sources, people, data.error_share, data.calibration_share, seed)


def _split(
    sources: list[Source],
    people: Sequence[Hashable],
    error_share: float,
    calibration_share: float,
    seed: int,
    test_share: float = 0,
) -> Split:
    """Sources of unknown patients are used for training only, unless there are no others; then files are split."""
    by_patient, ranks = any(source.label for source in sources), defaultdict(list)
    for source, person in zip(sources, people, strict=True):
        if key := source.label if by_patient else source.path.name:
            ranks[person].append((plain_hash(f"{seed}:{key}"), source.content_id))
    drawn = sorted(ranks, key=lambda person: min(ranks[person]))
    n_calibration = max(1, round(len(drawn) * calibration_share))
    n_error = max(1, round(len(drawn) * error_share)) if error_share else 0
    calibration, error = set(drawn[:n_calibration]), set(drawn[n_calibration : n_calibration + n_error])
    n_test = max(1, round(len(drawn) * test_share)) if test_share else 0
    test = set(drawn[n_calibration + n_error :][:n_test])

    def having(wanted: set[Hashable]) -> list[Source]:
        return [source for source, person in zip(sources, people, strict=True) if person in wanted]

    if not (fit := having(set(people) - calibration - error - test)):
        raise UqreconError(
            f"the data holds {counted(len(drawn), 'patient')}, counting copies of a scan once, and the recipe "
            f"holds out {n_calibration} for calibration{f', {n_test} for testing' * bool(n_test)} and {n_error} "
            "for the error network, which leaves none to train on"
        )
    # A new simulation of a known image is unseen data too.
    resimulated = [source for source in fit if source.volume is None]
    return Split(fit, having(error) + resimulated or fit, having(calibration), having(test))
