"""fastMRI's image metrics, for (slice, row, column) volumes."""

import numpy as np

from napari_uqrecon.io.arrays import Floats, centre_crop

WINDOW = 7
LEAST_ERROR = 1e-20  # keeps a perfect reconstruction's PSNR finite


def image_metrics(reference: Floats, image: Floats, peak: float | None = None) -> dict[str, float]:
    """NMSE, PSNR and SSIM as `fastmri.evaluate` gives them: on a central square, against the volume's peak."""
    square = (min(reference.shape[1:]), reference.shape[2])
    reference, image = centre_crop(reference, square), centre_crop(image, square)
    unit = np.float32(1 / (peak or float(reference.max()) or 1.0))
    error = signal = similarity = 0.0
    for true, found in zip(reference, image, strict=True):
        true, found = true * unit, found * unit
        squared_error = (true - found) ** 2
        error += float(squared_error.mean())
        signal += float((true**2).mean())
        similarity += _ssim(true, found, squared_error)
    return {
        "nmse": error / signal if signal else float("nan"),
        "psnr": float(-10 * np.log10(error / len(image) + LEAST_ERROR)),
        "ssim": similarity / len(image),
    }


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
