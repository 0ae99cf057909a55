"""Choose a device and a precision."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

import torch

from napari_uqrecon.io.errors import UqreconError

PROBE_TOLERANCE = 5e-3  # of the largest value; CUDA convolutions may round to TensorFloat-32


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the first of CUDA, MPS and the CPU that is present and computes rightly."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        for kind in filter(present.get, ("cuda", "mps")):
            if not (fault := fault_of(kind)):
                return torch.device(kind)
            logging.getLogger(__name__).warning("The device %r %s, so it is not used.", kind, fault)
        return torch.device("cpu")
    kind, _, index = name.lower().partition(":")
    if kind not in present or (index and not (kind == "cuda" and index.isdecimal())):
        raise UqreconError(f"unknown device {name!r}; choose auto, cpu, cuda, cuda:N or mps")
    if fault := fault_of(name.lower()) if present[kind] else "is not available":
        raise UqreconError(f"the device {name!r} {fault}")
    return torch.device(name.lower())


@cache
def fault_of(device: str) -> str | None:
    """Why a device cannot be trusted. Some return wrong transforms of odd sizes without any error."""
    if device == "cpu":
        return None
    try:
        expected, found = _probe("cpu"), _probe(device)
    except (RuntimeError, TypeError) as error:
        return f"cannot run the networks ({str(error).splitlines()[0]})"
    agrees = (found - expected).abs().max() <= PROBE_TOLERANCE * expected.abs().max()
    return None if agrees else "gives other results than the CPU"


def _probe(device: str) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(2, 4, 40, 23, generator=generator).to(device)
    kernel = torch.randn(4, 4, 3, 3, generator=generator).to(device)
    features = torch.nn.functional.group_norm(torch.nn.functional.conv2d(image, kernel, padding=1), 4)
    return torch.fft.ifft(torch.fft.fft2(torch.complex(features, image))).abs().cpu()


@cache
def fast_dtype(device: torch.device) -> torch.dtype | None:
    """The one reduced precision that calibration checks, if this device has hardware for it."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else None
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def reduced_precision(device: torch.device, wanted: bool) -> Iterator[None]:
    """Convolutions run in the fast type. Transforms, last layers and statistics stay in true float32."""
    dtype = fast_dtype(device) if wanted else None
    with torch.autocast(device.type, dtype, enabled=dtype is not None), _without_tf32:
        yield


class _WithoutTf32:
    """cuDNN rounds float32 by default. The switch is the whole process's, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._depth, self._was_allowed = Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._was_allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                torch.backends.cudnn.allow_tf32 = self._was_allowed


_without_tf32 = _WithoutTf32()
