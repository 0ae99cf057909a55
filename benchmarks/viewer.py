"""How long the window keeps a reader waiting.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/viewer.py [--size knee]
"""

import argparse
import time
from collections.abc import Callable

import napari
import numpy as np
from OpenGL import GL
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer.app import WINDOW_SIZE, add_panels, settle
from napari_uqrecon.viewer.canvas import Canvas
from workloads import SIZES, scan, seconds


def drawn(canvas: Canvas) -> None:
    QApplication.processEvents()
    GL.glFinish()


def run_until(condition: Callable[[], object]) -> np.ndarray:
    """The gaps, in seconds, between the ticks of a fast timer."""
    ticks, loop, timer = [time.perf_counter()], QEventLoop(), QTimer(interval=2)
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), condition() and loop.quit()))
    timer.start()
    loop.exec()
    timer.stop()
    return np.diff(ticks)


def slice_change(canvas: Canvas) -> str:
    indices = range(canvas.result.shape[0])
    times = [1000 * seconds(lambda index=index: (canvas.go_to(index), drawn(canvas))) for index in indices]
    return f"{np.median(times):.0f} ms, 95th percentile {np.percentile(times, 95):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="knee", choices=SIZES)
    path = scan(parser.parse_args().size)
    viewer = napari.Viewer()
    review, compare = add_panels(viewer)
    viewer.window.resize(*WINDOW_SIZE)
    canvas = review.canvas
    settle(review)

    for state, opened in (("new window", path), ("", sample_path()), ("model loaded", path)):
        first_image = seconds(lambda opened=opened: (review.open_paths([opened]), drawn(canvas)))
        before = run_until(
            lambda: review.result.done[canvas.index] and "NOT COMPUTED" not in viewer.canvas.overlays.text.text
        )
        overlay = first_image + before.sum() + seconds(lambda: drawn(canvas))
        gaps = np.concatenate([before, run_until(lambda: not review.desk.is_busy)])
        if state:
            print(f"{state}: image {first_image:.2f} s, overlay {overlay:.2f} s, freeze {1000 * gaps.max():.0f} ms")
    print(f"slice change: {slice_change(canvas)}")

    compare.parentWidget().raise_()
    compare.chooser.use_folder(find_model("unet"))
    for method in ("distilled", "two-stage", "quantile", "deep-ensemble"):
        compare.chooser.method.value = method
        compare.add_method()
    drawn(canvas)
    print(f"four methods: longest freeze {1000 * run_until(lambda: not compare.desk.is_busy).max():.0f} ms")
    print(f"slice change with four methods: {slice_change(canvas)}")
    viewer.close()


if __name__ == "__main__":
    main()
