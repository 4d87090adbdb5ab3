"""The sheets of an OpenDocument spreadsheet, as LibreOffice saves them.

The file holds the text that each cell shows. calamine gives neither that, nor links, nor merges.
"""

import zipfile
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

from shotfit.tabular.cells import formatted, linked
from shotfit.tabular.sheets import Sheet, Span

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_HREF = "{http://www.w3.org/1999/xlink}href"
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def read_ods(file: BinaryIO) -> Iterator[Sheet]:
    hidden, sheet, row = set(), Sheet(""), 1
    formulas: list[tuple[int, int, str]] = []
    merged: list[Span] = []
    with zipfile.ZipFile(file) as parts, parts.open("content.xml") as xml:
        for _, element in iterparse(xml):
            if element.tag == f"{_TABLE}table-row":
                rows = range(row, row := row + _count(element, "rows-repeated"))
                _read_row(element, rows, sheet, formulas, merged)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                if element.get(f"{_TABLE}style-name", "") not in hidden:
                    sheet.name = element.get(f"{_TABLE}name", "")
                    sheet.finish(formulas, merged=merged)
                    yield sheet
                sheet, row, formulas, merged = Sheet(""), 1, [], []
            elif element.tag == f"{_STYLE}style" and any(
                properties.get(f"{_TABLE}display") == "false" for properties in element
            ):
                hidden.add(element.get(f"{_STYLE}name"))


def _read_row(
    element: Element,
    rows: range,
    sheet: Sheet,
    formulas: list[tuple[int, int, str]],
    merged: list[Span],
) -> None:
    """One element stands for any number of rows or cells that are alike."""
    column = 1
    for cell in element:
        columns = range(column, column := column + _count(cell, "columns-repeated"))
        if text := _shown(cell):
            if (count := len(rows) * len(columns)) > 1:
                sheet.grow(count)  # before the work
            for row in rows:
                for at in columns:
                    sheet.put(row, at, text)
        if "HYPERLINK" in (formula := cell.get(f"{_TABLE}formula", "")):
            formulas.append((rows.start, columns.start, formula))
        if (height := _count(cell, "rows-spanned")) > 1:
            merged.append((rows.start, rows.start + height - 1, columns.start))


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _shown(cell: Element) -> str:
    paragraphs = cell.findall(f"{_TEXT}p")  # not those of a comment
    text = "\n".join(map(_words, paragraphs)).strip()
    text = formatted(text, cell.get(f"{_OFFICE}value", text))
    # A relative link starts inside the file, as if that were a folder.
    links = [a.get(_HREF, "") for p in paragraphs for a in p.iter(f"{_TEXT}a")]
    links = [link if "://" in link else unquote(link).removeprefix("../") for link in links]
    return linked(text, "\n".join(links)) if links else text


def _words(element: Element) -> str:
    if element.tag in _SPACES:
        return _SPACES[element.tag] * min(int(element.get(f"{_TEXT}c", 1)), 100)
    return (element.text or "") + "".join(_words(part) + (part.tail or "") for part in element)
