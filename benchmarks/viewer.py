"""How long the window keeps a reader waiting.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/viewer.py [--size knee]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np
from OpenGL import GL
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.inference.loading import require_torch
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer.app import WINDOW_SIZE, open_window, settle
from napari_uqrecon.viewer.canvas import Canvas
from napari_uqrecon.viewer.review.panel import ReviewPanel
from workloads import FOLDER, SIZES, scan, seconds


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


def opening(review: ReviewPanel, start: Callable[[], object]) -> str:
    """Until the first image and the overlay, and the longest freeze until that scan is done."""
    first_image = seconds(lambda: (start(), drawn(review.canvas)))
    before = run_until(lambda: review.result.done[review.canvas.index] and "risk" in review.canvas.drawn)
    overlay = first_image + before.sum() + seconds(lambda: drawn(review.canvas))
    freeze = np.concatenate([before, run_until(lambda: not review.workspace.is_reviewing)]).max()
    return f"image {first_image:.2f} s, overlay {overlay:.2f} s, longest freeze {1000 * freeze:.0f} ms"


def long_lists(review: ReviewPanel) -> None:
    for n_scans in (50, 500, 5000):
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            for number in range(n_scans):
                (Path(folder) / f"{number}.h5").hardlink_to(scan("small", 1))
            listed = seconds(partial(review.open_paths, [Path(folder)]))
            run_until(lambda: not review.workspace.is_reviewing)
            verdict = seconds(lambda: (review.scan_marks.give("acceptable"), drawn(review.canvas)))
            print(f"{n_scans} scans: open in {listed:.2f} s, a verdict in {1000 * verdict:.0f} ms")
            review.open_paths([sample_path()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="knee", choices=SIZES)
    size = parser.parse_args().size
    paths = [scan(size), scan(size, SIZES[size][0][0] // 2)]
    Thread(target=require_torch).start()  # as `uqrecon view` does
    start = time.perf_counter()
    viewer, review, compare = open_window(WINDOW_SIZE)
    canvas = review.canvas
    settle(review)

    print(f"the window opens in {time.perf_counter() - start:.2f} s")
    print("new window:", opening(review, partial(review.open_paths, paths)))
    settle(review)
    print("next scan, prepared ahead:", opening(review, partial(review.step_scan, 1)))
    review.chooser.acceleration.value = 8
    print("model loaded:", opening(review, partial(review.open_paths, paths[:1])))
    settle(review)
    print(f"slice change: {slice_change(canvas)}")
    for state, column in (("first probe", 150), ("next probe", 170)):
        clicked = seconds(lambda column=column: (review.on_click((canvas.index, 150, column)), drawn(canvas)))
        review.probe_button.click()
        probed = run_until(lambda: "survives" in review.probe.outcome.text()).sum()
        print(f"{state}: {probed:.2f} s, after a click that took {1000 * clicked:.0f} ms")
    review.probe.close()

    compare.parentWidget().raise_()
    compare.chooser.use_folder(find_model("unet"))
    for method in ("distilled", "two-stage", "quantile", "deep-ensemble"):
        compare.chooser.method.value = method
        compare.add_method()
    drawn(canvas)
    print(f"four methods: longest freeze {1000 * run_until(lambda: not compare.desk.is_busy).max():.0f} ms")
    print(f"slice change with four methods: {slice_change(canvas)}")
    review.parentWidget().raise_()
    long_lists(review)
    viewer.close()


if __name__ == "__main__":
    main()
