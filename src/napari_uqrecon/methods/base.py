"""What every method is given, what it returns, and the formulas that several share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from napari_uqrecon.networks.error_network import ErrorNetwork
from napari_uqrecon.networks.inputs import Inputs
from napari_uqrecon.networks.layers import sampling_dropout

LEAST_LOG_VARIANCE = -14.0  # in normalised units; keeps the likelihood finite where a slice is empty
MOST_LOG_VARIANCE = 8.0


@dataclass(frozen=True)
class Estimate:
    """Uncalibrated maps, each (item, 1, ...) in normalised units."""

    mean: Tensor
    variance: Tensor
    parameter_variance: Tensor | None = None
    # "beside": the parameter variance is measured apart from `variance`, and keeps its own scale.
    # "within": it is one of the two terms of `variance`. "only": it is all of it.
    parameter_role: Literal["beside", "within", "only"] = "beside"
    half_widths: tuple[Tensor, Tensor] | None = None  # below and above the mean, if they differ
    samples: Sequence[Tensor] = ()  # each member's or dropout sample's image
    evidence: Tensor | None = None  # (item, map, ...) the backbone's clues
    # From the fit check's network: (item,) log odds of motion, and the squared error to expect with it.
    motion: tuple[Tensor, Tensor] | None = None

    @property
    def motion_odds(self) -> float | None:
        """Of a batch of one."""
        return None if self.motion is None else self.motion[0].item()

    def item(self, index: int) -> "Estimate":
        """One item of the batch, as a batch of one."""

        def pick(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return tuple(map(pick, value))
            return value[index : index + 1] if isinstance(value, Tensor) else value

        return Estimate(*map(pick, vars(self).values()))


@dataclass(frozen=True)
class Networks:
    """Trained networks by name. Those of a group are named `group-0`, `group-1` and so on."""

    by_name: Mapping[str, nn.Module]
    n_samples: int = 20
    seed: int = 0

    def __getitem__(self, name: str) -> nn.Module:
        return self.by_name[name]

    def group(self, group: str) -> list[nn.Module]:
        names = (f"{group}-{index}" for index in range(len(self.by_name)))
        return [self.by_name[name] for name in names if name in self.by_name]

    def dropout_samples(self, name: str, inputs: Inputs) -> list[Tensor]:
        with sampling_dropout(self.seed):
            return [inputs.through(self[name]) for _ in range(self.n_samples)]


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    estimate: Callable[[Networks, Inputs], Estimate]


def mean_and_variance(values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Over the list, with divisor K."""
    stacked = torch.stack(list(values))
    mean = stacked.mean(dim=0)
    return mean, stacked.sub_(mean).square_().mean(dim=0)


def bounded(log_variance: Tensor) -> Tensor:
    """A soft floor, which a gradient can still leave, and a hard ceiling."""
    floored = LEAST_LOG_VARIANCE + nn.functional.softplus(log_variance - LEAST_LOG_VARIANCE)
    return floored.clamp(max=MOST_LOG_VARIANCE)


def single_image(network: nn.Module, inputs: Inputs) -> Estimate:
    """One reconstructor's image and evidence, with no spread."""
    output = inputs.through(network)
    return Estimate(output[:, :1], torch.zeros_like(output[:, :1]), evidence=output[:, 1:])


def gaussian_mixture(outputs: Sequence[Tensor]) -> Estimate:
    """Moments of equally weighted Gaussians, each given as a mean channel and a log-variance channel."""
    means = [output[:, :1] for output in outputs]
    mean, between = mean_and_variance(means)
    within = torch.stack([bounded(output[:, 1:2]).exp() for output in outputs]).mean(dim=0)
    evidence = torch.stack([output[:, 2:] for output in outputs]).mean(dim=0)
    parameter = between if len(outputs) > 1 else None
    return Estimate(mean, between + within, parameter, "within", samples=means, evidence=evidence)


def log_errors(network: nn.Module, inputs: Inputs, frozen: Estimate) -> Tensor:
    """An error network's outputs for a frozen reconstruction, whose `variance` is the parameter variance."""
    if isinstance(network, ErrorNetwork):
        return bounded(network(inputs.image, inputs.context, frozen.mean, frozen.variance, frozen.evidence))
    return bounded(inputs.through(network))
