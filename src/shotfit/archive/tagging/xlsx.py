"""Adding cells to a workbook's sheets. Every other byte of its parts stays as it was.

Saving through openpyxl would drop the values of all formulas, and shapes, slicers and much else.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from openpyxl.utils.cell import (
    column_index_from_string,
    coordinate_to_tuple,
    get_column_letter,
    range_boundaries,
)

from shotfit.archive.tagging.columns import Additions, Value
from shotfit.archive.tagging.markup import NOT_XML, Edit, Element, edited, parse
from shotfit.common.errors import ShotfitError, warn

_MOST_COLUMNS, _MOST_ROWS = 16_384, 1_048_576
_WIDTH = 20  # characters


def with_additions(path: Path, additions: Mapping[int, Additions]) -> bytes:
    """`additions` are by each sheet's place among the visible ones."""
    copy = io.BytesIO()
    try:
        with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy, "w") as written:
            (main,) = _related(book, "", "officeDocument").values()
            index = parse(book.read(main))
            sheets, changed, names = (
                _visible_sheets(book, main, index),
                dict[str, bytes](),
                list[Edit](),
            )
            for place, added in additions.items():
                number, name = sheets[place]
                parts, filtered = _changed_parts(book, name, added, path)
                changed |= parts
                names += _filter_names(index, number, filtered)
            changed[main] = edited(index.source, names)
            for part in book.infolist():
                written.writestr(part, changed.get(part.filename) or book.read(part))
            if any(name.startswith("_xmlsignatures/") for name in book.namelist()):
                warn(f"The digital signature of {path} does not hold for the copy.")
    except (LookupError, ValueError, zipfile.BadZipFile) as error:
        raise ShotfitError(
            f"Cannot add columns to {path}: {error}. Save it again as xlsx or CSV."
        ) from error
    return copy.getvalue()


def _related(book: zipfile.ZipFile, part: str, kind: str) -> dict[str, str]:
    """The parts of one kind that `part` refers to, by the id that it uses for each."""
    folder, name = posixpath.split(part)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in book.namelist():
        return {}
    links = [link.attributes for link in parse(book.read(listing)).children]
    return {
        link["Id"]: posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
        for link in links
        if link["Type"].endswith(f"/{kind}")
    }


def _visible_sheets(book: zipfile.ZipFile, main: str, index: Element) -> list[tuple[int, str]]:
    """The number of each among all the sheets, and its part."""
    parts = _related(book, main, "worksheet")
    return [
        (number, parts[value])
        for number, sheet in enumerate(index.named("sheets")[0].children)
        for name, value in sheet.attributes.items()
        if name.endswith(":id") and value in parts
        if sheet.attributes.get("state", "visible") == "visible"
    ]


def _changed_parts(
    book: zipfile.ZipFile, part: str, additions: Additions, path: Path
) -> tuple[dict[str, bytes], int]:
    """Also the column that the sheet's filter has grown to, or 0."""
    sheet = parse(book.read(part), depth=3)  # Cells are parsed a row at a time, to spare memory.
    tables = {name: parse(book.read(name)) for name in _related(book, part, "table").values()}
    rows, number = {}, 0
    for row in sheet.named("sheetData")[0].children:
        rows[number := int(row.attributes.get("r", number + 1))] = row
    header_rows = [number for number, _ in additions.header_lines]
    # Headings belong in the row that has the filter's buttons.
    tops = (_corners(each)[1] for each in (*tables.values(), *sheet.named("autoFilter")))
    header_row = next((top for top in tops if top in header_rows), header_rows[-1])
    width = _used_width(sheet, rows, header_rows[0])
    columns = [place + 1 for place in additions.places(width)]
    if max(columns) > _MOST_COLUMNS:
        raise ValueError("its last columns are in use")

    edits = []
    for number, values in additions.with_headings(header_row).items():
        cells, row = {columns[index]: value for index, value in values.items()}, rows[number]
        edits.append((row.start, row.end, _with_cells(row, number, cells, number in header_rows)))
        if number in additions.cells:
            additions.step()

    headings = {at: each.heading for at, each in zip(columns, additions.columns, strict=True)}
    new = [column for column in columns if column > width]
    span = header_rows[0], max(additions.cells, default=header_row)
    filters = [each for each in sheet.named("autoFilter") if new and _meets(each, *span)]
    if new:
        edits += (edit for each in filters for edit in _widened(each, new[-1]))
        edits += (_reaching(each, new[-1]) for each in sheet.named("dimension"))
        edits += (_reaching(each, new[-1]) for each in sheet.named("sortState") if filters)
        edits += _shown(sheet, new[0], new[-1])
    changed = {
        name: edited(table.source, _joined(table, header_row, headings, new, path))
        for name, table in tables.items()
        if _meets(table, *span)
    }
    return changed | {part: edited(sheet.source, edits)}, new[-1] if filters else 0


def _cells(row: Element) -> tuple[Element, dict[int, Element]]:
    """The row as a document of its own, and its cells by column, from 1."""
    whole = parse(row.source[row.start : row.end], depth=2)
    cells, column = {}, 0
    for cell in whole.named("c"):
        address = cell.attributes.get("r")
        cells[column := coordinate_to_tuple(address)[1] if address else column + 1] = cell
    return whole, cells


def _corners(element: Element) -> tuple[int, int, int, int]:
    """A range of whole columns or rows reaches the sheet's edges."""
    left, top, right, bottom = range_boundaries(element.attributes["ref"])
    return left or 1, top or 1, right or _MOST_COLUMNS, bottom or _MOST_ROWS


