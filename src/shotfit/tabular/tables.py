"""Finding named columns in CSV and TSV files and in workbooks, as spreadsheets save them."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shotfit.common.errors import ShotfitError, listed
from shotfit.tabular.text import encoding_of, loose, read_lines, tidy
from shotfit.tabular.workbooks import is_workbook, read_sheets

HEADER_WITHIN = 30  # rows
_DELIMITERS = ",;\t|"

# Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
_NEEDS_APOSTROPHE = re.compile(r"'*[=+\-@\s]")
# What a failed formula shows: Excel's errors in the commonest languages, and LibreOffice's.
_FAILED_FORMULA = re.compile(
    r"#(N/[AD]|NV|N/B|[¡¿]?[A-Z]{3,}[!?]|DIV/0!|GETTING_DATA)|Err:\d{3}",
)

Line = tuple[int, list[str]]
"""A row's number in the file, and its cells."""


class _QuotingError(ShotfitError):
    """The text cannot be split into cells."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    lines: Iterator[Line]

    def column(self, names: Sequence[str], remedy: str) -> int | None:
        """Where the first of `names` is in the header, or else the only one of the others."""
        found = _find(names[:1], self.header) or _find(names, self.header)
        if len(found) > 1:
            raise ShotfitError(
                f"{self.path} has several columns that could be '{names[0]}': "
                f"{listed(self.header[index] for index in found)}. {remedy}"
            )
        return found[0] if found else None

    def records(
        self, columns: Mapping[str, Sequence[str]], remedy: str = "Rename all but one."
    ) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's number and its cells under the keys of `columns`, blank where absent."""
        places = {key: self.column(names, remedy) for key, names in columns.items()}
        for number, cells in self.lines:
            if not any(cells) or cells == self.header:
                continue
            if any(cells[len(self.header) :]) and not is_workbook(self.path):
                raise ShotfitError(
                    f"Line {number} of {self.path} has more cells than the header. "
                    "Put double quotes around a cell that holds the separator."
                )
            at: dict[int | None, str] = dict(enumerate(cells))
            yield number, {key: at.get(place, "") for key, place in places.items()}


def find_table(path: Path, encoding: str | None, *required: Sequence[str]) -> Table | None:
    """The rows below the first one that holds one name from each of `required`."""
    tables = []
    for lines in readings(path, encoding).values():
        # Split at the wrong separator, a sound file may seem to have a quote left open.
        with contextlib.suppress(_QuotingError):
            for _, cells in itertools.islice(lines, HEADER_WITHIN):
                if all(_find(names, cells) for names in required):
                    tables.append(Table(path, cells, lines))
                    break
    if len(tables) > 1 and is_workbook(path):
        raise ShotfitError(f"{path} has several sheets that could be meant. Save one by itself.")
    return max(tables, key=lambda table: len(table.header), default=None)


def readings(path: Path, encoding: str | None) -> dict[str, Iterator[Line]]:
    """Each way to read the file as rows: by the name of each sheet, or each separator in use."""
    if is_workbook(path):
        return {sheet.name: iter(sheet.rows.items()) for sheet in read_sheets(path)}
    codec = encoding_of(path, encoding)
    start = list(itertools.islice(read_lines(path, codec), HEADER_WITHIN))
    used = [mark for mark in _DELIMITERS if any(mark in line for line in start)]
    return {mark: _split(path, read_lines(path, codec), mark) for mark in used or ","}


def has_value(cell: str) -> bool:
    """Whether the cell shows anything other than a failed formula, such as #N/A."""
    return bool(tidy(cell)) and not _FAILED_FORMULA.fullmatch(cell)


def escaped(cell: str) -> str:
    return f"'{cell}" if _NEEDS_APOSTROPHE.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _NEEDS_APOSTROPHE.match(cell) else cell


def _split(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Line]:
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    # Strict mode would also refuse a space after a closing quote, which people type.
    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if ended:
                raise csv.Error("a quote is never closed")
            yield number, [unescaped(cell.strip()) for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise _QuotingError(
            f"Cannot read line {number} of {path}: {error}. Check its double quotes."
        ) from error


def _find(names: Sequence[str], header: Sequence[str]) -> list[int]:
    wanted = {loose(name) for name in names}
    return [index for index, cell in enumerate(header) if loose(cell) in wanted]
