"""The shapes in which labelling programs export: JSON, one-hot columns, addresses and lists."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from shotfit.common.errors import ShotfitError
from shotfit.images.formats import has_image_suffix
from shotfit.tabular.tables import Line
from shotfit.tabular.text import read_lines

SEVERAL = "\0"
"""Stands between the items of a list in one cell. No file can hold it."""

_TABLES_IN_FOLDERS = ("metadata.jsonl", "metadata.csv", "_classes.csv")
_ADDRESS = re.compile(r"(https?|s3|gs|azure-blob|file)://|/data/(local-files|upload)/")
_GAP = re.compile(r"[\s;,\uff1b\uff0c\u3001]+")
_UPLOAD = re.compile(r"(?:^|/)upload/\d+/[0-9a-f]{8}-([^/]+)$")
_ONE_OR_ZERO = re.compile(r"(?:(?P<one>1|true)|0|false)([.,]0+)?(e\+?0+)?", re.IGNORECASE)


class NearlyOneHotError(ValueError):
    """Holds a hint for the user."""


def table_in(folder: Path) -> Path | None:
    """The table that Hugging Face or Roboflow puts beside its images."""
    return next((folder / name for name in _TABLES_IN_FOLDERS if (folder / name).is_file()), None)


def is_record_list(path: Path, encoding: str | None) -> bool:
    """Whether a JSON file is a list of objects."""
    lines = filter(None, map(str.strip, read_lines(path, encoding)))
    return re.match(r"\[\s*\{", next(lines, "") + next(lines, "")) is not None


def read_records(path: Path, encoding: str | None) -> list[Line]:
    """A JSON list of objects, or one object a line, as a header and rows."""
    records = {number: _flat(record) for number, record in _records(path, encoding)}
    header = list({key: None for record in records.values() for key in record})
    rows = [(n, [_cell(record.get(key)) for key in header]) for n, record in records.items()]
    return [(0, header), *rows]


def label_cell(cell: str) -> str:
    """Label Studio writes a choice of several as JSON within the cell, and pandas as a list."""
    if (items := _items_in(cell)) is not None:
        return SEVERAL.join(filter(None, items))
    if not cell.startswith('{"choices"'):
        return cell
    try:
        return _cell(json.loads(cell))
    except (RecursionError, ValueError):
        return cell


def one_hot_labels(rows: Sequence[Line], classes: Mapping[int, str]) -> list[str]:
    """If these columns hold 0 or 1, the names of those that each row marks. Otherwise empty.

    Raises:
        NearlyOneHotError: Several columns hold 0 and 1, but some cell holds something else.
    """
    used = {at for _, row in rows for at, cell in enumerate(row) if _ONE_OR_ZERO.fullmatch(cell)}
    if len(used & classes.keys()) < 2:
        return []
    labels = []
    for number, row in rows:
        marks = {at: _ONE_OR_ZERO.fullmatch(c) for at, c in enumerate(row) if c and at in classes}
        if stray := [at for at, mark in marks.items() if not mark]:
            raise NearlyOneHotError(
                "If the columns of 0 and 1 are the classes, all others must go, and line "
                f"{number} may not have '{row[stray[0]]:.40}' under '{classes[stray[0]]}'."
            )
        labels.append(SEVERAL.join(classes[at] for at, m in marks.items() if m and m["one"]))
    return labels


def path_in(address: str) -> str | None:
    """The file that a URL, or an address within Label Studio, stands for. Nothing is fetched."""
    if not (_ADDRESS.match(address) or _UPLOAD.search(address)):
        return None
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    return parse_qs(parts.query.replace("+", "%2B")).get("d", [unquote(parts.path)])[0]


def names_in(cell: str) -> list[str]:
    """The cell cut wherever one file's name plainly ends and another's begins."""
    if (items := _items_in(cell)) is not None:
        return items
    cell = re.sub(r" \(https?://[^\s)]*\),?", "|", cell)  # Airtable puts an address after a name.
    names = []
    for piece in re.split(f"[{SEVERAL}\r\n|]", cell):
        start, ends_with_a_name = 0, has_image_suffix(piece.strip())
        for gap in _GAP.finditer(piece):
            ended = has_image_suffix(piece[max(start, gap.start() - 6) : gap.start()])
            is_marked = ends_with_a_name or not gap[0].isspace()
            if (ended and is_marked) or _ADDRESS.match(piece, gap.end()):
                names.append(piece[start : gap.start()])
                start = gap.end()
        names.append(piece[start:])
    return list(filter(None, map(str.strip, names)))


def uploaded_name(path: str) -> str | None:
    """Of a file uploaded to Label Studio, its name without the random prefix."""
    return match[1] if (match := _UPLOAD.search(path)) else None


def as_uploaded(name: str) -> str:
    """What Label Studio makes of a file's name."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _items_in(cell: str) -> list[str] | None:
    """The texts in a list as Python or JSON writes it. None if the cell is no such list."""
    if not (cell.startswith(("['", '["', "[]")) and cell.endswith("]")):
        return None
    with suppress(RecursionError, ValueError):
        return [_cell(item) for item in json.loads(cell)]
    return [text for _, text in re.findall(r"""(['"])(.*?)\1(?=\s*[,\]]|\s+['"])""", cell)]


def _records(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    lines, place = read_lines(path, encoding), str(path)
    try:
        if is_record_list(path, encoding):
            yield from enumerate(map(_object, json.loads("".join(lines))), 1)
        for number, line in enumerate(lines, 1):
            place = f"Line {number} of {path}"
            if line.strip():
                yield number, _object(json.loads(line))
    except (RecursionError, ValueError) as error:
        raise ShotfitError(
            f"{place} cannot be read as JSON records: {getattr(error, 'msg', error)}. Each should "
            'look like {"image": "1.jpg", "label": "cat"}.'
        ) from error


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r:.40} is not an object")
    return value


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """A task of Label Studio's full export, as in its short one. The last annotation wins."""
    match record:
        case {"data": dict(data), "annotations": list(annotations)}:
            return data | {name: value for a in annotations for name, value in _choices(a)}
    return record


def _choices(annotation: object) -> Iterator[tuple[str, object]]:
    match annotation:
        case {"was_cancelled": True}:
            return
        case {"result": list(results)}:
            for result in results:
                match result:
                    case {"from_name": str(name), "value": {"choices": choices}}:
                        yield name, choices


def _cell(value: object) -> str:
    match value:
        case {"choices": choices}:
            return _cell(choices)
        case list():
            return SEVERAL.join(filter(None, map(_cell, value)))
        case None | dict():
            return ""
    return str(value).replace(SEVERAL, "").strip()
