"""Work on a slice that several methods need, done once."""

import time
from collections.abc import Callable, Hashable
from typing import Any

from napari_uqrecon.mri.batched import tensors_in


class SharedWork:
    def __init__(self) -> None:
        self._done: dict[Hashable, tuple[Any, float]] = {}
        self.seconds_saved = 0.0  # so that each method can be charged what it would cost alone

    def once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key in self._done:
            self.seconds_saved += self._done[key][1]
        else:
            start = time.perf_counter()
            self._done[key] = compute(), time.perf_counter() - start
        return self._done[key][0]

    def forget(self) -> None:
        self._done.clear()

    @property
    def n_bytes(self) -> int:
        stores = [tensor.untyped_storage() for tensor in tensors_in(list(self._done.items()))]
        return sum({store.data_ptr(): store.nbytes() for store in stores}.values())
