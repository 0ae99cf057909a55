"""Losses, written once for every backbone. Tensors are (item, channel, ...) in normalised units."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_uqrecon.methods.base import bounded

TINY = 1e-12
LEAST_MEAN = 1e-6
UNSEEN_ERROR = 0.05
SSIM_WINDOW = 7
SSIM_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik 2003


def l1(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target).abs().mean()


def mse(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target).square().mean()


def rms(prediction: Tensor, target: Tensor) -> Tensor:
    """Each item's root mean squared error, so that hard slices do not drown out easy ones."""
    return (_item_mean((prediction - target).square()) + TINY).sqrt().mean()


def log_rms(prediction: Tensor, target: Tensor) -> Tensor:
    """Like PSNR, it gives a decibel the same worth on every item, down to errors too small to see."""
    return (_item_mean((prediction - target).square()) + UNSEEN_ERROR**2).log().mean() / 2


def nmse(prediction: Tensor, target: Tensor) -> Tensor:
    """Each item's squared error over its squared target. Bounded, so that an empty slice does no harm."""
    error = _item_mean((prediction - target).square())
    return (error / (torch.maximum(_item_mean(target.square()), error.detach() / 4) + TINY)).mean()


def relative_deviance(log_prediction: Tensor, target: Tensor) -> Tensor:
    """Poisson's, over each item's mean target. Like NMSE it is least at the conditional mean."""
    unit = target.mean(dim=tuple(range(1, target.ndim)), keepdim=True) + LEAST_MEAN
    return (log_prediction.exp() / unit - target / unit * (log_prediction - unit.log())).mean()


def balanced_deviance(log_prediction: Tensor, target: Tensor) -> Tensor:
    """Like `relative_deviance`, but an item whose level is too high pulls as hard as one that is as far too low."""
    prediction, axes = log_prediction.exp(), tuple(range(1, target.ndim))
    means = (values.detach().mean(axes, keepdim=True) + LEAST_MEAN for values in (prediction, target))
    deviance = prediction - target + target * ((target + TINY).log() - log_prediction)
    return (deviance / torch.mul(*means).sqrt()).mean()


def gaussian_nll(mean: Tensor, log_variance: Tensor, target: Tensor) -> Tensor:
    """Hu's Eq. 14 and James's Eq. 1.

    `target` may hold several labels on its channel axis. The constant log(2 pi) / 2 is left out.
    """
    log_variance = bounded(log_variance)
    return 0.5 * (log_variance + (target - mean).square() * (-log_variance).exp()).mean()


def pinball(bound: Tensor, target: Tensor, level: float) -> Tensor:
    excess = target - bound
    return torch.maximum(level * excess, (level - 1) * excess).mean()


def ms_ssim(prediction: Tensor, target: Tensor) -> Tensor:
    """Multi-scale SSIM with a uniform window, over as many scales as the image has room for."""
    floor = target.amin((1, 2, 3), keepdim=True)
    extent = (target.amax((1, 2, 3), keepdim=True) - floor).clamp(min=1)
    x, y = (prediction - floor) / extent, (target - floor) / extent
    weights = [w for scale, w in enumerate(SSIM_SCALE_WEIGHTS) if min(x.shape[2:]) >> scale >= SSIM_WINDOW]
    similarity = x.new_ones(len(x))
    for scale, weight in enumerate(weights):
        moments = functional.avg_pool2d(torch.cat([x, y, x * x + y * y, x * y], dim=1), SSIM_WINDOW, 1)
        mean_x, mean_y, squares, product = moments.unbind(1)
        mean_squares, mean_product = mean_x**2 + mean_y**2, mean_x * mean_y
        term = (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)
        if scale == len(weights) - 1:
            term = term * (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
        similarity = similarity * _item_mean(term).clamp(min=1e-4) ** (weight / sum(weights))
        x, y = functional.avg_pool2d(x, 2), functional.avg_pool2d(y, 2)
    return similarity.mean()


def ms_ssim_l1(prediction: Tensor, target: Tensor, ssim_weight: float) -> Tensor:
    return ssim_weight * (1 - ms_ssim(prediction, target)) + (1 - ssim_weight) * l1(prediction, target)


def _item_mean(values: Tensor) -> Tensor:
    return values.flatten(1).mean(dim=1)
