"""All that a plugin's method or network needs of this package."""

from napari_uqrecon.methods.base import Estimate, Method, Networks
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, Reconstruction, reconstruct

__all__ = ["Estimate", "Measurement", "Method", "Networks", "PhysicsNetwork", "Reconstruction", "reconstruct"]
