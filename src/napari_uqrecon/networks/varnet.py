"""fastMRI's E2E-VarNet, with its output cropped and in normalised units."""

import torch
from fastmri.data.transforms import center_crop
from fastmri.models import VarNet
from torch import Tensor


class NormalisedVarnet(VarNet):
    def forward(self, image: Tensor, kspace: Tensor, mask: Tensor, mean: Tensor) -> Tensor:
        """`kspace_inputs` describes the arguments."""
        # VarNet divides by the deviation, which an empty slice does not have.
        empty = ~kspace.flatten(1).ne(0).any(dim=1)[:, None, None, None]
        kspace = torch.where(empty, torch.randn_like(kspace) * mask[:, None], kspace) if empty.any() else kspace
        with torch.autocast(image.device.type, enabled=False):  # its transforms lie between its layers
            magnitude = super().forward(torch.view_as_real(kspace), mask[:, None, :1, :, None])
        return center_crop(magnitude, image.shape[2:])[:, None] * ~empty - mean
