"""Make the pictures in docs/images from the real window, on the sample.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/screenshots.py
"""

from pathlib import Path

import napari

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.mri.sample import sample_path
from napari_uqrecon.viewer.app import WINDOW_SIZE, add_panels, save_window, settle
from napari_uqrecon.viewer.workspace import SIDE_BY_SIDE

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CELLS = (("adaptive-cs", "distilled"), ("unet", "two-stage"), ("unet", "deep-ensemble"), ("unet", "mc-dropout-0.1"))

viewer = napari.Viewer(title="uqrecon")
review, compare = add_panels(viewer)
viewer.window.resize(*WINDOW_SIZE)
settle(review)
review.chooser.acceleration.value = 8
review.open_paths([sample_path()])
settle(review)
review.display.threshold.setValue(8)
review.marks.step(1)
review.on_cursor((review.marks.place.index, review.marks.place.row, review.marks.place.column))
settle(review)
save_window(review, IMAGES / "review.png")

review.probe.arm.setChecked(True)
review.on_click((review.canvas.index, 150, 70))
settle(review)
save_window(review.probe.dialog, IMAGES / "probe.png")
review.probe.dialog.close()

review.display.overlay.value = SIDE_BY_SIDE
settle(review)
save_window(review, IMAGES / "sources.png")

compare.parentWidget().raise_()
compare.chooser.acceleration.value = 4
for model, method in CELLS:
    compare.chooser.use_folder(find_model(model))
    compare.chooser.method.value = method
    compare.add_method()
compare.threshold.setValue(7)
settle(compare)
compare.on_cursor((compare.canvas.index, 150, 70))
save_window(compare, IMAGES / "compare.png")
viewer.close()
