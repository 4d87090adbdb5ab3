"""A copy of the owner's catalogue, with each picture's label beside its row."""

import itertools
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shotfit.archive.predictions import Predictions
from shotfit.archive.tagging import delimited
from shotfit.archive.tagging.columns import Additions, Column, Value, values_of
from shotfit.archive.tagging.fields import DEFAULT_FIELD, Progress, Rows, by_field, field_now
from shotfit.common.errors import ShotfitError, flag, listed, warn
from shotfit.common.files import StrPath
from shotfit.datasets.catalogues import is_tagged_guess, tagged_headers
from shotfit.datasets.layout import Catalogue, cell_at, open_catalogues
from shotfit.datasets.locating import Named
from shotfit.images.walking import identities
from shotfit.outputs import check_output, write_output
from shotfit.predictions.rows import Row, is_typed_over
from shotfit.tabular.keywords import same_keywords
from shotfit.tabular.text import loose
from shotfit.tabular.workbooks import is_workbook

Pictures = dict[int, list[Named]]
"""Those that each row of a sheet names, by the row's number. Each file is an `identity`."""


@dataclass(frozen=True)
class TaggedTable:
    """What became of a catalogue's rows.

    Attributes:
        labelled: How many got a class, in any field.
        unlabelled: How many got only a status, as their pictures have no class.
        unmatched: The names in the catalogue that no prediction is for.
        absent: The paths of the predictions that the catalogue does not name.
    """

    labelled: int
    unlabelled: int
    unmatched: list[str]
    absent: list[str]


