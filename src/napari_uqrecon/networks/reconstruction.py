"""What every backbone gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from napari_uqrecon.mri.batched import Batched, combined
from napari_uqrecon.mri.measurement import Measurement


@dataclass(frozen=True, eq=False)
class Reconstruction(Batched):
    """Each tensor is (item, channel, row, column), in its measurement's normalised units."""

    image: Tensor
    log_variance: Tensor | None = None  # from a second head
    complex_image: Tensor | None = None  # of the virtual, perhaps whitened coils, with its mean and without their phase
    # Clues to the error, in the order that error networks take them.
    evidence: dict[str, Tensor] = field(default_factory=dict)  # physical, and so alike for every network
    features: dict[str, Tensor] = field(default_factory=dict)  # learned

    @property
    def heads(self) -> tuple[Tensor, ...]:
        """The plain outputs, for a backbone's architecture that is used to predict errors."""
        return (self.image,) if self.log_variance is None else (self.image, self.log_variance)

    @classmethod
    def mean(cls, members: Sequence[Self]) -> Self:
        return combined(lambda *parts: torch.stack(parts).mean(dim=0), *members)


class PhysicsNetwork(nn.Module):
    """Takes a `Measurement` and gives a `Reconstruction`. Any other network maps an image to its heads."""


def reconstruct(network: Callable[..., Any], measurement: Measurement) -> Reconstruction:
    if isinstance(network, PhysicsNetwork):
        return network(measurement)
    return Reconstruction(*network(measurement.image).split(1, dim=1))
