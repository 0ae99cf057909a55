"""Train batched MLPs. Tensors are (row, channel, model)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import Estimate, Networks
from napari_uqrecon.networks.mlp import BatchedMlp
from napari_uqrecon.networks.reconstruction import Reconstruction
from uqrecon_training.data.example import Example
from uqrecon_training.running.optimisers import set_learning_rate
from uqrecon_training.stages.objectives import Objective

N_MEMBERS = 5
N_CHECKS = 40


def fit(
    networks: Sequence[BatchedMlp],
    objective: Objective,
    draw: Callable[[], Example],
    steps: int,
    rates: Sequence[float],
    validation: Example | None = None,
) -> None:
    """Adam, one rate for each network. With `validation`, each model ends at its own best weights."""
    groups = [{"params": list(n.parameters()), "peak_lr": rate} for n, rate in zip(networks, rates, strict=True)]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
    together = nn.ModuleList(networks).train()
    best = [parameter.detach().clone() for parameter in together.parameters()]
    best_losses = torch.full((len(best[0]),), torch.inf)
    for step in range(steps):
        set_learning_rate(optimiser, "linear", step, steps)
        optimiser.zero_grad()
        objective(networks, draw()).backward()
        optimiser.step()
        if validation and (steps - 1 - step) % max(steps // N_CHECKS, 1) == 0:
            together.eval()
            losses = _loss_of_each_model(networks, objective, validation)
            together.train()
            better = losses < best_losses
            best_losses[better] = losses[better]
            for kept, parameter in zip(best, together.parameters(), strict=True):
                kept[better] = parameter.detach()[better]
    for kept, parameter in zip(best, together.parameters(), strict=True) if validation else ():
        parameter.data.copy_(kept)
    together.eval()


def with_frozen(rows: Example, *means: Tensor) -> Example:
    return replace(rows, frozen=tuple(Estimate(Reconstruction(mean), torch.zeros_like(mean)) for mean in means))


def as_members(groups: dict[str, BatchedMlp]) -> Networks:
    """Each batch holds N_MEMBERS copies of every repeat, member by member. They become `group-0` and so on."""
    by_name: dict[str, nn.Module] = {}
    for group, batched in groups.items():
        size = len(batched.hidden_weight) // N_MEMBERS
        by_name |= {f"{group}-{k}": batched.select(slice(k * size, (k + 1) * size)) for k in range(N_MEMBERS)}
    return Networks(by_name)


class _Fixed(nn.Module):
    def __init__(self, output: Tensor) -> None:
        super().__init__()
        self.output = output

    def forward(self, *_: Tensor) -> Tensor:
        return self.output


@torch.no_grad()
def _loss_of_each_model(networks: Sequence[BatchedMlp], objective: Objective, batch: Example) -> Tensor:
    def loss(outputs: list[Tensor], target: Tensor, means: list[Tensor]) -> Tensor:
        return objective(
            [_Fixed(output) for output in outputs], with_frozen(Example(batch.measurement, target), *means)
        )

    outputs = [network(batch.measurement.image) for network in networks]
    return torch.vmap(loss, in_dims=-1)(outputs, batch.target, [frozen.mean for frozen in batch.frozen])