def tag_table(
    rows: Rows,
    table: StrPath,
    output: StrPath,
    *,
    field: str = DEFAULT_FIELD,
    renamed: Mapping[str, str] | None = None,
    files: Mapping[str, StrPath] | None = None,
    images: StrPath | None = None,
    column: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> TaggedTable:
    """Write a copy of a catalogue with four columns a field: label, confidence, status and guess.

    All else in it is kept, other fields included. If it has them from an earlier run, they are
    brought up to date, but an error replaces no label, and a guess none of a person's.

    Args:
        rows: Predictions whose paths lead to the images, or those of several fields by name.
        table: An xlsx, xlsm, CSV or TSV file with a column of image names.
        output: The copy, in the same format. A file that is there is kept under another name.
        field: It names the columns, as in `motif (shotfit label)`. "label" has `shotfit label`.
        renamed: For a field's earlier name, the one that it has now. It takes over those columns.
        files: Where the image of each path is, if not at the path itself.
        images: The folder that the names start from. By default it is the table's, or else the
            one that holds the predicted images.
        column: The header of the names, if it is not a usual one such as "image" or "file".
        encoding: That of a CSV or TSV file, and so of its copy, if it is not to be detected.
        progress: Called after each row with the number done and the number in all. An exception
            from it stops the work, and nothing is written.

    Raises:
        ShotfitError: The table cannot be read, or names none of the images.
    """
    table, output = Path(table), Path(output)
    _check_names(table, output)
    check_output(output, table)
    located = by_field(rows, field, files)
    fields = {name: _by_file(found.relocated(found.every_row)) for name, found in located.items()}
    predicted = {file: row for own in fields.values() for file, row in own.items()}
    sheets = _matched(open_catalogues(table, encoding, column or ""), predicted, images)
    moves = _moves(located.values(), predicted)
    sheets = [(sheet, _with_files(pictures, moves)) for sheet, pictures in sheets]

    additions, done = {}, itertools.count(1)
    found, unmatched, named = list[list[Row]](), list[str](), set[str]()
    for sheet, pictures in sheets:
        columns, cells = list[Column](), dict[int, dict[int, Value]]()
        for name, by_file in fields.items():
            own = _columns(sheet, name, fields, renamed or {})
            for number, values in _cells(sheet, own, pictures, by_file).items():
                cells.setdefault(number, {}).update(enumerate(values, len(columns)))
            columns += own
        for names in pictures.values():
            found.append([own[n.file] for own in fields.values() for n in names if n.file in own])
            unmatched += [each.name for each in names if each.file not in predicted]
            named.update(each.file for each in names)
        additions[sheet.place] = Additions(
            sheet.header_lines, columns, cells, lambda: progress and progress(next(done), total)
        )
    total = sum(len(each.cells) for each in additions.values())
    if is_workbook(table):
        from shotfit.archive.tagging import xlsx  # openpyxl is slow to import

        content = xlsx.with_additions(table, additions)
    else:
        ((sheet, _),) = sheets
        content = delimited.with_additions(sheet, additions[sheet.place])
    write_output(output, content)

    if unmatched:
        warn(f"No prediction is for {listed(unmatched)} of {table}, so they get no label.")
    labelled = sum(any(row.has_class for row in own) for own in found)
    absent = [row.path for file, row in predicted.items() if file not in named]
    return TaggedTable(labelled, sum(map(bool, found)) - labelled, unmatched, absent)


def _by_file(rows: Sequence[Row]) -> dict[str, Row]:
    return {
        file: row for row, (_, file) in zip(rows, identities(r.path for r in rows), strict=True)
    }


def _moves(fields: Iterable[Predictions], predicted: Container[str]) -> dict[str, str]:
    """Each renamed picture's file, by the one that it had, which the catalogue may still name."""
    paths = {
        old: new
        for found in fields
        for old, new in found.files.items()
        if old != new and not os.path.lexists(old)
    }
    real = dict(identities([*paths, *paths.values()]))
    return {real[old]: real[new] for old, new in paths.items() if real[old] not in predicted}


def _columns(
    sheet: Catalogue, field: str, fields: Iterable[str], renamed: Mapping[str, str]
) -> list[Column]:
    """A field's four, with the places that they have under its name or else an earlier one."""
    names = [field, *(old for old in renamed if field_now(old, fields, renamed) == field)]
    typed = {loose(c): (at, c) for _, cells in sheet.header_lines for at, c in enumerate(cells)}
    columns = []
    for headings in zip(*map(tagged_headers, names), strict=True):
        place, earlier = next((typed[h] for h in map(loose, headings) if h in typed), (None, ""))
        is_its = loose(earlier) == loose(headings[0])
        columns.append(Column(earlier if is_its else headings[0], place, earlier))
    return columns


def _cells(
    sheet: Catalogue, columns: Sequence[Column], pictures: Pictures, by_file: Mapping[str, Row]
) -> dict[int, Sequence[Value]]:
    """One field's values by row number, but for rows whose label they must not replace."""
    values, replaced = dict[int, Sequence[Value]](), []
    for number, cells in sheet.rows():
        if not (rows := [by_file[n.file] for n in pictures.get(number, ()) if n.file in by_file]):
            continue
        label, _, status, guess = (cell_at(cells, column.place) for column in columns)
        new_label, _, new_status, _ = new = values_of(rows)
        is_persons = bool(label) and not is_tagged_guess(label, status, guess)
        is_guess = new_status not in ("known", "partial")
        if (label and new_status == "error") or (is_persons and is_guess):
            continue
        if is_persons and _differ(label, str(new_label or "")):
            replaced.append(number)
        values[number] = new
    if replaced:
        warn(
            f"You gave other labels in the predictions than under '{columns[0].heading}' in lines "
            f"{listed(replaced)} of {sheet.path}. The copy has those of the predictions."
        )
    return values


def _differ(one: str, other: str) -> bool:
    return is_typed_over(one, other) and not same_keywords(loose(one), loose(other))


def _check_names(table: Path, output: Path) -> None:
    if is_workbook(table) and table.suffix.lower() not in (".xlsx", ".xlsm"):
        raise ShotfitError(f"Cannot add columns to {table}. Save it as xlsx or CSV.")
    if (
        is_workbook(table) or is_workbook(output)
    ) and table.suffix.lower() != output.suffix.lower():
        raise ShotfitError(f"The copy keeps the format of {table}. End its name in {table.suffix}.")


def _matched(
    sheets: Sequence[Catalogue], predicted: Mapping[str, Row], images: StrPath | None
) -> list[tuple[Catalogue, Pictures]]:
    """The sheets that name any of the predicted pictures."""
    table = sheets[0].path
    if not predicted or not any(any(sheet.rows()) for sheet in sheets):
        raise ShotfitError(f"There is nothing to tag: {table} or the predictions name no image.")
    roots = [Path(images)] if images else [None, *_archive(predicted.values())]
    doubtful = None
    for root in roots:
        found = [(sheet, _as_identities(sheet.files(root, strict=False))) for sheet in sheets]
        matched = [pair for pair in found if any(n.file in predicted for n in _all(pair[1]))]
        doubts = (s for s, own in matched or found if any(n.doubt for n in _all(own)))
        if sheet := next(doubts, None):
            doubtful = sheet, root
        elif matched:
            return [(_headed(sheet), pictures) for sheet, pictures in matched]
    sheet, root = doubtful or (max(found, key=lambda pair: len(pair[1]))[0], roots[-1])
    example = next((n.name for n in _all(sheet.files(root))), "")  # It raises if it knows why.
    raise ShotfitError(
        f"{table} names images such as '{example}', which are not those of the predictions, such "
        f"as '{next(iter(predicted.values())).path}'. Give their folder with {flag('images')}."
    )


def _all(pictures: Pictures) -> Iterable[Named]:
    return itertools.chain.from_iterable(pictures.values())


def _archive(rows: Iterable[Row]) -> list[Path]:
    folders = [Path(folder).absolute() for folder in {os.path.dirname(r.path) for r in rows}]  # noqa: PTH120
    drives = {folder.drive for folder in folders}  # Two drives have no common folder.
    return [Path(os.path.commonpath([f for f in folders if f.drive == d])) for d in sorted(drives)]


def _as_identities(pictures: Pictures) -> Pictures:
    return _with_files(pictures, dict(identities(each.file for each in _all(pictures))))


def _with_files(pictures: Pictures, files: Mapping[str, str]) -> Pictures:
    return {
        number: [each._replace(file=files.get(each.file, each.file)) for each in own]
        for number, own in pictures.items()
    }


def _headed(sheet: Catalogue) -> Catalogue:
    if not sheet.header_lines:
        raise ShotfitError(
            f"{sheet.path} has no header, where the new columns would be named. Add a first row "
            "with 'image' above the file names."
        )
    return sheet
