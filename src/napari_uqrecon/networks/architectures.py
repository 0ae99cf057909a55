"""Descriptions of networks, as recipes and model folders store them. torch is imported only to build one."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from napari_uqrecon.io.schema import Schema

if TYPE_CHECKING:
    from torch import nn

Channels = Annotated[int, Field(ge=1, le=512)]
Pools = Annotated[int, Field(ge=1, le=6)]


class Architecture(Schema):
    # Maps that a reconstructor appends to its outputs, as clues for the error network.
    n_evidence: ClassVar[int] = 0
    needs_kspace: ClassVar[bool] = False

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        raise NotImplementedError

    @property
    def least_side(self) -> int:
        """In pixels."""
        return 1


class UnetArchitecture(Architecture):
    name: Literal["unet"] = "unet"
    channels: Channels
    pools: Pools
    residual: bool = False

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.unet import FastUnet

        residual = self.residual and spec.reconstructs
        return FastUnet(1, spec.outputs, self.channels, self.pools, spec.dropout, residual)

    def for_variance(self) -> "UnetArchitecture":
        """The architecture of a variance network that works beside this backbone."""
        return self

    @property
    def least_side(self) -> int:
        return 2 ** (self.pools + 1)


class ContextArchitecture(Architecture):
    """An error network that also sees the reconstruction, the spread and the facts of the scan."""

    name: Literal["context"] = "context"
    channels: Channels
    pools: Pools

    def build(self, spec: "NetworkSpec") -> "nn.Module":
        from napari_uqrecon.networks.error_network import ErrorNetwork

        return ErrorNetwork(spec.evidence, spec.outputs, self.channels, self.pools)


Backbone = UnetArchitecture
AnyArchitecture = Annotated[UnetArchitecture | ContextArchitecture, Field(discriminator="name")]


class NetworkSpec(Schema):
    architecture: AnyArchitecture
    reconstructs: bool = True  # false for a network that predicts only errors
    outputs: Annotated[int, Field(ge=1, le=2)] = 1
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    evidence: Annotated[int, Field(ge=0, le=64)] = 0  # maps from the backbone, for a context network

    def build(self) -> "nn.Module":
        return self.architecture.build(self)
