"""Ordinary files give what a clean one gives, and the rest is refused by name and cause."""

import os
import pickle

import h5py
import numpy as np
import psutil
import pytest

import napari_uqrecon as uq
from napari_uqrecon.io.discovery import find_files
from scans import SHARED, column_mask, header, make_kspace, rss, write_raw, write_scan

KSPACE = make_kspace((3, 5, 48, 40))
MASK = column_mask(40)


def compound(kspace, names, kind="<f4"):
    stored = np.empty(kspace.shape, [(name, kind) for name in names])
    for name in names:
        stored[name] = kspace.real if name.lower().startswith("r") else kspace.imag
    return stored


def all_kspace(volume):
    return np.stack([volume.read_kspace(index) for index in range(volume.n_slices)])


@pytest.mark.parametrize(
    "stored",
    [
        KSPACE.astype(np.complex128),
        KSPACE.astype(">c8"),
        compound(KSPACE, ("real", "imag"), "<f8"),
        compound(KSPACE, ("imag", "real"), ">f4"),
        compound(KSPACE, ("Re", "Im")),
        compound(KSPACE, ("i", "r")),
        KSPACE.view({"names": ["r", "i"], "formats": ["<f4", "<f4"]}).astype(
            {"names": ["r", "i"], "formats": ["<f4", "<f4"], "offsets": [4, 0]}
        ),
        np.stack([KSPACE.real, KSPACE.imag], axis=-1),
        KSPACE[None],
        KSPACE[:, None],
        KSPACE[:, :, None],
        KSPACE[..., None],
    ],
)
def test_complex_storage_forms(tmp_path, stored):
    np.testing.assert_array_equal(all_kspace(uq.open_volume(write_raw(tmp_path / "a.h5", kspace=stored))), KSPACE)


@pytest.mark.parametrize("storage", [{}, {"chunks": True}, {"compression": "gzip", "shuffle": True}])
def test_matlab_file_with_an_odd_name(tmp_path, storage):
    path = tmp_path / "膝 scan é.H5"
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("kspace", data=KSPACE, **storage)
    assert find_files([tmp_path]) == [path]
    np.testing.assert_array_equal(all_kspace(uq.open_volume(path)), KSPACE)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [(KSPACE[:, 0], (3, 1)), (KSPACE[0, 0], (1, 1)), (KSPACE[:1], (1, 5)), (KSPACE[:, :3], (3, 3))],
)
def test_slices_come_before_coils(tmp_path, stored, expected):
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=stored))
    assert (volume.n_slices, volume.n_coils) == expected
    np.testing.assert_array_equal(all_kspace(volume).ravel(), stored.ravel())


XML = header((48, 40), (32, 24))


@pytest.mark.parametrize(
    "stored",
    [
        XML,
        np.bytes_(XML),
        np.array([XML], dtype=h5py.string_dtype()),
        np.frombuffer(XML.encode() + b"\0\0", np.uint8),
        np.array(list(map(ord, XML)), np.uint16)[:, None],
        "\ufeff" + XML + "\r\n",
        header((48, 40), (32, 24), prefix="ns0"),
    ],
    ids=range(7),
)
def test_header_forms(tmp_path, stored):
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=KSPACE, ismrmrd_header=stored))
    assert (volume.image_shape, volume.spacing_mm, volume.warnings) == ((32, 24), (3, 4, 4), ())


@pytest.mark.skipif(not SHARED.exists(), reason="needs the evaluation data")
def test_m4raw_header(tmp_path):
    xml = (SHARED / "evaluate-only/kspace/m4raw_header.xml").read_bytes()
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=make_kspace((1, 1, 256, 256)), ismrmrd_header=xml))
    assert volume.spacing_mm == (6, 0.9375, 0.9375)


@pytest.mark.parametrize(("xml", "word"), [(header((40, 48), (32, 24)), "swapped"), ("<a><b>", "not valid XML")])
def test_the_array_wins_over_a_bad_header(tmp_path, xml, word):
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=KSPACE, ismrmrd_header=xml))
    assert volume.image_shape == (48, 40)
    assert word in volume.warnings[0]


