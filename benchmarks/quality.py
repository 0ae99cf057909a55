"""Accuracy on each fully sampled scan beside BART, and how often the fit check fires.

python benchmarks/quality.py scans FILE... [--model adaptive-cs] [--methods distilled] [--no-bart]
python benchmarks/quality.py fit-check FILE... [--slices 3] [--repeats 1]
python benchmarks/quality.py lost-signal FILE... [--slices 3]
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_uqrecon as uq
from baselines import best_bart_images
from napari_uqrecon.analysis.scoring import Scorer, Truth
from napari_uqrecon.inference.predictor import fill
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.image_metrics import image_metrics
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.trust.tissue import Tissue
from uqrecon_training.simulation.motion import MOTIONS, with_motion

ACCELERATIONS = (4, 8)
MASKS = ("random", "equispaced_fraction")
COLUMNS = {
    "zero_filled_psnr": "zero-filled",
    "psnr": "PSNR",
    "map_nmse": "map NMSE",
    "constant_nmse": "constant map",
    "tissue_blurred_pearson": "blurred r in tissue",
    "tissue_error_ratio": "predicted / true",
    "tissue_coverage": "coverage",
}
SPIKE_SHARES = (0.05, 0.5)  # of the peak of k-space


def bart_psnr(volume: uq.Volume, sampling: Sampling) -> float:
    return image_metrics(uq.read_reference(volume), best_bart_images(volume, sampling))["psnr"]


def scans(model: uq.Model, volumes: list[uq.Volume], options: argparse.Namespace) -> None:
    cases = list(product(volumes, ACCELERATIONS))
    bart = [np.nan if options.no_bart else bart_psnr(v, sampling_for(v, r, options.mask)) for v, r in cases]
    for method in options.methods:
        print(f"\n| {method} on {model.name}, {options.mask} | BART | {' | '.join(COLUMNS.values())} |")
        rows = {}
        for (volume, acceleration), peer in zip(cases, bart, strict=True):
            predictor = model.start(volume, method, acceleration, options.mask)
            fill(
                {predictor: (scorer := Scorer(Truth(uq.read_reference(volume), volume.n_coils)))},
                range(volume.n_slices),
            )
            name = f"{volume.path.stem}, {acceleration}x{' (flagged)' * bool(predictor.provenance().warnings)}"
            rows[name] = [peer, *(scorer.metrics()[column] for column in COLUMNS)]
        for name, row in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
            print(f"| {name} | {' | '.join(f'{value:.2f}' if value > 5 else f'{value:.3f}' for value in row)} |")


def fit_check(model: uq.Model, volumes: list[uq.Volume], options: argparse.Namespace) -> None:
    """Each slice is judged alone, as a one-slice scan would be."""
    rng, cases = np.random.default_rng(0), defaultdict(list)
    for volume, acceleration, mask in product(volumes, ACCELERATIONS, MASKS):
        predictor, reference = model.start(volume, options.methods[0], acceleration, mask), uq.read_reference(volume)
        rule, backbone = Tissue.of(reference, volume.n_coils), model.card.backbone
        for index in rng.permutation(volume.n_slices)[: options.slices]:
            clean, tissue = volume.read_kspace(index), rule.in_slice(reference[index])
            for kind in ["clean", *["spike", *rng.permutation(MOTIONS)[:2]] * options.repeats]:
                kspace = with_motion(clean, kind, rng) if kind in MOTIONS else clean.copy()
                if kind == "spike":
                    place = rng.integers(kspace.shape[1]), rng.choice(predictor.sampling.measured_columns)
                    kspace[:, *place] += np.abs(clean).max() * rng.uniform(*SPIKE_SHARES) / volume.n_coils**0.5
                kspaces = [kspace] * (2 * backbone.reach + 1)
                measurement = backbone.measure([kspaces], predictor.sampling, volume.image_shape)
                ((maps, notes),) = predictor.calibrated.slices(measurement, predictor.estimate(measurement))
                inside = (maps["lower"] <= reference[index]) & (reference[index] <= maps["upper"])
                error, ranges = np.abs(maps["reconstruction"] - reference[index]), predictor.calibrated.ranges
                found = [bool(ranges.warnings([notes.readings])), ranges.has_moved([notes.readings]), np.nan, np.nan]
                if tissue.any():
                    found[2:] = inside[tissue].mean(), maps["expected_error"][tissue].mean() / error[tissue].mean()
                for key in {kind, "any motion" if kind in MOTIONS else kind}:
                    cases[key].append(found)
    print("| | Cases | Any warning | Taken for moved | Coverage | Predicted / true error: least, median, most |")
    for kind, found in sorted(cases.items()):
        warned, moved, coverage, ratio = np.array(found).T
        ratios = ", ".join(f"{value:.2f}" for value in np.nanquantile(ratio, [0, 0.5, 1]))
        counts = f"{len(found)} | {warned.sum():.0f} | {moved.sum():.0f}"
        print(f"| {kind} | {counts} | {np.nanmean(coverage):.2f} | {ratios} |")


def lost_signal(model: uq.Model, volumes: list[uq.Volume], options: argparse.Namespace) -> None:
    """At 8x, where the centre is narrowest. A loss is counted in the blurred image, in shares of bright tissue."""
    rng, cases = np.random.default_rng(0), []
    for volume, mask in product(volumes, MASKS):
        predictor, reference = model.start(volume, options.methods[0], 8, mask), uq.read_reference(volume)
        for index in rng.permutation(volume.n_slices)[: options.slices]:
            measurement = predictor.measure([index])
            ((maps, notes),) = predictor.calibrated.slices(measurement, predictor.estimate(measurement))
            pair = np.stack([maps["reconstruction"], reference[index] - maps["reconstruction"]])
            shown, lost = ndimage.gaussian_filter(pair, 0.02 * pair.shape[2], axes=(1, 2))
            bright = np.quantile(shown, 0.97)
            is_warned = any("lost signal" in one for one in predictor.calibrated.ranges.warnings([notes.readings]))
            has_hole, has_loss = (
                (lost > np.maximum(0.3 * bright, shown)).mean() > 0.02,
                (lost > 0.2 * bright).mean() > 0.003,
            )
            cases.append(("a large hole" if has_hole else "a smaller loss" if has_loss else "no loss", is_warned))
    for kind in sorted({kind for kind, _ in cases}):
        warned = [is_warned for one, is_warned in cases if one == kind]
        print(f"| {kind} | {sum(warned)} of {len(warned)} warned |")


MEASURES = {"scans": scans, "fit-check": fit_check, "lost-signal": lost_signal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--methods", nargs="+", default=["distilled"])
    parser.add_argument("--mask", default="equispaced_fraction")
    parser.add_argument("--no-bart", action="store_true")
    parser.add_argument("--slices", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    volumes = [volume for volume in map(uq.open_volume, options.files) if volume.sampling is None]
    MEASURES[options.measure](uq.load_model(options.model), volumes, options)


if __name__ == "__main__":
    main()
