"""Find the files that the user's paths mean."""

from collections.abc import Iterable
from pathlib import Path

from napari_uqrecon.io.errors import UqreconError

HDF5_SUFFIXES = (".h5", ".hdf5")
SCAN_SUFFIXES = (*HDF5_SUFFIXES, ".mrd", ".dat", ".cfl", ".npy", ".mat")


def find_files(paths: Iterable[Path], suffixes: tuple[str, ...] = SCAN_SUFFIXES, recursive: bool = False) -> list[Path]:
    """Named files as they are, and the visible files with these suffixes in named folders, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path.expanduser, paths):
        files = _listed(path, suffixes, recursive) if path.is_dir() else [path]
        if not files:
            raise UqreconError(f"{path}: holds no {', '.join(suffixes)} files")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def result_name(scan: Path) -> str:
    """A fastMRI submission has its scan's name."""
    is_known = scan.suffix.lower() in (*SCAN_SUFFIXES, ".hdr")
    return scan.name if scan.suffix.lower() in HDF5_SUFFIXES else f"{scan.stem if is_known else scan.name}.h5"


def _listed(folder: Path, suffixes: tuple[str, ...], recursive: bool) -> list[Path]:
    """Links to folders are followed. What cannot be listed is refused, since scans may be hidden in it."""
    found, waiting, seen = [], [folder], {folder.resolve()}
    for parent in waiting:
        try:
            entries = sorted(path for path in parent.iterdir() if not path.name.startswith((".", "lost+found")))
            for path in entries:
                if path.name.lower().endswith(suffixes) and not path.is_dir():
                    found.append(path)
                elif recursive and path.is_symlink() and not path.exists():
                    raise UqreconError(f"{path}: is a link that leads nowhere")
                elif recursive and path.is_dir() and path.resolve() not in seen:
                    seen.add(path.resolve())
                    waiting.append(path)
        except OSError as error:
            raise UqreconError(f"{parent}: cannot be listed ({error.strerror})") from error
    return sorted(found)
