"""Lay an image that was made elsewhere over our own: its axes, flips, matrix, crop, scale and shading."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import fft, ndimage

from napari_uqrecon.io.arrays import Flags, Floats, bright_level
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.orientation import Orientation
from napari_uqrecon.io.sampling import Sampling
from napari_uqrecon.io.words import counted

DETAIL_SIGMAS = (1.2, 4.0)  # pixels; images are compared by the detail between these
# An image of the same scan agrees by 0.9 or more, and the next slice or a mirrored brain by 0.5 or less.
LEAST_AGREEMENT = 0.72
MEASURED_SIGMAS, RIM = (0.8, 2.5), 8  # pixels
MOST_SHIFT = 3  # pixels
LEAST_COVERED = 0.4  # of our image
SAME_SCALE = 0.05
SHADING_ORDER, LEAST_SHADING = 4, 0.07  # and its deviation over tissue, under which it is taken for the image's own
SHADING_OVER_MISFIT = 1.8
BLURS = (0.0, 0.25, 0.5, 0.75, 1.0)
SHADING_SIGMA, SHADING_STEP = 4.0, 4  # pixels


@dataclass(frozen=True, eq=False)
class MatchedImage:
    images: Floats  # (slice, row, column), turned as ours are
    shape: tuple[int, int]  # of ours
    zoom: tuple[float, float]  # their pixels for each of ours
    shift: tuple[float, float] = (0, 0)  # in our pixels
    scale: float = 1.0  # from their units to the scan's
    is_shaded: bool = False
    blur: float = 0.0  # how far it lies from our image towards the zero-filled one
    turns: tuple[str, ...] = ()

    def placed(self, index: int) -> tuple[Floats, Flags]:
        """One slice on our pixels, and which of those it covers."""
        image = self.images[index]
        axes = zip(self.shape, image.shape, self.zoom, self.shift, strict=True)
        starts = np.array(
            [(m - n) // 2 + by if zoom == 1 else m // 2 - (n // 2 - by) * zoom for n, m, zoom, by in axes]
        )
        order = 0 if self.zoom == (1, 1) and not (starts % 1).any() else 3
        inside = (
            np.abs(start + zoom * np.arange(n) - (m - 1) / 2) <= m / 2
            for start, zoom, n, m in zip(starts, self.zoom, self.shape, image.shape, strict=True)
        )
        found = ndimage.affine_transform(image, np.diag(self.zoom), starts, self.shape, order=order, mode="nearest")
        return found * np.float32(self.scale), np.logical_and.outer(*inside)

    def over(self, index: int, ours: Floats, zero_filled: Floats) -> Floats:
        """In the scan's units. Ours shows where theirs ends."""
        image, covered = self.placed(index)
        if self.is_shaded:
            image /= _Shading.of(image, _blend(ours, zero_filled, self.blur) * covered).factor
        return np.where(covered, image, ours)

    @property
    def note(self) -> str:
        steps = list(self.turns)
        steps += [f"resampled from {' x '.join(map(str, self.images.shape[1:]))}"] * (self.zoom != (1, 1))
        sides = np.divide(self.images.shape[1:], self.zoom) - self.shape
        steps += ["cropped"] * bool(sides.max() > 1) + ["filled out with our own image"] * bool(sides.min() < -1)
        steps += [f"shifted by {self.shift[0]:g} and {self.shift[1]:g} pixels"] * any(self.shift)
        steps += [f"scaled by {self.scale:.3g}"] * (self.scale != 1) + ["freed of its shading"] * self.is_shaded
        return (
            f"To match the scan, the image was {', '.join(steps)}." if steps else "The image matches the scan as it is."
        )


def match(
    images: Floats,
    ours: Mapping[int, Mapping[str, Floats]],
    n_slices: int,
    sampling: Sampling,
    grid_shape: tuple[int, int],
    name: str,
) -> MatchedImage:
    """`ours` are the maps of a few slices, by their numbers."""
    shape = next(iter(ours.values()))["reconstruction"].shape
    own = {
        index: (maps["reconstruction"], maps["zero_filled"])
        for index, maps in ours.items()
        if maps["zero_filled"].any()
    }
    if n_slices not in images.shape:
        raise UqreconError(f"{name}: has shape {images.shape}, and the scan has {counted(n_slices, 'slice')}")
    if not (own and (candidates := list(_candidates(images, n_slices, (shape[0], shape[1]), grid_shape)))):
        raise UqreconError(f"{name}: has shape {images.shape}, which cannot be laid over the scan's {shape}")
    found = _likest(candidates, own)
    agreements = [_agreement(*found.placed(index), pair, sampling.by_columns) for index, pair in own.items()]
    if (
        likeness := np.average(
            agreements, weights=[float(np.square(one, dtype=float).sum()) for one, _ in own.values()]
        )
    ) < LEAST_AGREEMENT:
        raise UqreconError(
            f"{name}: is not an image of this scan; at best, its detail correlates {likeness:.2f} with the data"
        )
    return _with_intensities(found, own)