@pytest.mark.parametrize("value", ["AXT2", np.bytes_("AXT2"), np.array([b"AXT2 "])])
def test_attribute_forms(tmp_path, value):
    assert uq.open_volume(write_raw(tmp_path / "a.h5", {"acquisition": value}, kspace=KSPACE)).acquisition == "AXT2"


def test_flair_203_has_its_targets_crop_and_the_encoded_pixel(tmp_path):
    kspace, xml = make_kspace((1, 2, 80, 33)), header((80, 33), (80, 66), (40, 33, 5), encoded_fov=(80, 33, 7.5))
    path = write_raw(tmp_path / "a.h5", kspace=kspace, ismrmrd_header=xml, reconstruction_rss=rss(kspace, (33, 33)))
    assert (uq.open_volume(path).image_shape, uq.open_volume(path).spacing_mm) == ((33, 33), (5, 1, 1))


@pytest.mark.parametrize(
    "mask",
    [None, MASK, MASK.astype(np.float32), MASK[None, None, :, None], np.tile(MASK, (48, 1)), np.tile(MASK, (3, 1))],
)
def test_mask_forms(tmp_path, mask):
    stored = {} if mask is None else {"mask": mask}
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=KSPACE * MASK, **stored))
    np.testing.assert_array_equal(volume.sampling.mask, MASK)
    assert not volume.has_reference


@pytest.mark.parametrize("with_mask", [True, False])
def test_2d_masks(tmp_path, with_mask):
    mask = np.random.default_rng(0).random((48, 40)) < 0.3
    mask[20:28, 16:24] = True
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=KSPACE * mask, **({"mask": mask} if with_mask else {})))
    np.testing.assert_array_equal(volume.sampling.mask, mask)


@pytest.mark.parametrize("coils", [slice(None), 0])
def test_padding_partial_fourier_and_cut_corners_are_not_undersampling(tmp_path, coils):
    kspace = KSPACE.copy()
    kspace[..., :11] = kspace[..., 37:] = kspace[..., :9, :] = kspace[..., 44:, 33:] = 0
    volume = uq.open_volume(write_raw(tmp_path / "a.h5", kspace=kspace[:, coils], mask=np.ones(40)))
    assert volume.sampling is None
    assert np.flatnonzero(volume.acquired).tolist() == list(range(11, 37))


def test_a_target_that_does_not_match_is_not_believed(tmp_path):
    path = write_raw(tmp_path / "a.h5", kspace=KSPACE, reconstruction_rss=rss(KSPACE)[:, ::-1] * 7)
    np.testing.assert_allclose(uq.read_reference(uq.open_volume(path)), rss(KSPACE), atol=1e-10)


def test_a_single_coil_is_not_scored_against_another_scans_rss(tmp_path):
    path = write_raw(tmp_path / "a.h5", kspace=KSPACE[:, 0] * MASK, reconstruction_rss=rss(KSPACE, (32, 32)))
    volume = uq.open_volume(path)
    assert (volume.image_shape, uq.read_reference(volume)) == ((32, 32), None)


