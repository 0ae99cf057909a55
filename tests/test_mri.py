"""Masks, transforms and coil operators, against fastmri and closed forms."""

import fastmri
import numpy as np
import pytest
import torch
from fastmri.data import transforms

import napari_uqrecon as uq
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coil_data import coil_data
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.mri.masks import draw_sampling
from napari_uqrecon.mri.zero_filled import zero_fill
from scans import anatomy, coil_maps, column_mask, fft2c, ifft2c, make_kspace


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


def test_simulated_noise_has_the_stated_covariance():
    rng = np.random.default_rng(1)
    coils = draw_coil_array(rng, 4, (16, 16), reach=0.5, shading=0)
    noise = coils.noise(rng, (300, 300)).reshape(4, -1)
    np.testing.assert_allclose(np.cov(noise), coils.noise_mixing @ coils.noise_mixing.conj().T, atol=0.03)
    np.testing.assert_allclose(np.linalg.norm(coils.sensitivities, axis=0), 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(96, 96), (91, 103)])
def test_espirit_recovers_the_maps_and_the_phase(shape):
    image, true = anatomy(shape), coil_maps(6, shape)
    kspace = fft2c(true * image * 1j).astype(np.complex64)
    data = coil_data(kspace, sampling_of(column_mask(shape[1], centre=16)), shape[0], 8, 1.0, 1e-4)
    overlap = (data.maps.sensitivities[0].conj() * true * 1j).sum(axis=0)[image > 0.3]
    assert np.abs(overlap).min() > 0.99
    assert np.median(overlap.real) > 0.99


def test_the_second_set_of_maps_takes_wrapped_anatomy():
    coils = coil_maps(8, (96, 144)) * anatomy((96, 144))
    folded = coils[..., 36:108] + np.roll(np.concatenate([coils[..., :36], coils[..., 108:]], -1), 0, -1)
    sampling = sampling_of(column_mask(72, centre=20))
    maps = coil_data(fft2c(folded).astype(np.complex64), sampling, 96, 8, 1.0, 1e-4).maps.sensitivities
    held = (np.abs((maps.conj() * folded).sum(axis=1)) ** 2).sum(axis=(1, 2)) / (np.abs(folded) ** 2).sum()
    assert held[0] < 0.99 < held.sum()


def test_coil_compression_keeps_the_power():
    kspace, mask = make_kspace((1, 12, 48, 48), noise=0.05, scale=1)[0], column_mask(48)
    data = coil_data(kspace, sampling_of(mask), 48, 4, 1.0, 0.1)
    kept = (np.abs(data.coil_images) ** 2).sum() + data.dropped_power.sum() * 48
    assert kept == pytest.approx((np.abs(kspace * mask) ** 2).sum(), rel=1e-4)


@pytest.mark.parametrize("mask_rows", [1, 5])
def test_data_consistency_against_dense_algebra(mask_rows):
    rng = np.random.default_rng(0)
    maps, mask = coil_maps(3, (5, 9)), rng.random((mask_rows, 9)) < 0.5
    basis = np.eye(45).reshape(45, 1, 5, 9)
    normal = (maps.conj() * ifft2c(fft2c(maps * basis) * mask)).sum(axis=1).reshape(45, 45).T
    right, weights = rng.normal(size=45) + 1j * rng.normal(size=45), rng.uniform(0.05, 0.5, 45)
    encoding = Encoding.of(
        torch.tensor(maps)[None, None, None], torch.tensor(np.fft.ifftshift(mask) * 1.0)[None, None, None]
    )
    right_image, weight_image = (torch.tensor(values).reshape(1, 1, 1, 5, 9) for values in (right, weights))
    found, gradient = encoding.solve(torch.zeros_like(right_image), right_image, weight_image, 40)
    np.testing.assert_allclose(found.ravel(), np.linalg.solve(normal + np.diag(weights), right), atol=1e-3)
    np.testing.assert_allclose(gradient.ravel(), right - normal @ found.ravel().numpy(), atol=1e-9)
    assert torch.autograd.gradcheck(encoding.normal, right_image.requires_grad_())
