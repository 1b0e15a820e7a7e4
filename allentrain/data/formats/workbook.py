"""A sheet of an Excel or OpenDocument workbook, as the table that it would be if it were saved as CSV."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, override

from allentrain.common.checks import DataError, RowNumber, suggest
from allentrain.common.file_utils import cached_path, split_zip_member
from allentrain.common.runtime.extras import import_extra
from allentrain.data.formats.delimited import Rows
from allentrain.data.formats.table import LINES_ABOVE_HEADER, Table, TopRow


class Workbook(Table):
    format = "workbook"

    @override
    def _rows_after(self, line: int, shape: Any) -> Rows:
        return islice(self._cells(), line, None)

    @cached_property
    def _top(self) -> list[TopRow]:
        rows = (TopRow(number, self.layout.delimiter or ",", cells) for number, cells in self._cells())
        top = list(islice((row for row in rows if row.width), LINES_ABOVE_HEADER))
        if not top:
            raise DataError("the sheet is empty.", self.data)
        return top

    @override
    def _top_rows(self) -> Iterator[TopRow]:
        return iter(self._top)

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        for number, row in enumerate(self._sheet.iter_rows() if self._sheet.height else (), 1):
            yield RowNumber(number), list(map(_as_text, row))

    @cached_property
    def _sheet(self) -> Any:
        calamine = import_extra("python_calamine", "excel")
        try:
            # From a file object, the format is told by the content and not by the name.
            with (
                open(cached_path(split_zip_member(self.data)[0]), "rb") as file,
                calamine.load_workbook(file) as workbook,
            ):
                return self._chosen_sheet(workbook, calamine.SheetVisibleEnum.Visible)
        except calamine.CalamineError as error:
            raise DataError(f"this cannot be read as a workbook: {error}.", self.data) from None

    def _chosen_sheet(self, workbook: Any, visible: Any) -> Any:
        names = workbook.sheet_names
        choice = split_zip_member(self.data)[1] or self.layout.sheet
        if choice in names:
            return workbook.get_sheet_by_name(choice, load_merged_cells=False)
        if str(choice).isdecimal() and int(str(choice)) < len(names):
            return workbook.get_sheet_by_index(int(str(choice)), load_merged_cells=False)
        if choice is not None:
            raise DataError(f"there is no sheet {choice!r}.\n{suggest(str(choice), names, 'sheets')}", self.data)
        shown = [
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == visible
        ]
        filled = [sheet for sheet in shown if sheet.height]
        if not filled:
            raise DataError("the workbook is empty.", self.data)
        if len(filled) > 1:
            raise DataError(
                f"the data could be in the sheet {' or '.join(repr(sheet.name) for sheet in filled)}. "
                f"Choose with the reader's `sheet`, or give the path as ({self.data})#{filled[0].name}.",
                self.data,
            )
        return filled[0]


def _as_text(cell: Any) -> str:
    """A workbook has no integers."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
