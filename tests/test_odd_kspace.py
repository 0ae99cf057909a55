"""k-space as users really bring it is read for what it is, or is told of by its cause."""

import re

import numpy as np
import pytest

import napari_uqrecon as uq
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.masks import draw_sampling
from scans import anatomy, assert_alike, column_mask, fft2c, header, ifft2c, make_kspace, rss, write_raw

KSPACE, MASK = make_kspace((1, 6, 96, 80)), column_mask(80, 3, 16)


@pytest.fixture
def opened(tmp_path):
    return lambda kspace, **more: uq.open_volume(write_raw(tmp_path / "a.h5", kspace=kspace.astype("c8"), **more))


@pytest.mark.parametrize("n_rows", [16, 48, 72])
@pytest.mark.parametrize("stores_columns", [False, True])
def test_a_calibration_box_or_short_reference_lines_are_no_whole_lines(opened, n_rows, stores_columns):
    mask = (np.arange(80) % 2 == 0) | ((abs(np.arange(96) - 47.5) < n_rows / 2)[:, None] & column_mask(80, 80, 12))
    mask[:, 1] = False
    volume = opened(KSPACE * mask, **({"mask": mask.any(axis=0)} if stores_columns else {}))
    np.testing.assert_array_equal(volume.sampling.measured, mask)


def test_rounding_error_in_the_gaps_is_no_measurement(opened):
    volume = opened(fft2c(ifft2c((KSPACE * MASK).astype("c8"))))
    assert volume.read_kspace(0)[..., ~MASK].any()
    np.testing.assert_array_equal(volume.sampling.measured, MASK)
    assert not volume.has_reference


def test_a_stored_mask_of_the_centre_alone(opened):
    centre = abs(np.arange(80) - 39.5) < 8
    np.testing.assert_array_equal(opened(KSPACE * MASK, mask=centre).sampling.measured, MASK)
    blurred = opened(KSPACE * centre, mask=centre)
    assert (blurred.has_reference, "only the centre" in blurred.warnings[0]) == (False, True)


@pytest.mark.parametrize("stored", [None, MASK, MASK[:, None], np.tile(MASK[:, None], 96)])
def test_phase_encoding_along_the_rows_gives_the_transposed_result(opened, adaptive, stored):
    expected = adaptive.predict(opened(KSPACE * MASK))
    found = adaptive.predict(opened((KSPACE * MASK).swapaxes(2, 3), **({} if stored is None else {"mask": stored})))
    assert found.warnings == []
    for name, values in expected.arrays.items():
        assert_alike(found.arrays[name], values.swapaxes(1, 2))


def test_a_mask_of_one_axis_on_a_square_grid_follows_the_data(opened):
    square = make_kspace((1, 2, 80, 80))
    assert opened(square * MASK[:, None], mask=MASK).sampling.by_columns.is_transposed
    assert not opened(square * MASK, mask=MASK).sampling.is_2d


@pytest.mark.parametrize("mask", [np.ones(80, bool), MASK])
@pytest.mark.parametrize("shift", [(0, 11), (-17, 0), (14, -9)])
def test_an_echo_off_the_middle_is_found(opened, unet, mask, shift):
    expected = unet.predict(opened(KSPACE * mask))
    found = unet.predict(volume := opened(np.roll(KSPACE * mask, shift, (2, 3))))
    assert (found.warnings, "echo" in volume.notes[0]) == ([], True)
    assert np.abs(found.zero_filled - expected.zero_filled).mean() < 0.02 * expected.zero_filled.mean()


def test_a_spike_or_noise_is_not_taken_for_the_echo(opened):
    spiked = KSPACE.copy()
    spiked[..., 20, 10] = 3 * np.abs(KSPACE).max()
    assert opened(spiked).notes == opened(make_kspace(images=np.zeros((3, 64, 64)))).notes == ()


def noisy_coil():
    kspace = KSPACE.copy()
    kspace[:, 2] += make_kspace((1, 1, 96, 80), 5, noise=0.3, images=np.zeros((1, 96, 80)))[:, 0]
    return kspace


SIGNS = (-1.0) ** np.arange(96)[:, None], (-1.0) ** np.arange(80)
SMALL = make_kspace((1, 6, 96, 80), images=[np.pad(anatomy((80, 60)), ((8, 8), (10, 10)))])
THREE = make_kspace((3, 8, 96, 80), images=[np.roll(anatomy((96, 80), n), 4 * n, 0) for n in range(3)])


