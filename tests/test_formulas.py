"""Each method's formulas and each loss, against closed forms and other libraries."""

import numpy as np
import pytest
import torch
from fastmri.models import Unet
from scipy import stats
from skimage.metrics import structural_similarity

from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.methods import all_methods
from napari_uqrecon.methods.base import Estimate, Networks, gaussian_mixture
from napari_uqrecon.methods.two_stage import ensemble
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.architectures import NetworkSpec, UnetArchitecture
from napari_uqrecon.networks.mlp import BatchedMlp
from napari_uqrecon.networks.reconstruction import PhysicsNetwork, Reconstruction
from napari_uqrecon.networks.thresholded_unet import _Shrink
from napari_uqrecon.trust.fitting import Sample, fit_scales
from napari_uqrecon.trust.maps import scaled_maps
from napari_uqrecon.trust.scales import Scales
from scans import column_mask
from uqrecon_training.data.example import Example
from uqrecon_training.stages import losses, objectives

BLANK = Measurement(torch.zeros(1, 1, 300, 300))
SAMPLING = Sampling(column_mask(64), column_mask(64), "random", 4)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def giving(*channels):
    return lambda image: torch.cat([torch.zeros_like(image) + channel for channel in channels], dim=1)


@pytest.mark.parametrize("size", [(32, 32), (37, 51)])
@pytest.mark.parametrize("n_items", [1, 2])
def test_the_unet_is_fastmris(size, n_items):
    theirs, image = Unet(1, 1, 6, 3), torch.randn(n_items, 1, *size)
    ours = NetworkSpec(architecture=UnetArchitecture(channels=6, pools=3)).build()
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(image), theirs(image), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("n_members", [2, 5, 10])
def test_parameter_variance_follows_k_minus_one_over_k_squared(n_members):
    members = {f"member-{k}": giving(3 * torch.randn(300, 300)) for k in range(n_members)}
    found = ensemble(Networks(members), BLANK).parameter_variance.mean()
    assert found == pytest.approx(9 * (n_members - 1) / n_members**2, rel=0.02)


def test_one_member_has_no_parameter_variance():
    assert ensemble(Networks({"member-0": giving(1)}), BLANK).parameter_variance is None


def test_mixture_moments_match_samples_from_it():
    means, variances = np.array([-1.0, 0.5, 2.0]), np.array([0.3, 1.0, 4.0])
    draws = np.random.default_rng(0).normal(means, np.sqrt(variances), (200_000, 3))
    found = gaussian_mixture(
        [Reconstruction(*torch.tensor([m, np.log(v)])[:, None]) for m, v in zip(means, variances, strict=True)]
    )
    assert (found.mean.item(), found.variance.item()) == pytest.approx((draws.mean(), draws.var()), abs=0.02)
    assert found.parameter_variance.item() == pytest.approx(means.var())


def test_multi_task_is_james_equation_3():
    networks = {"multi-task-0": giving(1), "multi-task-1": giving(3)}
    networks |= {"multi-task-variance-0": giving(np.log(2)), "multi-task-variance-1": giving(np.log(4))}
    found = all_methods()["multi-task"].estimate(Networks(networks), BLANK)
    assert found.variance.mean() == pytest.approx((2 + 4) / 2 + (1 + 9) / 2 - 2**2, rel=1e-4)


def test_quantile_variance_is_that_of_the_gaussian_with_its_bounds():
    reach = np.log(stats.norm.ppf(0.95, scale=2) ** 2)
    found = all_methods()["quantile"].estimate(
        Networks({"member-0": giving(0), "quantile": giving(reach, reach)}), BLANK
    )
    assert found.variance.mean() == pytest.approx(4, rel=1e-4)


def test_dropout_variance_has_its_closed_form_and_changes_no_network():
    network, rows = BatchedMlp(1, 3, 20, 1, dropout=0.2).eval(), torch.randn(4, 3, 1)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    terms = torch.relu(rows[..., 0] @ network.hidden_weight[0] + network.hidden_bias[0]) * network.output_weight[0]
    found = all_methods()["mc-dropout-0.2"].estimate(Networks({"mc-dropout-0.2": network}, 4000), Measurement(rows))
    torch.testing.assert_close(found.variance.ravel(), terms.square().sum(1) * 0.2 / 0.8, rtol=0.1, atol=0)
    torch.testing.assert_close(network.state_dict(), before)
    assert not network.training
    assert torch.equal(network(rows), network(rows))


def test_gaussian_nll_is_scipys_without_the_constant():
    output, target = torch.randn(50, 2, 7), torch.randn(50, 1, 7)
    expected = -stats.norm.logpdf(target, output[:, :1], (output[:, 1:] / 2).exp()).mean() - np.log(2 * np.pi) / 2
    assert losses.gaussian_nll(*output.split(1, 1), target) == pytest.approx(expected, rel=1e-4)


def sure_nll(output, target):
    return losses.gaussian_nll(output, output - 1000, target)


@pytest.mark.parametrize("loss", [sure_nll, losses.rms, losses.nmse, losses.ms_ssim])
def test_losses_survive_an_empty_slice(loss):
    output = torch.zeros(1, 1, 32, 32)
    value = loss(output.requires_grad_(), torch.zeros(1, 1, 32, 32))
    assert value.isfinite()
    assert torch.autograd.grad(value, output)[0].isfinite().all()


