"""The viewer's workspace and its scenes, with no window."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import napari_uqrecon as uq
from napari_uqrecon.inference.card import find_model
from napari_uqrecon.io.map_kinds import sources
from napari_uqrecon.mri.measurement import Measurement
from napari_uqrecon.networks.unet import FastUnet
from napari_uqrecon.viewer.open_result import OpenResult
from napari_uqrecon.viewer.readout import caption_of
from napari_uqrecon.viewer.scene import scene_of
from napari_uqrecon.viewer.settings import Settings
from napari_uqrecon.viewer.worklist import Worklist
from napari_uqrecon.viewer.workspace import DIFFERENCE, SIDE_BY_SIDE, Workspace
from scans import assert_alike, make_kspace, write_scan


def settings(method="distilled", mask=None):
    return Settings(find_model("unet"), method, 4.0, mask, precision="float32")


def finish(workspace):
    for deliver in workspace.queue.run():
        deliver()


def visible(workspace):
    return {layer.key: layer.data[:, ::-1] for layer in scene_of(workspace).layers if layer.style["visible"]}


@pytest.fixture
def workspace(scan):
    workspace = Workspace()
    workspace.worklist = Worklist([scan, write_scan(scan.with_name("next.h5"), make_kspace(seed=1))])
    workspace.front, workspace.problems = "review", []
    workspace.on_problem = lambda *problem: workspace.problems.append(problem)
    workspace.open(workspace.worklist.entries[0], lambda _: settings())
    return workspace


def test_neither_qt_nor_napari_nor_torch_is_imported():
    code = "import sys, napari_uqrecon.viewer.readout; print({'qtpy', 'napari', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_scan_shows_first_then_the_visible_slice_then_the_next_scan(workspace, scan, unet):
    assert (list(visible(workspace)), caption_of(workspace, "review", {}).is_alarming) == (["reference"], True)
    order, workspace.index = [], 2
    workspace.on_progress = order.append
    workspace.review()
    finish(workspace)
    assert [index for index in order if index is not None] == [2, 1, 0]
    workspace.review_look.overlay = "expected_error"
    shown, expected = visible(workspace), unet.predict(scan)
    assert list(shown) == ["reconstruction", "expected_error"]
    assert_alike(shown["reconstruction"], expected.reconstruction)
    assert_alike(shown["expected_error"], 100 * expected.expected_error / np.percentile(expected.zero_filled, 99.5))

    workspace.is_holding = True
    assert list(visible(workspace)) == ["reconstruction"]
    workspace.review_look.overlay = SIDE_BY_SIDE
    assert list(visible(workspace))[1:] == sources(expected.arrays)
    workspace.open(workspace.worklist.entries[1], lambda _: settings())
    assert workspace.reviewed.done.all()


def test_memory_stays_flat_along_a_list_and_the_shelf_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_uqrecon.viewer.shelf.MOST_RESULTS", 3)
    workspace, seen = Workspace(), []
    workspace.worklist = Worklist([write_scan(tmp_path / f"{n}.h5", make_kspace((1, 2, 48, 48), n)) for n in range(7)])
    for entry in workspace.worklist.entries:
        workspace.open(entry, lambda _: settings())
        assert workspace.reviewed.done.all() or not seen
        finish(workspace)
        seen.append(workspace.reviewed)
        assert all(entry.made for entry in workspace.worklist.entries)
    assert [bool(result.arrays) for result in seen] == [False] * 6 + [True]
    workspace.open(workspace.worklist.entries[5], lambda _: settings())
    assert (workspace.reviewed is seen[5], np.isfinite(seen[5].arrays["upper"]).all()) == (True, True)


def test_cancelled_work_is_not_delivered_and_a_save_goes_first_and_outlives_its_panel(workspace):
    delivered, saved = [], []
    workspace.on_progress = delivered.append
    workspace.review()
    late = next(workspace.queue.run())
    workspace.call("review", lambda: saved.append(workspace.reviewed.done.sum()), delivered.append)
    workspace.queue.close("review")
    late()
    assert (delivered, saved, len(workspace.queue)) == ([], [0], 0)


def test_cells_share_their_preparation_and_members_even_when_added_later(workspace, scan, unet, monkeypatch):
    finish(workspace)
    counts, of, forward = Counter(), Measurement.of, FastUnet.forward
    monkeypatch.setattr(Measurement, "of", lambda *given: (counts.update(["prepared"]), of(*given))[1])
    monkeypatch.setattr(FastUnet, "forward", lambda *given: (counts.update(["run"]), forward(*given))[1])
    workspace.front = "compare"
    for method in ("two-stage", "quantile", "distilled"):
        workspace.add_cell(OpenResult.of(workspace.compared_scan, settings(method)))
        finish(workspace)
    assert counts == {"prepared": 3, "run": 3 * (5 + 1)}
    assert_alike(workspace.cells[1].arrays["upper"], unet.predict(scan, "quantile").upper)
    assert (len(visible(workspace)), scene_of(workspace).stride) == (6, 2)
    workspace.compare_look.layout = DIFFERENCE
    assert not visible(workspace)["difference"].any()  # both have the members' mean


def test_a_cell_that_is_refused_goes_and_the_others_finish(workspace, unet, tmp_path):
    for chosen in (settings("nothing"), settings()):
        workspace.add_cell(OpenResult.of(workspace.compared_scan, chosen))
    finish(workspace)
    assert [(view, "no method" in message) for view, message in workspace.problems] == [("compare", True)]
    assert [bool(cell.scores) for cell in workspace.cells] == [True]
    unet.predict(write_scan(tmp_path / "other" / "file1.h5", make_kspace(seed=5))).save(tmp_path / "r.h5")
    with pytest.raises(uq.UqreconError, match="another scan of that name"):
        workspace.add_cell(OpenResult.open(tmp_path / "r.h5"))
