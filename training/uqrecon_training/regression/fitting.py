"""Train batched MLPs. Tensors are (row, channel, model)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from napari_uqrecon.methods.base import Networks
from napari_uqrecon.networks.mlp import BatchedMlp
from uqrecon_training.objectives import Batch, Objective
from uqrecon_training.optimisers import learning_rate_factor

N_MEMBERS = 5
N_CHECKS = 40


def fit(
    networks: Sequence[BatchedMlp],
    objective: Objective,
    draw: Callable[[], Batch],
    steps: int,
    rates: Sequence[float],
    validation: Batch | None = None,
) -> None:
    """Adam, one rate for each network. With `validation`, each model ends at its own best weights."""
    groups = [{"params": list(n.parameters()), "peak_lr": rate} for n, rate in zip(networks, rates, strict=True)]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
    together = nn.ModuleList(networks).train()
    best = [parameter.detach().clone() for parameter in together.parameters()]
    best_losses = torch.full((len(best[0]),), torch.inf)
    for step in range(steps):
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * learning_rate_factor("linear", step, steps)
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


def as_members(groups: dict[str, BatchedMlp], **settings: int) -> Networks:
    """Each batch holds N_MEMBERS copies of every repeat, member by member. They become `group-0` and so on."""
    by_name: dict[str, nn.Module] = {}
    for group, batched in groups.items():
        size = len(batched.hidden_weight) // N_MEMBERS
        by_name |= {f"{group}-{k}": batched.select(slice(k * size, (k + 1) * size)) for k in range(N_MEMBERS)}
    return Networks(by_name, **settings)


class _Fixed(nn.Module):
    def __init__(self, output: Tensor) -> None:
        super().__init__()
        self.output = output

    def forward(self, *_: Tensor) -> Tensor:
        return self.output


@torch.no_grad()
def _loss_of_each_model(networks: Sequence[BatchedMlp], objective: Objective, batch: Batch) -> Tensor:
    def loss(outputs: list[Tensor], target: Tensor, frozen: tuple[Tensor, ...]) -> Tensor:
        return objective([_Fixed(output) for output in outputs], Batch(batch.inputs, target, frozen))

    outputs = [batch.inputs.through(network) for network in networks]
    return torch.vmap(loss, in_dims=-1)(outputs, batch.target, batch.frozen)
