"""What a user would write: fastmri's transform and eager float32 networks, slice by slice. And BART and VarNet."""

import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import torch
import xxhash
from fastmri.data.subsample import RandomMaskFunc
from fastmri.data.transforms import UnetDataTransform
from fastmri.models import Unet, VarNet

from napari_uqrecon.inference.card import weights_path
from napari_uqrecon.inference.model import Model
from napari_uqrecon.inference.weights import load_network
from napari_uqrecon.io.arrays import centre_crop
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.volume import Volume, open_volume
from napari_uqrecon.methods import all_methods
from napari_uqrecon.methods.base import Networks
from napari_uqrecon.mri.fourier import to_image, to_kspace
from napari_uqrecon.mri.image_metrics import image_metrics
from napari_uqrecon.mri.masks import sampling_for
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.reference import read_reference
from napari_uqrecon.networks.error_network import N_FACTS
from workloads import FOLDER

BART_WEIGHTS = (0.001, 0.003, 0.01, 0.03)
BART_KERNELS = (6, 3, 2)  # its default of 6 fails on the narrow centre of an 8x mask


class PlainLoop:
    """The same weights. An unrolled backbone has no fastmri counterpart, so it is our network run plainly."""

    def __init__(self, model: Model, method: str) -> None:
        self._model, self._estimate = model, all_methods()[method].estimate
        names = model.card.methods[method].networks
        self._networks = Networks({name: self._plain(name) for name in names}, model.card.dropout_samples)

    @torch.no_grad()
    def __call__(self, path: Path, n_slices: int | None = None) -> list[np.ndarray]:
        transform, maps = UnetDataTransform("multicoil", RandomMaskFunc([0.08], [4])), []
        volume, backbone = open_volume(path), self._model.card.backbone
        sampling = sampling_for(volume)
        with h5py.File(path) as file:
            for index in range(n_slices or volume.n_slices):
                kspaces = backbone.read_around(file["kspace"].__getitem__, index, volume.n_slices)
                if backbone.name == "unet":
                    target = file["reconstruction_rss"][index]
                    sample = transform(kspaces[0], None, target, {}, path.name, index)
                    # The facts of the scan cost the baseline nothing.
                    facts = torch.zeros(1, N_FACTS, len(sample.image), 1)
                    inputs = Measurement(sample.image[None, None], facts, mean=sample.mean, deviation=sample.std)
                else:
                    inputs = backbone.measure([kspaces], sampling, volume.image_shape)
                estimate = self._estimate(self._networks, inputs.map(lambda tensor: tensor.to(self._model.device)))
                maps += [
                    inputs.in_file_units(estimate.mean.cpu()).numpy(),
                    (estimate.variance.cpu() * inputs.deviation**2).numpy(),
                ]
        return maps

    def _plain(self, name: str) -> torch.nn.Module:
        spec = self._model.card.networks[name].spec
        ours = load_network(spec, weights_path(self._model.folder, name))
        if spec.architecture.name != "unet":
            return ours.to(self._model.device, memory_format=torch.contiguous_format)
        theirs = Unet(1, spec.outputs, spec.architecture.channels, spec.architecture.pools, spec.dropout)
        theirs.load_state_dict(ours.state_dict())
        if ours.residual:
            theirs.register_forward_hook(
                lambda _, given, output: torch.cat([output[:, :1] + given[0], output[:, 1:]], 1)
            )
        return theirs.to(self._model.device).train(spec.dropout > 0)


def bart_images(
    kspace: np.ndarray, weights: tuple[float, ...], kernel: int = 6, n_maps: int = 2, n_row_coils: int = 0
) -> list[np.ndarray]:
    """`ecalib` and `pics` at each weight, on masked (coil, row, column) k-space, perhaps compressed row by row."""
    n_coils, n_rows, n_columns = kspace.shape
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def bart(command: str) -> None:
            subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True)

        (folder / "k.hdr").write_text(f"# Dimensions\n{n_rows} {n_columns} 1 {n_coils}\n")
        kspace.astype(np.complex64).transpose(0, 2, 1).tofile(folder / "k.cfl")
        if 0 < n_row_coils < n_coils:
            bart(f"cc -G -p{n_row_coils} k fewer")
            bart("copy fewer k")
        bart(f"ecalib -m{min(n_coils, n_maps)} -k{kernel} k maps")
        images = []
        for weight in weights:
            bart(f"pics -S -l1 -r {weight} -i 100 k maps image")
            sets = np.fromfile(folder / "image.cfl", np.complex64).reshape(-1, n_columns, n_rows)
            images.append(np.linalg.norm(sets, axis=0).T)
    return images


def bart_with_our_savings(volume: Volume, model: Model, n_maps: int) -> None:
    """One slice, with the readout cropped and the coils compressed as ours are."""
    masked = volume.read_kspace(volume.n_slices // 2) * sampling_for(volume).mask
    cropped = to_kspace(centre_crop(to_image(masked), (volume.image_shape[0], masked.shape[2])))
    bart_images(cropped * masked.any(axis=(0, 1)), (0.003,), n_maps=n_maps, n_row_coils=model.card.backbone.row_coils)


def published_varnet(volume: Volume, device: torch.device) -> Callable[[], object]:
    """One slice through fastMRI's E2E-VarNet of 30 M parameters, untrained."""
    network, mask = VarNet(num_cascades=12, chans=18, sens_chans=8).to(device).eval(), sampling_for(volume).mask

    @torch.no_grad()
    def run() -> object:
        kspace = torch.view_as_real(torch.from_numpy(volume.read_kspace(0) * mask))[None]
        return network(kspace.to(device), torch.from_numpy(mask).view(1, 1, 1, -1, 1).to(device)).cpu()

    return run


def best_bart_images(volume: Volume, sampling: Sampling) -> np.ndarray:
    """At the weight and kernel that suit this scan best, which flatters BART. They are kept for the next run."""
    path = FOLDER / f"bart-{volume.content_id}-{xxhash.xxh3_64_hexdigest(sampling.mask.tobytes())}.npy"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path, _best_bart_images(volume, sampling))
    return np.load(path)


def _best_bart_images(volume: Volume, sampling: Sampling) -> np.ndarray:
    reference, found = read_reference(volume), []
    for kernel in BART_KERNELS:
        masked = (volume.read_kspace(index) * sampling.mask for index in range(volume.n_slices))
        with suppress(subprocess.CalledProcessError):  # a kernel that is wider than the centre
            found += list(np.stack([bart_images(kspace, BART_WEIGHTS, kernel) for kspace in masked], axis=1))
    return max(centre_crop(np.stack(found), volume.image_shape), key=lambda one: image_metrics(reference, one)["psnr"])
