"""The shapes in which labelling programs export: JSON records, one-hot columns and addresses."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from shotfit.common.errors import ShotfitError
from shotfit.tabular.tables import Line, Table
from shotfit.tabular.text import read_lines

SEVERAL = "\0"
"""Stands for the label of an image that has more than one. No file can hold it."""

_TABLES_IN_FOLDERS = ("metadata.jsonl", "metadata.csv", "_classes.csv")
_ADDRESS = re.compile(r"(https?|s3|gs|azure-blob|file)://|/data/(local-files|upload)/")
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


def one_label(cell: str) -> str:
    """Label Studio writes a choice of several as JSON within the cell."""
    if not cell.startswith('{"choices"'):
        return cell
    try:
        return _cell(json.loads(cell))
    except (RecursionError, ValueError):
        return cell


def from_one_hot(table: Table, kept: Sequence[int]) -> Table | None:
    """If all columns but `kept` hold 0 or 1, a table with the marked one's header as 'label'.

    Raises:
        NearlyOneHotError: Several columns hold 0 and 1, but some cell holds something else.
    """
    header, padding = table.header, [""] * len(table.header)
    rows = [(n, cells + padding) for n, cells in table.lines if any(cells) and cells != header]
    classes = [at for at, name in enumerate(header) if name and at not in kept]
    if sum(any(_ONE_OR_ZERO.fullmatch(cells[at]) for _, cells in rows) for at in classes) < 2:
        return None
    lines = []
    for number, cells in rows:
        flags = {at: _ONE_OR_ZERO.fullmatch(cells[at] or "0") for at in classes}
        if stray := [at for at, flag in flags.items() if not flag]:
            raise NearlyOneHotError(
                "If the columns of 0 and 1 are the classes, all others must go, and line "
                f"{number} may not have '{cells[stray[0]]:.40}' under '{header[stray[0]]}'."
            )
        marked = [header[at] for at, flag in flags.items() if flag and flag["one"]]
        lines.append((number, [*(cells[at] for at in kept), _cell(marked)]))
    return Table(table.path, [*(header[at] for at in kept), "label"], iter(lines))


def path_in(address: str) -> str | None:
    """The file that a URL, or an address within Label Studio, stands for. Nothing is fetched."""
    if not (_ADDRESS.match(address) or _UPLOAD.search(address)):
        return None
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    return parse_qs(parts.query.replace("+", "%2B")).get("d", [unquote(parts.path)])[0]


def uploaded_name(path: str) -> str | None:
    """Of a file uploaded to Label Studio, its name without the random prefix."""
    return match[1] if (match := _UPLOAD.search(path)) else None


def as_uploaded(name: str) -> str:
    """What Label Studio makes of a file's name."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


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
        case None | []:
            return ""
        case [only] | {"choices": only}:
            return _cell(only)
        case list() | dict():
            return SEVERAL
    return str(value).replace(SEVERAL, "").strip()
