"""What a table or an archive's folders would give as labels, shown before anything is taken.

Each function is called again with the user's choices. None keeps anything, and what it has to say
is in the result, in words for the app.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from shotfit.common.errors import ShotfitError, listed
from shotfit.datasets import catalogues
from shotfit.datasets.classes import KEYWORD_HEADERS
from shotfit.datasets.dataset import Dataset, Entry
from shotfit.datasets.exports import SEVERAL, NearlyOneHotError
from shotfit.datasets.fields import Choice, FieldPreview, preview_field
from shotfit.datasets.folders import unchecked
from shotfit.datasets.layout import Catalogue, cell_at, read_catalogues, unnumbered
from shotfit.datasets.locating import Named
from shotfit.datasets.spellings import is_no_answer
from shotfit.datasets.splits import split_named
from shotfit.images.walking import Sieve, files_under
from shotfit.tabular.keywords import has_semicolon, join_keywords
from shotfit.tabular.text import ENCODINGS, loose, tidy

__all__ = ["ENCODINGS", "Choice", "Preview", "preview_folders", "preview_keywords", "preview_table"]

_MOST_LISTED = 100
_TRIED = 50  # rows by which a column is known to name pictures
_INNERMOST = "Innermost folder"
_DATE = re.compile(r"(1[89]|20)\d\d([-_. ]?\d\d){0,2}|\d\d?[-_.]\d\d?[-_.]\d{2,4}")


@dataclass(frozen=True)
class Column:
    """A column or a level of folders that could be a field. `multiple` says that it has lists."""

    name: str
    filled: int
    distinct: int
    examples: list[str]
    multiple: bool


@dataclass(frozen=True)
class Unmatched:
    """A name in the table that leads to no picture."""

    line: int
    name: str
    reason: str


@dataclass(frozen=True)
class Preview:
    """What there is to choose from, and what the choices give.

    Attributes:
        columns: Those that could be fields.
        fields: The chosen ones, with their classes.
        labels: A person's labels for each of `fields`, by its name.
        rows: How many rows the table has, or pictures the folders.
        matched: How many pictures were found.
        notes: Sentences for the user.
        encoding: The one in which a text file was read.
        sheets: The sheets of a workbook, of which `sheet` was read.
        headings: All of the table's, of which `image` was taken to name the pictures.
        unmatched: The first of the `unmatched_count` names that lead to no picture.
    """

    columns: list[Column]
    fields: list[FieldPreview]
    labels: dict[str, Dataset]
    rows: int
    matched: int
    notes: list[str]
    encoding: str = ""
    sheets: list[str] = field(default_factory=list)
    sheet: str = ""
    headings: list[str] = field(default_factory=list)
    image: str = ""
    unmatched: list[Unmatched] = field(default_factory=list)
    unmatched_count: int = 0

    def as_json(self) -> dict[str, Any]:
        """All but the labels."""
        shown = asdict(replace(self, labels={}))
        del shown["labels"]
        return shown


def preview_table(
    path: Path,
    choices: Sequence[Choice] | None = None,
    *,
    folders: Sequence[Path],
    image: str = "",
    sheet: str = "",
    encoding: str | None = None,
) -> Preview:
    """Preview a catalogue of the pictures in `folders`.

    Args:
        path: The table.
        choices: The columns to take as fields. By default it is the likeliest one.
        folders: The archive.
        image: The heading of the file names. By default they are looked for.
        sheet: The name of a workbook's sheet. By default it is the first that names pictures.
        encoding: That of a text file, if it has been misread.

    Raises:
        ShotfitError: The file cannot be read, or a choice names none of its columns.
    """
    folders = [folder.absolute() for folder in folders]
    sheets = read_catalogues(path, encoding, image)
    named = [each for each in sheets if each.name == sheet] or sheets
    table = max(named, key=lambda each: (bool(each.pictures), bool(each.lines)))
    if not (table.pictures or image):
        table = _with_likeliest_pictures(table, folders)
    headings = list(dict.fromkeys(filter(None, table.header)))
    files = _files(table, folders)
    lost = [(number, one) for number, own in files.items() for one in own if not one.found]
    found = {n: [os.path.abspath(one.file) for one in own if one.found] for n, own in files.items()}  # noqa: PTH100
    table, offered = _offered(table)

    def entries(name: str, multiple: bool) -> list[Entry]:
        said = catalogues.answers(table, offered[name], multiple)
        return [Entry(file, *answer[1:]) for answer in said for file in found.get(answer.line, ())]

    rows = [cells for _, cells in table.rows()]
    columns = [
        _column(name, (SEVERAL.join(filter(None, (cell_at(r, at) for at in own))) for r in rows))
        for name, own in offered.items()
    ]
    columns = [column for column in columns if column.filled]
    usual = set(catalogues.usual_labels(table, False)[:1])
    likely = [c for c in columns if usual.intersection(offered[c.name])]
    likely = likely or [c for c in columns if re.search(r"[^\W\d]", "".join(c.examples))]
    likeliest = max(likely, key=lambda c: _likelihood(c, offered[c.name]), default=None)
    matched = len({file for own in found.values() for file in own})
    preview = _preview(columns, entries, choices, likeliest, len(rows), matched)
    return replace(
        preview,
        notes=[*_no_pictures(table, image, files, matched), *preview.notes],
        encoding=table.encoding,
        sheets=[] if table.encoding else [each.name for each in sheets],
        sheet="" if table.encoding else table.name,
        headings=headings,
        image=_picture_heading(table, image),
        unmatched=[Unmatched(n, one.name, _why_lost(one)) for n, one in lost[:_MOST_LISTED]],
        unmatched_count=len(lost),
    )


def preview_folders(folders: Sequence[Path], choices: Sequence[Choice] | None = None) -> Preview:
    """Preview the names of an archive's subfolders as labels. Each level of them is a column.

    Raises:
        ShotfitError: A choice names no level.
    """
    levels: dict[str, dict[str, str]] = defaultdict(dict)
    sieve, count = Sieve(), 0
    for folder in (folder.absolute() for folder in folders):
        for file in sieve.images(files_under(folder, quietly=True)):
            count, names = count + 1, file.parts[len(folder.parts) : -1]
            if len(folders) > 1:
                levels["Archive folder"][str(file)] = folder.name
            for depth, name in enumerate(names, 1):
                levels[f"Level {depth}"][str(file)] = name
            if names:
                levels[_INNERMOST][str(file)] = names[-1]
    innermost = levels.pop(_INNERMOST, {})
    if innermost and innermost not in levels.values():
        levels[_INNERMOST] = innermost
    guessed = unchecked({file: None for level in levels.values() for file in level})

    def entries(name: str, _: bool) -> list[Entry]:
        return [Entry(file, label, file in guessed) for file, label in levels[name].items()]

    columns = [_column(name, level.values()) for name, level in levels.items()]

    def likelihood(column: Column) -> tuple[bool, ...]:
        """Years and the splits of a dataset are seldom what the pictures show."""
        names = {name for name in set(levels[column.name].values()) if not is_no_answer(name)}
        words = [name for name in names if not (_DATE.fullmatch(name) or split_named(name))]
        return 2 * len(words) > len(names) > 1, len(names) > 1 and column.name[:5] == "Level"

    likeliest = max(columns, key=likelihood, default=None)
    preview = _preview(columns, entries, choices, likeliest, count, count, "label")
    return preview if columns else replace(preview, notes=["No picture is in a subfolder."])


def preview_keywords(
    found: Mapping[str, Sequence[str]], choices: Sequence[Choice] | None = None
) -> Preview:
    """Preview the keywords that files have. One that a file lacks was not asked about."""
    entries = [
        Entry(file, join_keywords(own), is_partial=True) for file, own in found.items() if own
    ]
    column = _column("Keywords", (word for own in found.values() for word in own))
    column, count = replace(column, multiple=True, filled=len(entries)), len(entries)
    preview = _preview([column], lambda *_: entries, choices, column, count, count, "keywords")
    return preview if entries else replace(preview, notes=["No picture has a keyword yet."])


def _preview(
    columns: list[Column],
    entries: Callable[[str, bool], list[Entry]],
    choices: Sequence[Choice] | None,
    likeliest: Column | None,
    rows: int,
    matched: int,
    first_name: str = "",
) -> Preview:
    if choices is None:
        choices = [Choice(likeliest.name, first_name)] if likeliest else []
    by_name = {loose(c.name): c for c in columns} | {c.name: c for c in columns}
    fields, labels, notes = [], dict[str, Dataset](), []
    for choice in choices:
        if not (column := by_name.get(choice.column) or by_name.get(loose(choice.column))):
            raise ShotfitError(
                f"There are no labels under “{choice.column}”. Choose from "
                f"{listed((each.name for each in columns), 12) or 'another file'}."
            )
        name = tidy(choice.field) or catalogues.tagged_as(column.name)[0] or tidy(column.name)
        if loose(name) in map(loose, labels):
            raise ShotfitError(f"Two of the fields are called “{name}”. Rename one.")
        multiple = column.multiple if choice.multiple is None else choice.multiple
        choice = Choice(column.name, name, multiple, choice.classes)
        shown, labels[name], more = preview_field(choice, entries(column.name, multiple))
        fields.append(shown)
        notes += more
    return Preview(columns, fields, labels, rows, matched, notes)


def _column(name: str, cells: Iterable[str]) -> Column:
    counts = Counter(filter(None, cells))
    lists = sum(n for cell, n in counts.items() if SEVERAL in cell or has_semicolon(cell))
    multiple = 20 * lists > counts.total() or loose(name) in KEYWORD_HEADERS
    examples = [cell.replace(SEVERAL, "; ")[:60] for cell, _ in counts.most_common(4)]
    return Column(name, counts.total(), len(counts), examples, multiple)


def _likelihood(column: Column, places: Sequence[int]) -> tuple[int, ...]:
    """Labels differ and recur, unlike titles, or a donor who gave it all."""
    recur = column.multiple or column.distinct < column.filled
    return column.distinct > 1, recur, len(places), column.filled


def _offered(table: Catalogue) -> tuple[Catalogue, dict[str, list[int]]]:
    """The columns under each heading that could be chosen. 'Tag 1' and 'Tag 2' are also 'Tag'."""
    offered: dict[str, list[int]] = defaultdict(list)
    if not catalogues.usual_labels(table, False):
        with suppress(NearlyOneHotError):
            table = catalogues.with_one_hot_labels(table, "") or table
    ours = catalogues.prediction_columns(table) if catalogues.is_predicted(table) else {}
    taken = {*table.pictures, *(at for name, at in ours.items() if name != "label")}
    families = defaultdict(list)
    for at, heading in enumerate(table.header):
        if heading and at not in taken and catalogues.tagged_as(heading)[1] in ("", "label"):
            offered[heading].append(at)
            families[unnumbered(heading)].append(at)
    return table, offered | {name: own for name, own in families.items() if len(own) > 1}


def _root(folders: Sequence[Path]) -> Path:
    """The folder from which a catalogue's names start."""
    return Path(os.path.commonpath([own for own in folders if own.drive == folders[0].drive]))


