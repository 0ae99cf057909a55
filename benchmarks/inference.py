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
from baselines import PlainLoop, bart_with_our_savings, published_varnet
from napari_uqrecon.inference.devices import choose_device, fast_dtype
from napari_uqrecon.inference.predictor import fill
from networks import hardware, model_folder
from workloads import SIZES, scan, seconds


def matrix_rate(device: torch.device) -> float:
    """Operations a second in a large matrix product, in the device's fast type."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device).to(fast_dtype(device) or torch.float32)
    return 2 * side**3 / seconds(lambda: (matrix @ matrix)[0, 0].item(), repeats=6)


def against_peers(model: uq.Model, volume: uq.Volume, ours: float, n_maps: int) -> list[str]:
    """They are timed on one slice, which takes us `ours`."""
    repeats = 1 if model.device.type == "cpu" else 3
    times = {"E2E-VarNet": seconds(published_varnet(volume, model.device), repeats)}
    if shutil.which("bart"):
        times["BART"] = seconds(partial(bart_with_our_savings, volume, model, n_maps), repeats=2)
    return [f"{theirs / ours:.1f}x {name}" for name, theirs in times.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--models", nargs="+", default=["unet", "adaptive-cs", "paper-unet", "paper-adaptive-cs"])
    parser.add_argument("--methods", nargs="+", help="default: all of each model's")
    parser.add_argument("--slices", type=int, help="shorten the scans, for a quick run")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()

    print(hardware(choose_device(options.device)))
    print("| Model and method | Size | Seconds a slice | Times the plain loop | |\n|---|---|---|---|---|")
    for name, size in product(options.models, options.sizes):
        model, path = uq.load_model(model_folder(name), options.device, options.precision), scan(size, options.slices)
        volume, plain_times = uq.open_volume(path), {}
        for method in sorted(model.methods, key=lambda method: method != "two-stage"):
            if options.methods and method not in options.methods:
                continue
            plain, predictor = PlainLoop(model, method), model.start(volume, method)
            plain(path, n_slices=1)
            fill({predictor: predictor.blank()}, range(min(predictor.engine.batch_size, volume.n_slices)))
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
            if (name, method) == ("adaptive-cs", "distilled"):
                notes += against_peers(model, volume, ours / volume.n_slices, predictor.measure([0]).maps.shape[2])
            figures = f"{ours / volume.n_slices:.3f} | {theirs / ours:.1f} | {'; '.join(notes)}"
            print(f"| `{name}`, `{method}` | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
