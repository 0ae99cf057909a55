"""A clinician's journey through the Review panel."""

import csv
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, QPointF, Qt, QThreadPool

import napari_uqrecon as uq
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.review import load_review
from napari_uqrecon.viewer.contributions import get_reader
from scans import assert_alike, column_mask, make_kspace, write_raw, write_scan


def test_the_overlay_is_where_the_result_says_and_the_right_way_up(user, marked_scan, unet):
    user.drop(marked_scan)
    user.settle()
    expected, review = unet.predict(marked_scan), user.review
    assert_alike(user.viewer.layers["Reconstruction"].data[:, ::-1], expected.reconstruction)
    assert {tuple(layer.scale) for layer in user.viewer.layers} == {(3, 2, 1.5)}
    assert (user.viewer.dims.nsteps[0], str(user.viewer.dims.units[1])) == (5, "millimeter")
    assert all(text in user.caption for text in ("slice 2 of 0-4", "4x random", "Fit check", "does not mean correct"))
    assert review.window().height() <= 768
    assert user.canvas.width() > 500
    assert user.viewer.layers.selection.active.visible
    assert "not computed" not in review.readout.text()

    percent = expected.expected_error[2] / review.result.bright * 100
    worst = np.unravel_index(percent.argmax(), percent.shape)
    assert np.ptp(user.colour(*worst)) > 30
    user.qtbot.keyPress(user.canvas, "h")
    assert user.coloured_pixels() == 0
    assert user.colour(25, 52).min() > 1.5 * user.colour(70, 52).max()
    assert user.at(25, 52).y() > user.at(70, 52).y()
    user.qtbot.keyRelease(user.canvas, "h")
    filled = user.coloured_pixels()
    review.display.outline.value = True
    assert 0 < user.coloured_pixels() < filled
    review.display.outline.value = False
    review.display.threshold.setValue(12)
    assert user.coloured_pixels() < filled / 2

    user.viewer.layers[-1].contrast_limits = (15, 40)  # through napari's own controls
    assert "above 15.0 %" in user.caption
    user.viewer.layers[-1].visible = False
    assert "OVERLAY HIDDEN" in user.caption

    review.display.overlay.value = "Side by side"
    maps = [layer for layer in user.viewer.layers if layer.visible][1:]
    assert [layer.name.split()[0] for layer in maps] == ["Total", "Parameter", "Bias", "True"]
    assert len({tuple(layer.contrast_limits) for layer in maps}) == 1
    np.testing.assert_allclose(maps[1].data ** 2 + maps[2].data ** 2, maps[0].data ** 2, rtol=1e-4)
    assert user.viewer.canvas.grid.enabled


