"""How true the answers that need no reference are.

python benchmarks/answers.py scans FILE... [--slices 2] [--probes 12]     against references and single probes
python benchmarks/answers.py noise IMAGE... [--slices 2]                  against repeated simulated scans
python benchmarks/answers.py lesions FOLDER                               on real lesions, with simulated coils
python benchmarks/answers.py time                                         what they add to a prediction
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

import napari_uqrecon as uq
from napari_uqrecon.analysis.lesions import Lesion, SliceProbe
from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.analysis.scoring import Scorer, Truth
from napari_uqrecon.io.arrays import bright_level
from napari_uqrecon.io.contrast import DIAMETERS, LESION_CONTRAST, LESION_DIAMETER, contrast_map
from napari_uqrecon.io.volume_writer import write_volume
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.fourier import to_kspace
from napari_uqrecon.mri.zero_filled import fully_sampled_image
from napari_uqrecon.trust.tissue import Tissue, spread
from uqrecon_training.recipe import load_recipe
from uqrecon_training.simulation.images import load_anatomy
from uqrecon_training.simulation.scanner import SimulatedScan
from workloads import scan, seconds

ACCELERATIONS = (4, 8)
N_REPEATS = 4
# Small white-matter lesions in two FLAIR volumes of Lesjak et al. 2016, as the slice, the two other axes and the
# diameter in pixels. They are model-labelled.
LESIONS = {
    "ljubljana03_FLAIR": ((8, 132, 172, 6), (9, 132, 172, 6), (9, 130, 229, 8), (11, 191, 222, 5)),
    "ljubljana09_FLAIR": ((7, 198, 141, 8), (7, 237, 201, 10), (7, 116, 218, 6), (8, 175, 192, 7), (8, 180, 267, 5)),
}


def written(folder: str, name: str, kspaces: list[np.ndarray], image_shape: tuple[int, int]) -> uq.Volume:
    path = Path(folder) / f"{name}.h5"
    write_volume(path, kspaces, (len(kspaces), *kspaces[0].shape), image_shape)
    return uq.open_volume(path)


def show(rows: list[dict[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    print(pd.concat([table, table.mean(numeric_only=True).to_frame("mean").T]).round(3).to_string(na_rep=""))
    return table


def scans(model: uq.Model, options: argparse.Namespace) -> None:
    rng, rows, probed = np.random.default_rng(0), [], []
    volumes = [volume for volume in map(uq.open_volume, options.files) if volume.sampling is None]
    for volume, acceleration in product(volumes, ACCELERATIONS):
        predictor, truth = (
            model.start(volume, None, acceleration, options.mask),
            Truth(uq.read_reference(volume), volume.n_coils),
        )
        result, scorer, slices = predictor.collect(), Scorer(truth), []
        for index in range(volume.n_slices):
            scorer.record(index, result.at(index))
        for index in spread(range(volume.n_slices), options.slices):
            probe, places = SliceProbe(predictor, index, predictor.bright()), np.argwhere(truth.tissue[index])
            lesions = [
                Lesion(index, *at, LESION_DIAMETER, LESION_CONTRAST) for at in rng.permutation(places)[: options.probes]
            ]
            slices.append(
                np.array([(result.survival[index, one.row, one.column], probe(one).survival) for one in lesions])
            )
        probed += slices
        found, pairs = scorer.metrics(), np.concatenate(slices)
        rows.append(
            {"scan": f"{volume.path.stem} {acceleration}x{' (flagged)' * bool(result.warnings)}"}
            | {"survival": pairs[:, 0].mean(), "probed": pairs[:, 1].mean(), "miss": np.abs(np.diff(pairs)).mean()}
            | {"worst slice": max(abs(np.diff(one).mean()) for one in slices)}
            | {f"cover {d}": found[f"contrast_coverage_{d}"] for d in DIAMETERS}
            | {f"bold {d}": found[f"bold_contrast_coverage_{d}"] for d in DIAMETERS}
            | {
                "PSNR": found["psnr"],
                "predicted": result.quality.psnr,
                "its miss": abs(result.quality.psnr - found["psnr"]),
            }
            | {"bound holds": float(found["psnr"] >= result.quality.psnr_lower)}
            | {"SSIM miss": abs(result.quality.ssim - found["ssim"])}
            | {"regions": len(suspect_regions(result, predictor.bright()))}
        )
    show(rows)
    print(f"Survival against {sum(map(len, probed))} probes: r = {np.corrcoef(np.concatenate(probed).T)[0, 1]:.3f}")


def noise(model: uq.Model, options: argparse.Namespace) -> None:
    """Each slice has a scanner of its own, from the default recipe's ranges."""
    ranges, rng, rows = load_recipe("adaptive-cs").data.simulation, np.random.default_rng(0), []
    for path in options.files:
        anatomy = load_anatomy(path)
        for index, acceleration in product(spread(range(len(anatomy.images)), options.slices), ACCELERATIONS):
            scanner = SimulatedScan(anatomy, ranges, rng)
            first = scanner.read_kspace(index)
            repeats = [first, *(scanner.repeated(index, first) for _ in range(N_REPEATS - 1))]
            with tempfile.TemporaryDirectory() as folder:  # as the slices of one file, so that they share a mask
                result = model.predict(
                    written(folder, "a", repeats, scanner.image_shape), None, acceleration, options.mask
                )
            reference = np.stack([fully_sampled_image(kspace, scanner.image_shape) for kspace in repeats])
            tissue = Tissue.of(reference, scanner.n_coils).in_slice(reference[0])
            true = (result.reconstruction - reference).var(axis=0, ddof=1)[tissue].mean()
            ratio, share = (
                result.noise_variance[0][tissue].mean() / of for of in (true, result.total_variance[0][tissue].mean())
            )
            rows.append({"scan": f"{path.name} {index} {acceleration}x", "coils": scanner.n_coils, "share": share})
            rows[-1] |= {"ratio": ratio, "miss": abs(ratio - 1), "within 15 %": float(abs(ratio - 1) <= 0.15)}
    print(f"Median ratio {show(rows)['ratio'].median():.3f}")


