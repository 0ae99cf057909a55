"""The one exception that users are meant to read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# torch and the libraries under it report a lack of memory as a plain RuntimeError.
NO_MEMORY = re.compile(
    r"allocate memory|not enough memory|out of memory|bad_alloc|ALLOC_FAILED|create a primitive", re.I
)


class UqreconError(Exception):
    """Input that is refused. The message names the file and the cause."""


def is_lack_of_memory(error: BaseException) -> bool:
    return "MemoryError" in type(error).__name__ or (
        isinstance(error, RuntimeError) and bool(NO_MEMORY.search(str(error)))
    )


@contextmanager
def refusing_lack_of_memory(subject: object) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_lack_of_memory(error):
            raise
        raise UqreconError(f"{subject}: does not fit in memory") from None
