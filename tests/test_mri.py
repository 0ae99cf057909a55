"""Masks, transforms and coil operators, against fastmri and closed forms."""

import fastmri
import numpy as np
import pytest
import torch
from fastmri.data import subsample, transforms

import napari_uqrecon as uq
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.levels import levels_of
from napari_uqrecon.mri.masks import draw_sampling
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.mri.zero_filled import zero_filled_image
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


@pytest.mark.parametrize("kind", ["random", "equispaced", "equispaced_fraction", "magic", "magic_fraction"])
def test_any_mask_is_the_one_that_fastmri_draws(kind):
    rng = np.random.default_rng(0)
    for _ in range(400):
        acceleration = int(rng.integers(2, 13)) if kind in ("equispaced", "magic") else rng.uniform(1.1, 12)
        n_columns, seed, share = int(rng.integers(40, 700)), rng.integers(2**32, size=5).tolist(), rng.uniform(0.2, 0.7)
        theirs = subsample.create_mask_for_mask_type(kind, [share / acceleration], [acceleration])
        ours = draw_sampling(np.ones(n_columns, bool), 1, kind, acceleration, seed, share).mask
        np.testing.assert_array_equal(ours, theirs((1, n_columns, 2), seed=tuple(seed))[0].ravel())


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
    mask[..., n_columns // 2] = True
    coils = fastmri.ifft2c(transforms.to_tensor(kspace * mask))
    expected = fastmri.rss(fastmri.complex_abs(transforms.complex_center_crop(coils, shape))).numpy()
    scale = np.float32(10.0 ** rng.integers(-25, 25))
    np.testing.assert_allclose(zero_filled_image(kspace * scale, sampling_of(mask), shape) / scale, expected, atol=1e-5)
    batch = Measurement.of([[kspace * scale], [0 * kspace], [kspace]], sampling_of(mask), shape).zero_filled[:, 0]
    np.testing.assert_allclose([batch[0] / scale, batch[1], batch[2]], [expected, 0 * expected, expected], atol=1e-5)


def levels(kspace, mask):
    return levels_of(torch.tensor(kspace[None, :, :, mask]), sampling_of(mask), kspace.shape[1:])


def test_noise_and_missing_levels_of_white_noise():
    noise = np.random.default_rng(0).normal(size=(4, 256, 256, 2)).astype(np.float32).view(np.complex64)[..., 0]
    found = levels(noise, np.arange(256) % 4 == 0)
    assert (found.noise * found.peak).item() == pytest.approx(np.sqrt(2 * 4), rel=0.03)
    assert (found.missing.square().mean().sqrt() * found.peak).item() == pytest.approx(np.sqrt(2 * 4 * 0.75), rel=0.02)
    assert found.spike == 0


def test_a_spike_is_measured():
    kspace, mask = make_kspace((1, 1, 96, 96), scale=1)[0], column_mask(96)
    kspace[0, 15, 21] = 12
    found = levels(kspace, mask)
    assert (found.spike * found.peak).item() == pytest.approx(12 / 96, rel=1e-3)
