"""The bytes of a prediction file, as CSV or as JSON lines."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from shotfit.common.errors import ShotfitError
from shotfit.tabular.tables import escaped, unescaped


def storable(text: str) -> bytes:
    """UTF-8, with escapes for the bytes of a file name that are not text."""
    return text.encode(errors="backslashreplace")


def as_file_name(stored: str) -> str:
    """The name that `storable` was given."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda byte: chr(int(byte[1], 16)), stored)


class Csv:
    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        # `writerow` returns what `write` does. Its default ending makes it quote both CR and LF.
        self._writer = csv.writer(SimpleNamespace(write=str))
        self.header = codecs.BOM_UTF8 + self._line(columns)  # Excel needs the mark to see UTF-8.
        self.opening = self.header

    @classmethod
    def begun_with(cls, line: bytes) -> Self:
        return cls(next(csv.reader([line.decode("utf-8-sig")])))

    def encode(self, record: Mapping[str, Any]) -> bytes:
        cells = map(record.get, self.columns)
        return self._line([escaped(v) if v and isinstance(v, str) else v for v in cells])

    def is_whole(self, record: bytes) -> bool:
        return record.endswith(b"\n") and record.count(b'"') % 2 == 0

    def decode(self, record: bytes) -> dict[str, Any]:
        (cells,) = csv.reader(io.StringIO(record.decode("utf-8-sig"), newline=""))
        return dict(zip(self.columns, map(unescaped, cells), strict=True))

    def _line(self, cells: Iterable[object]) -> bytes:
        return storable(self._writer.writerow(cells).removesuffix("\r\n") + "\n")


class JsonLines:
    header = b""
    opening = b'{"path": '

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns

    @classmethod
    def begun_with(cls, line: bytes) -> Self:
        return cls(list(json.loads(line)))

    def encode(self, record: Mapping[str, Any]) -> bytes:
        return storable(
            json.dumps({name: record[name] for name in self.columns}, ensure_ascii=False) + "\n"
        )

    def is_whole(self, record: bytes) -> bool:
        return record.endswith(b"\n")

    def decode(self, record: bytes) -> dict[str, Any]:
        fields = dict(json.loads(record))
        if list(fields) != list(self.columns):
            raise ValueError(record)
        return fields


RowFormat = Csv | JsonLines

_FORMATS: dict[str, type[RowFormat]] = {".csv": Csv, ".jsonl": JsonLines}


def format_of(path: Path) -> type[RowFormat]:
    if path.suffix.lower() not in _FORMATS:
        raise ShotfitError(f"Cannot write rows to {path}. End its name in .csv or .jsonl.")
    return _FORMATS[path.suffix.lower()]


def records_as_written(path: Path, kind: type[RowFormat] | None = None) -> Iterator[dict[str, Any]]:
    """Each row's cells. Raises ValueError unless shotfit would write those very bytes."""
    try:
        with path.open("rb") as file:
            form = (kind or format_of(path)).begun_with(file.readline())
            file.seek(0)
            if file.read(len(form.header)) != form.header:
                raise ValueError(path)
            record, count = b"", 0
            for line in file:
                if form.is_whole(record := record + line):
                    if form.encode(fields := form.decode(record)) != record:
                        raise ValueError(record)
                    yield fields
                    record, count = b"", count + 1
            if record or not (count or form.columns[0] == "path"):
                raise ValueError(record)
    except (csv.Error, LookupError, RecursionError, TypeError) as error:
        raise ValueError(path) from error
