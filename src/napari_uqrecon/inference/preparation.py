"""One slice of k-space, made ready for a backbone. Training and inference both come through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from napari_uqrecon.inference.threads import single_threaded_blas
from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_data import coil_data, compressed_by_row
from napari_uqrecon.mri.zero_filled import ZeroFilled, zero_fill
from napari_uqrecon.networks.architectures import AdaptiveCsArchitecture, Architecture, VarnetArchitecture
from napari_uqrecon.networks.inputs import Inputs, Normalisation, coil_inputs, image_inputs, kspace_inputs

# Gives the (coil, row, column) k-space of the slice that lies this many slices away.
KspaceAt = Callable[[int], Complexes]


@dataclass(frozen=True)
class PreparedSlice:
    zero_filled: ZeroFilled
    units: Normalisation
    inputs: Inputs


def around(read: Callable[[int], Complexes], index: int, n_slices: int) -> KspaceAt:
    """The end slices are their own outer neighbours."""
    read = cache(read)
    return lambda step: read(min(max(index + step, 0), n_slices - 1))


def prepare(
    backbone: Architecture, kspace_at: KspaceAt, sampling: Sampling, image_shape: tuple[int, int]
) -> PreparedSlice:
    zero_filled = zero_fill(kspace_at(0), sampling, image_shape)
    units = Normalisation.of(zero_filled.image)
    inputs = image_inputs(zero_filled, units)
    if isinstance(backbone, AdaptiveCsArchitecture):
        steps = range(-(backbone.slices // 2), backbone.slices // 2 + 1)
        settings = (sampling, image_shape[0], backbone.coils, units.divisor, zero_filled.noise_level)
        with single_threaded_blas:
            stack = [coil_data(kspace_at(step), *settings) for step in steps]
            if backbone.row_coils and not sampling.is_2d:
                stack = [compressed_by_row(data, backbone.row_coils) for data in stack]
        inputs = replace(inputs, raw=coil_inputs(stack, zero_filled, units))
    elif isinstance(backbone, VarnetArchitecture):
        inputs = replace(inputs, raw=kspace_inputs(kspace_at(0), sampling, units))
    return PreparedSlice(zero_filled, units, inputs)
