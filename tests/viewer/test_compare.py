"""A researcher's journey through the Compare panel."""

import shlex

import numpy as np
import pytest
from fastmri import evaluate
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QApplication

import napari_uqrecon as uq
from napari_uqrecon.viewer.settings import Settings
from scans import assert_alike

METHODS = ("two-stage", "mc-dropout-0.1", "quantile")


def add(user, *methods):
    for method in methods:
        user.compare.chooser.method.value = method
        user.press(user.compare.add_button)


@pytest.fixture
def compare(user, marked_scan):
    user.open(marked_scan)
    user.compare.parentWidget().raise_()
    add(user, *METHODS)
    user.settle()
    return user.compare


def assert_paired(user):
    layers, stride = list(user.viewer.layers), user.viewer.canvas.grid.stride
    for place, cell in enumerate(user.compare.workspace.cells):
        image, overlay = layers[place * stride :][:2]
        assert image.name.startswith(cell.label)
        assert np.shares_memory(image.data, cell.arrays["reconstruction"])
        assert np.shares_memory(overlay.data, cell.percent[user.compare.overlay.value])


def test_cells_share_a_mask_a_scale_and_a_readout(user, compare, marked_scan, unet, tmp_path):
    assert_paired(user)
    user.viewer.layers[3].contrast_limits = (3, 9)
    assert len({tuple(layer.contrast_limits) for layer in user.viewer.layers}) == 2
    assert len({cell.prediction.mask.tobytes() for cell in compare.workspace.cells}) == 1
    coloured, (n_rows, n_columns) = np.ptp(user.screen(), axis=2) > 30, user.viewer.canvas.grid.shape
    cells = [cell for band in np.array_split(coloured, n_rows) for cell in np.array_split(band, n_columns, axis=1)]
    assert [cell.sum() > 300 for cell in cells[:3]] == [True] * 3
    height, width = cells[0].shape
    user.mouse("MouseMove", QPointF(width / 2, height / 2))
    assert compare.readout.text().count("±") == 1 + 3

    reference, result = uq.read_reference(uq.open_volume(marked_scan)), unet.predict(marked_scan, "two-stage")
    assert compare.table.item(0, 1).data(0) == pytest.approx(evaluate.psnr(reference, result.reconstruction), abs=0.051)
    compare.table.scope.value = "slice"
    in_slice = evaluate.psnr(reference[2], result.reconstruction[2], reference.max())
    assert compare.table.item(0, 1).data(0) == pytest.approx(in_slice, abs=0.051)
    compare.table.sortByColumn(3, Qt.SortOrder.AscendingOrder)
    coverage = [compare.table.item(row, 3).data(0) for row in range(3)]
    assert coverage == sorted(coverage)

    compare.overlay.value = "missed"
    missed = (reference < result.lower) | (reference > result.upper)
    assert np.mean((user.viewer.layers[1].data[:, ::-1] > 0) != missed) < 1e-3 < missed.mean()
    compare.overlay.value = "parameter_variance"
    assert "HAS NO PARAMETER" in user.viewer.layers[4].name
    user.press(compare.tools.buttons["Figure…"], tmp_path / "f.pdf")
    assert "would look certain" in compare.problem.text()

    user.review.parentWidget().raise_()
    user.settle()
    assert "Reconstruction" in user.viewer.layers
    assert not user.viewer.canvas.grid.enabled


def test_deleting_adding_or_moving_a_layer_never_mispairs(user, compare):
    layers = user.viewer.layers
    layers.remove(layers[1])
    user.settle()
    assert [cell.provenance.method for cell in compare.workspace.cells] == list(METHODS[1:])
    assert_paired(user)
    stranger = user.viewer.add_image(np.ones((5, 96, 96)), scale=(3, 2, 1.5), units=("mm",) * 3)
    layers.move(layers.index(stranger), 1)
    user.settle()
    assert_paired(user)
    layers.reverse()
    user.settle()
    assert_paired(user)
    assert layers[-1] is stranger


def test_flicker_difference_and_saved_results(user, compare, marked_scan, scan, unet, adaptive, tmp_path):
    compare.arrangement.value = "Difference"
    first, second = (cell.arrays["reconstruction"] for cell in compare.workspace.cells[:2])
    (shown,) = [layer for layer in user.viewer.layers if layer.visible]
    np.testing.assert_allclose(
        shown.data[:, ::-1], 100 * (first - second) / compare.workspace.compared_bright, atol=1e-3
    )
    compare.arrangement.value = "Flicker"
    for visible in ([2, 3], [0, 1]):
        user.qtbot.waitUntil(
            lambda visible=visible: [n for n, layer in enumerate(user.viewer.layers) if layer.visible] == visible
        )
    compare.arrangement.value = "Side by side"

    adaptive.predict(marked_scan, mask="magic").save(tmp_path / "same.h5")
    unet.predict(scan).save(tmp_path / "other.h5")
    user.press(compare.saved_button, tmp_path / "other.h5")
    assert "the others are of a.h5" in compare.problem.text()
    user.press(compare.saved_button, tmp_path / "same.h5")
    user.settle()
    assert_paired(user)
    assert "adaptive-cs" in compare.workspace.cells[3].label
    assert "different masks" in compare.fit_banner.text()