def _meets(element: Element, first_row: int, last_row: int) -> bool:
    _, top, _, bottom = _corners(element)
    return top <= last_row and bottom >= first_row


def _used_width(sheet: Element, rows: Mapping[int, Element], header_row: int) -> int:
    """A formula that shows nothing takes up its cell. Mere formatting does not."""
    filled = (
        column
        for number, row in rows.items()
        if number >= header_row
        for column, cell in _cells(row)[1].items()
        if cell.opened < cell.closing
    )
    merged = (_corners(area) for group in sheet.named("mergeCells") for area in group.children)
    return max([max(filled), *(right for _, _, right, bottom in merged if bottom >= header_row)])


def _with_cells(row: Element, number: int, values: Mapping[int, Value], is_header: bool) -> str:
    whole, cells = _cells(row)
    # `spans` is only a hint of the columns in use, and would now be a wrong one.
    edits = [whole.set("spans", None)] if "spans" in whole.attributes else []
    for column, value in sorted(values.items()):
        before = [cell for at, cell in cells.items() if at < column]
        end = before[-1].end if before else whole.opened
        model = cells.get(column)
        start, end = (model.start, model.end) if model else (end, end)
        if is_header and before and not (model and model.opened < model.closing):
            model = next((cell for cell in before[::-1] if cell.opened < cell.closing), model)
        style = model.attributes.get("s") if model else None
        address = f"{get_column_letter(column)}{number}"
        edits.append((start, end, _cell(whole.prefix, address, style, value)))
    return edited(whole.source, edits).decode()


def _cell(prefix: str, address: str, style: str | None, value: Value) -> str:
    opening = f'<{prefix}c r="{address}"' + (f' s="{int(style)}"' if style else "")
    if value is None:
        return f"{opening}/>"
    if not isinstance(value, str):
        return f"{opening}><{prefix}v>{value}</{prefix}v></{prefix}c>"
    # An inline string is never a formula. _x000D_ is how the format spells a control character.
    text = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", escape(value))
    text = NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    inline = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    return f'{opening} t="inlineStr">{inline}</{prefix}c>'


def _reaching(element: Element, column: int) -> Edit:
    left, top, right, bottom = _corners(element)
    first, last = get_column_letter(left), get_column_letter(max(right, column))
    return element.set("ref", f"{first}{top}:{last}{bottom}")


def _widened(element: Element, column: int) -> Iterator[Edit]:
    """A filter must take in the new columns, or sorting by it would part rows from their labels."""
    yield _reaching(element, column)
    for child in element.named("autoFilter") + element.named("sortState"):
        yield from _widened(child, column)


def _filter_names(index: Element, sheet: int, column: int) -> Iterator[Edit]:
    """The filter's range is also kept under a hidden name, which LibreOffice goes by."""
    for name in (name for group in index.named("definedNames") for name in group.children):
        is_its = name.attributes.get("localSheetId") == str(sheet)
        end = re.search(r":\$([A-Z]+)(\$\d+)?\Z", name.text)
        if is_its and end and name.attributes["name"] == "_xlnm._FilterDatabase":
            last = get_column_letter(max(column, column_index_from_string(end[1])))
            text = f"{name.text[: end.start(1)]}{last}{end[2] or ''}"
            yield from [(name.opened, name.closing, escape(text))] * (text != name.text)


def _shown(sheet: Element, first: int, last: int) -> Iterator[Edit]:
    """Give the new columns a width of their own, and so take them out of any hidden range."""
    prefix, groups = sheet.prefix, sheet.named("cols")
    sized = f'<{prefix}col min="{first}" max="{last}" width="{_WIDTH}" customWidth="1"/>'
    if not groups:
        start = sheet.named("sheetData")[0].start
        yield start, start, f"<{prefix}cols>{sized}</{prefix}cols>"
        return

    def part(col: Element, low: int, high: int) -> str:
        values = col.attributes | {"min": str(low), "max": str(high)}
        attributes = "".join(f" {name}={quoteattr(value)}" for name, value in values.items())
        return f"<{col.tag}{attributes}/>" if low <= high else ""

    for col in (col for group in groups for col in group.children):
        low, high = int(col.attributes["min"]), int(col.attributes["max"])
        if high >= first:
            rest = part(col, low, first - 1) + sized + part(col, max(low, last + 1), high)
            yield col.start, col.end, rest
            sized = ""
    if sized:
        yield groups[-1].append(sized)


def _joined(
    table: Element, header_row: int, headings: Mapping[int, str], new: Sequence[int], path: Path
) -> Iterator[Edit]:
    """Likewise for a range that is formatted as a table, which also names its columns."""
    left, top, right, _ = _corners(table)
    (group,) = table.named("tableColumns")
    for column, named in enumerate(group.children, left):
        if (
            top == header_row
            and column in headings
            and named.attributes["name"] != headings[column]
        ):
            yield named.set("name", headings[column])
    if not new:
        return
    is_plain = table.attributes.get("tableType", "worksheet") == "worksheet"
    is_headed = top == header_row or table.attributes.get("headerRowCount") in ("0", "false")
    if right + 1 != new[0] or not (is_plain and is_headed):
        warn(
            f"In the copy of {path}, the new columns lie outside the table "
            f"'{table.attributes['displayName']}'. Resize it to take them in before you sort it."
        )
        return
    yield from _widened(table, new[-1])
    if "count" in group.attributes:
        yield group.set("count", len(group.children) + len(new))
    first = 1 + max(int(column.attributes["id"]) for column in group.children)
    for number, column in enumerate(new, first):
        name = quoteattr(headings[column])
        yield group.append(f'<{group.prefix}tableColumn id="{number}" name={name}/>')
