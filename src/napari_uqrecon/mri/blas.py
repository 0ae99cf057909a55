"""Keep numpy's small matrix products on one core."""

from contextlib import ExitStack
from functools import cached_property
from threading import Lock

from threadpoolctl import ThreadpoolController


class _SingleThreadedBlas:
    """numpy's BLAS threads spin after each small product, and so take the cores from torch.

    The limit holds for the whole process, so it is lifted when the last thread leaves the block.
    """

    def __init__(self) -> None:
        self._lock, self._depth, self._limit = Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(internal_api="openblas")

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._limit.enter_context(self._libraries.limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limit.close()


single_threaded_blas = _SingleThreadedBlas()
