"""Adding cells to a workbook's sheets. Every other byte of its parts stays as it was.

Saving through openpyxl would drop the values of all formulas, and shapes, slicers and much else.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from shotfit.archive.tagging.columns import Additions, Value
from shotfit.archive.tagging.markup import NOT_XML, Edit, Element, edited, parse
from shotfit.common.errors import ShotfitError, warn
from shotfit.datasets.catalogues import TAGGED_HEADERS

_MOST_COLUMNS = 16_384
_WIDTH = 20  # characters


def with_additions(path: Path, additions: Mapping[int, Additions]) -> bytes:
    """`additions` are by each sheet's place among the visible ones."""
    copy = io.BytesIO()
    try:
        with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy, "w") as written:
            sheets, changed = _visible_sheets(book), dict[str, bytes]()
            for place, added in additions.items():
                changed |= _changed_parts(book, sheets[place], added, path)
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


def _visible_sheets(book: zipfile.ZipFile) -> list[str]:
    (main,) = _related(book, "", "officeDocument").values()
    parts = _related(book, main, "worksheet")
    return [
        parts[value]
        for sheet in parse(book.read(main)).named("sheets")[0].children
        for name, value in sheet.attributes.items()
        if name.endswith(":id") and value in parts
        if sheet.attributes.get("state", "visible") == "visible"
    ]


def _changed_parts(
    book: zipfile.ZipFile, part: str, additions: Additions, path: Path
) -> dict[str, bytes]:
    sheet = parse(book.read(part), depth=3)  # Cells are parsed a row at a time, to spare memory.
    rows, number = {}, 0
    for row in sheet.named("sheetData")[0].children:
        rows[number := int(row.attributes.get("r", number + 1))] = row
    width = _used_width(sheet, rows, additions.header_row)
    columns = [place + 1 for place in additions.places(width)]
    if max(columns) > _MOST_COLUMNS:
        raise ValueError("its last columns are in use")

    edits = []
    for number, values in additions.cells.items():
        cells = dict(zip(columns, values, strict=True))
        row = rows[number]
        edits.append((row.start, row.end, _with_cells(row, number, cells, additions.header_row)))
    changed = {}
    if new := {c: name for c, name in zip(columns, TAGGED_HEADERS, strict=True) if c > width}:
        edits += _widened(sheet, additions.header_row, list(new))
        for name in _related(book, part, "table").values():
            table = parse(book.read(name))
            changed[name] = edited(table.source, _joined(table, additions.header_row, new, path))
    return changed | {part: edited(sheet.source, edits)}


def _cells(row: Element) -> tuple[Element, dict[int, Element]]:
    """The row as a document of its own, and its cells by column, from 1."""
    whole = parse(row.source[row.start : row.end], depth=2)
    cells, column = {}, 0
    for cell in whole.named("c"):
        address = cell.attributes.get("r")
        cells[column := coordinate_to_tuple(address)[1] if address else column + 1] = cell
    return whole, cells


def _corners(element: Element) -> tuple[int, int, int, int]:
    left, top, right, bottom = (edge or 0 for edge in range_boundaries(element.attributes["ref"]))
    return left, top, right, bottom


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


def _with_cells(row: Element, number: int, values: Mapping[int, Value], header_row: int) -> str:
    whole, cells = _cells(row)
    # `spans` is only a hint of the columns in use, and would now be a wrong one.
    edits = [whole.set("spans", None)] if "spans" in whole.attributes else []
    for column, value in sorted(values.items()):
        before = [cell for at, cell in cells.items() if at < column]
        end = before[-1].end if before else whole.opened
        model = cells.get(column)
        start, end = (model.start, model.end) if model else (end, end)
        if number == header_row and before and not (model and model.opened < model.closing):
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


def _widened(sheet: Element, header_row: int, new: Sequence[int]) -> Iterator[Edit]:
    """A filter must take in the new columns, or sorting by it would part rows from their labels."""
    for element in sheet.named("dimension") + sheet.named("autoFilter"):
        if element.name == "dimension" or _corners(element)[1] == header_row:
            yield _reaching(element, new[-1])
    prefix, groups = sheet.prefix, sheet.named("cols")
    sized = f'<{prefix}col min="{new[0]}" max="{new[-1]}" width="{_WIDTH}" customWidth="1"/>'
    if not groups:
        start = sheet.named("sheetData")[0].start
        yield start, start, f"<{prefix}cols>{sized}</{prefix}cols>"
    elif all(int(col.attributes["max"]) < new[0] for group in groups for col in group.children):
        yield groups[-1].append(sized)


def _joined(table: Element, header_row: int, new: Mapping[int, str], path: Path) -> Iterator[Edit]:
    """Likewise for a range that is formatted as a table."""
    _, top, right, _ = _corners(table)
    if top != header_row:
        return
    if right + 1 != min(new) or table.attributes.get("tableType", "worksheet") != "worksheet":
        warn(
            f"In the copy of {path}, the new columns lie outside the table "
            f"'{table.attributes['displayName']}'. Resize it to take them in before you sort it."
        )
        return
    yield from (_reaching(element, max(new)) for element in [table, *table.named("autoFilter")])
    (group,) = table.named("tableColumns")
    if "count" in group.attributes:
        yield group.set("count", len(group.children) + len(new))
    first = 1 + max(int(column.attributes["id"]) for column in group.children)
    for number, name in enumerate(new.values(), first):
        yield group.append(f'<{group.prefix}tableColumn id="{number}" name="{name}"/>')