@pytest.mark.parametrize(
    ("kspace", "cause"),
    [
        (ifft2c(KSPACE), "looks like images"),
        (np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(KSPACE * MASK, 2), axis=2), 2), "hybrid data.* rows"),
        (SMALL * SIGNS[0] * SIGNS[1] * MASK, "shift is likely missing"),
        (SMALL * SIGNS[1], "shift is likely missing"),
        (KSPACE[0] * MASK, "coils of one slice"),
        (THREE.swapaxes(0, 1), "coils and slices look swapped"),
        (fft2c(rss(KSPACE)) * MASK, "magnitude images"),
        (noisy_coil() * MASK, "Coil 2 has"),
    ],
    ids=range(8),
)
def test_what_is_not_as_expected_is_told_by_its_cause_alone(opened, adaptive, kspace, cause):
    said = " ".join(adaptive.predict(opened(kspace)).warnings)
    assert re.search(cause, said)
    assert "motion" not in said and "spike" not in said


@pytest.mark.parametrize("kspace", [THREE, THREE[:, 0], SMALL, KSPACE * MASK], ids=range(4))
def test_sound_scans_raise_no_doubt(opened, kspace):
    assert opened(kspace).warnings == ()


@pytest.mark.parametrize("n_coils", [6, 18])
@pytest.mark.parametrize("index", [slice(None), 0])
def test_coils_last_is_asked_about(opened, n_coils, index):
    with pytest.raises(uq.UqreconError, match="last axis the coils"):
        opened(make_kspace((1, n_coils, 96, 80)).transpose(0, 2, 3, 1)[index])


@pytest.mark.parametrize(
    ("encoded_mm", "image", "image_mm", "shape", "spacing"),
    [
        ((192, 80, 3), (192, 160), (96, 80, 5), (48, 80), (5, 2, 1)),  # interpolated
        ((96, 80.7, 3), (48, 64), (48, 64, 3), (48, 64), (3, 1, 80.7 / 80)),  # with a rounded field of view
        ((192, 160, 3), (96, 160), (96, 160, 3), (48, 80), (3, 2, 2)),
    ],
)
def test_the_pixel_is_the_encoded_one_and_the_crop_follows_the_fields_of_view(
    opened, encoded_mm, image, image_mm, shape, spacing
):
    volume = opened(KSPACE, ismrmrd_header=header((96, 80), image, image_mm, encoded_fov=encoded_mm))
    assert (volume.image_shape, volume.spacing_mm) == (shape, pytest.approx(spacing))


@pytest.mark.parametrize("side", [1, -1])
def test_partial_fourier_is_wanted_and_padding_is_not(side):
    offsets = np.arange(81) - 40
    measured = (offsets % 2 == 0) & (abs(offsets) <= 32) & (side * offsets >= -16)
    completed = Sampling(measured, measured).completed
    np.testing.assert_array_equal(completed.known, measured | (abs(offsets) > 32))
    assert (completed.partial_share, completed.effective_acceleration) == pytest.approx((16 / 65, 65 / 25))


def test_an_asymmetric_echo_is_wanted_too(opened):
    completed = opened(KSPACE * MASK * (np.arange(96) >= 24)[:, None]).sampling.completed
    assert (completed.partial_share, completed.known[1:24, 40].any()) == (pytest.approx(23 / 95), False)


def test_a_side_that_the_reference_lacks_is_not_filled_in():
    acquired = np.arange(80) >= 20
    drawn = draw_sampling(acquired, 96, "random", 4, [0]).completed
    assert (drawn.partial_share, drawn.known[:20].all()) == (0, True)


def test_a_model_that_does_not_fill_in_partial_fourier_says_so(opened, unet):
    (warning,) = unet.predict(opened(KSPACE * MASK * (np.arange(80) >= 20))).warnings
    assert "Partial Fourier left out 2" in warning


def test_a_scanners_comb_is_no_narrow_centre(opened, model):
    result = model.predict(opened(make_kspace((1, 4, 64, 320))), acceleration=2, mask="comb")
    assert (result.warnings, result.mask.sum()) == ([], 160 + 12)
