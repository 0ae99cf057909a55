"""Maps for a reconstruction that was made elsewhere."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage, stats

import napari_uqrecon as uq
from napari_uqrecon.analysis.regions import suspect_regions
from napari_uqrecon.io.arrays import bright_level
from raw_files import write_cfl
from scans import anatomy, assert_alike, fft2c, ifft2c, make_kspace, write_raw, write_scan

SHAPE = (96, 80)


def lopsided(seed):
    """With coarse detail of its own, as a patient has."""
    blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 3)
    return (anatomy(SHAPE) > 0) * (0.6 + 0.25 * np.tanh(2 * blobs / blobs.std()))


def patient(path, seed, n_slices=3):
    return write_scan(
        path, make_kspace((n_slices, 6, *SHAPE), seed, images=[lopsided(10 * seed + n) for n in range(n_slices)])
    )


@pytest.fixture(scope="module")
def case(tmp_path_factory, unet, adaptive):
    path = patient(tmp_path_factory.mktemp("outside") / "a.h5", 0)
    return path, unet.predict(path).reconstruction, adaptive.predict(path)


def test_the_error_is_a_folded_normal_about_the_difference(case, adaptive):
    path, theirs, ours = case
    result = adaptive.predict(path, image=theirs)
    assert_alike(result.reconstruction, theirs)
    gap, deviation = np.abs(theirs - ours.reconstruction), ours.expected_error * np.sqrt(np.pi / 2)
    assert_alike(result.expected_error, stats.foldnorm.mean(np.minimum(gap / deviation, 1e3), scale=deviation))
    assert_alike(result.total_variance, ours.total_variance + gap**2)
    assert_alike(result.bias_variance + result.noise_variance + result.parameter_variance, result.total_variance)
    assert_alike(result.upper, ours.upper)
    assert (result.survival, result.quality.survival, result.quality.psnr < ours.quality.psnr) == (None, None, True)
    found, own = (one.finding(1, 40, 40, 6) for one in (result, ours))
    assert (found.lower, found.upper) == pytest.approx((own.lower, own.upper), rel=1e-3)


def interpolated(images):
    return 2 * np.abs(ifft2c(np.pad(fft2c(images), ((0, 0), (48, 48), (40, 40)))))


SHADING = np.exp(0.5 * np.linspace(-1, 1, 96)[:, None] - 0.6 * np.linspace(-1, 1, 80) ** 2)


@pytest.mark.parametrize(
    ("change", "said", "tolerance"),
    [
        (lambda x: 4e6 * x[:, ::-1], "flipped top to bottom, scaled by 2.", 0.03),
        (lambda x: x[::-1, :, ::-1], "reversed in its slices, flipped left to right.", 1e-4),
        (lambda x: x.T, "transposed", 1e-4),
        (lambda x: np.pad(x, ((0, 0), (48, 48), (0, 0))), "cropped", 1e-4),
        (lambda x: np.roll(x[:, ::-1], 1, 1), "shifted by", 0.01),
        (interpolated, "resampled from 192 x 160", 0.01),
        (lambda x: interpolated(x)[:, ::-1], "resampled", 0.03),
        (lambda x: 900 * x * SHADING, "freed of its shading", 0.05),
    ],
    ids=range(8),
)
def test_what_is_matched_is_undone_and_said(case, adaptive, change, said, tolerance):
    path, theirs, _ = case
    result = adaptive.predict(path, image=change(theirs))
    assert said in result.provenance.notes[-1]
    assert np.linalg.norm(result.reconstruction - theirs) < tolerance * np.linalg.norm(theirs)


def test_ours_fills_in_where_theirs_is_cropped(case, adaptive):
    path, theirs, ours = case
    found = adaptive.predict(path, image=theirs[:, 8:88]).reconstruction
    assert_alike(found, np.concatenate([ours.reconstruction[:, :8], theirs[:, 8:88], ours.reconstruction[:, 88:]], 1))


def test_a_poor_image_is_not_mended_as_if_it_were_shaded(case, adaptive):
    zero_filled = adaptive.predict(case[0], acceleration=8).zero_filled
    found = adaptive.predict(case[0], acceleration=8, image=50 * zero_filled).reconstruction
    np.testing.assert_allclose(found, zero_filled, rtol=0.01)


@pytest.mark.parametrize("name", ["a.h5", "a.nii.gz", "a.npy", "a.cfl", "a"])
def test_every_format_is_found_by_its_scans_name(uqrecon, case, tmp_path, name):
    path, _, ours = case
    theirs, folder = ours.zero_filled, tmp_path / "theirs"
    folder.mkdir()
    if name == "a":
        ours.save(tmp_path / "r.h5")
        uqrecon("export", tmp_path / "r.h5", "-o", tmp_path, "--format", "dicom")
        (tmp_path / "image").rename(folder / name)
        theirs = ours.reconstruction.clip(0)
    {
        "a.h5": lambda to: write_raw(to, reconstruction=theirs[:, None]),
        "a.nii.gz": nibabel.Nifti1Image(theirs.transpose(1, 2, 0), np.eye(4)).to_filename,
        "a.npy": lambda to: np.save(to, theirs * 1j),
        "a.cfl": lambda to: write_cfl(to, theirs.transpose(1, 2, 0)[:, :, None, None]),
    }.get(name, str)(folder / name)
    printed = uqrecon("predict", path, "-o", tmp_path / "out", "--image", folder).stdout
    assert f"{name}, checked by distilled" in printed
    np.testing.assert_allclose(
        uq.load_prediction(tmp_path / "out/a.h5").reconstruction, theirs, atol=0.01 * theirs.max()
    )
    assert "other data or settings" in uqrecon("predict", path, "-o", tmp_path / "out", status=1).stderr


def test_an_image_of_another_scan_is_refused(case, adaptive, tmp_path):
    other = uq.read_reference(uq.open_volume(patient(tmp_path / "b.h5", 1)))
    for image, cause in (
        (other, "not an image of this scan"),
        (case[1][:2], "3 slices"),
        (case[1] * np.nan, "non-finite"),
    ):
        with pytest.raises(uq.UqreconError, match=cause):
            adaptive.predict(case[0], image=image)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_painted_spot_comes_first(case, adaptive, sign):
    path, _, ours = case
    painted, bright = (ours.reconstruction + case[1]) / 2, bright_level(ours.reconstruction)
    painted[2] += sign * 0.3 * bright * (np.hypot(*np.mgrid[-52:44, -33:47]) <= 3)
    result = adaptive.predict(path, image=painted)
    first = suspect_regions(result, bright)[0]
    assert (first.index, first.row, first.column) == pytest.approx((2, 52, 33), abs=2)
    found = result.finding(2, 52, 33, 6)
    assert not found.lower <= found.contrast <= found.upper


def test_aliasing_contradicts_nothing_and_hides_no_faint_spot(case, adaptive):
    path, _, ours = case
    aliased, bright = np.array(ours.zero_filled), bright_level(ours.reconstruction)
    assert suspect_regions(adaptive.predict(path, image=aliased), bright) == []
    aliased[2] -= 0.1 * bright * (np.hypot(*np.mgrid[-52:44, -33:47]) <= 3)
    first = suspect_regions(adaptive.predict(path, image=aliased), bright)[0]
    assert (first.index, first.row, first.column) == pytest.approx((2, 52, 33), abs=2)


def test_calibration_takes_the_overstatement_out_of_a_better_image(uqrecon, adaptive, tmp_path):
    def better(path):
        return (adaptive.predict(path).reconstruction + 2 * uq.read_reference(uq.open_volume(path))) / 3

    def ratio(model):
        result, reference = model.predict(test, image=better(test)), uq.read_reference(uq.open_volume(test))
        tissue = reference > 0.3 * reference.max()
        return result.expected_error[tissue].mean() / np.abs(result.reconstruction - reference)[tissue].mean()

    test = patient(tmp_path / "test.h5", 9, 1)
    for seed in (1, 2):
        path = patient(tmp_path / "scans" / f"{seed}.h5", seed, 1)
        write_raw(tmp_path / "theirs" / path.name, reconstruction=better(path))
    uqrecon(
        "calibrate", tmp_path / "scans", "-o", tmp_path / "m", "--method", "distilled", "--image", tmp_path / "theirs"
    )
    assert ratio(adaptive) > 2 > 1.5 > ratio(uq.load_model(tmp_path / "m")) > 0.7
