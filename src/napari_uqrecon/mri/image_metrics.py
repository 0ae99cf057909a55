"""fastMRI's image metrics, for (slice, row, column) volumes."""

import numpy as np

from napari_uqrecon.io.arrays import Floats, centre_crop

WINDOW = 7
LEAST_ERROR = 1e-20  # keeps a perfect reconstruction's PSNR finite


def image_metrics(reference: Floats, image: Floats) -> dict[str, float]:
    """NMSE, PSNR and SSIM as `fastmri.evaluate` gives them: on a central square, against the volume's peak."""
    sums = ImageSums(peak_of(reference))
    for pair in zip(reference, image, strict=True):
        sums.add(*pair)
    return sums.metrics()


def peak_of(reference: Floats) -> float:
    return float(central_square(reference).max()) or 1.0


class ImageSums:
    def __init__(self, peak: float) -> None:
        self._unit, self._sums = np.float32(1 / peak), np.zeros(4)

    def add(self, reference: Floats, image: Floats) -> None:
        """One (row, column) slice."""
        true, found = central_square(reference) * self._unit, central_square(image) * self._unit
        squared_error = (true - found) ** 2
        self._sums += 1, squared_error.mean(), (true**2).mean(), _ssim(true, found, squared_error)

    def metrics(self) -> dict[str, float]:
        _, error, signal, ssim = (self._sums / self._sums[0]).tolist()
        return {"nmse": error / (signal or np.nan), "psnr": float(-10 * np.log10(error + LEAST_ERROR)), "ssim": ssim}


def central_square(images: Floats) -> Floats:
    return centre_crop(images, (min(images.shape[-2:]), images.shape[-1]))


def _ssim(x: Floats, y: Floats, squared_error: Floats) -> float:
    """scikit-image's default SSIM for a data range of 1, through the sum and difference of the images."""
    total = x + y
    sum_squared, difference_squared = _window_mean(total) ** 2, _window_mean(x - y) ** 2
    sum_variance = _window_mean(total**2) - sum_squared
    difference_variance = _window_mean(squared_error) - difference_squared
    luminance, structure = 2 * 0.01**2, 2 * 0.03**2 * (WINDOW**2 - 1) / WINDOW**2
    sum_squared += luminance
    sum_variance += structure
    agreement = (sum_squared - difference_squared) * (sum_variance - difference_variance)
    return float((agreement / ((sum_squared + difference_squared) * (sum_variance + difference_variance))).mean())


def _window_mean(image: Floats) -> Floats:
    """Over every whole 7 x 7 window, each run of seven summed as 4 + 2 + 1."""
    for _ in range(2):
        pairs = image[:-1] + image[1:]
        runs = pairs[:-5] + pairs[2:-3]
        runs += pairs[4:-1]
        runs += image[6:]
        image = runs.T
    return image * np.float32(WINDOW**-2)