def _files(table: Catalogue, folders: Sequence[Path]) -> dict[int, list[Named]]:
    if not catalogues.is_predicted(table):
        return table.files(_root(folders), strict=False, within=folders)
    try:
        return catalogues.files_of(table, folders[0] if len(folders) == 1 else None, folders)
    except ShotfitError:  # None of them is there.
        names = ((number, cell_at(cells, table.pictures[0])) for number, cells in table.rows())
        return {number: [Named(name, name)] for number, name in names}


def _with_likeliest_pictures(table: Catalogue, folders: Sequence[Path]) -> Catalogue:
    """With the column in which the most cells lead to pictures, whatever it is called."""
    step, width = 1 + len(table.lines) // _TRIED, len(table.header)
    # One search serves all columns, since it walks the archive.
    cells = [cell_at(row, at) for _, row in table.lines[::step] for at in range(width)]
    tried = replace(table, header=[""], stacks=[], pictures=[0], header_lines=[])
    files = replace(tried, lines=[(at, [cell]) for at, cell in enumerate(cells)]).files(
        _root(folders), strict=False, within=folders
    )
    found = {(at % width, one.file) for at, own in files.items() for one in own if one.found}
    counts = Counter(sorted(column for column, _ in found)).most_common(1)
    return replace(table, pictures=[column for column, _ in counts])


def _picture_heading(table: Catalogue, given: str) -> str:
    """Empty where several headings share the pictures, since none of them would give them all."""
    names = {table.header[at] for at in table.pictures} - {""}
    return given or (names.pop() if len(names) == 1 else "")


def _no_pictures(
    table: Catalogue, image: str, files: Mapping[int, list[Named]], matched: int
) -> list[str]:
    if matched:
        return []
    if not any(table.rows()):
        return ["The table has no rows below its headings."]
    if not files:
        lack = f"no file names under “{image}”" if image else "no column that names these pictures"
        return [f"The table has {lack}. Choose the column of file names, or another table."]
    example = next(iter(files.values()))[0].name
    return [
        f"None of the names in the table, such as “{example}”, is that of a picture in the "
        "archive. Choose the column of file names, or add the folder that holds those pictures."
    ]


def _why_lost(named: Named) -> str:
    if named.doubt:
        return f"It {named.doubt}."
    return "No picture has this name." if named.file else "Another picture is in its file now."
