"""A reader with a morning's list."""

import csv
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.io.review import load_review
from napari_uqrecon.viewer.review.panel import ReviewPanel
from scans import assert_alike, column_mask, make_kspace, write_raw, write_scan


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    """Eight scans, with and without headers, of which every third is undersampled."""
    for number in range(8):
        kspace, path = make_kspace((2, 2, 64, 64), number), tmp_path / "list" / f"{number}<b>.h5"
        write_raw(path, kspace=kspace * column_mask(64, 2 + number // 3)) if number % 3 == 1 else write_scan(
            path, kspace
        )
    return tmp_path / "list"


def test_a_list_is_cleared_by_keyboard_and_is_there_after_quitting(make_user, folder, tmp_path):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    user = make_user()
    user.review.reader.setFocus()
    user.review.reader.selectAll()
    user.type("Dr Y", Qt.Key.Key_Return)
    user.drop(folder)
    for verdict in "adraa":
        user.settle()
        user.type(verdict, "t", f"=note on N {verdict}", Qt.Key.Key_Return, "n")
    assert user.review.result.path.name == "5<b>.h5"
    user.quit()

    user = make_user()
    user.drop(folder)
    assert (user.review.result.path.name, user.review.reader.text()) == ("5<b>.h5", "Dr Y")
    user.answer(tmp_path / "r.csv")
    user.type("e")
    user.settle()
    assert [row["verdict"][:1] for row in rows_of(tmp_path / "r.csv")] == [*"adraa", "", "", ""]
    for verdict in "dra":
        user.settle()
        user.type(verdict, "n")
    assert user.review.status.text().startswith("8 of 8 read")
    user.type("e")
    user.settle()
    rows = rows_of(tmp_path / "r.csv")
    assert [(row["volume"][0], row["verdict"][0], row["reader"]) for row in rows] == [
        (str(number), verdict, "Dr Y") for number, verdict in enumerate("adraadra")
    ]
    assert rows[2]["note"] == "'=note on N r"
    assert before == {path: path.read_bytes() for path in before}


def test_the_list_fills_in_ahead_sorts_and_computes_nothing_twice(user, folder, monkeypatch, adaptive):
    counts, predict = Counter(), Predictor.predict
    monkeypatch.setattr(
        Predictor, "predict", lambda one, *of: counts.update([one.volume.name] * len(of[0])) or predict(one, *of)
    )
    (folder / "junk.h5").write_text("junk")
    user.use("adaptive-cs")
    user.open(folder)
    assert user.column("Quality")[-1] == "refused"
    assert (user.column("Sampling")[0][-4:], user.column("Sampling")[4][-1]) == ("test", "x")
    user.review.table.horizontalHeader().setSortIndicator(2, Qt.SortOrder.AscendingOrder)
    kept = [int(text.rstrip("%")) for text in user.column("Quality")[:-1]]
    assert kept == sorted(kept)
    user.click_row(0)
    for key, row in (("n", 1), ("n", 2), ("u", 1), ("u", 0)):
        user.key(key)
        assert (user.review.result.done.all(), user.review.result.path.name) == (True, user.column("Scan")[row])
        user.settle()
    assert set(counts.values()) == {2}
    shown = user.viewer.layers["Reconstruction"].data[:, ::-1]
    assert_alike(shown, adaptive.predict(user.review.result.path).reconstruction)
    user.click_row(8)
    assert "junk.h5: damaged" in user.review.problem.text()
    assert (len(user.viewer.layers), user.review.scan_marks.isVisible(), user.bar.isVisible()) == (0, False, False)


def test_a_region_has_its_own_buttons_and_the_list_tells_of_it(user, marked_scan):
    user.open(marked_scan)
    user.type("j", "a")
    user.qtbot.keyClick(user.canvas, "r", Qt.KeyboardModifier.ShiftModifier)
    assert [(mark.place is None, mark.verdict) for mark in load_review(marked_scan).marks] == [
        (True, "acceptable"),
        (False, "rescan"),
    ]
    assert (user.column("Verdict"), "✓ rescan" in user.review.spots.item(0).text()) == (["rescan in a region"], True)


def test_a_verdict_is_shown_only_with_the_image_that_it_was_given_on(user, marked_scan):
    review = user.review
    user.use("unet", acceleration=8)
    user.open(marked_scan)
    user.key("r")
    review.chooser.acceleration.value = 4
    user.settle()
    assert not any(button.isChecked() for button in review.scan_marks.buttons.values())
    assert ("Also rescan" in review.scan_marks.others.text(), user.column("Verdict")) == (
        True,
        ["none; rescan on another image"],
    )
    assert review.status.text().startswith("0 of 1 read")


def test_a_saved_result_is_no_unread_scan_and_shows_its_scans_marks(user, marked_scan, uqrecon, tmp_path):
    user.use("unet", acceleration=8)
    user.open(marked_scan)
    user.key("d")
    user.choose(user.review.save_button, "Its result", marked_scan.with_name("a_result.h5"))
    user.settle()
    uqrecon("predict", marked_scan, "-o", tmp_path / "elsewhere", "--model", "unet", "--acceleration", 8)
    user.use("unet", acceleration=4)
    for opened, row in ((marked_scan.parent, 1), (tmp_path / "elsewhere", 0)):
        user.open(opened)
        assert " of 1 read" in user.review.status.text()
        user.click_row(row)
        truth = user.review.result.provenance.true_acceleration
        assert (truth > 6, f"{truth:.1f}x" in user.review.settings_line.text() or truth == 8) == (True, True)
        assert user.review.scan_marks.buttons["doubtful"].isChecked()
    user.key("r")
    assert [mark.verdict for mark in load_review(marked_scan).marks] == ["rescan"]


def test_neither_compare_nor_a_users_points_stay_on_the_next_patient(user, folder):
    user.open(folder)
    points = user.viewer.add_points([(1, 30, 30)], scale=user.viewer.layers[0].scale, units=("mm",) * 3)
    user.compare.parentWidget().raise_()
    user.press(user.compare.add_button)
    user.settle()
    user.review.parentWidget().raise_()
    user.settle()
    user.key("n")
    user.settle()
    assert points not in user.viewer.layers
    user.compare.parentWidget().raise_()
    user.settle()
    assert ("1<b>.h5" in user.caption, user.compare.workspace.cells[0].done.all()) == (True, True)
    user.review.parentWidget().raise_()
    user.settle()
    user.key("u")
    np.testing.assert_array_equal(user.viewer.layers[points.name].data, [(1, 30, 30)])


def test_reopening_the_panel_keeps_the_list(user, folder):
    user.open(folder)
    user.key("n")
    user.viewer.window.remove_dock_widget(user.review.parentWidget())
    user.review = ReviewPanel(user.viewer)
    user.viewer.window.add_dock_widget(user.review, name="Review", tabify=True)
    user.settle()
    assert (len(user.column("Scan")), "1<b>.h5" in user.caption) == (8, True)
    user.key("n")
    assert "2<b>.h5" in user.caption


LAUNCH = """
import sys
from pathlib import Path
from napari_uqrecon.viewer.app import open_window, settle

viewer, review, _ = open_window((1366, 768))
review.open_paths([Path(sys.argv[1])])
settle(review)
print(round(viewer.scene.camera.zoom * 192), viewer.canvas.size[1], review.window().height())
review.window().close()
"""


def test_the_image_is_large_on_every_launch(marked_scan, tmp_path):
    home = {"XDG_CONFIG_HOME": str(tmp_path), "PYTEST_CURRENT_TEST": ""}
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, "-c", LAUNCH, marked_scan], capture_output=True, text=True, env=os.environ | home
        )
        image_height, canvas_width, window_height = map(int, done.stdout.split())
        assert (image_height > 600, canvas_width > 900, window_height) == (True, True, 768), done.stdout
