"""Run one method's networks on a device."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from napari_uqrecon.calibration import motion
from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.methods.base import Estimate, Method, Networks
from napari_uqrecon.networks.error_network import ErrorNetwork
from napari_uqrecon.networks.inputs import Inputs

GPU_BATCH = 12


class Engine:
    def __init__(self, method: Method, networks: Networks, device: torch.device) -> None:
        self.method, self.networks, self.device = method, networks, device
        # On the CPU, one slice at a time stays in the cache.
        self.batch_size = 1 if device.type == "cpu" else GPU_BATCH

    def estimate(self, slices: Sequence[Inputs], reduced: bool) -> list[Estimate]:
        """Slices of one volume. The batch shrinks until it fits the device's memory."""
        estimates: list[Estimate] = []
        while batch := slices[len(estimates) : len(estimates) + self.batch_size]:
            try:
                estimates += self._estimate_batch(batch, reduced)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise UqreconError(f"one slice does not fit in {self.device}'s memory; use the CPU") from None
                self.batch_size = len(batch) // 2
        return estimates

    def _estimate_batch(self, batch: Sequence[Inputs], reduced: bool) -> list[Estimate]:
        with torch.inference_mode():
            inputs = Inputs.join(batch).map(self._to_device)
            with reduced_precision(self.device, reduced):
                estimate = self.method.estimate(self.networks, inputs)
                if isinstance(network := self.networks.by_name.get(motion.NETWORK), ErrorNetwork):
                    found = motion.look_for_motion(network, inputs, estimate)
                    estimate = replace(estimate, motion=(found.score(inputs.image), found.log_variance.exp()))
            if not (estimate.mean.sum() + estimate.variance.sum()).isfinite():
                if reduced:  # half precision can overflow
                    return self._estimate_batch(batch, reduced=False)
                raise UqreconError(f"{self.method.name} gives non-finite values")
            return [estimate.item(index) for index in range(len(batch))]

    def _to_device(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)
