"""The list of scans, as a table that sorts."""

from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_uqrecon.analysis.sentences import POOR_SURVIVAL
from napari_uqrecon.viewer.controls import PlainLabel
from napari_uqrecon.viewer.layers import AMBER
from napari_uqrecon.viewer.worklist import Entry, Worklist

COLUMNS = {
    "Scan": (0, ""),
    "Sampling": (66, "A test is a fully sampled scan that we undersampled"),
    "Quality": (52, "Predicted: how much of its contrast a small lesion keeps"),
    "⚠": (24, "Warnings"),
    "Verdict": (112, "The gravest of any reader. Scans that you have not read are in bold"),
}
Cell = tuple[str, Any, bool]  # its text, what it sorts by, and whether it is alarming


class ScanTable(QTableWidget):
    """It sorts once, on a click, so that rows do not move under the reader while they fill in."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS), focusPolicy=Qt.FocusPolicy.NoFocus, showGrid=False, wordWrap=False)
        self._worklist, self._rows = Worklist(), list[object]()
        header = self.horizontalHeader()
        for place, (title, (width, tip)) in enumerate(COLUMNS.items()):
            self.setHorizontalHeaderItem(place, item := QTableWidgetItem(title))
            item.setToolTip(tip)
            header.setMinimumSectionSize(20)
            self.setColumnWidth(place, width)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setHighlightSections(False)
        header.sortIndicatorChanged.connect(self._sort)
        self.setStyleSheet("QHeaderView::section { padding: 1px; }")
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(0)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(80)
        self.cellClicked.connect(lambda row, _: self.chosen.emit(self._worklist.entries[row]))

    def show_list(self, worklist: Worklist) -> None:
        """Only rows that have changed are drawn again."""
        self._worklist, old = worklist, self._rows
        self._rows = [
            (one, one.made, one.review, one.sampling, one.refusal, worklist.reader) for one in worklist.entries
        ]
        self.setRowCount(len(self._rows))
        for row, entry in enumerate(worklist.entries):
            if row >= len(old) or old[row] != self._rows[row]:
                self._fill(row, entry)
        if worklist.current and (row := worklist.entries.index(worklist.current)) != self.currentRow():
            self.setCurrentCell(row, 0)

    def _cells(self, entry: Entry) -> list[Cell]:
        quality, warnings = entry.made.quality if entry.made else None, _warnings(entry)
        kept = quality.survival if quality else None
        waiting = "refused" if entry.refusal else "" if entry.made else "…"
        verdict = entry.verdict or ("saved result" if self._worklist.scan_of(entry) else "unread")
        gravity = next((rank for rank, word in enumerate(("rescan", "doubtful", "acceptable")) if word in verdict), 3)
        return [
            (entry.path.name, entry.path.name.casefold(), False),
            (entry.sampling, entry.made.true_acceleration if entry.made else 0, False),
            (
                waiting if kept is None else f"{kept:.0%}",
                2 if kept is None else kept,
                kept is not None and kept < POOR_SURVIVAL,
            ),
            (str(len(warnings) or ""), -len(warnings), bool(warnings)),
            (verdict, gravity, gravity == 0),
        ]

    def _fill(self, row: int, entry: Entry) -> None:
        tips = [
            entry.path.name,
            entry.made and entry.made.label,
            entry.made and entry.made.quality,
            " ".join(_warnings(entry)),
            entry.verdict,
        ]
        is_unread = not (self._worklist.is_read(entry) or self._worklist.scan_of(entry))
        for place, ((text, _, is_alarming), tip) in enumerate(zip(self._cells(entry), tips, strict=True)):
            item, font = QTableWidgetItem(text), self.font()
            font.setBold(is_unread and not place)
            item.setFont(font)
            item.setToolTip(PlainLabel.as_tip(str(tip or "")))
            if is_alarming:
                item.setBackground(QColor(AMBER))
                item.setForeground(QColor("black"))
            self.setItem(row, place, item)

    def _sort(self, column: int, order: Qt.SortOrder) -> None:
        self.horizontalHeader().setSortIndicatorShown(True)
        self._worklist.entries.sort(
            key=lambda entry: self._cells(entry)[column][1], reverse=order == Qt.SortOrder.DescendingOrder
        )
        self.show_list(self._worklist)


def _warnings(entry: Entry) -> tuple[str, ...]:
    return (entry.refusal,) if entry.refusal else entry.made.warnings if entry.made else ()
