"""Share the CPU's cores among slices and libraries."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
MOST_WORKERS = 8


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


def map_slices(work: Callable[[int], Result], n_slices: int) -> Iterator[Result]:
    """torch's threads are shared out among the workers. Whole slices divide far better than single operations."""
    n_threads = torch.get_num_threads()
    n_workers = min(n_threads, n_slices, MOST_WORKERS)
    if n_workers == 1:  # a new thread would have to build its kernels again
        yield from map(work, range(n_slices))
        return

    def take_share() -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(n_threads // n_workers)

    indices, pool = iter(range(n_slices)), ThreadPoolExecutor(n_workers, initializer=take_share)
    try:
        waiting = deque(pool.submit(work, index) for index in islice(indices, n_workers))
        while waiting:
            waiting.extend(pool.submit(work, index) for index in islice(indices, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)  # the default for threads that start later