def _likest(candidates: list[MatchedImage], own: Mapping[int, tuple[Floats, Floats]]) -> MatchedImage:
    """A poor image is more like the zero-filled one than like ours, and is of this scan all the same."""
    details = {index: fft.rfft2(np.stack([_detail(one) for one in pair])).conj() for index, pair in own.items()}
    reach = np.arange(-MOST_SHIFT - 1, MOST_SHIFT + 2)

    def by_shift(candidate: MatchedImage, indices: list[int]) -> Floats:
        spectra = sum(fft.rfft2(_detail(*candidate.placed(index))) * details[index] for index in indices)
        return max(fft.irfft2(spectra, candidate.shape)[:, reach[:, None], reach] / len(indices), key=np.max)

    # One slice rules out most, and the first of equals is the one that changes least.
    fullest = [max(own, key=lambda index: float(own[index][0].sum()))]
    likely = sorted(candidates, key=lambda one: -round(float(by_shift(one, fullest).max()), 2))[:6]
    scores = [by_shift(one, list(own)) for one in likely]
    score, best = max(zip(scores, likely, strict=True), key=lambda pair: round(float(pair[0].max()), 2))
    return replace(best, shift=_peak(score))


def _agreement(image: Floats, covered: Flags, own: tuple[Floats, Floats], sampling: Sampling) -> float:
    """In what the centre of k-space measured, which any reconstruction keeps, and inside the body's outline."""
    smooth = ndimage.gaussian_filter(own[0], 1.5)
    depth = ndimage.distance_transform_edt(
        np.pad(ndimage.binary_fill_holes(smooth > 0.15 * bright_level(smooth)) & covered, 1)
    )
    inside, blur = depth[1:-1, 1:-1] > min(RIM, 0.3 * depth.max()), np.array(sampling.centre_blur)
    sigmas = [
        np.where(blur > 0, blur * (sigma / MEASURED_SIGMAS[0] if blur.all() else 1), sigma) for sigma in MEASURED_SIGMAS
    ]
    theirs, *ours = (_detail(one, inside, sigmas) for one in (image, *own))
    return max(float((theirs * one).sum()) for one in ours)


def _with_intensities(found: MatchedImage, own: Mapping[int, tuple[Floats, Floats]]) -> MatchedImage:
    """An image's own blur and aliasing must not pass for scale or shading, which would mend it and hide them."""
    placed, weights, fits = (
        {index: found.placed(index) for index in own},
        [float(one.sum()) for one, _ in own.values()],
        [],
    )
    for blur in BLURS:
        each = [_Shading.of(image, _blend(*own[index], blur) * covered) for index, (image, covered) in placed.items()]
        level = float(np.average([one.level for one in each], weights=weights))
        smooth = np.average([np.hypot(one.spread, one.level - level) for one in each], weights=weights)
        fits.append((np.average([one.misfit for one in each], weights=weights), smooth, level, blur))
    misfit, smooth, level, blur = min(fits, key=lambda fit: np.hypot(fit[0], fit[1] / 3))
    scale = 1.0 if abs(level) < max(SAME_SCALE, misfit) else float(np.exp(-level))
    return replace(
        found, scale=scale, blur=blur, is_shaded=bool(smooth > max(LEAST_SHADING, SHADING_OVER_MISFIT * misfit))
    )


def _blend(ours: Floats, zero_filled: Floats, blur: float) -> Floats:
    return np.maximum(ours + np.float32(blur) * (zero_filled - ours), 0)


