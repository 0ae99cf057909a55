"""Runs the default path on torch's fake CUDA tensors, which have devices, types and shapes, but no values.

It is a program of its own, since fake tensors import what the viewer's renderer cannot live with.
Given a scan, it prints what each batch size brought back from the device.
"""

import json
import sys

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import napari_uqrecon as uq

CUDA = torch.device("cuda", 0)


class PretendCuda(TorchFunctionMode):
    """CPU tensors stay real. What comes back from the device is made up, and its size is recorded."""

    def __init__(self):
        super().__init__()
        self.fake, self.sizes, self.convolved = FakeTensorMode(allow_non_fake_inputs=True), [], set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        leaves = tree_leaves((args, kwargs))
        if args and isinstance(args[0], FakeTensor) and name in ("cpu", "tolist", "item", "__bool__"):
            self.sizes.append(args[0].numel())
            return function((1 + torch.rand(args[0].shape)).to(args[0].dtype))
        if not any(isinstance(one, FakeTensor) or (isinstance(one, torch.device) and one == CUDA) for one in leaves):
            return function(*args, **kwargs)
        if name == "to" and not isinstance(args[0], FakeTensor):
            with self.fake:
                return torch.empty_like(args[0], device=CUDA)
        with self.fake:
            found = function(*args, **kwargs)
        if name == "conv2d":
            self.convolved.add(str(found.dtype))
        return found


def on_fake_cuda(name, method, scan):
    volume, found = uq.open_volume(scan), {}
    predictor = uq.load_model(name, "cpu").start(volume, method)
    with PretendCuda() as mode:
        engine = predictor.engine
        engine.device = CUDA
        predictor._provenance = predictor._provenance.model_copy(update={"precision": "bfloat16"})
        for network in engine.networks.by_name.values():
            for module in network.modules():
                module._parameters = {key: None if p is None else p.to(CUDA) for key, p in module._parameters.items()}
        for size in (1, volume.n_slices):
            engine.batch_size, mode.sizes = size, []
            maps = predictor.predict(range(size), uq.methods.shared.SharedWork())
            found[size] = mode.sizes
    return {"transfers": found, "convolved": sorted(mode.convolved), "n_maps": len(maps[0])}


if __name__ == "__main__":
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
    torch.cuda.is_bf16_supported = lambda **_: True
    FakeTensor.tolist = lambda values: values.cpu().tolist()
    methods = [("adaptive-cs", "distilled"), ("adaptive-cs", "two-stage"), ("unet", "kendall-gal")]
    print(json.dumps([on_fake_cuda(*pair, sys.argv[1]) for pair in methods]))
