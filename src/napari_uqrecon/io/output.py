"""An output of one or more files. It replaces only our own earlier output of its kind, and replaces it whole."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError

MOST_SNIFFED_BYTES = 4096


class OvertakenError(UqreconError):
    """Another run wrote the output first."""


class Output:
    def __init__(
        self, folder: Path, names: Sequence[str], kind: str, is_ours: Callable[[Path], bool], overwrite: bool
    ) -> None:
        """Refuses at once, so make it before the work. `names` are all that it may take in `folder`, main one first.

        `kind` is its name in a message, as in "a result".
        """
        self.folder, self._names = folder, names
        with self._refusing():
            self._found = self._present()
            for path in self._found:
                refuse_foreign(path, kind, is_ours)
            if self._found and not overwrite:
                raise UqreconError(f"{next(iter(self._found))}: exists already; add --overwrite to replace it")
            nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
            tempfile.TemporaryFile(dir=nearest).close()

    @property
    def exists(self) -> bool:
        return bool(self._found)

    @classmethod
    def file(cls, path: Path, kind: str, is_ours: Callable[[Path], bool], overwrite: bool) -> "Output":
        return cls(path.parent, [path.name], kind, is_ours, overwrite)

    @contextmanager
    def writing(self, last_wins: bool = False) -> Iterator[Path]:
        """Yields a hidden folder to write into. Its entries take the place of the old ones if the block ends well."""
        draft = self.folder / f".{secrets.token_hex(6)}.part"
        try:
            with self._refusing():
                draft.mkdir(parents=True)
                yield draft
                if not last_wins and self._present() != self._found:
                    raise OvertakenError(f"{self.folder / self._names[0]}: another run has written it meanwhile")
                self._put_in_place(draft)
        except UqreconError as error:
            raise type(error)(str(error).replace(str(draft), str(self.folder))) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _put_in_place(self, draft: Path) -> None:
        """All of the old goes before any of the new comes, so that even a kill leaves no mixture."""
        leaving = self._names if len(self._names) > 1 else ()  # one file is replaced in one step
        moves = [(self.folder / name, draft / f".old-{place}") for place, name in enumerate(leaving)]
        moves += [(draft / name, self.folder / name) for name in reversed(self._names)]
        made: list[tuple[Path, Path]] = []
        try:
            for source, target in moves:
                with suppress(FileNotFoundError):
                    made.append((source.replace(target), source))
        except BaseException:
            for target, source in reversed(made):
                target.replace(source)
            raise

    def _present(self) -> dict[Path, tuple[int, int]]:
        """An empty file or folder holds nothing to lose."""
        found = {}
        for path in (self.folder / name for name in self._names):
            with suppress(FileNotFoundError):
                status = path.lstat()
                if any(path.iterdir()) if path.is_dir() else status.st_size or not path.is_file():
                    found[path] = (status.st_ino, status.st_mtime_ns)
        return found

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = self.folder / self._names[0] if len(self._names) == 1 else self.folder
            raise UqreconError(f"{path}: cannot be written ({error.strerror or error})") from error


def starts_with_all(path: Path, *texts: str) -> bool:
    """Whether the first few lines of a file hold every one of these."""
    with path.open("rb") as file:
        start = file.read(MOST_SNIFFED_BYTES)
    return all(text.encode() in start for text in texts)


def refuse_foreign(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    with suppress(Exception):  # anyone's file, through any library's reader
        if (path.is_file() or path.is_dir()) and is_ours(path):
            return
    if os.path.lexists(path):
        raise UqreconError(f"{path}: exists and is not {kind} of ours, so it is never overwritten")
