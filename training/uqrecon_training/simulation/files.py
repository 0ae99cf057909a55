"""Write simulated scans in fastMRI's layout."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from napari_uqrecon.io.identity import UNKNOWN_PATIENT
from napari_uqrecon.io.volume_writer import write_volume
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from uqrecon_training.seeds import seeded
from uqrecon_training.simulation.images import load_anatomy, stem_of, subject_of
from uqrecon_training.simulation.scanner import SimulatedScan, SimulationRanges

ACQUISITION = "SIMULATED"


def output_stems(images: Sequence[Path]) -> dict[Path, str]:
    """Each image's name, with its folder's and then a number where two would be the same."""
    counts = Counter(stem_of(image).casefold() for image in images)
    stems: dict[Path, str] = {}
    taken = set()
    for image in images:
        stem = stem_of(image) if counts[stem_of(image).casefold()] == 1 else f"{stem_of(image)}_{image.parent.name}"
        stems[image] = f"{stem}_{len(stems)}" if stem.casefold() in taken else stem
        taken.add(stems[image].casefold())
    return stems


def simulate_file(image: Path, output: Path, ranges: SimulationRanges, seed: int) -> None:
    """The scanner is drawn from the seed and the output's name."""
    anatomy = load_anatomy(image)
    scan, n_slices = SimulatedScan(anatomy, ranges, seeded(seed, output.name)), len(anatomy.images)
    write_volume(
        output,
        map(scan.read_kspace, range(n_slices)),
        (n_slices, scan.n_coils, *scan.grid_shape),
        scan.image_shape,
        target_of=fully_sampled_image,
        spacing_mm=scan.spacing_mm,
        attributes={
            "acquisition": ACQUISITION,
            "patient_id": subject_of(image) or UNKNOWN_PATIENT,
            "simulated": "pose, contrast, lesions, phase, coils and noise",
        },
    )
