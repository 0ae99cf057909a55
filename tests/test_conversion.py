"""`uqrecon convert`, on files from ismrmrd-tools and bart and against their own reconstructions."""

import shutil
import subprocess

import h5py
import ismrmrd
import numpy as np
import pytest

import napari_uqrecon as uq
from scans import column_mask, make_kspace, write_ismrmrd

GENERATE = "ismrmrd_generate_cartesian_shepp_logan"
needs_ismrmrd_tools = pytest.mark.skipif(not shutil.which(GENERATE), reason="needs ismrmrd-tools")


def run(command, folder):
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@needs_ismrmrd_tools
def test_ismrmrd_matches_its_tools_reconstruction(uqrecon, tmp_path):
    run(f"{GENERATE} -m 64 -c 4 -C -o raw.h5", tmp_path)
    uqrecon("convert", tmp_path / "raw.h5", "-o", tmp_path / "out.h5")
    run("ismrmrd_recon_cartesian_2d raw.h5", tmp_path)
    with h5py.File(tmp_path / "raw.h5") as file:
        theirs = file["dataset/cpp/data"][()].squeeze().T
    volume = uq.open_volume(tmp_path / "out.h5")
    # That tool's transform is not orthonormal.
    np.testing.assert_allclose(uq.read_reference(volume)[0] * np.sqrt(128 * 64), theirs, atol=1e-4 * theirs.max())
    assert volume.spacing_mm == (6, 300 / 64, 300 / 64)


@needs_ismrmrd_tools
def test_accelerated_ismrmrd_keeps_its_calibration_lines(uqrecon, tmp_path):
    run(f"{GENERATE} -m 64 -c 4 -a 4 -w 16 -o raw.h5", tmp_path)
    assert "took repetition 0 of 4" in uqrecon("convert", tmp_path / "raw.h5", "-o", tmp_path / "0.h5").stderr
    uqrecon("convert", tmp_path / "raw.h5", "-o", tmp_path / "1.h5", "--select", "repetition=1")
    for offset in (0, 1):
        expected = sorted({*range(offset, 64, 4), *range(24, 40)})
        assert np.flatnonzero(uq.open_volume(tmp_path / f"{offset}.h5").sampling.mask).tolist() == expected


def test_noise_averages_slice_order_and_separate_calibration(uqrecon, tmp_path):
    kspace, lines = (
        make_kspace((3, 2, 48, 40), scale=1),
        [(np.ones((2, 99), np.complex64), ismrmrd.ACQ_IS_NOISE_MEASUREMENT, 0, {})],
    )
    for counter, place in enumerate((0, 2, 1)):
        for column in np.flatnonzero(column_mask(40)):
            samples, counters = kspace[place, :, :, column], {"slice": counter, "kspace_encode_step_1": column}
            if column % 4 == 1:
                lines += [(samples + sign, 0, 5 * place, counters | {"average": sign > 0}) for sign in (-1, 1)]
            if 16 <= column < 24:
                lines.append((samples * 3j, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, 5 * place, counters))
    uqrecon("convert", write_ismrmrd(tmp_path / "raw.h5", lines), "-o", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_allclose(file["kspace"], kspace * column_mask(40), atol=1e-5)
    assert b"secret" not in (tmp_path / "out.h5").read_bytes()


@pytest.mark.parametrize(
    ("flag", "counters", "trajectory", "cause"),
    [
        (0, {}, "radial", "Cartesian"),
        (0, {"kspace_encode_step_2": 1}, "cartesian", "3-D"),
        (ismrmrd.ACQ_IS_REVERSE, {}, "cartesian", "EPI"),
        (0, {"kspace_encode_step_1": 70}, "cartesian", "outside"),
        (0, {"kspace_encode_step_1": 3}, "cartesian", "centre"),
    ],
)
def test_other_ismrmrd_is_refused(uqrecon, tmp_path, flag, counters, trajectory, cause):
    path = write_ismrmrd(tmp_path / "raw.h5", [(np.ones((2, 48), np.complex64), flag, 0, counters)], trajectory)
    (line,) = uqrecon("convert", path, "-o", tmp_path / "out.h5", status=1).stderr.splitlines()
    assert cause in line
    assert "raw.h5" in line
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not shutil.which("bart"), reason="needs bart")
def test_bart_matches_its_own_reconstruction(uqrecon, tmp_path):
    steps = [
        "phantom -k -s 4 -x 64 a",
        "resize -c 1 48 a b",
        "flip 1 b c",
        "join 13 b c k",
        "fft -iu 3 k coils",
        "rss 8 coils image",
    ]
    for step in steps:
        run(f"bart {step}", tmp_path)
    uqrecon("convert", tmp_path / "k.cfl", "-o", tmp_path / "out.h5")
    theirs = np.fromfile(tmp_path / "image.cfl", np.complex64).real.reshape((64, 48, 2), order="F").transpose(2, 0, 1)
    np.testing.assert_allclose(uq.read_reference(uq.open_volume(tmp_path / "out.h5")), theirs, atol=1e-5 * theirs.max())
    assert (
        "is the source" in uqrecon("convert", tmp_path / "k", "-o", tmp_path / "k.hdr", "--overwrite", status=1).stderr
    )
    (tmp_path / "k.cfl").write_bytes(b"short")
    assert "promises" in uqrecon("convert", tmp_path / "k.hdr", "-o", tmp_path / "bad.h5", status=1).stderr