def test_tools(user, compare, marked_scan, cohort, uqrecon, tmp_path, monkeypatch):
    tools = compare.tools
    for name, n_axes in (("Plots", 2), ("Members", 11), ("k-space", 4)):
        user.press(tools.buttons[name])
        user.settle()
        figure = tools.dialog.layout().itemAt(1).widget().figure
        assert len(figure.axes) == n_axes
        assert all(np.isfinite(image.get_array()).all() for axes in figure.axes for image in axes.images)
    tools.dialog.close()

    (tmp_path / "knee.csv").write_text("file,slice,study_level,x,y,width,height,label\na,3,No,46,66,12,10,Block\n")
    user.press(tools.buttons["Boxes…"], tmp_path / "knee.csv")
    image, _, lines = user.viewer.layers[:3]
    rows, columns = np.nonzero(lines.data[3])
    inside = image.data[3, rows.min() + 1 : rows.max(), columns.min() + 1 : columns.max()]
    assert (inside.shape, inside.mean() > 1e-4) == ((10, 12), True)
    assert (
        f"Block: {compare.workspace.cells[0].percent['expected_error'][3, 20:30, 46:58].mean():.1f} %" in user.caption
    )
    assert_paired(user)

    user.press(tools.buttons["Figure…"], tmp_path / "f.pdf")
    user.settle()
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")

    monkeypatch.chdir(tmp_path)
    user.press(tools.buttons["Copy Python"])
    exec(QApplication.clipboard().text(), names := {})
    user.press(tools.buttons["Copy command"])
    uqrecon(*shlex.split(QApplication.clipboard().text().splitlines()[1])[1:])
    for result in (names["results"][1], uq.load_prediction(tmp_path / "results/2/a.h5")):
        assert_alike(result.total_variance, compare.workspace.cells[1].arrays["total_variance"])


def test_the_calibrate_button(user, smoke, marked_scan, tmp_path, monkeypatch):
    user.compare.chooser.use_folder(smoke)
    monkeypatch.setattr("napari_uqrecon.viewer.compare.tools.ask_folder", lambda *_: marked_scan.parent)
    user.press(user.compare.tools.buttons["Calibrate…"], tmp_path / "site")
    user.settle()
    assert "no guarantee" in user.compare.tools.outcome.text()
    assert user.compare.chooser.settings.model == tmp_path / "site"


def test_a_pending_cell_says_so_and_can_be_removed_mid_run(user, marked_scan, gate):
    user.compare.parentWidget().raise_()
    user.press(user.compare.open_button, marked_scan)
    add(user, "two-stage", "distilled")
    assert all("NOT COMPUTED" in layer.name for layer in user.viewer.layers[::2])
    user.compare.table.selectRow(0)
    user.press(user.compare.remove_button)
    gate.release(100)
    user.settle()
    assert [layer.name for layer in user.viewer.layers][::2] == [user.compare.workspace.cells[0].label]
    assert user.compare.workspace.cells[0].label.startswith("distilled on unet, ")
    assert_paired(user)


def test_labels_tell_the_truth_and_a_figure_can_be_plain(user, marked_scan, tmp_path, monkeypatch):
    compare, figures = user.compare, []
    compare.parentWidget().raise_()
    user.use("unet", acceleration=8, mask="equispaced")
    user.press(compare.open_button, marked_scan)
    add(user, "distilled")
    user.settle()
    zoom = user.viewer.scene.camera.zoom
    assert compare.table.item(0, 0).text().endswith(f"{96 / compare.workspace.cells[0].prediction.mask.sum():.1f}x")
    headings = [compare.table.horizontalHeaderItem(n).text() for n in range(compare.table.columnCount())]
    assert {"Image\nPSNR", "Map\nNMSE"} <= set(headings)
    compare.reference.value, compare.overlay.value = True, ""
    user.settle()
    assert (user.viewer.layers[0].name[:9], user.viewer.scene.camera.zoom < zoom) == ("Reference", True)
    assert (user.coloured_pixels(), any(layer.colorbar.visible for layer in user.viewer.layers)) == (0, False)
    monkeypatch.setattr("napari_uqrecon.export.figures.save_figure", lambda figure, _: figures.append(figure))
    user.press(compare.tools.buttons["Figure…"], tmp_path / "f.pdf")
    user.settle()
    assert [axes.images[0].get_array().ndim for axes in figures[0].axes] == [2, 2]


def test_a_plugins_method_is_offered(toy_plugin, user, marked_scan):
    user.compare.parentWidget().raise_()
    user.press(user.compare.open_button, marked_scan)
    add(user, "toy-kspace")
    user.settle()
    (cell,) = user.compare.workspace.cells
    assert cell.scores["psnr"] == pytest.approx(cell.scores["zero_filled_psnr"], abs=1e-3)


def test_copied_commands_keep_names_as_text(tmp_path):
    name = tmp_path / "$(x) 'a'; b.h5"
    settings = Settings(tmp_path / "my model", "two-stage", 4.0)
    assert shlex.split(settings.command_line(name, "out"))[2:6] == [
        str(name),
        "-o",
        "out",
        f"--model={tmp_path}/my model",
    ]
    assert repr(str(name)) in settings.python(name)