def with_value(value, where):
    kspace = KSPACE.copy()
    kspace[where] = value
    return kspace


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"image": np.ones((4, 4))}, "no 'kspace'"),
        ({"dataset/xml": "<a/>"}, "ISMRMRD"),
        ({"kspace_full": np.ones(3)}, "CMRxRecon"),
        ({"kspace": np.ones((3, 2, 2, 16, 16), np.complex64)}, "prostate"),
        ({"kspace": np.ones((2, 32, 32, 2, 8), np.complex64)}, "SKM-TEA"),
        ({"kspace": np.ones((2, 4, 16, 3, 5), np.float32)}, "breast"),
        ({"kspace": np.ones((4, 16, 16, 24), np.float32)}, "Calgary"),
        ({"kspace": with_value(np.nan, (1, 0, 3, 3))}, "non-finite"),
        ({"kspace": with_value(np.inf, (2, 4, 3, 3))}, "slice 2 .* non-finite"),
        ({"kspace": with_value(0, (0, ..., 7))}, "sampled differently"),
        ({"kspace": KSPACE * 0}, "zero everywhere"),
        ({"kspace": KSPACE, "mask": np.ones(41)}, "does not fit"),
        ({"kspace": KSPACE * MASK, "mask": np.roll(MASK, 1)}, "does not fit"),
        ({"kspace": KSPACE, "mask": MASK * 0.5}, "other than 0 and 1"),
        ({"kspace": KSPACE * (np.arange(40) % 3 == 0)}, "centre .* not sampled"),
        ({"kspace": np.fft.ifftshift(KSPACE, (-2, -1))}, "fftshift"),
        ({"kspace": KSPACE.T}, "limit"),
        ({"kspace": KSPACE, "reconstruction_rss": np.ones((2, 32, 32))}, "does not fit"),
        ({"kspace": h5py.ExternalLink("other.h5", "/kspace")}, "link"),
    ],
)
def test_refusals(tmp_path, datasets, cause):
    with pytest.raises(uq.UqreconError, match=f"bad.h5: .*{cause}"):
        all_kspace(uq.open_volume(write_raw(tmp_path / "bad.h5", **datasets)))


def test_data_in_other_files_is_refused(tmp_path):
    (tmp_path / "raw").write_bytes(KSPACE.tobytes())
    layout = h5py.VirtualLayout(KSPACE.shape, np.complex64)
    layout[:] = h5py.VirtualSource(write_raw(tmp_path / "other.h5", kspace=KSPACE), "kspace", KSPACE.shape)
    with h5py.File(tmp_path / "a.h5", "w") as first, h5py.File(tmp_path / "b.h5", "w") as second:
        first.create_dataset("kspace", KSPACE.shape, np.complex64, external=[(str(tmp_path / "raw"), 0, KSPACE.nbytes)])
        second.create_virtual_dataset("kspace", layout)
    for name in ("a.h5", "b.h5"):
        with pytest.raises(uq.UqreconError, match="other files"):
            uq.open_volume(tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((10**6, 4, 64, 64), "4096 slices"), ((1, 4, 10**5, 10**5), "rows"), ((4, 64, 1024, 1024), "never written")],
)
def test_size_limits(tmp_path, shape, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("kspace", shape, np.complex64, chunks=True)
    with pytest.raises(uq.UqreconError, match=cause):
        uq.open_volume(tmp_path / "a.h5")


def test_truncated_file(scan):
    scan.write_bytes(scan.read_bytes()[:50_000])
    with pytest.raises(uq.UqreconError, match=r"file1\.h5: damaged"):
        uq.open_volume(scan)


def test_a_file_that_changes_under_a_volume_is_noticed(scan):
    volume = uq.open_volume(scan)
    write_scan(scan, make_kspace(seed=1))
    os.utime(scan, ns=(0, 0))
    with pytest.raises(uq.UqreconError, match="changed"):
        volume.read_kspace(0)


def test_stray_files_are_skipped(scan):
    for name in (".DS_Store", "._file1.h5", "notes.txt"):
        (scan.parent / name).write_text("x")
    (scan.parent / "folder.h5").mkdir()
    assert find_files([scan.parent, scan]) == [scan]


def test_reading_holds_no_handle_no_lock_and_no_memory(scan):
    process = psutil.Process()
    with h5py.File(scan, "r+"):  # another program has it open and locked
        volume = pickle.loads(pickle.dumps(uq.open_volume(scan)))
        volume.read_kspace(0)
    volume = uq.open_volume(scan)
    before = (process.num_fds(), process.memory_info().rss)
    for _ in range(2000):
        volume.read_kspace(1)
    assert process.num_fds() == before[0]
    assert process.memory_info().rss - before[1] < 20e6
