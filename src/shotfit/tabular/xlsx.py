"""The sheets of an xlsx file.

openpyxl's own ways of reading either leave out links and merged cells, or make an object of every
cell in a merged range, which may be billions. So its parser of sheets is called directly.
"""

import functools
import io
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import unquote

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from shotfit.tabular.cells import shown
from shotfit.tabular.sheets import Sheet, Span

_STRICT = b"http://purl.oclc.org/ooxml/%s/"
_USUAL = b"http://schemas.openxmlformats.org/%s/2006/"


class _Parser(WorkSheetParser):
    """It gives the values of formulas, and the text of those that make a link."""

    def parse_cell(self, element: Any) -> Any:
        cell, formula = super().parse_cell(element), element.find(FORMULA_TAG)
        if formula is not None and (
            "HYPERLINK" in (formula.text or "").upper() or formula.get("si") in self.shared_formulae
        ):
            parsed = self.parse_formula(element)  # type: ignore[no-untyped-call]
            return {**cell, "formula": getattr(parsed, "text", parsed)}
        return cell


def read_xlsx(file: BinaryIO) -> Iterator[Sheet]:
    book = openpyxl.load_workbook(_as_usual(file), read_only=True, keep_links=False)
    return (_read(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _as_usual(file: BinaryIO) -> BinaryIO:
    """Strict Open XML has the same cells under other namespaces, which openpyxl does not know."""
    with zipfile.ZipFile(file) as parts:
        if _STRICT % b"officeDocument" not in parts.read("_rels/.rels"):
            return file
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as usual:
            for name in parts.namelist():
                content = parts.read(name)
                for kind in (b"spreadsheetml", b"officeDocument"):
                    content = content.replace(_STRICT % kind, _USUAL % kind)
                usual.writestr(name, content)
    return copy


def _read(source: Any) -> Sheet:
    @functools.cache
    def number_format(style: int) -> str:
        return str(ReadOnlyCell(source, 1, 1, None, style_id=style).number_format)

    book, sheet, formulas = source.parent, Sheet(source.title), []
    with source._get_source() as xml:
        parser: Any = _Parser(
            xml,
            source._shared_strings,
            True,
            book.epoch,
            book._date_formats,
            book._timedelta_formats,
        )
        for row, cells in parser.parse():
            for cell in cells:
                if (value := cell["value"]) is not None:
                    value = unescape(value) if isinstance(value, str) else value
                    sheet.put(row, cell["column"], shown(value, number_format(cell["style_id"])))
                if "formula" in cell:
                    formulas.append((row, cell["column"], cell["formula"]))
    targets = {}
    part = get_rels_path(source._worksheet_path)  # type: ignore[no-untyped-call]
    if part in book._archive.namelist():
        targets = {link.id: link.Target for link in get_dependents(book._archive, part)}
    links = (link for link in parser.hyperlinks.hyperlink if link.id in targets)
    merged = parser.merged_cells.mergeCell if parser.merged_cells else ()
    sheet.finish(
        formulas,
        [(_span(link.ref), _unquoted(targets[link.id])) for link in links],
        [_span(area.ref) for area in merged],
    )
    return sheet


def _span(reference: str) -> Span:
    area = CellRange(reference)
    return area.min_row, area.max_row, area.min_col


def _unquoted(target: str) -> str:
    """An address stays as it is, and is taken apart when its file is sought."""
    return target if "://" in target else unquote(target)
