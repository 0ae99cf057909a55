"""fastMRI's E2E-VarNet, with its output cropped and in normalised units."""

import torch
from fastmri.models import VarNet

from napari_uqrecon.io.arrays import centre_crop
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, Reconstruction


class NormalisedVarnet(VarNet, PhysicsNetwork):
    def forward(self, measurement: Measurement) -> Reconstruction:
        kspace, mask = measurement.gridded()[:, 0], measurement.mask
        # VarNet divides by the deviation, which an empty slice does not have.
        empty = measurement.deviation == 0
        kspace = torch.where(empty, torch.randn_like(kspace) * mask, kspace) if empty.any() else kspace
        with torch.autocast(kspace.device.type, enabled=False):  # its transforms lie between its layers
            magnitude = super().forward(torch.view_as_real(kspace), mask[..., None])
        magnitude = centre_crop(magnitude, measurement.image.shape[2:])[:, None]
        return Reconstruction(magnitude * ~empty - measurement.mean * measurement.gain)