def _candidates(
    images: Floats, n_slices: int, shape: tuple[int, int], grid_shape: tuple[int, int]
) -> Iterator[MatchedImage]:
    for axis in (axis for axis in range(3) if images.shape[axis] == n_slices):
        for reverses, swaps, *flips in product((False, True)[:n_slices], *[(False, True)] * 3):
            turned = Orientation(swaps, *flips).shown(np.moveaxis(images, axis, 0)[:: -1 if reverses else 1])
            steps = ("reversed in its slices", "transposed", "flipped top to bottom", "flipped left to right")
            turns = tuple(step for step, is_taken in zip(steps, (reverses, swaps, *flips), strict=True) if is_taken)
            whole = [(turned.shape[1] / rows, turned.shape[2] / columns) for rows, columns in (shape, grid_shape)]
            for zoom in dict.fromkeys(
                [(1.0, 1.0), *whole, *((one, one) for pair in whole for one in pair), (2.0, 2.0)]
            ):
                if (
                    min(zoom) >= 0.5
                    and np.minimum(np.divide(turned.shape[1:], zoom) / shape, 1).prod() >= LEAST_COVERED
                ):
                    yield MatchedImage(turned, shape, zoom, turns=turns)


def _detail(image: Floats, covered: Flags | bool = True, sigmas: Sequence[Any] = DETAIL_SIGMAS) -> Floats:
    """With a norm of 1. Shading hardly changes it, and the edge of the body does not outweigh what is inside."""
    fine, coarse = (ndimage.gaussian_filter(np.maximum(image, 0), sigma) for sigma in sigmas)
    detail = np.tanh(6 * (fine - coarse) / (coarse + np.float32(0.3 * bright_level(coarse[::4, ::4])))) * covered
    return detail / (np.linalg.norm(detail) or 1)


def _peak(score: Floats) -> tuple[float, float]:
    """To a quarter of a pixel, by a parabola along each axis."""
    row, column = (int(at) + 1 for at in np.unravel_index(score[1:-1, 1:-1].argmax(), np.subtract(score.shape, 2)))
    found = []
    for at, (before, peak, after) in (
        (row, score[row - 1 : row + 2, column]),
        (column, score[row, column - 1 : column + 2]),
    ):
        part = float(np.clip((after - before) / (2 * max(2 * peak - before - after, 1e-9)), -0.5, 0.5))
        found.append(at - MOST_SHIFT - 1 + (round(4 * part) / 4 if abs(part) > 0.2 else 0))
    return found[0], found[1]


@dataclass(frozen=True)
class _Shading:
    factor: Floats  # (row, column), smooth, from our image to theirs
    # These are of logarithms over tissue: its mean, its deviation, and what it leaves unexplained.
    level: float
    spread: float
    misfit: float

    @classmethod
    def of(cls, image: Floats, ours: Floats) -> "_Shading":
        theirs, own = (
            ndimage.gaussian_filter(one, SHADING_SIGMA)[::SHADING_STEP, ::SHADING_STEP]
            for one in (image * (ours > 0), ours)
        )
        if (tissue := (own > 0.25 * bright_level(own)) & (theirs > 0)).sum() < SHADING_ORDER**2:
            return cls(np.ones_like(image), 0.0, 0.0, 0.0)
        ratios, weights = np.log(theirs[tissue] / own[tissue], dtype=float), (own[tissue] / own.max()) ** 2
        y, x = (np.linspace(-1, 1, n) for n in image.shape)
        rows, columns = np.nonzero(tissue)
        terms = legendre.legvander2d(y[rows * SHADING_STEP], x[columns * SHADING_STEP], [SHADING_ORDER] * 2)
        orders = np.add.outer(*[np.arange(SHADING_ORDER + 1)] * 2).ravel()
        fitted = np.full_like(ratios, np.median(ratios))
        for _ in range(4):  # a painted or lost structure is an outlier, and must not be taken for shading
            kept = weights / (1 + ((ratios - fitted) / (3 * np.median(np.abs(ratios - fitted)) + 1e-3)) ** 2)
            coefficients = np.linalg.solve(
                terms.T * kept @ terms + np.diag(2e-6 * kept.sum() * orders**2), terms.T * kept @ ratios
            )
            fitted = terms @ coefficients
        field = legendre.leggrid2d(y, x, coefficients.reshape(SHADING_ORDER + 1, -1)).clip(
            fitted.min() - 0.3, fitted.max() + 0.3
        )
        level = float(np.average(fitted, weights=weights))
        spread, misfit = (
            float(np.sqrt(np.average(one**2, weights=weights))) for one in (fitted - level, ratios - fitted)
        )
        return cls(np.exp(field).astype(np.float32), level, spread, misfit)
