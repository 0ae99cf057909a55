"""Small widgets that both panels use."""

import html
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QLabeledDoubleSlider

from napari_uqrecon.export.overlay import DEFAULT_THRESHOLD
from napari_uqrecon.inference.card import find_model, read_card, shipped_models
from napari_uqrecon.io.discovery import SCAN_SUFFIXES
from napari_uqrecon.io.errors import UqreconError
from napari_uqrecon.io.images import IMAGE_SUFFIXES
from napari_uqrecon.io.volume import Volume
from napari_uqrecon.mri.masks import DEFAULT_ACCELERATION
from napari_uqrecon.viewer.settings import Settings

ACCELERATIONS = (2.0, 3.0, 4.0, 5.0, 6.0, 8.0)
SCAN_FILTER = f"Scans and results ({' '.join(f'*{one} *{one.upper()}' for one in SCAN_SUFFIXES)})"
BANNER_STYLE = "background: #ffb000; color: black; padding: 4px;"


class PlainLabel(QLabel):
    """File names and notes stay text, and never widen the panel."""

    def __init__(self, text: str = "", lines: int = 0) -> None:
        super().__init__(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        if lines:  # so that changing text moves nothing else
            self.setAlignment(Qt.AlignmentFlag.AlignTop)
            self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 2))

    @staticmethod
    def as_tip(text: str) -> str:
        return text and f"<p>{html.escape(text)}</p>"


class Banner(PlainLabel):
    def __init__(self) -> None:
        super().__init__()
        self.setStyleSheet(BANNER_STYLE)
        self.hide()

    def say(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


class Problems(Banner):
    def attempt(self, action: Callable[[], object]) -> None:
        """Do what the user asked, and show a refusal here."""
        self.say("")
        try:
            action()
        except UqreconError as error:
            self.say(str(error))
        except OSError as error:
            self.say(f"{error.filename}: {error.strerror}")

    def button(self, text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
        return button(text, lambda: self.attempt(action), tip)

    def menu(self, text: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
        widget = button(text, None)
        widget.setMenu(menu := QMenu(widget))
        widget.setMinimumWidth(70)
        for title, action in actions.items():
            menu.addAction(title).triggered.connect(lambda _=False, action=action: self.attempt(action))
        return widget


class RunChooser(QWidget):
    """Model, method and acceleration."""

    changed = Signal()  # by the user

    def __init__(self, problems: Problems) -> None:
        super().__init__()
        self._base = Settings(find_model(None), acceleration=DEFAULT_ACCELERATION)
        self._folders, self._accelerations = list(shipped_models().values()), list(ACCELERATIONS)
        self._is_fully_sampled = True
        self.model = ComboBox(choices=lambda _: [(folder.name, folder) for folder in self._folders])
        self.method = ComboBox(choices=lambda _: read_card(self.model.value).method_names)
        self.acceleration = ComboBox(choices=self._acceleration_choices, value=DEFAULT_ACCELERATION)
        self.browse = problems.button("…", self._browse, "Use a model folder of your own")
        self.browse.setFixedWidth(28)
        self.acceleration.native.setFixedWidth(110)
        self.model.changed.connect(self._on_model)
        self._on_model(keep_method=False)
        self.form = form(
            self, Model=row(self.model.native, self.browse), Method=row(self.method.native, self.acceleration.native)
        )
        self.method.changed.connect(self._describe_method)
        for box in (self.model, self.method, self.acceleration):
            box.changed.connect(lambda: self.changed.emit())

    @property
    def settings(self) -> Settings:
        """The acceleration is the one for fully sampled scans, even while another is open."""
        acceleration = self.acceleration.value or self._base.acceleration
        return replace(self._base, model=self.model.value, method=self.method.value, acceleration=acceleration)

    def apply(self, settings: Settings) -> None:
        self._base, card = (
            replace(settings, acceleration=settings.acceleration or DEFAULT_ACCELERATION, image=None),
            read_card(settings.model),
        )
        self.use_folder(settings.model)
        method = settings.method or card.default_method
        if method not in card.method_names:
            raise UqreconError(f"{settings.model.name}: has no method {method!r}, only {', '.join(card.method_names)}")
        self.method.value = method
        if settings.acceleration and self._is_fully_sampled:
            self._accelerations = sorted({*self._accelerations, settings.acceleration})
            self.acceleration.reset_choices()
            self.acceleration.value = settings.acceleration

    def use_folder(self, folder: Path) -> None:
        read_card(folder)
        self._folders += [folder] * (folder not in self._folders)
        self.model.reset_choices()
        self.model.value = folder

    def fitted_to(self, volume: Volume | None) -> Settings:
        """An undersampled scan leaves no choice of acceleration, and a saved result none at all."""
        self.setEnabled(volume is not None)
        if volume and self._is_fully_sampled != (volume.sampling is None):
            self._base = replace(self._base, acceleration=self.acceleration.value or self._base.acceleration)
            self._is_fully_sampled = self.acceleration.enabled = volume.sampling is None
            self.acceleration.reset_choices()
            self.acceleration.value = self._base.acceleration if self._is_fully_sampled else 0
        return self.settings

    def _browse(self) -> None:
        if folder := ask_folder(self, "Choose a model folder"):
            self.use_folder(folder.resolve())

    def _acceleration_choices(self, _: object) -> list[tuple[str, float]]:
        return (
            [(f"{value:g}x", value) for value in self._accelerations]
            if self._is_fully_sampled
            else [("as acquired", 0)]
        )

    def _on_model(self, *_: object, keep_method: bool = True) -> None:
        card, method = read_card(self.model.value), self.method.value
        self.method.reset_choices()
        self.method.value = method if keep_method and method in card.method_names else card.default_method
        self._describe_method()

    def _describe_method(self) -> None:
        entry = read_card(self.model.value).methods.get(self.method.value)
        self.method.tooltip = PlainLabel.as_tip(entry.summary if entry else "")


def threshold_slider() -> QLabeledDoubleSlider:
    slider = QLabeledDoubleSlider(Qt.Orientation.Horizontal)
    slider.setRange(0.1, 20)
    slider.setDecimals(1)
    slider.setSingleStep(0.5)
    slider.setValue(DEFAULT_THRESHOLD)
    slider.setToolTip("Colour starts at this per cent of bright tissue")
    return slider


def button(text: str, action: Callable[[], object] | None, tip: str = "") -> QPushButton:
    widget = QPushButton(text, toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus)
    if action:
        widget.clicked.connect(lambda: action())
    return widget


def row(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def column(holder: QWidget, *widgets: QWidget, margin: int = 4) -> QVBoxLayout:
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def form(holder: QWidget, **rows: QWidget) -> QFormLayout:
    layout = QFormLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(4)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for label, widget in rows.items():
        layout.addRow(label, widget)
    return layout


def ask_open(parent: QWidget, title: str, file_filter: str = SCAN_FILTER) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, filter=file_filter)
    return Path(name) if name else None


def ask_image(parent: QWidget) -> Path | None:
    """Any file of a DICOM series stands for its folder."""
    path = ask_open(
        parent, "Check an image made elsewhere", f"Images ({' '.join(f'*{one}' for one in IMAGE_SUFFIXES)})"
    )
    return path and (path.parent if path.suffix.lower() == ".dcm" else path).absolute()


def ask_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def ask_save(parent: QWidget, title: str, suggestion: str) -> Path | None:
    """The dialog asks before an existing file is replaced."""
    name, _ = QFileDialog.getSaveFileName(parent, title, suggestion)
    return Path(name) if name else None
