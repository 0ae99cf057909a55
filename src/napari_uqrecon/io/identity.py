"""Tell scans apart by their content, and patients by pseudonyms that no one can find by guessing."""

import hashlib
import hmac
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from platformdirs import user_data_path

from napari_uqrecon.io.errors import UqreconError

UNKNOWN_PATIENT = "unknown"


def real_id(patient_id: str) -> str | None:
    return None if patient_id in ("", UNKNOWN_PATIENT) else patient_id


def content_id(samples: np.ndarray) -> str:
    """From the signs of one slice's samples, which no name, precision or scale changes."""
    return xxhash.xxh3_64_hexdigest(np.packbits(samples.view(np.float32) > 0).tobytes())


def people_of(scans: Sequence[tuple[str | None, str]]) -> list[int]:
    """For each patient id and content id, a number from 0 that it shares with every scan of the same person."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    linked, first_with = DisjointSet(range(len(scans))), dict[tuple[int, str], int]()
    for place, ids in enumerate(scans):
        for kind, value in enumerate(ids):
            if value:
                linked.merge(place, first_with.setdefault((kind, value), place))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(linked[place], len(numbers)) for place in range(len(scans))]


def count_patients(scans: Sequence[tuple[str | None, str]]) -> int:
    """0 if any lacks an id, since it may be of any of the others."""
    people = people_of(scans)
    return len(set(people)) if set(people) == {n for n, (id_, _) in zip(people, scans, strict=True) if id_} else 0


def plain_hash(patient_id: str) -> str:
    """Guessing undoes it, so it is never stored. Model folders of format version 1 hold these."""
    return hashlib.sha256(f"uqrecon:{patient_id}".encode(errors="replace")).hexdigest()[:16]


def keyed(plain: str) -> str:
    """The pseudonym for a plain hash, under this user's secret key."""
    return hmac.new(_key(), plain.encode(), "sha256").hexdigest()[:16]


def key_name() -> str:
    """Tells keys apart, and gives nothing away."""
    return keyed("the key's name")


def key_path() -> Path:
    return user_data_path("napari-uqrecon") / "key" / "patients"


def _key() -> bytes:
    path = key_path()
    try:
        if not path.exists():
            path.parents[1].mkdir(parents=True, exist_ok=True)
            # A folder that holds a file is never renamed over, so jobs that start together agree on one key.
            with tempfile.TemporaryDirectory(dir=path.parents[1]) as draft:
                (Path(draft) / path.name).write_bytes(secrets.token_bytes(32))
                with suppress(OSError):
                    Path(draft).rename(path.parent)
        key = path.read_bytes()
    except OSError as error:
        raise UqreconError(f"{path}: the key for patients' pseudonyms cannot be kept ({error.strerror})") from error
    if len(key) < 32:
        raise UqreconError(f"{path}: damaged; restore it, or delete it to get a new key")
    return key