def test_pinball_and_nmse_are_least_where_they_should_be():
    errors, candidates = torch.randn(1, 1, 100_000), torch.linspace(0.5, 2, 151)
    best = min(candidates, key=lambda value: losses.pinball(value, errors, 0.95))
    assert best == pytest.approx(stats.norm.ppf(0.95), abs=0.03)
    floor = min(losses.nmse(value.expand_as(errors), errors.abs()) for value in candidates)
    assert floor == pytest.approx(1 - 2 / np.pi, abs=0.005)


def test_a_sunken_spread_student_recovers():
    spread, log_prediction = 1e-4 * torch.randn(1, 1, 40, 40).square(), torch.tensor(-16.0, requires_grad=True)
    frozen, optimiser = Estimate(Reconstruction(0 * spread), spread), torch.optim.SGD([log_prediction], 0.5)
    for _ in range(200):
        optimiser.zero_grad()
        batch = Example(Measurement(spread), spread, (frozen, frozen))
        objectives.error_and_spread(1.0, [giving(0.0, log_prediction)], batch).backward()
        optimiser.step()
    assert log_prediction.exp().item() == pytest.approx(spread.mean().item(), rel=0.02)


def test_log_rms_counts_decibels():
    errors = torch.randn(2, 1, 50, 50) * torch.tensor([2.0, 20.0])[:, None, None, None]
    halved = [errors * torch.tensor(factors)[:, None, None, None] for factors in ([0.5, 1], [1, 0.5])]
    gains = [losses.log_rms(errors, 0 * errors) - losses.log_rms(better, 0 * errors) for better in halved]
    assert gains == pytest.approx([np.log(2) / 2] * 2, rel=0.005)


def test_the_guess_at_its_own_error_settles_at_the_mean_absolute_error():
    target, guess = 0.2 * torch.randn(1, 1, 60, 60), torch.tensor(0.0, requires_grad=True)
    optimiser = torch.optim.SGD([guess], 0.5)

    class Guessing(PhysicsNetwork):
        def forward(self, measurement):
            return Reconstruction(0 * target, features={"own_error": guess + 0 * target})

    for _ in range(50):
        optimiser.zero_grad()
        objectives.reconstruction(losses.l1, [Guessing()], Example(Measurement(target), target), 1.0).backward()
        optimiser.step()
    found = (guess + objectives.TYPICAL_OWN_LOG_ERROR).exp().item()
    assert found == pytest.approx(target.abs().mean().item(), rel=1e-3)


def test_the_learned_soft_threshold_is_torchs():
    features = torch.randn(2, 3, 4, 5, requires_grad=True)
    limits = torch.tensor([0.1, 0.5, 1.0])[:, None, None].requires_grad_()
    found, expected = _Shrink.apply(features, limits), torch.nn.functional.softshrink(features / limits, 1) * limits
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(features)
    torch.testing.assert_close(*(torch.autograd.grad(of, (features, limits), weights) for of in (found, expected)))


def test_ms_ssim_on_one_scale_is_scikit_images():
    target = torch.rand(1, 1, 13, 13)
    target = (target - target.min()) / (target.max() - target.min())
    noisy = target + 0.2 * torch.randn_like(target)
    expected = structural_similarity(
        target[0, 0].numpy(), noisy[0, 0].numpy(), data_range=1, use_sample_covariance=False
    )
    assert losses.ms_ssim(noisy, target) == pytest.approx(expected, abs=1e-4)


def test_the_adversarial_input_is_a_fast_gradient_sign_step():
    image = torch.linspace(0, 10, 64).reshape(1, 1, 8, 8)
    loss = objectives.adversarial_likelihood(
        [lambda x: torch.cat([x, 0 * x], 1)], Example(Measurement(image), image - 1)
    )
    assert loss.item() == pytest.approx((1**2 / 2 + 1.1**2 / 2) / 2, rel=1e-4)


def fitted(*patients):
    """Each patient is a number of slices, the spread of its errors, and which pixels are tissue."""
    samples, one = [], torch.ones(1, 1, 40, 50)
    for patient, (n_slices, spread, tissue) in enumerate(patients):
        for index in range(n_slices):
            errors = spread * torch.randn_like(one) * torch.tensor(tissue)
            samples.append(Sample.of(patient, SAMPLING, Estimate(Reconstruction(0 * one), one), errors, tissue, index))
    return fit_scales(samples)


def test_gaussian_errors_get_gaussian_scales_whatever_the_air_does():
    calibration = fitted((200, 3, np.tile(np.arange(50) < 20, (40, 1))))
    expected = (3 * np.sqrt(2 / np.pi), 9, 3 * stats.norm.ppf(0.95))
    assert calibration.scales(SAMPLING, 0.9) == pytest.approx(expected, rel=0.015)
    assert calibration.scales(SAMPLING, 0.5).interval == pytest.approx(3 * stats.norm.ppf(0.75), rel=0.015)


def test_patients_weigh_equally():
    everything = np.ones((40, 50), bool)
    assert fitted((60, 1, everything), (6, 3, everything)).scales(SAMPLING, 0.9).variance == pytest.approx(5, rel=0.03)


def test_the_total_is_raised_to_the_parameter_variance():
    estimate = Estimate(Reconstruction(torch.zeros(2)), torch.tensor([4.0, 1.0]), torch.tensor([1.0, 5.0]))
    maps = scaled_maps(estimate, Scales(error=0.5, variance=2, interval=3), mean=7)
    assert {name: values.tolist() for name, values in maps.items()} == {
        "reconstruction": [7, 7],
        "expected_error": [1, 0.5],
        "total_variance": [8, 5],
        "parameter_variance": [1, 5],
        "bias_noise_variance": [7, 0],
        "lower": [1, 4],
        "upper": [13, 10],
    }
