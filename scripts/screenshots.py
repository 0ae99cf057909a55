"""Make the pictures in docs/images from the real window, on the sample.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/screenshots.py
"""

import shutil
import tempfile
from pathlib import Path

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer.app import WINDOW_SIZE, open_window, save_window, settle
from napari_uqrecon.viewer.workspace import SIDE_BY_SIDE

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CELLS = (("adaptive-cs", "distilled"), ("unet", "two-stage"), ("unet", "deep-ensemble"))

viewer, review, compare = open_window(WINDOW_SIZE)
review.reader.clear()
review.chooser.acceleration.value = 8
with tempfile.TemporaryDirectory() as folder:
    # Each name seeds another mask.
    review.open_paths([Path(shutil.copy(sample_path(), Path(folder) / f"sample-{number}.h5")) for number in (1, 2, 3)])
    settle(review)
    review.scan_marks.give("rescan")
    review.step_scan(1)
    settle(review)
    review.spots.step(1)
    settle(review)
    save_window(review, IMAGES / "review.png")

    review.on_click((review.canvas.index, 150, 70))
    review.probe_button.click()
    settle(review)
    save_window(review.probe, IMAGES / "probe.png")
    review.probe.close()

    review.display.overlay.value = SIDE_BY_SIDE
    settle(review)
    save_window(review, IMAGES / "sources.png")

    compare.parentWidget().raise_()
    compare.chooser.acceleration.value = 4
    for model, method in CELLS:
        compare.chooser.use_folder(find_model(model))
        compare.chooser.method.value = method
        compare.add_method()
    compare.reference.value = True
    compare.threshold.setValue(7)
    settle(compare)
    compare.on_cursor((compare.canvas.index, 150, 70))
    save_window(compare, IMAGES / "compare.png")
    viewer.close()
