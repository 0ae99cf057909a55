"""Masks, transforms and coil operators, against fastmri and closed forms."""

import fastmri
import numpy as np
import pytest
from fastmri.data import transforms

import napari_uqrecon as uq
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.masks import draw_sampling
from napari_uqrecon.mri.zero_filled import zero_fill
from scans import column_mask, make_kspace


def sampling_of(mask):
    return Sampling(mask, mask)


@pytest.mark.parametrize(
    ("kind", "acceleration", "n_lines", "index_sum"),
    [
        ("random", 4, 88, 16390),
        ("random", 8, 46, 8849),
        ("equispaced", 4, 114, 20877),
        ("equispaced", 8, 59, 10724),
        ("equispaced_fraction", 4, 93, 17109),
        ("equispaced_fraction", 8, 45, 8325),
        ("magic", 4, 114, 21075),
        ("magic_fraction", 8, 45, 8310),
    ],
)
def test_masks_are_fastmris(kind, acceleration, n_lines, index_sum):
    sampling = draw_sampling(np.ones(368, bool), 640, kind, acceleration, list(map(ord, "file1000000.h5")))
    assert (sampling.mask.sum(), np.flatnonzero(sampling.mask).sum()) == (n_lines, index_sum)
    assert (sampling.nominal_acceleration, sampling.true_acceleration) == (acceleration, 368 / n_lines)


@pytest.mark.parametrize("kind", ["random", "equispaced_fraction", "magic_fraction", "random_2d"])
@pytest.mark.parametrize("acceleration", [1.5, 2.5, 16])
def test_unusual_accelerations(kind, acceleration):
    found = draw_sampling(np.ones(640, bool), 64, kind, acceleration, [1]).true_acceleration
    assert found == pytest.approx(acceleration, rel=0.25)


@pytest.mark.parametrize(
    ("kind", "acceleration"), [("random", 1), ("random", np.nan), ("random", 99), ("magic", 2.5), ("radial", 4)]
)
def test_impossible_masks_are_refused(kind, acceleration):
    with pytest.raises(uq.UqreconError):
        draw_sampling(np.ones(368, bool), 64, kind, acceleration, [1])


@pytest.mark.parametrize("seed", range(25))
def test_zero_filled_image_is_fastmris(seed):
    rng = np.random.default_rng(seed)
    n_coils, n_rows, n_columns = rng.integers((1, 17, 17), (7, 70, 70))
    shape = tuple(rng.integers(16, (n_rows + 1, n_columns + 1)))
    kspace = make_kspace((1, n_coils, n_rows, n_columns), seed, scale=1)[0]
    mask = rng.random((n_rows, n_columns) if seed % 3 == 0 else n_columns) < 0.4
    coils = fastmri.ifft2c(transforms.to_tensor(kspace * mask))
    expected = fastmri.rss(fastmri.complex_abs(transforms.complex_center_crop(coils, shape))).numpy()
    scale = np.float32(10.0 ** rng.integers(-25, 25))
    np.testing.assert_allclose(zero_fill(kspace * scale, sampling_of(mask), shape).image / scale, expected, atol=1e-5)


def test_noise_and_missing_levels_of_white_noise():
    noise = np.random.default_rng(0).normal(size=(4, 256, 256, 2)).astype(np.float32).view(np.complex64)[..., 0]
    found = zero_fill(noise, sampling_of(np.arange(256) % 4 == 0), (256, 256))
    assert found.noise_level == pytest.approx(np.sqrt(2 * 4), rel=0.03)
    assert np.sqrt(np.mean(found.missing_level**2)) == pytest.approx(np.sqrt(2 * 4 * 0.75), rel=0.02)
    assert found.spike_level == 0


def test_a_spike_is_measured():
    kspace, mask = make_kspace((1, 1, 96, 96), scale=1)[0], column_mask(96)
    kspace[0, 15, 21] = 12
    assert zero_fill(kspace, sampling_of(mask), (96, 96)).spike_level == pytest.approx(12 / 96, rel=1e-3)
