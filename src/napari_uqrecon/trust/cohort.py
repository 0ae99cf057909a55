"""Whom a model has seen, and what that lets it promise."""

from collections.abc import Sequence
from typing import Protocol, Self

from napari_uqrecon.io.identity import UNKNOWN_PATIENT, count_patients, key_name, key_path, keyed, plain_hash
from napari_uqrecon.io.schema import Schema
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.io.words import counted

LEAST_PATIENTS = 9  # for a guarantee


class Member(Protocol):
    @property
    def ids(self) -> tuple[str | None, str]: ...  # of the patient, if known, and of the content
    @property
    def patient_id(self) -> str: ...  # as it is stored
    @property
    def is_simulated(self) -> bool: ...


class Cohort(Schema):
    patients: tuple[str, ...]  # pseudonyms; in format version 1, plain hashes of ids or of file names
    n_files: int
    is_simulated: bool
    key: str | None = None  # the name of the pseudonyms' key; None in format version 1
    scans: tuple[str, ...] = ()  # content ids
    n_patients: int | None = None  # 0 unless every scan has an id; None in format version 1
    is_anonymous: bool = False  # every file says that its patient is unknown

    @classmethod
    def of(cls, members: Sequence[Member]) -> Self:
        ids = [member.ids for member in members]
        return cls(
            patients=tuple(sorted({keyed(plain_hash(patient)) for patient, _ in ids if patient})),
            n_files=len(members),
            is_simulated=any(member.is_simulated for member in members),
            key=key_name(),
            scans=tuple(sorted({content for _, content in ids})),
            n_patients=count_patients(ids),
            is_anonymous=all(member.patient_id == UNKNOWN_PATIENT for member in members),
        )

    @property
    def may_be_anyone(self) -> bool:
        return self.is_anonymous or not (self.patients or self.scans)

    @property
    def knows_ids(self) -> bool:
        """False under another user's key. Then only the very same scans are recognised."""
        return not (self.key and self.patients) or (key_path().exists() and self.key == key_name())

    @property
    def size(self) -> str:
        n_patients = len(self.patients) if self.n_patients is None else self.n_patients
        return counted(n_patients, "patient") if n_patients else "an unknown number of patients"

    @property
    def promise(self) -> str:
        if not self.n_patients:
            return "Not every scan has a patient_id, so the interval carries no guarantee."
        if self.n_patients < LEAST_PATIENTS:
            return f"With {self.size}, fewer than {LEAST_PATIENTS}, the interval carries no guarantee."
        return (
            f"With {self.n_patients} patients, the 90 % interval covers on average at least "
            f"{90 * self.n_patients // (self.n_patients + 1)} % of the tissue of a new patient like them."
        )

    def holds(self, volume: Volume) -> bool:
        plain = plain_hash(volume.patient_id or volume.path.stem)
        by_id = self.patients and self.knows_ids and (keyed(plain) if self.key else plain) in self.patients
        return bool(by_id) or volume.content_id in self.scans

    def with_those_of(self, earlier: "Cohort | None") -> Self:
        """For a model that began as another. Pseudonyms under another key would never be met again."""
        if earlier is None:
            return self
        theirs = earlier.with_pseudonyms().patients if earlier.knows_ids else ()
        patients, scans = (
            tuple(sorted({*own, *more})) for own, more in ((self.patients, theirs), (self.scans, earlier.scans))
        )
        return self.model_copy(update={"patients": patients, "scans": scans})

    def with_pseudonyms(self) -> Self:
        """From format version 1, whose hashes must not be passed on."""
        changes = {} if self.key else {"patients": tuple(sorted(map(keyed, self.patients))), "key": key_name()}
        return self.model_copy(update=changes)
