"""How true the maps of other reconstructors' images are, and whether a painted or erased spot is found.

python benchmarks/images.py FILE... [--sources unet bart zero-filled better] [--spots 4]
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

import napari_uqrecon as uq
from baselines import best_bart_images
from napari_uqrecon.analysis.regions import interior_of, suspect_regions
from napari_uqrecon.analysis.scoring import Scorer, Truth
from napari_uqrecon.io.arrays import bright_level
from napari_uqrecon.io.contrast import LESION_CONTRAST, LESION_DIAMETER
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.planting import Planter, disc
from napari_uqrecon.trust.tissue import Tissue

MASK, SCALE = "equispaced_fraction", 37.0
COLUMNS = ("psnr", "map_nmse", "tissue_blurred_pearson", "tissue_error_ratio", "tissue_coverage")


def image_by(source: str, volume: uq.Volume, acceleration: float, model: uq.Model) -> np.ndarray:
    """`better` is a third of the way from ours to the reference: it knows what our model does not."""
    if source == "bart":
        return best_bart_images(volume, sampling_for(volume, acceleration, MASK))
    result = (uq.load_model("unet") if source == "unet" else model).predict(volume, None, acceleration, MASK)
    if source == "better":
        return (2 * result.reconstruction + uq.read_reference(volume)) / 3
    return result.zero_filled if source == "zero-filled" else result.reconstruction


def is_found(model: uq.Model, volume: uq.Volume, image: np.ndarray, is_erased: bool, rng: np.random.Generator) -> bool:
    """A spot is painted into the image, or added to the scan alone. Is it among the first three regions?"""
    index, bright = rng.integers(len(image)), bright_level(image)
    tissue = interior_of(image[index], Tissue.of(image, bright=bright)) & (image[index] > 0.25 * bright)
    row, column = rng.choice(np.argwhere(tissue))
    shape = disc(np.arange(image.shape[1])[:, None] - row, np.arange(image.shape[2]) - column, LESION_DIAMETER)
    spot, image = LESION_CONTRAST * bright * shape, image.copy()
    if is_erased:
        kspace = np.stack([volume.read_kspace(number) for number in range(volume.n_slices)])
        kspace[index] = (
            Planter(kspace[index], sampling_for(volume, 4, MASK), volume.acquired).plant(spot)[0] * volume.acquired
        )
        volume = uq.from_array(kspace, name=volume.name)
    else:
        image[index] += spot
    result = model.predict(volume, None, 4, MASK, image=SCALE * image[:, ::-1])
    first = suspect_regions(result, bright)[:3]
    return any(one.index == index and np.hypot(one.row - row, one.column - column) <= LESION_DIAMETER for one in first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--sources", nargs="+", default=["unet", "bart", "zero-filled", "better"])
    parser.add_argument("--spots", type=int, default=4, help="for each scan and source")
    options = parser.parse_args()
    model, rng = uq.load_model(options.model), np.random.default_rng(0)
    volumes = [volume for volume in map(uq.open_volume, options.files) if volume.sampling is None]
    rows, found = defaultdict(list), defaultdict(list)
    for source, volume, acceleration in product(options.sources, volumes, (4, 8)):
        image = image_by(source, volume, acceleration, model)
        result = model.predict(volume, None, acceleration, MASK, image=SCALE * image[:, ::-1])
        scorer = Scorer(Truth(uq.read_reference(volume), volume.n_coils), with_contrasts=False)
        for index in range(volume.n_slices):
            scorer.record(index, result.at(index))
        rows[source].append([scorer.metrics()[name] for name in COLUMNS])
        print(source, volume.name, acceleration, np.round(rows[source][-1], 2), result.provenance.notes[-1], flush=True)
        for turn in range(options.spots if acceleration == 4 else 0):
            found[source].append(is_found(model, volume, image, turn % 2 == 1, rng))
    print("\n| Image | PSNR | Map NMSE | Correlation | Ratio | Coverage | Least coverage | Spots found |")
    for source, values in rows.items():
        figures = " | ".join(f"{value:.2f}" for value in (*np.mean(values, axis=0), np.min(values, axis=0)[-1]))
        print(f"| {source} | {figures} | {sum(found[source])} of {len(found[source])} |")


if __name__ == "__main__":
    main()
