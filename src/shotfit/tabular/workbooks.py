"""The cells of a workbook, as the text that the spreadsheet shows."""

import re
import struct
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from shotfit.common.errors import ShotfitError
from shotfit.tabular.cells import shown
from shotfit.tabular.ods import read_ods
from shotfit.tabular.sheets import Sheet
from shotfit.tabular.text import cannot_read

MAX_UNPACKED_BYTES = 200_000_000
_BINARY_SHEET = re.compile(r"xl/worksheets/[^/]*\.bin")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")


def read_sheets(path: Path) -> list[Sheet]:
    """Those that are visible."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets, whole = [], Sheet("")
            for sheet in _sheets(file):
                whole.grow(sheet.size)  # The limit is for all of them together.
                sheets.append(sheet)
            return sheets
    except (FileNotFoundError, PermissionError) as error:
        raise cannot_read(path, error) from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Damaged input raises many kinds, and makes calamine panic.
        raise ShotfitError(f"Cannot read {path} as a workbook: {error}. Save it as CSV.") from error


def _sheets(file: BinaryIO) -> Iterator[Sheet]:
    """The content decides the format, since programs export one under the name of another."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as parts:
            if sum(part.file_size for part in parts.filelist) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB")
            names = parts.namelist()
            for name in filter(_BINARY_SHEET.fullmatch, names):
                Sheet(name).grow(_area(parts, name))
        if "content.xml" in names:
            return read_ods(file)
        if any(re.fullmatch(r"xl/workbook\w*\.xml", name) for name in names):
            from shotfit.tabular.xlsx import read_xlsx  # openpyxl is slow to import

            return read_xlsx(file)
    return _binary_sheets(file)


def _area(parts: zipfile.ZipFile, name: str) -> int:
    """Of an xlsb sheet, by its BrtWsDim record. calamine would abort if it lacked room for it."""
    with parts.open(name) as sheet:
        record = re.search(rb"\x94\x01\x10(.{16})", sheet.read(1024), re.DOTALL)
    _, bottom, _, right = struct.unpack("<4I", record[1]) if record else (0, 0, 0, 0)
    return int(bottom + 1) * int(right + 1)


def _binary_sheets(file: BinaryIO) -> Iterator[Sheet]:
    """Of xls and xlsb files, calamine gives no links and no number formats."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    for about in book.sheets_metadata:
        if (about.typ, about.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
            source, sheet = book.get_sheet_by_name(about.name), Sheet(about.name)
            for row, values in enumerate(source.to_python(skip_empty_area=False), 1):
                for column, value in enumerate(values, 1):
                    if value != "":
                        sheet.put(row, column, shown(value))
            areas = source.merged_cell_ranges or ()
            sheet.finish(merged=[(top + 1, end + 1, at + 1) for (top, at), (end, _) in areas])
            yield sheet
