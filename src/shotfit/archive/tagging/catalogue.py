"""A copy of the owner's catalogue, with each picture's label beside its row."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shotfit.archive.predictions import followed
from shotfit.archive.tagging import delimited
from shotfit.archive.tagging.columns import Additions, values_of
from shotfit.common.errors import ShotfitError, either, flag, listed, warn
from shotfit.common.files import StrPath
from shotfit.datasets.catalogues import (
    IMAGE_HEADERS,
    TAGGED_HEADERS,
    folder_header,
    is_tagged_guess,
)
from shotfit.datasets.locating import locate
from shotfit.images.walking import identity
from shotfit.outputs import check_output, write_output
from shotfit.predictions.rows import Row, is_typed_over
from shotfit.tabular.tables import HEADER_WITHIN, Line, Table, readings
from shotfit.tabular.text import encoding_of, loose
from shotfit.tabular.workbooks import is_workbook


@dataclass(frozen=True)
class TaggedTable:
    """What became of a catalogue's rows.

    Attributes:
        labelled: How many got a class.
        unlabelled: How many got only a status, as their pictures have no class.
        unmatched: The names in the catalogue that no prediction is for. Their rows are unchanged.
        absent: The paths of the predictions that the catalogue does not name.
    """

    labelled: int
    unlabelled: int
    unmatched: list[str]
    absent: list[str]


class _Name(NamedTuple):
    image: str
    folder: str  # from a column of its own, if the table has one


def tag_table(
    rows: Iterable[Row],
    table: StrPath,
    output: StrPath,
    *,
    images: StrPath | None = None,
    column: str | None = None,
    encoding: str | None = None,
) -> TaggedTable:
    """Write a copy of a catalogue with four more columns: label, confidence, status and guess.

    All else in it is kept. If it has them from an earlier run, they are brought up to date, but an
    error replaces no label, and a guess none of a person's.

    Args:
        rows: Predictions whose paths lead to the images.
        table: An xlsx, xlsm, CSV or TSV file with a column of image names.
        output: The copy, in the same format. A file that is there is kept under another name.
        images: The folder that the names start from. By default it is the table's, or else the
            one that holds the predicted images.
        column: The header of the names, if it is not a usual one such as "image" or "file".
        encoding: That of a CSV or TSV file, and so of its copy.

    Raises:
        ShotfitError: The table cannot be read, or names none of the images.
    """
    table, output = Path(table), Path(output)
    _check_names(table, output)
    check_output(output, table)
    located = followed(rows)
    by_file = {identity(row.path): row for row in located.relocated(located.every_row)}
    sheets = _headed(table, encoding, [column] if column else IMAGE_HEADERS)
    names = {place: _names(table, lines, column) for place, lines in sheets.items()}
    every_name = list(dict.fromkeys(name for each in names.values() for name in each.values()))
    matches = _matches(every_name, by_file, table, Path(images) if images else None)

    additions, found, unmatched = {}, list[Row](), []
    for place, ((header_row, header), *_) in sheets.items():
        if own := {n: matches[name] for n, name in names[place].items() if name in matches}:
            kept = _labels_to_keep(table, sheets[place], own)
            cells = {number: values_of(row) for number, row in own.items() if number not in kept}
            additions[place] = Additions(header_row, header, {header_row: TAGGED_HEADERS, **cells})
            found += own.values()
            unmatched += [name.image for name in names[place].values() if name not in matches]
    if is_workbook(table):
        from shotfit.archive.tagging import xlsx  # openpyxl is slow to import

        content = xlsx.with_additions(table, additions)
    else:
        ((place, added),) = additions.items()
        content = delimited.with_additions(
            table, encoding_of(table, encoding), sheets[place], added
        )
    write_output(output, content)

    if unmatched:
        warn(f"No prediction is for {listed(unmatched)} of {table}. Those rows are unchanged.")
    labelled, named = sum(row.has_class for row in found), {row.path for row in found}
    absent = [row.path for row in by_file.values() if row.path not in named]
    return TaggedTable(labelled, len(found) - labelled, unmatched, absent)


def _labels_to_keep(table: Path, lines: Sequence[Line], rows: Mapping[int, Row]) -> set[int]:
    """The numbers of the lines whose `shotfit label` the new row must not replace."""
    kept, replaced = set(), []
    for number, cells in _sheet(table, lines).records({name: [name] for name in TAGGED_HEADERS}):
        label, _, status, guess = cells.values()
        if not (label and (row := rows.get(number))):
            continue
        is_persons = not is_tagged_guess(label, status, guess)
        if row.status == "error" or (is_persons and row.status != "known"):
            kept.add(number)
        elif is_persons and is_typed_over(label, str(row.label)):
            replaced.append(number)
    if replaced:
        warn(
            f"You gave other labels in the predictions than in lines {listed(replaced)} of "
            f"{table}. The copy has those of the predictions."
        )
    return kept


def _sheet(table: Path, lines: Sequence[Line]) -> Table:
    return Table(table, lines[0][1], iter(lines[1:]))


def _check_names(table: Path, output: Path) -> None:
    if is_workbook(table) and table.suffix.lower() not in (".xlsx", ".xlsm"):
        raise ShotfitError(f"Cannot add columns to {table}. Save it as xlsx or CSV.")
    if (
        is_workbook(table) or is_workbook(output)
    ) and table.suffix.lower() != output.suffix.lower():
        raise ShotfitError(f"The copy keeps the format of {table}. End its name in {table.suffix}.")


def _headed(table: Path, encoding: str | None, headers: Sequence[str]) -> dict[int, list[Line]]:
    """The lines from the header on: of each sheet that has one, or at the best separator."""
    wanted, widest = set(map(loose, headers)), list[str]()
    found: dict[int, tuple[Line, Iterator[Line]]] = {}
    for place, lines in enumerate(readings(table, encoding)):
        start, failure = list[Line](), None
        try:
            start.extend(itertools.islice(lines, HEADER_WITHIN))
        except ShotfitError as error:  # At the wrong separator, a quote may seem to be left open.
            failure = error
        widest = max([widest, *(list(filter(None, cells)) for _, cells in start)], key=len)
        if headings := [line for line in start if wanted & set(map(loose, line[1]))]:
            header = max(headings, key=_filled)  # A title such as "Images" is narrower.
            below = start[start.index(header) + 1 :]
            found[place] = header, itertools.chain(below, _failing(failure), lines)
    if not found:
        raise ShotfitError(
            f"{table} has no column headed '{headers[0] if len(headers) == 1 else 'image'}'; it "
            f"has {listed(widest, 12) or 'none'}. {_name_the_column()}"
        )
    places = found if is_workbook(table) else [max(found, key=lambda at: _filled(found[at][0]))]
    return {place: [found[place][0], *found[place][1]] for place in places}


def _failing(failure: ShotfitError | None) -> Iterator[Line]:
    if failure:
        raise failure
    yield from ()


def _filled(line: Line) -> int:
    return sum(map(bool, line[1]))


def _name_the_column() -> str:
    return f"Name the column of images with {either('--columns IMAGE', 'column=')}."


def _names(table: Path, lines: Sequence[Line], column: str | None) -> dict[int, _Name]:
    """The image that each row names, by the row's number."""
    sheet = _sheet(table, lines)
    wanted: dict[str, tuple[str, ...]] = {"image": (column,) if column else IMAGE_HEADERS}
    records = sheet.records(wanted | {"folder": folder_header(sheet, wanted)}, _name_the_column())
    return {number: _Name(**cells) for number, cells in records if cells["image"]}


def _matches(
    names: Sequence[_Name], by_file: Mapping[str, Row], table: Path, images: Path | None
) -> dict[_Name, Row]:
    def under(root: Path | None) -> dict[_Name, Row]:
        written, folders = zip(*names, strict=True)
        files = map(identity, locate(written, table, root, folders=folders))
        return {name: by_file[f] for name, f in zip(names, files, strict=True) if f in by_file}

    if not (names and by_file):
        raise ShotfitError(f"There is nothing to tag: {table} or the predictions name no image.")
    if images is None:
        with suppress(ShotfitError):
            if matches := under(None):
                return matches
        folders = [Path(row.path).absolute().parent for row in by_file.values()]
        images = Path(os.path.commonpath(folders))
    if matches := under(images):
        return matches
    raise ShotfitError(
        f"{table} names images such as '{names[0].image}', which are not those of the predictions, "
        f"such as '{next(iter(by_file.values())).path}'. Give their folder with {flag('images')}."
    )
