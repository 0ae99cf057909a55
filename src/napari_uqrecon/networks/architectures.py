"""Descriptions of networks, as recipes and model folders store them. torch is imported only to build one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from napari_uqrecon.io import plugins
from napari_uqrecon.io.arrays import Complexes
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.schema import Schema

if TYPE_CHECKING:
    import torch
    from torch import nn

    from napari_uqrecon.mri.measurement import Measurement

Channels = Annotated[int, Field(ge=1, le=512)]
Pools = Annotated[int, Field(ge=1, le=6)]
Patch = Literal[1, 2]  # the side of the squares of pixels that the convolutions take as one
Activation = Literal["leaky-relu", "hardswish"]


class Architecture(Schema):
    # These count the channels in a reconstruction's `features` and `evidence`.
    n_features: ClassVar[int] = 0

    @property
    def n_evidence(self) -> int:
        return 0

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        raise NotImplementedError

    def reads(self, measurement: "Measurement") -> "Measurement":
        """With what this backbone needs of it."""
        return measurement

    @property
    def reads_kspace(self) -> bool:
        return False

    def sees(self, sampling: Sampling) -> Sampling:
        """One that has not learned to fill in partial Fourier takes the missing side for padding."""
        return sampling.by_columns

    def measure(
        self,
        items: Sequence[Sequence[Complexes]],
        sampling: Sampling,
        image_shape: tuple[int, int],
        keeps_kspace: bool = False,
        device: "torch.device | None" = None,
    ) -> "Measurement":
        """Each item is what `read_around` gives."""
        from napari_uqrecon.mri.measurement import CPU, Measurement

        measurement = self.reads(Measurement.of(items, self.sees(sampling), image_shape, device or CPU))
        return measurement if keeps_kspace or self.reads_kspace else measurement.without_kspace()

    def read_around(self, read: Callable[[int], Complexes], index: int, n_slices: int) -> list[Complexes]:
        """A slice's k-space amid the neighbours that are reconstructed with it. End slices repeat."""
        places = [min(max(index + step, 0), n_slices - 1) for step in range(-self.reach, self.reach + 1)]
        kspaces = {place: read(place) for place in sorted(set(places))}
        return [kspaces[place] for place in places]

    @property
    def reach(self) -> int:
        """Neighbouring slices on each side."""
        return 0

    @property
    def least_side(self) -> int:
        """In pixels."""
        return 1

    @property
    def least_parameters(self) -> int:
        """A lower bound from the widest kernels, known without building anything."""
        return 0


class UnetArchitecture(Architecture):
    name: Literal["unet"] = "unet"
    channels: Channels
    pools: Pools
    residual: bool = False

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.unet import FastUnet

        residual = self.residual and spec.reconstructs
        return FastUnet(1, spec.outputs, self.channels, self.pools, spec.dropout, residual)

    @property
    def least_side(self) -> int:
        return 2 ** (self.pools + 1)

    @property
    def least_parameters(self) -> int:
        return 9 * (self.channels << self.pools) ** 2


class AdaptiveCsArchitecture(Architecture):
    n_features: ClassVar[int] = 9

    name: Literal["adaptive-cs"] = "adaptive-cs"
    blocks: Annotated[int, Field(ge=1, le=64)]
    channels: Annotated[int, Field(ge=8, le=256)]
    pools: Pools
    slices: Literal[1, 3] = 1  # that are reconstructed together
    solver_steps: Annotated[int, Field(ge=0, le=64)] = 0  # of conjugate gradients, after each block
    weight_sets: Annotated[int, Field(ge=1, le=64)] | None = None  # runs of blocks share one; null is one each
    coils: Annotated[int, Field(ge=1, le=256)] = 8  # more are compressed to this many
    row_coils: Annotated[int, Field(ge=1, le=256)] | None = None  # and then each row to this many
    patch: Patch = 1
    activation: Activation = "leaky-relu"
    whitens: bool = False  # the coils' noise
    least_wrapped: Annotated[float, Field(ge=0, le=1)] = 0.0  # with less of the signal wrapped, one set of maps serves
    follows_phase: bool = False  # trusts real and imaginary parts apart, and so can fill in partial Fourier
    shows_echoes: bool = False  # tells the error networks where steep phase may have cost signal
    most_noise: Annotated[float, Field(gt=0)] | None = None  # in deviations of the image; noisier slices are dimmed

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.adaptive_cs import AdaptiveCsNet, Design
        from napari_uqrecon.networks.layers import activated

        design = Design(*(getattr(self, name) for name in Design._fields))
        return activated(AdaptiveCsNet(design, spec.outputs, spec.dropout, spec.reconstructs), self.activation)

    @property
    def n_evidence(self) -> int:
        return 15 + self.follows_phase + 2 * self.shows_echoes

    def sees(self, sampling: Sampling) -> Sampling:
        return sampling.by_columns.completed if self.follows_phase else sampling.by_columns

    def reads(self, measurement: "Measurement") -> "Measurement":
        from napari_uqrecon.mri.compression import CoilLimits

        limits = CoilLimits(self.coils, self.row_coils, self.least_wrapped)
        return measurement.with_coil_maps(limits, self.whitens)

    @property
    def reach(self) -> int:
        return self.slices // 2

    @property
    def n_weight_sets(self) -> int:
        return min(self.weight_sets or self.blocks, self.blocks)

    @property
    def least_parameters(self) -> int:
        return 9 * (self.channels * (self.pools + 1)) ** 2 * self.n_weight_sets


