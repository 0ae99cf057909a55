"""MATLAB files before version 7.3.

SciPy reads them only whole, and crashes on some damaged ones. So another process copies their arrays to a temporary
file with no name.
"""

import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.formats.arrays import StoredArray

COPY = """
import sys, numpy, scipy.io
path, key = sys.argv[1:]
names = [name for name, _, kind in scipy.io.whosmat(path) if kind in ("double", "single") or "int" in kind]
for name in [key] if key in names else names:
    for array in numpy.array(name), numpy.ascontiguousarray(scipy.io.loadmat(path, variable_names=[name])[name].T):
        numpy.lib.format.write_array(sys.stdout.buffer, array, (1, 0), allow_pickle=False)
"""


class OldMatlabFile:
    def __init__(self, path: Path, key: str | None) -> None:
        self._path, self._key, self._file = path, key, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        command = [sys.executable, "-P", "-W", "error::UserWarning", "-c", COPY, str(path), key or ""]
        if (copied := subprocess.run(command, stdout=self._file, stderr=subprocess.PIPE, check=False)).returncode:
            cause = copied.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200] or "its reader crashed"
            raise UqreconError(f"damaged, cut short, too large or not a MATLAB file ({cause})")

    def __reduce__(self) -> tuple[object, ...]:
        return OldMatlabFile, (self._path, self._key)

    def arrays(self) -> dict[str, StoredArray]:
        file, found, end = self._file, {}, self._file.seek(0, 2)
        file.seek(0)
        while file.tell() < end:
            name = str(np.lib.format.read_array(file))
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            found[name] = StoredArray(partial(self._mapped, dtype, file.tell(), shape), shape, dtype, is_reversed=True)
            file.seek(dtype.itemsize * int(np.prod(shape)), 1)
        return found

    @contextmanager
    def _mapped(self, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        yield np.memmap(self._file, dtype, "r", offset, shape)
