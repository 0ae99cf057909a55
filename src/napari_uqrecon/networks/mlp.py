"""Many independent one-hidden-layer networks, run as one."""

import torch
from torch import Tensor, nn

from napari_uqrecon.networks.layers import ChannelDropout


class BatchedMlp(nn.Module):
    """Takes (row, feature, model) and gives (row, output, model), so each model stands where a pixel would."""

    def __init__(self, n_models: int, n_inputs: int, n_hidden: int, n_outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden_weight = nn.Parameter(torch.randn(n_models, n_inputs, n_hidden) / n_inputs**0.5)
        self.hidden_bias = nn.Parameter(torch.empty(n_models, 1, n_hidden).uniform_(-1, 1))
        self.output_weight = nn.Parameter(0.3 * torch.randn(n_models, n_outputs, n_hidden) / n_hidden**0.5)
        self.output_bias = nn.Parameter(torch.zeros(n_models, n_outputs, 1))
        self.dropout = ChannelDropout(dropout)

    def forward(self, features: Tensor) -> Tensor:
        hidden = torch.baddbmm(self.hidden_bias, features.permute(2, 0, 1).contiguous(), self.hidden_weight).relu_()
        hidden = self.dropout(hidden.permute(1, 2, 0)).permute(2, 1, 0)
        return torch.baddbmm(self.output_bias, self.output_weight, hidden).permute(2, 1, 0)

    def select(self, models: slice) -> "BatchedMlp":
        """A copy of some of the models."""
        n_models, n_inputs, n_hidden = self.hidden_weight[models].shape
        chosen = BatchedMlp(n_models, n_inputs, n_hidden, self.output_bias.shape[1], self.dropout.rate)
        chosen.load_state_dict({name: value[models] for name, value in self.state_dict().items()})
        return chosen.train(self.training)
