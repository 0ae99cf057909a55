"""Share the CPU's cores among slices."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import torch

MOST_WORKERS = 8


def n_workers_for(n_slices: int) -> int:
    return min(torch.get_num_threads(), n_slices, MOST_WORKERS)


def map_slices[Part, Result](
    work: Callable[[Part], Result], slices: Sequence[Part], most: int = MOST_WORKERS
) -> Iterator[Result]:
    """torch's threads are shared out among the workers. Whole slices divide far better than single operations."""
    n_threads, n_workers = torch.get_num_threads(), min(n_workers_for(len(slices)), most)
    if n_workers <= 1:  # a new thread would have to build its kernels again
        yield from map(work, slices)
        return

    def take_share() -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(n_threads // n_workers)

    indices, pool = iter(slices), ThreadPoolExecutor(n_workers, initializer=take_share)
    try:
        waiting = deque(pool.submit(work, index) for index in islice(indices, n_workers))
        while waiting:
            waiting.extend(pool.submit(work, index) for index in islice(indices, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)  # the default for threads that start later
