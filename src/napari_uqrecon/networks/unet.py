"""fastMRI's U-Net, with the same weights and faster layers."""

import torch
from fastmri.models import Unet
from torch import Tensor, nn

from napari_uqrecon.networks.layers import ChannelDropout, FastInstanceNorm, Float32Head

INPUT_LIMIT = 6.0  # standard deviations, as in fastMRI's transform


class FastUnet(Unet):
    """With `residual`, the first output is a correction that is added to the first input."""

    def __init__(
        self, n_inputs: int, n_outputs: int, channels: int, pools: int, dropout: float, residual: bool
    ) -> None:
        super().__init__(n_inputs, n_outputs, channels, pools, dropout)
        self.residual = residual
        for block in [module for module in self.modules() if isinstance(module, nn.Sequential)]:
            for index, layer in enumerate(block):
                if isinstance(layer, nn.InstanceNorm2d):
                    block[index] = FastInstanceNorm()
                elif isinstance(layer, nn.Dropout2d):
                    block[index] = ChannelDropout(dropout)
        head = self.up_conv[-1][1] = Float32Head(channels, n_outputs)
        if residual:
            head.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        output = super().forward(image.clamp(-INPUT_LIMIT, INPUT_LIMIT))
        if self.residual:
            return torch.cat([output[:, :1] + image[:, :1], output[:, 1:]], dim=1)
        return output
