"""What training draws slices from: fastMRI files, or images that are simulated on the fly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xxhash

from napari_uqrecon.io.discovery import HDF5_SUFFIXES, SCAN_SUFFIXES, find_files
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.opening import kind_of
from napari_uqrecon.io.identity import UNKNOWN_PATIENT, real_id
from napari_uqrecon.io.volume import Volume, open_volume
from uqrecon_training.simulation.images import IMAGE_SUFFIXES, load_anatomy, subject_of
from uqrecon_training.simulation.measured_coils import COILS_FOLDER
from uqrecon_training.simulation.scanner import SimulatedScan, SimulationRanges

MOST_NAMED = 20


@dataclass(frozen=True)
class Source:
    path: Path
    patient_id: str = field(repr=False)  # as it is stored, and so perhaps empty or "unknown"
    content_id: str
    n_slices: int
    volume: Volume | None = None  # None for an image to simulate from
    part: str = ""  # the folder inside the data's that holds it, such as a part of the body
    arrays: tuple[Path, ...] = ()  # measured coils for the simulation

    @property
    def is_simulated(self) -> bool:
        return self.volume is None or self.volume.is_simulated

    @property
    def ids(self) -> tuple[str | None, str]:
        return real_id(self.patient_id), self.content_id

    @property
    def label(self) -> str | None:
        """What places it in the split. None for one that is for training only."""
        return None if self.patient_id == UNKNOWN_PATIENT else self.patient_id or self.path.stem

    def scan(
        self, ranges: SimulationRanges, rng: np.random.Generator, frame: np.random.Generator
    ) -> Volume | SimulatedScan:
        return self.volume or SimulatedScan(load_anatomy(self.path), ranges, rng, self.arrays, frame)


def index_sources(folder: Path, acquisitions: Sequence[str] | None) -> list[Source]:
    """Every usable file under `folder`. Bad files are all named in one refusal."""
    if not folder.expanduser().is_dir():
        raise UqreconError(f"{folder}: no such folder")
    paths = find_files([folder], SCAN_SUFFIXES + IMAGE_SUFFIXES, recursive=True)
    parts = {
        path: next(iter(path.absolute().relative_to(folder.expanduser().absolute()).parent.parts), "") for path in paths
    }
    has_images = any(path.name.lower().endswith(IMAGE_SUFFIXES) for path in paths)
    arrays = tuple(path for path in paths if has_images and parts[path] == COILS_FOLDER)
    paths = [path for path in paths if path not in arrays]
    # Beside fastMRI files, pictures are previews and arrays are anything; beside images, arrays are too.
    scans = [path for path in paths if path.suffix.lower() in (HDF5_SUFFIXES if has_images else SCAN_SUFFIXES)]
    scans = [path for path in scans if path.suffix.lower() in HDF5_SUFFIXES] or scans
    paths = [path for path in paths if path.name.lower().endswith(IMAGE_SUFFIXES)]
    sources, faults = [], []
    for path in scans or paths:
        try:
            sources.append(_scan_source(path, acquisitions) if scans else _image_source(path))
        except UqreconError as error:
            faults.append(str(error))
    if len(faults) > 1:
        more = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
        faults = [f"{len(faults)} files cannot be trained on:", *faults[:MOST_NAMED], *more]
    if faults:
        raise UqreconError("\n".join(faults))
    if not any(sources):
        wanted = f" with acquisition {' or '.join(acquisitions)}" if acquisitions else ""
        raise UqreconError(f"{folder}: holds no scan{wanted}")
    return [
        replace(source, part=parts[path], arrays=arrays)
        for source, path in zip(sources, scans or paths, strict=True)
        if source
    ]


def _scan_source(path: Path, acquisitions: Sequence[str] | None) -> Source | None:
    if kind_of(path) == "result":
        return None
    volume = open_volume(path)
    if acquisitions and volume.acquisition not in acquisitions:
        return None
    if volume.sampling is not None:
        raise UqreconError(f"{path}: is already undersampled, and training needs fully sampled scans")
    return Source(volume.path, volume.patient_id, volume.content_id, volume.n_slices, volume)


def _image_source(path: Path) -> Source:
    images = load_anatomy(path.absolute()).images
    return Source(
        path.absolute(), subject_of(path) or UNKNOWN_PATIENT, xxhash.xxh3_64_hexdigest(images.data), len(images)
    )
