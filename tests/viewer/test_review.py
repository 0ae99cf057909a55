"""A reader with one scan in the Review panel."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, QPointF, Qt, QThreadPool
from qtpy.QtWidgets import QApplication

import napari_uqrecon as uq
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.review import load_review
from napari_uqrecon.viewer.contributions import get_reader
from raw_files import lines_of, write_ismrmrd
from scans import anatomy, assert_alike, header, make_kspace, write_raw, write_scan


def test_the_overlay_is_where_the_result_says_and_the_right_way_up(user, marked_scan, unet):
    user.drop(marked_scan)
    user.settle()
    expected, review = unet.predict(marked_scan), user.review
    assert_alike(user.viewer.layers["Reconstruction"].data[:, ::-1], expected.reconstruction)
    assert {tuple(layer.scale) for layer in user.viewer.layers} == {(3, 2, 1.5)}
    assert (user.viewer.dims.nsteps[0], str(user.viewer.dims.units[1])) == (5, "millimeter")
    assert all(text in user.caption for text in ("slice 3 of 5", "FULLY SAMPLED, and we", "does not mean correct"))
    assert review.window().height() <= 768
    assert user.viewer.layers.selection.active.visible

    user.show_expected_error()
    percent = expected.expected_error[2] / review.result.bright * 100
    assert np.ptp(user.colour(*np.unravel_index(percent.argmax(), percent.shape))) > 30
    user.qtbot.keyPress(user.canvas, "h")
    assert user.coloured_pixels() == 0
    assert user.colour(25, 52).min() > 1.5 * user.colour(70, 52).max()
    assert user.at(25, 52).y() > user.at(70, 52).y()
    user.qtbot.keyRelease(user.canvas, "h")

    user.viewer.layers["Expected error (% of bright tissue)"].contrast_limits = (15, 60)  # in napari's own controls
    assert [text for _, text in user.bar.legend.shown.ticks][::3] == ["15", "60"]
    user.viewer.layers["Expected error (% of bright tissue)"].visible = False
    assert ("OVERLAY HIDDEN" in user.caption, user.bar.legend.shown) == (True, None)


def test_the_caption_names_the_image_that_is_showing(user, marked_scan):
    user.open(marked_scan)
    assert "Showing the RECONSTRUCTION" in user.caption
    user.viewer.layers["Reconstruction"].visible, user.viewer.layers["Reference"].visible = False, True
    assert "Showing the REFERENCE" in user.caption
    user.review.display.beside.value = "zero_filled"
    user.settle()
    assert "Left: the ZERO-FILLED image. Right: the RECONSTRUCTION" in user.caption
    left, right = np.array_split(np.ptp(user.screen()[:-60], axis=2) > 30, 2, axis=1)
    assert (left.sum(), right.sum() > 300) == (0, True)


def test_the_legend_has_the_overlays_colours_and_tells_10_from_40(user, marked_scan):
    user.open(marked_scan)
    user.show_expected_error()
    result, legend, seen = user.review.result, user.bar.legend, []
    result.arrays["reconstruction"][2] = 0.45 * user.review.canvas.window[1]
    for value in (10, 39):
        result.percent["expected_error"][2] = value
        user.review.canvas.refresh()
        across = 14 + np.log10(value / 4) * (legend.width() - 28)
        drawn = legend.grab().toImage().pixelColor(round(across), legend.fontMetrics().height() + 9).getRgb()[:3]
        np.testing.assert_allclose(user.colour(48, 48), drawn, atol=8)
        seen.append(drawn)
    assert np.abs(np.subtract(*seen)).max() > 60
    assert user.review.strip.labels[1] in ("4 %", "30 %")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_caption_can_be_read_and_covers_no_anatomy(user, marked_scan, theme):
    user.viewer.theme = theme
    user.open(marked_scan)
    picture = user.bar.widget().grab().toImage()
    lightness = [picture.pixelColor(x, y).lightness() for x in range(300) for y in range(0, picture.height(), 2)]
    assert (np.median(lightness), max(lightness) > 200) == (0, True)
    assert user.bar.mapToGlobal(QPoint()).y() >= user.canvas.mapToGlobal(QPoint(0, user.canvas.height())).y()
    assert user.review.hint.heightForWidth(user.review.hint.width()) <= user.review.hint.height()


def test_a_smeared_scan_is_marked_and_a_merely_noisy_one_is_not(user, tmp_path):
    shares, head = {}, uq.read_reference(uq.open_volume(uq.sample_path()))[6]
    head /= np.percentile(head, 99.5)
    for name, n_coils, noise, acceleration in (("smeared", 2, 0.01, 8), ("noisy", 8, 0.06, 2)):
        user.use("adaptive-cs", acceleration=acceleration, mask="equispaced_fraction")
        user.open(
            write_scan(tmp_path / f"{name}.h5", make_kspace((1, n_coils, *head.shape), noise=noise, images=[head]))
        )
        result, tissue = user.review.result, head > 0.3
        shares[name] = [
            (result.percent[kind][0][tissue] > start).mean() for kind, start in (("risk", 30), ("expected_error", 4))
        ]
        assert user.review.headline.text().startswith("A 3 mm lesion keeps")
        assert ("ffb000" in user.review.headline.styleSheet()) == (name == "smeared")
        assert "nothing unusual" not in user.caption
    assert shares["smeared"][0] > 0.6
    assert shares["noisy"][0] < 0.15 < 0.5 < shares["noisy"][1]

    user.review.display.overlay.value = "Side by side"
    maps = [layer for layer in user.viewer.layers if layer.visible][1:]
    assert [layer.name.partition(":")[0] for layer in maps] == ["Parameter", "Bias", "Noise"]
    assert all(0.002 < (layer.data > layer.contrast_limits[1]).mean() < 0.03 for layer in maps)


def test_gestures_the_ruler_and_a_spot(user, marked_scan):
    user.use("adaptive-cs")
    user.open(marked_scan)
    review, result, zoom = user.review, user.review.result, user.viewer.scene.camera.zoom
    user.wheel(-1)
    assert "slice 4 of" in user.caption
    user.key(Qt.Key.Key_Up)
    assert "slice 3 of" in user.caption
    user.qtbot.mouseClick(review.strip, Qt.MouseButton.LeftButton, pos=QPoint(review.strip.width() * 4 // 10, 10))
    assert "slice 2 of" in user.caption
    window = review.canvas.window
    user.drag(QPointF(200, 200), QPointF(500, 200), Qt.MouseButton.RightButton)
    assert np.ptp(review.canvas.window) == pytest.approx(np.e * np.ptp(window))
    assert user.viewer.scene.camera.zoom == zoom
    user.key("w")
    assert review.canvas.window == pytest.approx(window)

    user.mouse("MouseMove", user.at(25, 52))
    lower, upper = (100 * result.arrays[name][1, 25, 52] / result.bright for name in ("lower", "upper"))
    assert f"90 % interval {lower:.0f} to {upper:.0f} %" in user.bar.hover.text()
    user.drag(user.at(25, 52), user.at(25, 52))
    found = result.prediction.finding(1, 25, 52, 12)
    assert f"likely show {100 * found.lower / result.bright:+.0f} to" in review.spot_text.text()
    assert "likely brighter" in review.spot_text.text()
    user.press(review.spot_marks.buttons["doubtful"])
    assert load_review(marked_scan).marks[0].place.row == 25

    user.press(review.ruler)
    centre = user.viewer.scene.camera.center
    user.drag(user.at(20, 30), user.at(35, 70))
    assert (review.status.text(), user.viewer.scene.camera.center) == (f"Ruler: {np.hypot(30, 60):.1f} mm.", centre)


def test_j_goes_worst_first_and_centres_a_region_when_zoomed(user, marked_scan):
    user.open(marked_scan)
    regions, camera = user.review.result.regions, user.viewer.scene.camera
    printed = [int(user.review.spots.item(row).text().split()[-2]) for row in range(len(regions))]
    assert printed == sorted(printed, reverse=True)
    camera.zoom *= 4
    user.key("j")
    assert user.review.canvas.index == regions[0].index
    assert (user.at(regions[0].row, regions[0].column) - QPointF(user.canvas.rect().center())).manhattanLength() < 3


def test_the_view_is_fitted_again_when_the_window_grows(user, marked_scan):
    user.review.window().resize(1366, 600)
    user.open(marked_scan)
    zoom = user.viewer.scene.camera.zoom
    user.review.window().resize(1366, 768)
    user.settle()
    assert user.viewer.scene.camera.zoom > 1.1 * zoom


@pytest.mark.parametrize("axes", [[(1, 0, 0), (0, 1, 0), (0, 0, 1)], [(0, -1, 0), (-1, 0, 0), (0, 0, 1)]])
def test_the_patients_left_is_on_the_right_and_the_letters_follow_flips_and_turns(user, tmp_path, axes):
    def block_side():
        user.settle()
        rows, columns = np.nonzero(user.screen()[:-60].min(axis=2) > 200)
        down, across = np.median(rows) - user.canvas.height() / 2, np.median(columns) - user.canvas.width() / 2
        return ("top", "bottom")[int(down > 0)] if abs(down) > abs(across) else ("left", "right")[int(across > 0)]

    image, (row, column, _) = 0.3 * anatomy((64, 64)), 32 + np.array(axes) @ [18, 0, 0]  # to the patient's left
    image[row - 5 : row + 5, column - 5 : column + 5] = 2
    lines = lines_of(make_kspace((1, 4, 64, 64), images=[image])[0])
    user.open(write_ismrmrd(tmp_path / "a.mrd", lines, header((64, 64), (64, 64), (128, 128, 3)), axes))
    user.review.display.overlay.value = ""
    letters = {side: user.viewer.canvas.overlays[f"uqrecon_{side}"] for side in ("left", "right", "top")}
    assert (block_side(), letters["right"].text, letters["top"].text) == ("right", "L", "A")
    user.press(user.review.flip)
    assert (block_side(), letters["left"].text) == ("left", "L")
    user.press(user.review.turn)
    assert (block_side(), letters["top"].text, letters["right"].text) == ("top", "L", "A")


def test_the_probe_is_never_saved_and_results_reopen(user, marked_scan, unet, tmp_path):
    user.open(marked_scan)
    review = user.review
    user.drag(user.at(66, 40), user.at(66, 40))
    user.press(review.probe_button)
    review.probe.size_box.setValue(14)
    user.settle()
    assert "of the lesion's contrast survives on slice 3" in review.probe.outcome.text()
    assert review.probe.isVisible()

    for title, name in (("Its result", "result.h5"), ("report", "html"), ("NIfTI", "nifti"), ("DICOM", "dicom")):
        user.choose(review.save_button, title, tmp_path / name)
        user.settle()
        assert review.status.text().startswith("Wrote"), review.problem.text()
    user.viewer.layers.save(str(tmp_path / "written.h5"), plugin="napari-uqrecon")
    for name in ("result.h5", "written.h5"):
        assert_alike(uq.load_prediction(tmp_path / name).reconstruction, unet.predict(marked_scan).reconstruction)
    user.choose(review.save_button, "Its result", marked_scan)
    user.settle()
    assert "never overwritten" in review.problem.text()

    overlay = review.result.percent["expected_error"].copy()
    user.viewer.open(tmp_path / "result.h5", plugin="napari-uqrecon")
    user.settle()
    assert review.result.path.name == "result.h5"
    assert_alike(user.viewer.layers["Expected error (% of bright tissue)"].data[:, ::-1], overlay)


def test_an_image_made_elsewhere_is_checked(user, marked_scan, adaptive, tmp_path):
    np.save(tmp_path / "theirs.npy", theirs := adaptive.predict(marked_scan).reconstruction[:, ::-1])
    user.open(marked_scan)
    user.choose(user.review.open_button, "made elsewhere", tmp_path / "theirs.npy")
    user.settle()
    assert_alike(user.viewer.layers["Reconstruction"].data, theirs)
    assert ("the image theirs.npy" in user.caption, "made elsewhere" in user.review.headline.text()) == (True, True)
    user.compare.parentWidget().raise_()
    user.press(user.compare.image_button, tmp_path / "theirs.npy")
    user.settle()
    assert user.compare.table.item(0, 0).text().startswith("(1) theirs.npy, checked by")


def test_the_visible_slice_comes_first_and_a_verdict_on_part_of_a_scan_says_so(user, marked_scan, gate, tmp_path):
    review = user.review
    user.choose(review.open_button, "A scan", marked_scan)
    assert "NOT COMPUTED" in user.caption
    assert user.colour(25, 52).min() > 100  # the scan itself shows at once
    user.qtbot.waitUntil(lambda: review.result.predictor is not None, timeout=20_000)
    user.qtbot.wait(100)
    user.wheel(-1)
    user.wheel(-1)
    user.mouse("MouseMove", user.at(25, 52))
    assert user.bar.hover.text() == "Not computed yet."
    gate.release(2)
    user.qtbot.waitUntil(lambda: "NOT COMPUTED" not in user.caption, timeout=20_000)
    assert np.flatnonzero(review.result.done).tolist() == [2, 4]
    assert (user.coloured_pixels() > 100, user.bar.hover.text()[:5]) == (True, "Value")

    review.canvas.go_to(0)
    assert ("NOT COMPUTED" in user.caption, user.colour(25, 52).max()) == (True, 0)
    user.choose(review.save_button, "Its result", tmp_path / "r.h5")
    assert "not computed yet" in review.problem.text()
    user.key("a")
    assert (load_review(marked_scan).marks[0].unseen_slices, user.column("Verdict")) == (
        3,
        ["acceptable, partly unseen"],
    )


def test_switching_method_or_volume_mid_run_leaves_nothing_stale(user, marked_scan, gate, unet, tmp_path):
    review, other = user.review, write_scan(tmp_path / "b.h5", make_kspace((2, 2, 48, 64), seed=3))
    gate.release()
    user.choose(review.open_button, "A scan", marked_scan)
    user.qtbot.waitUntil(lambda: bool(review.result.done.any()), timeout=20_000)
    review.chooser.method.value = "two-stage"
    user.qtbot.waitUntil(lambda: not review.result.done.any())
    review.chooser.method.value = "quantile"
    user.choose(review.open_button, "A scan", other)
    gate.release(100)
    user.settle()
    assert_alike(user.viewer.layers["Reconstruction"].data[:, ::-1], unet.predict(other, "quantile").reconstruction)
    assert "quantile" in review.settings_line.text()
    assert not [layer for layer in user.viewer.layers if "Parameter" in layer.name]


def test_a_failing_worker_says_so_and_the_next_try_works(user, marked_scan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "predict", lambda *_: 1 / 0)
        user.open(marked_scan)
    assert "ZeroDivisionError" in user.review.problem.text()
    assert ("NOT COMPUTED" in user.caption, "try again" in user.review.headline.text()) == (True, True)
    user.click_row(0)
    assert (user.review.result.done.all(), user.review.problem.isVisible()) == (True, False)


def test_closing_mid_run_leaves_no_thread(user, marked_scan, gate):
    user.choose(user.review.open_button, "A scan", marked_scan)
    result = user.review.result
    user.qtbot.waitUntil(lambda: result.predictor is not None, timeout=20_000)
    threading.Timer(0.3, gate.release, [100]).start()
    user.review.close()
    assert QThreadPool.globalInstance().waitForDone(1000)
    assert result.done.sum() <= 1


def test_a_warning_and_awkward_values_are_shown(user, tmp_path):
    kspace = make_kspace((3, 2, 64, 64))
    kspace[0], kspace[2, :, 5, 32] = 0, 0.05
    user.open(write_raw(tmp_path / "a.h5", kspace=kspace))
    assert ("spike in 1 slice," in user.review.warning.text(), user.column("⚠")) == (True, ["1"])
    assert "MAY NOT HOLD" in user.caption
    assert str(user.viewer.dims.units[1]) == "pixel"
    user.review.canvas.go_to(0)
    assert all(np.isfinite(layer.data).all() for layer in user.viewer.layers)
    name = user.viewer.layers.pop().name  # the caption would describe an overlay that is gone
    user.settle()
    assert user.viewer.layers[-1].name == name


def test_an_adopted_model_and_the_default_one_open(user, marked_scan, adopted_varnet):
    user.press(user.review.settings_line)
    user.press(user.review.chooser.browse, adopted_varnet[1])
    user.open(marked_scan)
    assert user.review.settings_line.text().startswith("lab, an ensemble, ")
    assert not [layer for layer in user.viewer.layers if "Parameter" in layer.name]
    user.review.chooser.model.native.setCurrentIndex(0)
    user.choose(user.review.open_button, "The sample")
    user.settle()
    assert ("adaptive-cs" in user.review.settings_line.text(), "(simulated)" in user.caption) == (True, True)
    assert QApplication.focusWidget() is user.canvas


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
