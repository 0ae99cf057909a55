"""Windows on one cell's slice: its members or samples, and its k-space with the mask."""

import numpy as np
from matplotlib.figure import Figure

from napari_uqrecon.export.overlay import WHITE_OVER_BRIGHT
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.mri.fourier import coil_power
from napari_uqrecon.viewer.open_result import OpenResult

MOST_SAMPLES = 6
DECADES = 4  # of k-space magnitude that are shown
NEEDS_SCAN = "This needs the scan's k-space, and a cell that has been run."


def samples_figure(result: OpenResult, index: int) -> Figure:
    """Each image, above its difference from their mean."""
    if result.predictor is None or result.bright is None:
        raise UqreconError(NEEDS_SCAN)
    measurement = result.predictor.measure([index])
    estimate = result.predictor.estimate(measurement)
    samples = [
        measurement.as_stored(measurement.in_file_units(image.cpu()))[0, 0].numpy() for image in estimate.samples
    ]
    if len(samples) < 2:
        raise UqreconError("This method makes one image, so it has no members or samples to show.")
    shown = samples[:MOST_SAMPLES]
    differences = (np.stack(shown) - np.mean(samples, axis=0)) * 100 / result.bright
    top = float(np.percentile(np.abs(differences), 99.8)) or 1.0
    figure = Figure(figsize=(2 * len(shown) + 1, 5.2), layout="constrained")
    axes = figure.subplots(2, len(shown), sharex=True, sharey=True)
    for number, (above, below) in enumerate(axes.T):
        above.imshow(shown[number], cmap="gray", vmin=0, vmax=WHITE_OVER_BRIGHT * result.bright, origin="lower")
        above.set_title(f"{number + 1} of {len(samples)}", fontsize=9)
        drawn = below.imshow(differences[number], cmap="coolwarm", vmin=-top, vmax=top, origin="lower")
        above.set_axis_off()
        below.set_axis_off()
    figure.colorbar(drawn, ax=axes, label="Minus the mean (% of bright tissue)", shrink=0.7)
    return figure


def kspace_figure(result: OpenResult, index: int) -> Figure:
    if result.predictor is None or result.volume is None:
        raise UqreconError(NEEDS_SCAN)
    kspace = result.volume.read_kspace(index)
    power = coil_power(kspace / (np.abs(kspace).max() or 1))
    decades = np.log10(power / (power.max() or 1) + 100.0**-DECADES) / 2
    measured = np.broadcast_to(result.predictor.sampling.measured, decades.shape)
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    axes[0].imshow(decades, cmap="gray", vmin=-DECADES, vmax=0)
    axes[1].imshow(measured, cmap="gray", vmin=0, vmax=1)
    drawn = axes[2].imshow(np.where(measured, decades, -DECADES), cmap="gray", vmin=-DECADES, vmax=0)
    for panel, title in zip(axes, ("In the file", "Mask", "What the model saw"), strict=True):
        panel.set(title=title, xlabel="Phase-encode column")
    figure.colorbar(drawn, ax=axes, label="log10 of the magnitude over its peak", shrink=0.7)
    return figure
