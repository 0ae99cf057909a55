"""Find the files that the user's paths mean."""

from collections.abc import Iterable
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError

HDF5_SUFFIXES = (".h5", ".hdf5")


def find_files(paths: Iterable[Path], suffixes: tuple[str, ...] = HDF5_SUFFIXES, recursive: bool = False) -> list[Path]:
    """Named files as they are, and the visible files with these suffixes in named folders, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path.expanduser, paths):
        files = _listed(path, suffixes, recursive) if path.is_dir() else [path]
        if not files:
            raise UqreconError(f"{path}: holds no {', '.join(suffixes)} files")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _listed(folder: Path, suffixes: tuple[str, ...], recursive: bool) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("**/*" if recursive else "*")
        if path.name.lower().endswith(suffixes)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
