"""Adding cells to a CSV or TSV file. Every other character stays as it was typed."""

import codecs
import io
import itertools
import re
from collections.abc import Sequence

from shotfit.archive.tagging.columns import Additions, Value
from shotfit.common.errors import ShotfitError
from shotfit.datasets.layout import Catalogue
from shotfit.tabular.tables import Line, escaped


def with_additions(table: Catalogue, additions: Additions) -> bytes:
    path, encoding, delimiter = table.path, table.encoding, table.name
    lines = [*table.header_lines, *table.lines]
    added = additions.with_headings(table.header_lines[-1][0])
    source = path.read_bytes()
    if codecs.lookup(encoding).name == "utf-16":  # which would write this machine's byte order
        encoding = "utf-16-be" if source.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    text = source.decode(encoding)
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    typed = io.StringIO(text.removeprefix(mark), newline="").readlines()
    starts = [number - 1 for number, _ in lines]
    records = ["".join(typed[a:b]) for a, b in itertools.pairwise([*starts, len(typed)])]

    places = additions.places(max(len(cells) for _, cells in lines))
    point = _decimal_point(lines) if delimiter != "," else "."
    written = [mark, *typed[: starts[0]]]
    for (number, cells), record in zip(lines, records, strict=True):
        if not any(cells) and len(cells) < 2:
            written.append(record)
            continue
        body = record.rstrip("\r\n")
        fields = _fields(body, delimiter)
        fields += [""] * (max(places) + 1 - len(fields))
        for index, value in added.get(number, {}).items():
            fields[places[index]] = _field(value, point)
        if number in additions.cells:
            additions.step()
        written.append(delimiter.join(fields) + record[len(body) :])
    copy = "".join(written)
    if source.isascii() and not copy.isascii() and codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"  # Without the mark, Excel reads it in the system's code page.
    try:
        return copy.encode(encoding)
    except UnicodeEncodeError as error:
        raise ShotfitError(
            f"{path} is {encoding} text, which cannot hold the labels' "
            f"'{error.object[error.start : error.end]}'. Save it as UTF-8 or as a workbook."
        ) from error


def _fields(record: str, delimiter: str) -> list[str]:
    """Split as the csv module does, but with quotes and spaces left on."""
    mark = re.escape(delimiter)
    return re.findall(rf'((?: *"(?:[^"]|"")*+")?[^{mark}]*){mark}', record + delimiter)


def _decimal_point(lines: Sequence[Line]) -> str:
    """That of the table's own numbers."""
    found = (re.fullmatch(r"-?\d+([.,])\d+", cell) for _, cells in lines for cell in cells)
    return "," if {number[1] for number in found if number} == {","} else "."


def _field(value: Value, point: str) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:g}".replace(".", point)
    text = escaped(value)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t|\r\n]', text) else text
