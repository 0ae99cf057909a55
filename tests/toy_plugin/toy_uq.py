"""A package that adds methods and a network, as a lab's would."""

import torch

import napari_uqrecon.extending as uq


def zero_filled(measurement):
    coils = torch.fft.fftshift(torch.fft.ifft2(measurement.gridded()[:, 0], norm="ortho"), (-2, -1))
    n_rows, n_columns = measurement.image_shape
    left = (coils.shape[-1] - n_columns) // 2
    return coils.abs().norm(dim=1, keepdim=True)[..., :n_rows, left : left + n_columns]


def from_kspace(networks, measurement):
    image = zero_filled(measurement) - measurement.mean * measurement.gain
    return uq.Estimate(uq.Reconstruction(image), torch.full_like(image, 0.05))


def from_members(networks, measurement):
    images = torch.stack([uq.reconstruct(member, measurement).image for member in networks.group("member")])
    return uq.Estimate(uq.Reconstruction(images.mean(dim=0)), images.var(dim=0))


class Network(uq.PhysicsNetwork):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, measurement):
        return uq.Reconstruction(self.gain * zero_filled(measurement) - measurement.mean * measurement.gain)


KSPACE = uq.Method("toy-kspace", "Zero filling with one variance", from_kspace, reads_kspace=True)
MEMBERS = uq.Method("toy-members", "The members' plain variance", from_members, borrows="two-stage")
BROKEN = uq.Method("toy-broken", "Returns no estimate", lambda networks, measurement: measurement.image)
