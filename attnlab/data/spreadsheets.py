"""The rows of an Excel or OpenDocument workbook."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnlab.data.lines import opened
from configs.errors import UserError

SPREADSHEET_KINDS = (".xlsx", ".xlsm", ".xls", ".ods")


def spreadsheet_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each row of the one visible sheet at `path` that is not empty."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with opened(path) as binary:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(binary.read()))
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
    sheets = [sheet for sheet in sheets if sheet.start]
    if len(sheets) > 1:
        names = ", ".join(repr(sheet.name) for sheet in sheets)
        raise UserError(f"{path} has the sheets {names}. Hide or delete all but the one to read.")
    for sheet in sheets:
        first_row = sheet.start[0] + 1 if sheet.start else 1
        for number, row in enumerate(sheet.to_python(), first_row):
            yield number, [_as_text(cell) for cell in row]


def _as_text(cell: Any) -> str:
    """A workbook keeps every number as a float, though it shows 1.0 as 1."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)
