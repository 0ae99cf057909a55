"""NumPy's work on the slices of one batch, which a GPU would otherwise wait for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 12


def side_by_side[Part, Result](work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    if len(parts) == 1:
        return [work(parts[0])]
    with ThreadPoolExecutor(MOST_THREADS) as pool:
        return list(pool.map(work, parts))
