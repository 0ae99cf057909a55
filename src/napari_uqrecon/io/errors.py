"""The one exception that users are meant to read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# torch and the libraries under it report a lack of memory as a plain RuntimeError.
NO_MEMORY = re.compile(
    r"allocate memory|not enough memory|out of memory|bad_alloc|ALLOC_FAILED|CUFFT_INTERNAL_ERROR|create a primitive",
    re.I,
)


class UqreconError(Exception):
    """Input that is refused. The message names the file and the cause."""


def check_type(value: object, name: str, kind: Any, described: str) -> None:
    """For the arguments of the public functions."""
    if not isinstance(value, kind):
        raise UqreconError(f"{name} must be {described}, not {type(value).__name__}")


@contextmanager
def naming(path: Path, kind: str) -> Iterator[None]:
    """For reading anyone's file through any library. Whatever goes wrong comes out as a refusal that names it."""
    if not path.is_file():
        raise UqreconError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        yield
    except UqreconError as error:
        raise UqreconError(error if str(error).startswith(f"{path}: ") else f"{path}: {error}") from error
    except PermissionError as error:
        raise UqreconError(f"{path}: no permission to read it") from error
    except MemoryError as error:
        raise UqreconError(f"{path}: is damaged, or does not fit in memory") from error
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise UqreconError(f"{path}: damaged, cut short or not {kind} ({cause})") from error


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
