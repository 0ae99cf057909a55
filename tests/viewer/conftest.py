import threading

import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QThreadPool, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_uqrecon.inference.card import find_model
from napari_uqrecon.inference.predictor import Predictor
from napari_uqrecon.viewer.app import add_panels
from napari_uqrecon.viewer.settings import Settings
from scans import anatomy, make_kspace, write_scan

LEFT, NO_BUTTON, NO_KEY = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


class User:
    """Works a real window with the mouse and keys, and looks at its pixels."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self._monkeypatch = viewer, qtbot, monkeypatch
        self.review, self.compare = add_panels(viewer)
        viewer.window.resize(1366, 768)
        self.use("unet")
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.review.window().activateWindow()
        qtbot.wait(30)

    def use(self, model, **settings):
        for panel in (self.review, self.compare):
            panel.chooser.apply(Settings(find_model(model), precision="float32", **settings))

    def quit(self):
        for panel in (self.review, self.compare):
            panel.close()
        self.settle()
        self.review.window().hide()
        assert QThreadPool.globalInstance().waitForDone(1000)

    def settle(self):
        self.qtbot.wait(30)
        self.qtbot.waitUntil(lambda: not self.review.desk.is_busy, timeout=90_000)
        self.qtbot.wait(30)

    def answer(self, answer):
        """The path to give if a file dialog opens."""
        for name in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, name, lambda *_, **__: (str(answer), ""))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, **__: str(answer))

    def press(self, button, answer=None):
        self.answer(answer)
        self.qtbot.mouseClick(button, LEFT)

    def choose(self, button, words, answer=None):
        self.answer(answer)
        next(action for action in button.menu().actions() if words in action.text()).trigger()

    def show_expected_error(self):
        box = self.review.display.overlay.native
        box.setCurrentIndex(box.findText("Expected error"))

    def column(self, title):
        table = self.review.table
        place = next(n for n in range(table.columnCount()) if table.horizontalHeaderItem(n).text() == title)
        return [table.item(row, place).text() for row in range(table.rowCount())]

    def click_row(self, row):
        table = self.review.table
        table.scrollToItem(table.item(row, 0))
        self.qtbot.mouseClick(table.viewport(), LEFT, pos=table.visualItemRect(table.item(row, 0)).center())
        self.settle()

    def type(self, *keys):
        """Into whatever has the focus."""
        for key in keys:
            (self.qtbot.keyClicks if isinstance(key, str) else self.qtbot.keyClick)(QApplication.focusWidget(), key)

    def open(self, path):
        self.choose(self.review.open_button, "A folder" if path.is_dir() else "A scan", path)
        self.settle()

    def key(self, key):
        self.qtbot.keyClick(self.canvas, key)

    def drop(self, path):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path))])
        target, copy = self.viewer.window._qt_viewer, Qt.DropAction.CopyAction
        QApplication.sendEvent(target, QDragEnterEvent(QPoint(50, 50), copy, mime, LEFT, NO_KEY))
        QApplication.sendEvent(target, QDropEvent(QPointF(50, 50), copy, mime, LEFT, NO_KEY))

    def at(self, row, column):
        """The canvas point of a pixel that is given in the stored orientation."""
        result, camera = self.review.canvas.result, self.viewer.scene.camera
        world = np.array([result.shape[1] - 1 - row, column]) * (result.spacing_mm or (1, 1, 1))[1:]
        down, across = (world - camera.center[1:]) * camera.zoom
        return QPointF(self.canvas.width() / 2 + across, self.canvas.height() / 2 + down)

    def mouse(self, kind, point, button=NO_BUTTON, held=NO_BUTTON):
        QApplication.sendEvent(
            self.canvas, QMouseEvent(getattr(QMouseEvent.Type, kind), point, point, button, held, NO_KEY)
        )
        self.qtbot.wait(30)

    def drag(self, start, end, button=LEFT):
        self.mouse("MouseMove", start)
        self.mouse("MouseButtonPress", start, button, button)
        for point in ((start + end) / 2, end) if start != end else ():
            self.mouse("MouseMove", point, held=button)
        self.mouse("MouseButtonRelease", end, button)

    def wheel(self, notches):
        point, turn = QPointF(self.canvas.rect().center()), QPoint(0, 120 * notches)
        event = QWheelEvent(point, point, QPoint(), turn, NO_BUTTON, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False)
        QApplication.sendEvent(self.canvas, event)

    def screen(self):
        self.qtbot.wait(30)
        return self.viewer.screenshot(canvas_only=True, flash=False)[..., :3].astype(int)

    def colour(self, row, column):
        point = self.at(row, column)
        return self.screen()[round(point.y()), round(point.x())]

    def coloured_pixels(self):
        return int((np.ptp(self.screen(), axis=2) > 30).sum())

    @property
    def bar(self):
        return self.review.desk.bar

    @property
    def caption(self):
        return self.bar.text.text()


@pytest.fixture
def make_user(make_napari_viewer, qtbot, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    users = []
    yield lambda: users.append(User(make_napari_viewer(show=True), qtbot, monkeypatch)) or users[-1]
    for user in users:
        user.quit()


@pytest.fixture
def user(make_user):
    return make_user()


@pytest.fixture
def marked_scan(tmp_path):
    """Five slices of 2 x 1.5 x 3 mm voxels. A bright block lies in the first rows, at rows 20-30, columns 46-58."""
    images = [anatomy((96, 96), index) * 0.5 for index in range(5)]
    for image in images:
        image[20:30, 46:58] = 1.2
    return write_scan(tmp_path / "scans" / "a.h5", make_kspace((5, 4, 96, 96), images=images), fov=(192, 144, 3))


@pytest.fixture
def gate(monkeypatch):
    """Lets the worker do one slice for each release."""
    gate, predict = threading.Semaphore(0), Predictor.predict

    def gated(*arguments):
        gate.acquire(timeout=20)
        return predict(*arguments)

    monkeypatch.setattr(Predictor, "predict", gated)
    yield gate
    gate.release(100)
