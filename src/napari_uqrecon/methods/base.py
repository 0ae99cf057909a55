"""What every method is given, what it returns, and the formulas that several share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.batched import Batched
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.answers import Answers
from napari_uqrecon.networks.error_network import ErrorNetwork
from napari_uqrecon.networks.layers import sampling_dropout
from napari_uqrecon.networks.reconstruction import Reconstruction, reconstruct

LEAST_LOG_VARIANCE = -14.0  # in normalised units; keeps the likelihood finite where a slice is empty
MOST_LOG_VARIANCE = 8.0


@dataclass(frozen=True, eq=False)
class Estimate(Batched):
    """A reconstruction with uncalibrated maps, each (item, 1, ...) in normalised units."""

    reconstruction: Reconstruction
    variance: Tensor
    parameter_variance: Tensor | None = None
    # "beside": the parameter variance is measured apart from `variance`, and keeps its own scale.
    # "within": it is one of the two terms of `variance`. "only": it is all of it.
    parameter_role: Literal["beside", "within", "only"] = "beside"
    half_widths: tuple[Tensor, Tensor] | None = None  # below and above the mean, if they differ
    samples: Sequence[Tensor] = ()  # each member's or dropout sample's image
    # From the fit check's network: (item,) log odds of motion, and the squared error to expect with it.
    motion: tuple[Tensor, Tensor] | None = None
    answers: Answers | None = None

    @property
    def motion_odds(self) -> float | None:
        """Of a batch of one."""
        return None if self.motion is None else self.motion[0].item()

    @property
    def mean(self) -> Tensor:
        return self.reconstruction.image


@dataclass(frozen=True)
class Networks:
    """Trained networks by name. Those of a group are named `group-0`, `group-1` and so on."""

    by_name: Mapping[str, nn.Module]
    n_samples: int = 20
    seed: int = 0
    shared: SharedWork | None = None
    scope: Hashable = None  # the model, precision and measurement that `shared` may be asked about

    def __getitem__(self, name: str) -> nn.Module:
        return self.by_name[name]

    def group(self, group: str) -> list[nn.Module]:
        names = (f"{group}-{index}" for index in range(len(self.by_name)))
        return [self.by_name[name] for name in names if name in self.by_name]

    def dropout_samples(self, name: str, measurement: Measurement) -> list[Reconstruction]:
        with sampling_dropout(self.seed):
            return [reconstruct(self[name], measurement) for _ in range(self.n_samples)]

    def once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """What another method of this model may have computed for the same measurement."""
        return self.shared.once((self.scope, key), compute) if self.shared else compute()


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    estimate: Callable[[Networks, Measurement], Estimate]
    # For a plugin's method.
    borrows: str | None = None  # the model's method whose networks it is given
    reads_kspace: bool = False


def spread_of(members: Sequence[Reconstruction]) -> Estimate:
    """Their mean, and their variance with divisor K."""
    mean, images = Reconstruction.mean(members), [member.image for member in members]
    return Estimate(mean, torch.stack(images).sub_(mean.image).square_().mean(dim=0), samples=images)


def bounded(log_variance: Tensor) -> Tensor:
    """A soft floor, which a gradient can still leave, and a hard ceiling."""
    floored = LEAST_LOG_VARIANCE + nn.functional.softplus(log_variance - LEAST_LOG_VARIANCE)
    return floored.clamp(max=MOST_LOG_VARIANCE)


def single_image(network: nn.Module, measurement: Measurement) -> Estimate:
    """One reconstructor's, with no spread."""
    reconstruction = reconstruct(network, measurement)
    return Estimate(reconstruction, torch.zeros_like(reconstruction.image))


def gaussian_mixture(members: Sequence[Reconstruction]) -> Estimate:
    """Moments of equally weighted Gaussians, each given by an image and its log variance."""
    between = spread_of([replace(member, log_variance=None) for member in members])
    within = torch.stack([bounded(member.heads[1]).exp() for member in members]).mean(dim=0)
    parameter = between.variance if len(members) > 1 else None
    return replace(between, variance=between.variance + within, parameter_variance=parameter, parameter_role="within")


def log_errors(network: nn.Module, measurement: Measurement, frozen: Estimate) -> tuple[Tensor, ...]:
    """An error network's heads for a frozen reconstruction, whose `variance` is the parameter variance."""
    if isinstance(network, ErrorNetwork):
        return bounded(network(measurement, frozen.reconstruction, frozen.variance)).split(1, dim=1)
    return tuple(map(bounded, reconstruct(network, measurement).heads))
