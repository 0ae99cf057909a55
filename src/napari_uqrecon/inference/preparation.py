"""One slice of k-space, made ready for a backbone. Training and inference both come through here."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.zero_filled import ZeroFilled, zero_fill
from napari_uqrecon.networks.architectures import Architecture
from napari_uqrecon.networks.inputs import Inputs, Normalisation, image_inputs

# Gives the (coil, row, column) k-space of the slice that lies this many slices away.
KspaceAt = Callable[[int], Complexes]


@dataclass(frozen=True)
class PreparedSlice:
    zero_filled: ZeroFilled
    units: Normalisation
    inputs: Inputs


def prepare(
    backbone: Architecture, kspace_at: KspaceAt, sampling: Sampling, image_shape: tuple[int, int]
) -> PreparedSlice:
    zero_filled = zero_fill(kspace_at(0), sampling, image_shape)
    units = Normalisation.of(zero_filled.image)
    return PreparedSlice(zero_filled, units, image_inputs(zero_filled, units))