def lesions(model: uq.Model, options: argparse.Namespace) -> None:
    """Eight simulated coils and 1.5 % noise on the images as they are, with phase encoding from ear to ear."""
    rows = []
    for name, found in LESIONS.items():
        images, rng = (
            nibabel.load(options.files[0] / f"{name}.nii.gz").get_fdata(dtype=np.float32).T,
            np.random.default_rng(0),
        )
        indices, shape = sorted({index for index, *_ in found}), images.shape[1:]
        coils, bright = draw_coil_array(rng, 8, shape, reach=0.6, shading=0.2), bright_level(images)
        kspaces = [
            to_kspace(coils.sensitivities * images[index] / bright) + 0.015 * coils.noise(rng, shape)
            for index in indices
        ]
        with tempfile.TemporaryDirectory() as folder:
            volume = written(folder, name, kspaces, shape)
            reference = uq.read_reference(volume)
            results = {r: model.predict(volume, None, r, options.mask) for r in ACCELERATIONS}
        for index, column, row, diameter in found:
            true = contrast_map(reference[place := indices.index(index)], diameter)[row, column]
            rows.append({"lesion": f"{name} {index}", "diameter": diameter, "contrast": true})
            for r, result in results.items():
                spot = result.finding(place, row, column, diameter)
                rows[-1] |= {f"predicted {r}x": result.survival[place, row, column], f"kept {r}x": spot.contrast / true}
                rows[-1] |= {f"inside {r}x": float(spot.lower <= true <= spot.upper)}
    show(rows)


def time(model: uq.Model, options: argparse.Namespace) -> None:
    plain = uq.load_model(model.folder)
    entry = plain.card.methods["distilled"]
    networks = tuple(name for name in entry.networks if name != "answers")
    plain.card.methods["distilled"] = entry.model_copy(update={"networks": networks, "answers": None})
    for size in ("small", "knee"):
        path = scan(size, 12)
        rounds = [[seconds(lambda one=one, path=path: one.predict(path)) for one in (model, plain)] for _ in range(5)]
        with_answers, without = np.min(rounds, axis=0)
        print(f"{size}: {with_answers:.2f} s against {without:.2f} s, {with_answers / without - 1:+.0%}")


def main() -> None:
    measures = {"scans": scans, "noise": noise, "lesions": lesions, "time": time}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--mask", default="equispaced_fraction")
    parser.add_argument("--slices", type=int, default=2)
    parser.add_argument("--probes", type=int, default=12)
    options = parser.parse_args()
    measures[options.measure](uq.load_model(options.model), options)


if __name__ == "__main__":
    main()
