"""Random numbers that depend only on what they are for, so that any step can be repeated."""

import zlib
from functools import lru_cache

import numpy as np


def seeded(*parts: int | str) -> np.random.Generator:
    entropy = [zlib.crc32(part.encode(errors="replace")) if isinstance(part, str) else part for part in parts]
    return np.random.default_rng(entropy)


def in_shuffled_epochs(position: int, length: int, *seed: int | str) -> int:
    """The item at `position` when `length` items are gone through again and again, in new orders."""
    return int(_shuffled(length, *seed, position // length)[position % length])


@lru_cache(maxsize=8)
def _shuffled(length: int, *seed: int | str) -> np.ndarray:
    return seeded(*seed).permutation(length)
