"""Each file format, checked images and findings, at a usual size and at ten times that.

python benchmarks/features.py
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy.io import savemat

import napari_uqrecon as uq
from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.export.results import export_result
from workloads import scan, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from raw_files import lines_of, write_cfl, write_ismrmrd, write_twix
from scans import header

N_SLICES = (8, 80)


def read_all(path: Path, **options: str) -> None:
    volume = uq.open_volume(path, **options)
    for index in range(volume.n_slices):
        volume.read_kspace(index)


def readers(kspace: np.ndarray, folder: Path) -> dict[str, Callable[[], None]]:
    shape, last = kspace.shape[2:], kspace.transpose(2, 3, 1, 0)
    lines = [line for n, one in enumerate(kspace) for line in lines_of(one, position=(0, 0, 5 * n), slice=n)]
    np.save(folder / "a.npy", kspace)
    np.save(folder / "last.npy", np.ascontiguousarray(last))
    savemat(folder / "a.mat", {"kspace": last})
    write_cfl(folder / "a.cfl", last.reshape(*shape, 1, kspace.shape[1], *[1] * 9, -1))
    write_ismrmrd(folder / "a.mrd", lines, header(shape, shape))
    write_twix(folder / "a.dat", lines, shape[0] // 2, (shape[1] // 2, 0))
    named = {"axes": "row,column,coil,slice"}
    options = {"a.npy": {}, "last.npy": named, "a.mat": named, "a.cfl": {}, "a.mrd": {}, "a.dat": {}}
    found = {f"read {name}": partial(read_all, folder / name, **given) for name, given in options.items()}
    return found | {"read last.npy as 3-D": partial(read_all, folder / "last.npy", axes="row,column,coil,readout")}


def jobs(path: Path, folder: Path) -> dict[str, Callable[[], object]]:
    with h5py.File(path) as file:
        found = {"read fastMRI": partial(read_all, path), **readers(file["kspace"][()], folder)}
    model = uq.load_model()
    result = model.predict(path)
    return found | {
        "predict": partial(model.predict, path),
        "predict with an image": partial(model.predict, path, image=3 * result.zero_filled[:, ::-1]),
        "100 findings": lambda: [result.finding(0, 100, column, 6) for column in range(80, 180)],
        "suspect regions": partial(suspect_regions, result, float(np.percentile(result.zero_filled, 99.5))),
        **{
            f"export {kind}": partial(export_result, result, folder / kind, kind) for kind in ("html", "nifti", "dicom")
        },
    }


def main() -> None:
    times = []
    for n_slices in N_SLICES:
        with tempfile.TemporaryDirectory() as folder:
            times.append({name: seconds(job) for name, job in jobs(scan("small", n_slices), Path(folder)).items()})
    print(f"| Seconds | {N_SLICES[0]} slices | {N_SLICES[1]} slices |")
    for name in times[0]:
        print(f"| {name} | {times[0][name]:.2f} | {times[1][name]:.2f} |")


if __name__ == "__main__":
    main()