class VarnetArchitecture(Architecture):
    name: Literal["varnet"] = "varnet"
    cascades: Annotated[int, Field(ge=1, le=64)]
    channels: Channels
    pools: Pools
    sensitivity_channels: Channels
    sensitivity_pools: Pools

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.varnet import NormalisedVarnet

        _require_plain(self.name, spec)
        return NormalisedVarnet(
            self.cascades, self.sensitivity_channels, self.sensitivity_pools, self.channels, self.pools
        )

    def reads(self, measurement: "Measurement") -> "Measurement":
        if measurement.mask.shape[2] > 1:
            raise UqreconError("a VarNet takes column masks only, and this one is 2-D")
        return measurement

    @property
    def reads_kspace(self) -> bool:
        return True

    @property
    def least_parameters(self) -> int:
        return 9 * (
            self.cascades * (self.channels << self.pools) ** 2
            + (self.sensitivity_channels << self.sensitivity_pools) ** 2
        )


CUSTOM_BUILDERS: "dict[str, Callable[[], nn.Module]]" = {}


def register_network(label: str, build: "Callable[[], nn.Module]") -> None:
    """Say how to build an adopted network of your own. Model folders hold weights, and never code."""
    CUSTOM_BUILDERS[label] = build


class CustomArchitecture(Architecture):
    name: Literal["custom"] = "custom"
    label: str
    takes_kspace: bool = False  # it is a PhysicsNetwork

    @property
    def reads_kspace(self) -> bool:
        return self.takes_kspace

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        _require_plain(self.name, spec)
        if self.label in CUSTOM_BUILDERS:
            return CUSTOM_BUILDERS[self.label]()
        if self.label not in plugins.offered(plugins.NETWORKS):
            raise UqreconError(
                f"the network {self.label!r} is a custom one; install its plugin, or call register_network for it first"
            )
        return plugins.load(plugins.NETWORKS, self.label)()


def _require_plain(name: str, spec: "NetworkSpec") -> None:
    if spec.dropout or spec.outputs > 1 or not spec.reconstructs:
        raise UqreconError(f"a {name} network gives one image, with no dropout and no variance head")


class ContextArchitecture(Architecture):
    """An error network that also sees the reconstruction, the spread and the facts of the scan."""

    name: Literal["context"] = "context"
    channels: Channels
    pools: Pools
    patch: Patch = 1
    activation: Activation = "leaky-relu"

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.error_network import ErrorNetwork
        from napari_uqrecon.networks.layers import activated

        network = ErrorNetwork(spec.evidence, spec.outputs, self.channels, self.pools, self.patch)
        return activated(network, self.activation)

    @property
    def least_parameters(self) -> int:
        return 9 * (self.channels * (self.pools + 1)) ** 2


_Reconstructor = UnetArchitecture | AdaptiveCsArchitecture | VarnetArchitecture | CustomArchitecture
Backbone = Annotated[_Reconstructor, Field(discriminator="name")]
AnyArchitecture = Annotated[_Reconstructor | ContextArchitecture, Field(discriminator="name")]


class NetworkSpec(Schema):
    architecture: AnyArchitecture
    reconstructs: bool = True  # false for a network that predicts only errors
    outputs: Annotated[int, Field(ge=1, le=16)] = 1
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    evidence: Annotated[int, Field(ge=0, le=64)] = 0  # channels of clues from the backbone, for a context network

    def build(self) -> "nn.Module":
        return self.architecture.build(self)
