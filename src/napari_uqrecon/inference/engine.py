"""Run one method's networks on a device."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import torch

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import UqreconError, is_lack_of_memory
from napari_uqrecon.methods import all_methods
from napari_uqrecon.methods.base import Estimate, Method, Networks
from napari_uqrecon.methods.shared import SharedWork
from napari_uqrecon.mri.batched import tensors_in
from napari_uqrecon.mri.measurement import CPU, Measurement
from napari_uqrecon.networks import answers
from napari_uqrecon.trust import motion

GPU_BATCH = 12


@dataclass
class Engine:
    method: Method
    networks: Networks
    device: torch.device
    model: Hashable = None  # engines of one model share work

    def __post_init__(self) -> None:
        # On the CPU, one slice at a time stays in the cache.
        self.batch_size = 1 if self.device.type == "cpu" else GPU_BATCH

    @property
    def preparing_device(self) -> torch.device:
        """MPS lacks the linear algebra of the coil maps."""
        return self.device if self.device.type == "cuda" else CPU

    @torch.inference_mode()
    def estimate(self, batch: Measurement, reduced: bool, shared: SharedWork | None = None) -> Estimate:
        networks = replace(self.networks, shared=shared, scope=(self.model, reduced, batch))
        measurement = batch.map(lambda tensor: tensor.to(self.device))
        with reduced_precision(self.device, reduced):
            estimate = self._estimated(networks, measurement)
            if network := networks.by_name.get(motion.NETWORK):
                look = partial(motion.look_for_motion, network, measurement, estimate.reconstruction)
                found = networks.once((motion.NETWORK, estimate.reconstruction), look)
                estimate = replace(estimate, motion=(found.score(measurement.image), found.log_variance.exp()))
            if network := networks.by_name.get(answers.NETWORK):
                ask = partial(answers.answer, network, measurement, estimate.reconstruction)
                estimate = replace(estimate, answers=networks.once((answers.NETWORK, estimate.reconstruction), ask))
        maps = (estimate.mean, estimate.variance, *tensors_in(estimate.answers))
        if not torch.stack([values.sum() for values in maps]).isfinite().all():
            raise UqreconError(f"{self.method.name} gives non-finite values")
        return estimate

    def _estimated(self, networks: Networks, measurement: Measurement) -> Estimate:
        """A plugin's faults are refusals that name it."""
        if self.method.name in all_methods():
            return self.method.estimate(networks, measurement)
        try:
            estimate = self.method.estimate(networks, measurement)
            if (
                not estimate.mean.shape == estimate.variance.shape == measurement.image.shape
                or estimate.variance.min() < 0
            ):
                raise ValueError(
                    f"its image and variance must be {tuple(measurement.image.shape)}, and the variance not negative"
                )
        except Exception as error:
            if is_lack_of_memory(error):
                raise
            raise UqreconError(f"the plugin {self.method.name!r} failed: {error!r}") from error
        return estimate
