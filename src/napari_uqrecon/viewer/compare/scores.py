"""The table that shows whether a method's confidence is earned."""

from collections.abc import Sequence

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

from napari_uqrecon.viewer.open_result import OpenResult

COLUMNS = {
    "psnr": ("Image\nPSNR", "dB; higher is better"),
    "ssim": ("Image\nSSIM", "Higher is better"),
    "tissue_coverage": ("Map\ncover", "Share of tissue inside the 90 % interval; far below 0.9 is overconfident"),
    "tissue_error_ratio": ("Map\nratio", "Mean expected over mean true error in tissue; below 1 is overconfident"),
    "tissue_map_nmse": ("Map\nNMSE", "Of the error map in tissue; lower is better, and the floor is about 0.363"),
    "tissue_blurred_pearson": ("Map\ncorr.", "Of the blurred expected and true errors in tissue"),
}
NAME_WIDTH = 130


class ScoreTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS) + 1)
        self.scope = ComboBox(choices=[("Scores: volume", "volume"), ("Scores: slice", "slice")])
        for place, (title, tip) in enumerate([("Cell", ""), *COLUMNS.values()]):
            self.setHorizontalHeaderItem(place, header := QTableWidgetItem(title))
            header.setToolTip(tip)
            self.setColumnWidth(place, 52 if place else NAME_WIDTH)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setMinimumHeight(120)
        self._cells: dict[str, OpenResult] = {}
        self._state: object = None

    @property
    def chosen(self) -> list[OpenResult]:
        """In the order in which they were added."""
        keys = {item.data(Qt.ItemDataRole.UserRole) for item in self.selectedItems()}
        return [cell for key, cell in self._cells.items() if key in keys]

    def fill(self, cells: Sequence[OpenResult], index: int) -> None:
        """Does nothing unless the rows would change."""
        by_slice = self.scope.value == "slice"
        if (state := ([(c.key, c.label, bool(c.scores)) for c in cells], by_slice and [index])) == self._state:
            return
        self._state = state
        chosen, self._cells = self.chosen, {cell.key: cell for cell in cells}
        self.blockSignals(True)
        self.setSortingEnabled(False)
        self.clearSelection()
        self.setRowCount(len(cells))
        for place, cell in enumerate(cells):
            scores = cell.scorer([index]).metrics() if by_slice and cell.scores else cell.scores
            values = [
                f"({place + 1}) {cell.label}",
                *(round(scores[name], 1 if name == "psnr" else 3) if scores else "" for name in COLUMNS),
            ]
            for column_number, value in enumerate(values):
                item = QTableWidgetItem()
                item.setData(Qt.ItemDataRole.DisplayRole, value)
                item.setData(Qt.ItemDataRole.UserRole, cell.key)
                self.setItem(place, column_number, item)
                item.setSelected(cell in chosen)
        self.setSortingEnabled(True)
        self.resizeRowsToContents()
        self.blockSignals(False)
