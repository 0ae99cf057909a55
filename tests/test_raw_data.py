"""Scanners' raw data, against ismrmrd-tools, bart, SimpleITK and the k-space that went in."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

import napari_uqrecon as uq
from raw_files import Line, ismrmrd, lines_of, write_ismrmrd, write_twix
from scans import SHARED, anatomy, assert_alike, column_mask, fft2c, header, ifft2c, make_kspace, rss

GENERATE = "ismrmrd_generate_cartesian_shepp_logan"
KSPACE, MASK = make_kspace((1, 4, 48, 40), scale=1)[0], column_mask(40, 2, 16)
NOISE, REFERENCE, REVERSE = (
    ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    ismrmrd.ACQ_IS_PARALLEL_CALIBRATION,
    ismrmrd.ACQ_IS_REVERSE,
)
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


@pytest.fixture
def opened(tmp_path):
    return lambda lines, xml=None, **options: uq.open_volume(write_ismrmrd(tmp_path / "raw.mrd", lines, xml), **options)


def test_averages_slice_order_and_reference_lines_of_the_same_image(uqrecon, tmp_path):
    kspace, lines = make_kspace((3, 2, 48, 40), scale=1), [Line(np.ones((2, 99)), flag=NOISE)]
    for counter, place in enumerate((0, 2, 1)):
        where = {"position": (0, 0, 5 * place), "slice": counter}
        for sign in (-1, 1):
            lines += lines_of(kspace[place] + sign, np.arange(40) % 4 == 1, average=sign > 0, **where)
        lines += lines_of(kspace[place] * 3j, abs(np.arange(40) - 19.5) < 4, REFERENCE, **where)
    uqrecon("convert", write_ismrmrd(tmp_path / "raw.h5", lines), "-o", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_allclose(file["kspace"], kspace * column_mask(40), atol=1e-5)
    assert b"secret" not in (tmp_path / "out.h5").read_bytes()
    converted, raw = (uq.open_volume(tmp_path / name) for name in ("out.h5", "raw.h5"))
    assert (converted.spacing_mm[0], converted.ids, converted.affine) == (5, raw.ids, raw.affine)


def test_averages_are_aligned_in_phase_and_the_note_stays(uqrecon, tmp_path):
    lines = lines_of(KSPACE, MASK) + lines_of(KSPACE * np.exp(0.8j), ~MASK | column_mask(40, 40, 16), average=1)
    uqrecon("convert", write_ismrmrd(tmp_path / "raw.mrd", lines), "-o", tmp_path / "out.h5")
    assert_alike(uq.open_volume(tmp_path / "out.h5").read_kspace(0), KSPACE)
    assert "aligned in phase, by up to 0.80" in uqrecon("info", tmp_path / "out.h5").stdout


def test_lines_that_repeat_are_averaged_only_if_they_agree(opened):
    again, other = (
        make_kspace((1, 4, 48, 40), 1, scale=1, images=[image])[0] for image in (anatomy((48, 40)), np.eye(48, 40))
    )
    assert_alike(np.abs(opened(lines_of(KSPACE) + lines_of(again)).read_kspace(0)), np.abs(KSPACE + again) / 2)
    with pytest.raises(uq.UqreconError, match=r"disagree.* --select repeat=0"):
        opened(lines_of(KSPACE) + lines_of(other))
    assert_alike(opened(lines_of(other) + lines_of(KSPACE), select={"repeat": 1}).read_kspace(0), KSPACE)


@pytest.mark.parametrize("n_samples", [48, 24])
def test_reference_lines_of_another_contrast_only_calibrate(opened, n_samples):
    kspace = make_kspace((1, 8, 48, 40), noise=0.001, scale=1)[0]
    flatter = fft2c(ifft2c(kspace) * np.maximum(rss(kspace), 0.02) ** -0.6)[:, 24 - n_samples // 2 :][:, :n_samples]
    centre = abs(np.arange(40) - 19.5) < 10
    volume = opened(lines_of(kspace, np.arange(40) % 2 == 0) + lines_of(flatter, centre, REFERENCE))
    filled = centre & (np.arange(40) % 2 == 1)
    assert np.linalg.norm((volume.read_kspace(0) - kspace)[..., filled]) < 0.05 * np.linalg.norm(kspace[..., filled])
    assert (volume.sampling.is_2d, "GRAPPA" in volume.warnings[0]) == (False, True)


def test_a_noise_scan_whitens_the_coils(opened):
    rng = np.random.default_rng(0)
    mixing, white = np.diag([1, 1, 6, 1]) + 0.4j * rng.normal(size=(4, 4)), rng.normal(size=(4, 48, 200, 2)) @ [1, 1j]
    noise = 0.01 * np.tensordot(mixing, white, 1)
    scans = [Line(noise[..., n], flag=NOISE) for n in range(40, 200)]
    found = [opened(scans + lines_of(KSPACE + extra)).read_kspace(0) for extra in (0, noise[..., :40])]
    covariance = np.cov((found[1] - found[0]).reshape(4, -1))
    np.testing.assert_allclose(covariance / noise.var(), np.eye(4), atol=0.1)


def test_a_bipolar_echo_is_turned_round_and_spares_the_others(opened):
    lines = lines_of(KSPACE) + lines_of(2 * KSPACE[:, ::-1], flag=REVERSE, contrast=1)
    assert_alike(opened(lines).read_kspace(0), KSPACE)
    assert_alike(opened(lines, select={"contrast": 1}).read_kspace(0), 2 * KSPACE)


@pytest.mark.parametrize(
    ("lines", "encoding", "cause"),
    [
        (lines_of(KSPACE), "<trajectory>radial</trajectory>", "Cartesian"),
        (
            lines_of(KSPACE),
            "<parallelImaging><multiband><multiband_factor>2</multiband_factor></multiband></parallelImaging>",
            "simultaneous",
        ),
        (lines_of(KSPACE, kspace_encode_step_2=1), "", "3-D"),
        (lines_of(KSPACE, MASK) + lines_of(KSPACE, ~MASK, REVERSE), "", "EPI"),
        (lines_of(KSPACE, kspace_encode_step_1=0), "", "line number 0"),
        ([Line(KSPACE[..., 0], {"kspace_encode_step_1": 70})], "", "outside"),
        ([Line(KSPACE[..., 0], {"kspace_encode_step_1": 3})], "", "centre"),
    ],
    ids=range(7),
)
def test_other_ismrmrd_is_refused(uqrecon, tmp_path, lines, encoding, cause):
    path = write_ismrmrd(tmp_path / "raw.h5", lines, header((48, 40), (48, 40), encoding=encoding))
    (line,) = uqrecon("convert", path, "-o", tmp_path / "out.h5", status=1).stderr.splitlines()
    assert (cause in line, line.count("raw.h5"), list(tmp_path.iterdir())) == (True, 1, [path])


def lines_3d(images, mask):
    """From (readout, row, column), with the readout oversampled twice. Also gives the slices' k-space."""
    slices = make_kspace((len(images), 2, *images.shape[1:]), scale=1, images=images, noise=1e-4)
    padded = np.pad(slices, [(len(images) // 2,) * 2, (0, 0), (0, 0), (0, 0)])
    whole = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(padded, 0), axis=0, norm="ortho"), 0)
    counters = ("kspace_encode_step_1", "kspace_encode_step_2")
    return [Line(whole[:, :, y, z].T, dict(zip(counters, (y, z), strict=True))) for y, z in np.argwhere(mask)], slices


@pytest.mark.parametrize("name", ["raw.mrd", "raw.dat"])
def test_3d_is_sliced_along_the_readout_under_a_2d_mask(tmp_path, name):
    mask = np.random.default_rng(0).random((32, 24)) < 0.5
    mask[12:20, 8:16] = mask[0, 0] = True
    lines, slices = lines_3d(np.stack([anatomy((32, 24), n) for n in range(32)]), mask)
    if name == "raw.dat":
        write_twix(
            tmp_path / name, lines, 32, (16, 12), {"sKSpace.lPartitions": 24, "sSliceArray.asSlice[0].dThickness": 48}
        )
    else:
        write_ismrmrd(tmp_path / name, lines, header((64, 32, 24), (32, 32, 24), (200, 200, 48)))
    volume = uq.open_volume(tmp_path / name)
    assert (volume.shape, volume.spacing_mm) == ((32, 2, 32, 24), (6.25, 6.25, 2))
    np.testing.assert_array_equal(volume.sampling.measured, mask)
    assert_alike(np.stack([volume.read_kspace(index) for index in range(32)]), slices * mask)


def test_twix_with_partial_fourier_a_noise_scan_and_interleaved_slices(tmp_path):
    kspace, kept = make_kspace((2, 2, 80, 40), scale=1), MASK & (np.arange(40) >= 8)
    lines = [Line(np.ones((2, 80)), flag=NOISE)]
    for counter, place in enumerate((1, 0)):
        lines += lines_of(kspace[place, ..., 8:], kept[8:], position=(0, 0, 6 * place), slice=counter)
    volume = uq.open_volume(write_twix(tmp_path / "a.dat", lines, 40, centre=(12, 0)))
    assert (volume.image_shape, volume.spacing_mm) == ((40, 40), (6, 5, 5))
    assert_alike(np.stack([volume.read_kspace(index) for index in range(2)]), kspace * kept)
    (tmp_path / "a.dat").write_bytes((tmp_path / "a.dat").read_bytes()[:-5000])
    with pytest.raises(uq.UqreconError, match="cut short"):
        uq.open_volume(tmp_path / "a.dat")
    with pytest.raises(uq.UqreconError, match="simultaneous"):
        uq.open_volume(write_twix(tmp_path / "b.dat", lines, 40, settings={"sSliceAcceleration.lMultiBandFactor": 2}))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the evaluation data")
def test_real_twix_files(uqrecon, tmp_path):
    raw = SHARED / "evaluate-only" / "raw"
    uqrecon("predict", raw, "-o", tmp_path, "--model", "unet")
    shapes = {path.stem: uq.load_prediction(path).reconstruction.shape[1:] for path in tmp_path.iterdir()}
    assert shapes == {"brain_xa": (128, 128), "phantom_vb": (256, 256), "phantom_ve": (160, 160)}
    brain, same = (
        uq.read_reference(uq.open_volume(p)) for p in (raw / "brain_xa.dat", raw.parent / "kspace/brain_16coil_gre.h5")
    )
    assert_alike(brain / brain.max(), same / same.max())
    assert uq.open_volume(raw / "phantom_ve.dat").spacing_mm == (4, 1.25, 1.25)


@pytest.mark.parametrize("angles", [(20, 35, -50), (95, 10, 170), (0, -80, 5)])
@pytest.mark.parametrize("is_3d", [False, True])
def test_nifti_and_dicom_put_a_marked_corner_where_the_scanner_did(uqrecon, tmp_path, angles, is_3d):
    axes, middle = Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), np.array([10, -20, 30])
    images = np.stack([0.3 * anatomy((32, 24), n) for n in range(16 if is_3d else 3)])
    images[2, 6:9, 17:20] = 3
    if is_3d:
        lines, xml = lines_3d(images, np.ones((32, 24), bool))[0], header((32, 32, 24), (16, 32, 24), (64, 64, 72))
        for line in lines:
            line.position = middle
        expected = middle + np.multiply((2 - 8, 7 - 16, 18 - 12), (4, 2, 3)) @ axes
    else:
        kspace = make_kspace((3, 2, 64, 24), images=np.pad(images, ((0, 0), (16, 16), (0, 0))))
        lines = [line for n in range(3) for line in lines_of(kspace[n], position=middle + 7 * n * axes[2], slice=n)]
        xml, expected = (
            header((64, 24), (32, 24), (64, 72, 5)),
            middle + np.multiply((7 - 16, 18 - 12, 2), (2, 3, 7)) @ axes,
        )
    scan = write_ismrmrd(tmp_path / "raw.mrd", lines, xml, axes)
    uqrecon("predict", scan, "-o", tmp_path, "--model", "unet", "--acceleration", 2, "--mask", "comb")
    for kind in ("nifti", "dicom"):
        uqrecon("export", tmp_path / "raw.h5", "-o", tmp_path, "--format", kind)
    series = [SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / name)) for name in ("image", "overlay")]
    nifti, grey, coloured = map(SimpleITK.ReadImage, (str(tmp_path / "reconstruction.nii.gz"), *series))
    for image in (nifti, grey):
        values = SimpleITK.GetArrayFromImage(image)
        centre = np.argwhere(values > values.max() / 2).mean(axis=0)
        np.testing.assert_allclose(image.TransformContinuousIndexToPhysicalPoint(centre[::-1]), expected, atol=0.7)
    corners = [one.TransformContinuousIndexToPhysicalPoint((-0.5, -0.5, 0)) for one in (grey, coloured)]
    np.testing.assert_allclose(*corners, atol=1e-3)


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


def test_opening_raw_data_prints_no_library_warnings_and_turns_none_on(tmp_path):
    write_twix(tmp_path / "a.dat", lines_of(KSPACE), 24, (20, 0))
    code = "import sys, warnings, napari_uqrecon as uq; uq.open_volume(sys.argv[1]); warnings.warn('', ImportWarning)"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.dat"], capture_output=True).stderr == b""
