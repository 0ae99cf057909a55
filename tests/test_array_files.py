"""NumPy, MATLAB and BART arrays open as the scan that they hold, or say what is in doubt."""

import pickle
import subprocess
import sys
import tracemalloc
from itertools import permutations
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import napari_uqrecon as uq
from raw_files import write_cfl
from scans import assert_alike, make_kspace, rss, write_raw

KSPACE = make_kspace((3, 4, 48, 40))
AXES = ("slice", "coil", "row", "column")


def all_kspace(volume):
    return np.stack([volume.read_kspace(index) for index in range(volume.n_slices)])


def write_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.rec.fromarrays([values.T.real, values.T.imag], names="real,imag")
    return path


WRITERS = {
    "a.npy": lambda path, values: np.save(path, np.ascontiguousarray(values)),
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values).astype(">c16")),
    "parts.npy": lambda path, values: np.save(path, np.stack([values.real, values.imag], -1)),
    "v5.mat": lambda path, values: savemat(path, {"raw": values, "scale": 3, "note": "x"}, do_compression=True),
    "v73.mat": lambda path, values: write_v73(path, raw=values),
    "a.h5": lambda path, values: write_raw(path, kspace=values),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_order_of_axes(tmp_path, name):
    for order in list(permutations(range(4)))[:: 5 if name == "v5.mat" else 1]:  # which starts a process each time
        WRITERS[name](tmp_path / name, KSPACE.transpose(order))
        volume = uq.open_volume(tmp_path / name, axes=",".join(AXES[axis] for axis in order))
        np.testing.assert_array_equal(all_kspace(pickle.loads(pickle.dumps(volume))), KSPACE)


@pytest.mark.parametrize("name", WRITERS)
def test_fastmris_order_needs_no_names(tmp_path, name):
    WRITERS[name](tmp_path / name, KSPACE)
    np.testing.assert_array_equal(all_kspace(uq.open_volume(tmp_path / name)), KSPACE)


def test_a_refusal_says_what_the_file_holds(uqrecon, tmp_path):
    savemat(path := tmp_path / "a.mat", {"DATA": KSPACE[0].transpose(1, 2, 0), "maps": KSPACE[1]})
    command = ("predict", path, "-o", tmp_path, "--model", "unet")
    assert "--key: 'DATA' is complex (48, 40, 4), 'maps' is" in uqrecon(*command, status=1).stderr
    assert "--axes, such as row,column,coil" in uqrecon(*command, "--key", "DATA", status=1).stderr
    assert "no complex array 'data'" in uqrecon(*command, "--key", "data", status=1).stderr
    uqrecon(*command, "--key", "DATA", "--axes", "Row, Column, Coil")
    result = uq.load_prediction(tmp_path / "a.h5")
    assert_alike(result.zero_filled, rss(KSPACE[:1] * result.mask))


@pytest.mark.parametrize(
    ("axes", "cause"), [("x,y,c", "unknown axis"), ("row,row,coil", "each once"), ("row,column", "2 axes")]
)
def test_bad_axes(tmp_path, axes, cause):
    np.save(tmp_path / "a.npy", KSPACE[0])
    with pytest.raises(uq.UqreconError, match=f"a.npy: .*{cause}"):
        uq.open_volume(tmp_path / "a.npy", axes=axes)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(tmp_path / "a.npy", np.array([Trap()]), allow_pickle=True)
    with pytest.raises(uq.UqreconError, match=r"a\.npy"):
        uq.open_volume(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


def volume_3d(n_slices):
    """(readout, coil, row, column), with its slices."""
    slices = make_kspace((n_slices, 2, 48, 40))
    return np.fft.fftshift(np.fft.fft(np.fft.ifftshift(slices, 0), axis=0, norm="ortho"), 0), slices


def test_3d_bart_is_sliced_along_the_readout(tmp_path):
    whole, slices = volume_3d(17)
    volume = uq.open_volume(write_cfl(tmp_path / "k.cfl", whole.transpose(0, 2, 3, 1)))
    assert_alike(all_kspace(volume), slices)
    assert "3-D" in volume.notes[0]


@pytest.mark.parametrize("name", ["a.npy", "v73.mat", "k.cfl"])
def test_memory_does_not_grow_with_the_slices(tmp_path, monkeypatch, name):
    monkeypatch.setattr("napari_uqrecon.io.formats.arrays.BLOCK_SAMPLES", 2**14)
    peaks = []
    for n_slices in (20, 200):
        values = np.resize(KSPACE, (n_slices, *KSPACE.shape[1:])).transpose(0, 2, 3, 1)
        WRITERS.get(name, write_cfl)(tmp_path / name, values if name == "k.cfl" else np.moveaxis(values, 0, 2))
        tracemalloc.start()
        volume = uq.open_volume(tmp_path / name, axes=None if name == "k.cfl" else "row,column,slice,coil")
        assert volume.fingerprint
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + values.nbytes / 5


def test_corrupted_copies_of_every_format(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzzing.py"), "formats", tmp_path / "work", "240"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout[-100:]
    word, accepted, refused = result.stdout.splitlines()[-1].split()
    assert (word, int(accepted) + int(refused), int(refused) > 60) == ("done", 240, True)


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path):
    savemat(path := tmp_path / "a.mat", {"kspace": KSPACE[0].T})
    content = bytearray(path.read_bytes())
    content[192] = 255  # the type of the samples
    path.write_bytes(content)
    with pytest.raises(uq.UqreconError, match=r"a\.mat: damaged"):
        uq.open_volume(path, axes="column,row,coil")
