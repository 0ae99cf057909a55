"""Coil maps, compression and data consistency, against closed forms and dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.mri.coils import draw_coil_array
from napari_uqrecon.mri.compression import CoilLimits
from napari_uqrecon.mri.encoding import Encoding
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import AdaptiveCsArchitecture, NetworkSpec
from napari_uqrecon.networks.evidence import half_images, thinly_sampled_content
from scans import anatomy, coil_maps, column_mask, fft2c, ifft2c, make_kspace, rss


def sampling_of(mask):
    return Sampling(mask, mask)


def measured(kspace, mask, most_coils=8, most_row_coils=None, whitens=False, least_wrapped=0):
    kspace = kspace.astype(np.complex64)
    return Measurement.of([[kspace]], sampling_of(mask), kspace.shape[1:]).with_coil_maps(
        CoilLimits(most_coils, most_row_coils, least_wrapped), whitens
    )


@pytest.mark.parametrize("irregular", [False, True])
def test_simulated_noise_has_the_stated_covariance(irregular):
    rng = np.random.default_rng(1)
    coils = draw_coil_array(rng, 4, (16, 16), reach=0.5, shading=0, irregular=irregular)
    noise = coils.noise(rng, (300, 300)).reshape(4, -1)
    np.testing.assert_allclose(np.cov(noise), coils.noise_mixing @ coils.noise_mixing.conj().T, atol=0.03)
    np.testing.assert_allclose(np.linalg.norm(coils.sensitivities, axis=0), 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(96, 96), (91, 103)])
def test_espirit_recovers_the_maps_and_the_phase(shape):
    image, true = anatomy(shape), coil_maps(6, shape)
    kspace = fft2c(true * image * 1j).astype(np.complex64)
    maps = measured(kspace, column_mask(shape[1], centre=16)).maps[0, 0].numpy()
    overlap = (maps[0].conj() * true * 1j).sum(axis=0)[image > 0.3]
    assert np.abs(overlap).min() > 0.99
    assert np.median(overlap.real) > 0.99


def test_the_second_set_of_maps_takes_wrapped_anatomy():
    coils = coil_maps(8, (96, 144)) * anatomy((96, 144))
    folded = coils[..., 36:108] + np.roll(np.concatenate([coils[..., :36], coils[..., 108:]], -1), 0, -1)
    maps = measured(fft2c(folded), column_mask(72, centre=20)).maps[0, 0].numpy()
    held = (np.abs((maps.conj() * folded).sum(axis=1)) ** 2).sum(axis=(1, 2)) / (np.abs(folded) ** 2).sum()
    assert held[0] < 0.99 < held.sum()
    whole, mask = make_kspace((1, 8, 96, 72))[0], column_mask(72, centre=20)
    assert [measured(one, mask, least_wrapped=0.004).maps.shape[2] for one in (fft2c(folded), whole)] == [2, 1]


def test_a_slice_is_prepared_in_a_batch_as_it_is_alone():
    coils = coil_maps(12, (96, 144)) * anatomy((96, 144))
    folded = fft2c(coils[..., 36:108] + np.concatenate([coils[..., 108:], coils[..., :36]], -1)).astype(np.complex64)
    slices, mask = [make_kspace((1, 12, 96, 72))[0], folded, 0 * folded], column_mask(72, centre=20)
    batch = Measurement.of([[one] for one in slices], sampling_of(mask), (96, 72))
    batch = batch.with_coil_maps(CoilLimits(10, 6, 0.004), whitens=True)
    assert batch.eigenvalues[:, 0, 1].flatten(1).any(1).tolist() == [False, True, False]
    for item, kspace in enumerate(slices):
        both = batch.item(item), measured(kspace, mask, 10, 6, True, 0.004)
        found, wanted = ([one.encoding.adjoint(one.coil_images)[:, :, 0], one.facts, one.white_noise] for one in both)
        torch.testing.assert_close(found, wanted, atol=5e-3, rtol=0)


def test_whitening_quiets_a_noisy_coil_and_the_image_stays_the_real_coils():
    kspace, mask = make_kspace((1, 6, 64, 64), scale=1)[0], column_mask(64)
    kspace[2] += make_kspace((1, 1, 64, 64), 1, noise=0.2, scale=1, images=np.zeros((1, 64, 64)))[0, 0]
    found = measured(kspace, mask, whitens=True)
    weights = found.compression[0, 0, :, 0].abs().square().sum(dim=0)
    assert (weights.argmin(), found.white_noise < found.noise / 3) == (2, True)
    restored = torch.einsum("arb,brx->arx", found.restoring[0, 0], found.coil_images[0, 0]).abs().norm(dim=0)
    np.testing.assert_allclose(restored * found.deviation.item(), rss(kspace * mask), atol=1e-4)


def test_anatomy_that_runs_past_both_ends_of_the_readout_is_not_taken_for_wrapped():
    true = coil_maps(8, (96, 96))
    kspace = fft2c(true * anatomy((192, 96))[48:144]).astype(np.complex64)
    maps = measured(kspace, column_mask(96, centre=16)).maps[0, 0].numpy()
    ends = np.ix_([0, 1, 94, 95], range(30, 66))
    assert np.abs((maps[0].conj() * true).sum(axis=0))[ends].min() > 0.98


@pytest.mark.parametrize("most_row_coils", [None, 2])
def test_coil_compression_keeps_the_power(most_row_coils):
    kspace, mask = make_kspace((1, 12, 48, 48), noise=0.05, scale=1)[0], column_mask(48)
    found = measured(kspace, mask, 4, most_row_coils)
    assert found.coil_images.shape[2] == (most_row_coils or 4)
    kept = (found.coil_images.abs().square().sum() + found.dropped_power.sum() * 48) * found.deviation**2
    assert kept.item() == pytest.approx((np.abs(kspace * mask) ** 2).sum(), rel=1e-4)


def test_few_coils_for_each_row_pose_the_same_problem():
    both = [measured(make_kspace((1, 10, 64, 64), scale=1)[0], column_mask(64), 10, n) for n in (None, 5)]
    combined = [each.encoding.adjoint(each.coil_images)[:, :, 0] for each in both]
    assert (combined[0] - combined[1]).norm() < 0.01 * combined[0].norm()


def test_other_kspace_keeps_the_maps_and_the_operators_are_adjoint():
    kspace, other = make_kspace((2, 12, 48, 48))
    first = measured(kspace, column_mask(48), 8, 4)
    second, both = first.replace([other]), first.replace([kspace + other])
    assert second.maps is first.maps
    parts = [each.coil_images * each.deviation for each in (first, second, both)]
    torch.testing.assert_close(parts[0] + parts[1], parts[2], atol=1e-9, rtol=0)
    np.testing.assert_allclose(second.zero_filled[0, 0], rss(other * column_mask(48)), atol=1e-9)
    np.testing.assert_allclose((second.gridded() * second.deviation)[0, 0], other * column_mask(48), atol=1e-9)
    images, coils = torch.randn_like(first.maps[:, :, :, 0]), torch.randn_like(first.coil_images)
    there, back = first.encoding.forward(images), first.encoding.adjoint(coils)
    torch.testing.assert_close((there * coils.conj()).sum(), (images * back.conj()).sum(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("mask_rows", [1, 5])
def test_data_consistency_against_dense_algebra(mask_rows):
    rng = np.random.default_rng(0)
    maps, mask = coil_maps(3, (5, 9)), rng.random((mask_rows, 9)) < 0.5
    basis = np.eye(45).reshape(45, 1, 5, 9)
    normal = (maps.conj() * ifft2c(fft2c(maps * basis) * mask)).sum(axis=1).reshape(45, 45).T
    right, weights = rng.normal(size=45) + 1j * rng.normal(size=45), rng.uniform(0.05, 0.5, (45, 2))
    encoding = Encoding(
        torch.tensor(maps)[None, None, None], torch.tensor(np.fft.ifftshift(mask) * 1.0)[None, None, None]
    )
    right_image, weight_image = (
        torch.tensor(right).reshape(1, 1, 1, 5, 9),
        torch.tensor(weights).reshape(1, 1, 1, 5, 9, 2),
    )
    found, gradient = encoding.solve(torch.zeros_like(right_image), right_image, weight_image, 40)
    as_real = np.block([[normal.real, -normal.imag], [normal.imag, normal.real]]) + np.diag(weights.T.ravel())
    expected = [1, 1j] @ np.linalg.solve(as_real, np.concatenate([right.real, right.imag])).reshape(2, 45)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-3)
    np.testing.assert_allclose(gradient.ravel(), right - normal @ found.ravel().numpy(), atol=1e-9)
    assert torch.autograd.gradcheck(encoding.normal, right_image.requires_grad_())


def test_an_image_is_solved_as_each_of_its_rows_would_be():
    torch.manual_seed(0)
    maps, mask = torch.randn(1, 1, 2, 3, 101, 12, dtype=torch.cfloat), (torch.rand(1, 1, 1, 1, 12) < 0.5).float()
    parts = (*torch.randn(2, 1, 1, 2, 101, 12, dtype=torch.cfloat), torch.rand(1, 1, 2, 101, 12, 2) + 0.1)
    whole = Encoding(maps, mask).solve(*parts, 3)
    for row in (0, 33, 34, 100):
        alone = Encoding(maps[..., [row], :], mask).solve(*(part[:, :, :, [row]] for part in parts), 3)
        torch.testing.assert_close([part[..., [row], :] for part in whole], list(alone), atol=1e-4, rtol=1e-4)


def test_past_its_limit_noise_changes_only_the_scale_of_what_the_blocks_see():
    backbone = AdaptiveCsArchitecture(
        blocks=2, channels=8, pools=1, solver_steps=2, most_noise=0.1, activation="hardswish"
    )
    network, kspace = NetworkSpec(architecture=backbone).build(), make_kspace((1, 4, 48, 48), noise=0.3)[0]
    quiet = backbone.measure([[kspace]], sampling_of(column_mask(48)), (48, 48))
    assert quiet.white_noise > 0.1
    louder = {name: 5 * getattr(quiet, name) for name in ("coil_images", "noise", "white_noise", "mean")}
    torch.testing.assert_close(network(replace(quiet, **louder)).image, 5 * network(quiet).image, atol=1e-3, rtol=1e-3)


def test_columns_beyond_the_measured_ones_are_known_zeros():
    measured = np.array([0, 0, 1, 0, 1, 1, 0, 1, 0], bool)
    assert sampling_of(measured).known.tolist() == [1, 1, 1, 0, 1, 1, 0, 1, 1]


@pytest.mark.parametrize(("frequency", "expected"), [(10, [0, 0]), (30, [0.5, 0]), (50, [1, 1])])
def test_content_counts_as_thinly_sampled_by_the_gaps_around_it(frequency, expected):
    line = torch.arange(64)
    mask = ((line < 20) | ((line < 40) & (line % 2 == 0))).float()
    wave = torch.exp(2j * torch.pi * frequency * line / 64)
    found = thinly_sampled_content(wave[None, None, None], mask[None, None, None])
    np.testing.assert_allclose(found[0, :, 0, 7], expected, atol=1e-4)


def test_the_halves_of_k_space_agree_unless_the_body_moved_between_them():
    still = anatomy((64, 64))
    moved = ifft2c(np.where(np.arange(64) > 32, fft2c(np.roll(still, 2, 0)), fft2c(still)))
    at_rest, after_jump = half_images(torch.tensor(np.stack([still, moved]))[:, None]).abs().mean((2, 3))
    assert at_rest[1] < 0.05 * at_rest[0] < 0.3 * at_rest[0] < after_jump[1]