def test_gestures_readout_and_a_drawn_region(user, marked_scan):
    user.open(marked_scan)
    review, result, zoom = user.review, user.review.result, user.viewer.scene.camera.zoom
    user.wheel(-1)
    assert "slice 3 of" in user.caption
    user.qtbot.mouseClick(review.strip, Qt.MouseButton.LeftButton, pos=QPoint(review.strip.width() * 3 // 10, 10))
    assert "slice 1 of" in user.caption
    window = review.canvas.window
    user.drag(QPointF(200, 200), QPointF(500, 200), Qt.MouseButton.RightButton)
    assert np.ptp(review.canvas.window) == pytest.approx(np.e * np.ptp(window))
    assert user.viewer.scene.camera.zoom == zoom
    user.key("w")
    assert review.canvas.window == pytest.approx(window)

    user.mouse("MouseMove", user.at(25, 52))
    lower, upper = (100 * result.arrays[name][1, 25, 52] / result.bright for name in ("lower", "upper"))
    assert f"90 % interval {lower:.0f} to {upper:.0f} %" in review.readout.text()

    user.press(review.draw_button)
    user.drag(user.at(19.5, 45.5), user.at(29.5, 57.5))
    assert f"{10 * 12 * 3} mm²" in review.drawn_text.text()
    assert (
        f"expected error {result.percent['expected_error'][1, 20:30, 46:58].mean():.1f} %" in review.drawn_text.text()
    )
    user.press(review.marks.verdicts["doubtful"])
    assert load_review(marked_scan).marks[0].place.row in (24, 25)


def test_a_worklist_with_marks_that_reopen_and_export(user, marked_scan, tmp_path):
    folder, review, before = marked_scan.parent, user.review, marked_scan.read_bytes()
    write_raw(folder / "b<b>.h5", kspace=make_kspace() * column_mask(64))
    (folder / "c.h5").write_text("junk")
    user.open(folder)
    user.key("j")
    region = review.result.regions[0]
    assert (review.canvas.index, review.marks.place.row) == (region.index, region.row)
    centre = user.viewer.layers["Chosen region"].data[0].mean(axis=0)
    assert tuple(centre) == pytest.approx((region.index, 95 - region.row, region.column))
    user.press(review.marks.verdicts["rescan"])
    review.marks.list.setCurrentRow(0)
    user.press(review.marks.verdicts["acceptable"])
    user.qtbot.keyClicks(review.marks.note, "=fine")
    first = weakref.ref(review.result)

    user.key("n")  # at once, before the note's timer runs out
    assert review.result.done.all()  # it was prepared in the background
    assert "b<b>.h5" in user.caption
    assert "as acquired" in user.caption
    assert "Reference" not in user.viewer.layers
    assert (review.marks.note.text(), "✓ acceptable" in review.volumes.itemText(0)) == ("", True)
    user.settle()
    gc.collect()
    assert first() is None

    user.key("n")
    assert "c.h5: damaged" in review.problem.text()
    assert (len(user.viewer.layers), review.marks.isEnabled()) == (0, False)
    user.press(review.previous_button)
    user.key("u")
    user.settle()
    assert (review.marks.note.text(), review.marks.verdicts["acceptable"].isChecked()) == ("=fine", True)
    assert "✓ rescan" in review.marks.list.item(1).text()
    user.press(review.saving.buttons["csv"], tmp_path / "r.csv")
    user.settle()
    with (tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        assert [(row["verdict"], row["note"]) for row in csv.DictReader(file)] == [
            ("rescan", ""),
            ("acceptable", "'=fine"),
        ]
    assert marked_scan.read_bytes() == before


def test_the_probe_is_never_saved_and_results_reopen(user, marked_scan, unet, tmp_path):
    user.open(marked_scan)
    review = user.review
    review.probe.size_box.setValue(14)
    user.press(review.probe.arm)
    user.drag(user.at(66, 40), user.at(66, 40))
    user.settle()
    assert "of the lesion's contrast survives on slice 2" in review.probe.outcome.text()
    assert review.probe.dialog.isVisible()

    for kind in ("result", "html", "nifti", "dicom"):
        user.press(review.saving.buttons[kind], tmp_path / f"{kind}.h5" if kind == "result" else tmp_path / kind)
        user.settle()
        assert review.saving.outcome.text().startswith("Wrote"), review.problem.text()
    user.viewer.layers.save(str(tmp_path / "written.h5"), plugin="napari-uqrecon")
    for name in ("result.h5", "written.h5"):
        assert_alike(uq.load_prediction(tmp_path / name).reconstruction, unet.predict(marked_scan).reconstruction)
    user.press(review.saving.buttons["result"], marked_scan)
    user.settle()
    assert "never overwritten" in review.problem.text()

    overlay = user.viewer.layers[-1].data.copy()
    user.viewer.open(tmp_path / "result.h5", plugin="napari-uqrecon")
    user.settle()
    assert (review.result.path.name, len(user.viewer.layers)) == ("result.h5", 8)
    assert_alike(user.viewer.layers[-1].data, overlay)


def test_the_visible_slice_comes_first_and_a_pending_one_says_so(user, marked_scan, gate, tmp_path):
    review = user.review
    user.press(review.open_button, marked_scan)
    assert "NOT COMPUTED" in user.caption
    assert user.colour(25, 52).min() > 100  # the scan itself shows at once
    user.qtbot.waitUntil(lambda: review.result.predictor is not None, timeout=20_000)
    user.qtbot.wait(100)
    user.wheel(-1)
    user.wheel(-1)
    gate.release(2)
    user.qtbot.waitUntil(lambda: "NOT COMPUTED" not in user.caption, timeout=20_000)
    assert np.flatnonzero(review.result.done).tolist() == [2, 4]
    assert user.coloured_pixels() > 100

    user.press(review.cancel_button)
    gate.release()
    user.settle()
    review.canvas.go_to(0)
    assert "NOT COMPUTED" in user.caption
    assert user.colour(25, 52).max() == 0
    assert review.status.text().startswith("Stopped")
    user.press(review.saving.buttons["result"], tmp_path / "r.h5")
    assert "run it to the end" in review.problem.text()


def test_switching_method_or_volume_mid_run_leaves_nothing_stale(user, marked_scan, gate, unet, tmp_path):
    review, other = user.review, write_scan(tmp_path / "b.h5", make_kspace((2, 2, 48, 64), seed=3))
    gate.release()
    user.press(review.open_button, marked_scan)
    user.qtbot.waitUntil(lambda: bool(review.result.done.any()), timeout=20_000)
    review.chooser.method.value = "two-stage"
    user.press(review.run_button)
    assert "distilled" not in user.caption
    review.chooser.method.value = "quantile"
    user.press(review.open_button, other)
    gate.release(100)
    user.settle()
    shown = user.viewer.layers["Reconstruction"].data[:, ::-1]
    assert_alike(shown, unet.predict(other, "quantile").reconstruction)
    assert "quantile" in user.caption
    assert not [layer for layer in user.viewer.layers if "Parameter" in layer.name]


def test_a_failing_worker_says_so_and_the_next_run_works(user, marked_scan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "predict", lambda *_: 1 / 0)
        user.open(marked_scan)
    assert "ZeroDivisionError" in user.review.problem.text()
    assert "NOT COMPUTED" in user.caption
    user.press(user.review.run_button)
    user.settle()
    assert (user.review.result.done.all(), user.review.problem.isVisible()) == (True, False)


def test_closing_mid_run_leaves_no_thread(user, marked_scan, gate):
    user.press(user.review.open_button, marked_scan)
    result = user.review.result
    user.qtbot.waitUntil(lambda: result.predictor is not None, timeout=20_000)
    threading.Timer(0.3, gate.release, [100]).start()
    user.review.close()
    assert QThreadPool.globalInstance().waitForDone(1000)
    assert result.done.sum() <= 1


def test_a_failed_fit_check_and_awkward_values_are_shown(user, tmp_path):
    kspace = make_kspace((3, 2, 64, 64))
    kspace[0], kspace[2, :, 5, 32] = 0, 0.05
    user.open(write_raw(tmp_path / "a.h5", kspace=kspace))
    assert "spike" in user.review.fit_banner.text()
    assert "may not hold" in user.caption
    assert str(user.viewer.dims.units[1]) == "pixel"
    user.review.canvas.go_to(0)
    assert all(np.isfinite(layer.data).all() for layer in user.viewer.layers)
    user.viewer.layers.remove(user.viewer.layers[-1])  # the caption would describe an overlay that is gone
    user.settle()
    assert user.viewer.layers[-1].name.startswith("Expected error")


def test_an_adopted_model_and_the_default_one_open(user, marked_scan, adopted_varnet):
    user.press(user.review.chooser.browse, adopted_varnet[1])
    user.open(marked_scan)
    assert "two-stage on lab (varnet)" in user.caption
    assert not [layer for layer in user.viewer.layers if "Parameter" in layer.name]
    user.review.chooser.model.native.setCurrentIndex(0)
    user.press(user.review.sample_button)
    user.settle()
    assert all(text in user.caption for text in ("adaptive-cs", "(simulated)", "nothing unusual"))


def test_napari_finds_the_reader_sample_and_widgets(make_napari_viewer, npe2pm, tmp_path):
    npe2pm.register(PluginManifest.from_distribution("napari-uqrecon"))
    viewer = make_napari_viewer()
    (layer,) = viewer.open_sample("napari-uqrecon", "colin27")
    assert (layer.data.shape, tuple(layer.scale)) == ((12, 224, 192), (5, 1, 1))
    viewer.layers.clear()
    for name in ("Review", "Compare"):
        assert type(viewer.window.add_plugin_dock_widget("napari-uqrecon", name)[1]).__name__ == f"{name}Panel"

    assert get_reader(str(write_raw(tmp_path / "other.h5", image=np.ones(3)))) is None
    prostate = str(write_raw(tmp_path / "p.h5", kspace=np.ones((3, 2, 2, 16, 16), np.complex64)))
    with pytest.raises(uq.UqreconError, match="prostate"):
        get_reader(prostate)(prostate)
    hot = make_kspace((1, 1, 64, 64)) + np.float32(1e-4)  # a constant in k-space is one hot pixel
    path = str(write_raw(tmp_path / "hot.h5", kspace=hot))
    ((data, style, _),) = get_reader(path)(path)
    assert style["contrast_limits"][1] < data.max() / 10


def test_a_verdict_at_one_acceleration_leaves_the_others(user, marked_scan):
    review = user.review
    user.open(marked_scan)
    for acceleration, verdict in ((8, "rescan"), (2, "acceptable")):
        review.chooser.acceleration.value = acceleration
        user.press(review.run_button)
        user.settle()
        assert not any(button.isChecked() for button in review.marks.verdicts.values())
        user.press(review.marks.verdicts[verdict])
    assert "Also rescan" in review.marks.others.text()
    assert "rescan, acceptable" in review.volumes.itemText(0)


def test_a_screenshot_replaces_no_other_file(uqrecon, marked_scan):
    before = marked_scan.read_bytes()
    assert "never overwritten" in uqrecon("view", "--screenshot", marked_scan, status=1).stderr
    assert marked_scan.read_bytes() == before


REOPENING = """
import gc, sys, time, napari
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

def run_until(condition):
    while not condition():
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.01)

viewer, own = napari.Viewer(), lambda _: None
viewer.bind_key("j", own)
keys = dict(viewer.keymap)
for turn in range(3):
    dock, panel = viewer.window.add_plugin_dock_widget("napari-uqrecon", "Review")
    viewer.open(sys.argv[1], plugin="napari-uqrecon")
    run_until(lambda: len(viewer.layers) > 1 and all("uqrecon_file" not in x.metadata for x in viewer.layers))
    assert viewer.keymap != keys
    viewer.window.remove_dock_widget(dock)
    del dock, panel
    until = time.monotonic() + 0.2
    run_until(lambda: time.monotonic() > until)
    gc.collect()
    print(viewer.keymap == keys)
viewer.window.add_plugin_dock_widget("napari-uqrecon", "Review")
viewer.open(sys.argv[1], plugin="napari-uqrecon")
until = time.monotonic() + 0.5
run_until(lambda: time.monotonic() > until)
viewer.close()  # while it computes
until = time.monotonic() + 1
run_until(lambda: time.monotonic() > until)
gc.collect()
"""


def test_closing_and_reopening_the_dock_crashes_nothing_and_gives_the_keys_back(marked_scan):
    done = subprocess.run([sys.executable, "-c", REOPENING, marked_scan], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "True\n" * 3, False), done.stderr
