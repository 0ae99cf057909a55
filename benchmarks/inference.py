"""From file to finished maps, against the plain loop on the same weights, in one run.

python benchmarks/inference.py [--sizes knee] [--models unet] [--methods two-stage] [--device cuda]
"""

import argparse
import shutil
from functools import partial
from itertools import product

import torch
from torch.utils.flop_counter import FlopCounterMode

import napari_uqrecon as uq
from baselines import PlainLoop, bart_images
from napari_uqrecon.inference.devices import fast_dtype
from napari_uqrecon.mri.masks import sampling_for
from workloads import SIZES, hardware, model_folder, scan, seconds


def matrix_rate(device: torch.device) -> float:
    """Operations a second in a large matrix product, in the device's fast type."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device).to(fast_dtype(device) or torch.float32)
    return 2 * side**3 / seconds(lambda: (matrix @ matrix)[0, 0].item(), repeats=6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--models", nargs="+", default=["unet", "adaptive-cs", "paper-unet", "paper-adaptive-cs"])
    parser.add_argument("--methods", nargs="+", help="default: all of each model's")
    parser.add_argument("--slices", type=int, help="shorten the scans, for a quick run")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()

    for name, size in product(options.models, options.sizes):
        model, path = uq.load_model(model_folder(name), options.device, options.precision), scan(size, options.slices)
        volume, plain_times = uq.open_volume(path), {}
        print(f"\n{name} on {size} {volume.shape}; {hardware(model.device)}")
        print(f"{'method':<18}{'ours, s':>9}{'plain, s':>10}{'ratio':>7}  notes")
        for method in sorted(model.methods, key=lambda method: method != "two-stage"):
            if options.methods and method not in options.methods:
                continue
            plain, predictor = PlainLoop(model, method), model.start(volume, method)
            plain(path, n_slices=1)
            predictor.estimate([predictor.measure([0])])
            ours, theirs = seconds(partial(model.predict, path, method)), seconds(partial(plain, path))
            plain_times[method] = theirs
            notes = [predictor.provenance().precision]
            if method == "distilled" and "two-stage" in plain_times:
                notes.append(f"{plain_times['two-stage'] / ours:.1f}x the plain two-stage")
            if (name, method) == ("paper-unet", "two-stage"):
                with FlopCounterMode(display=False) as counter:
                    plain(path, n_slices=1)
                least = counter.get_total_flops() * volume.n_slices / matrix_rate(model.device)
                notes.append(f"{ours / least:.2f}x the time of its operations at the matrix-product rate")
            if (name, method) == ("adaptive-cs", "distilled") and shutil.which("bart"):
                masked = volume.read_kspace(volume.n_slices // 2) * sampling_for(volume).mask
                bart = seconds(partial(bart_images, masked, (0.003,))) * volume.n_slices
                notes.append(f"{bart / ours:.0f}x BART, timed on one slice")
            print(f"{method:<18}{ours:>9.2f}{theirs:>10.2f}{theirs / ours:>7.2f}  {'; '.join(notes)}", flush=True)


if __name__ == "__main__":
    main()
