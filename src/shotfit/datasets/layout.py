"""Where a catalogue has its header, and which pictures each of its rows names."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from shotfit.common.errors import ShotfitError, either, flag, listed
from shotfit.datasets.classes import KEYWORD_HEADERS, LABEL_HEADERS
from shotfit.datasets.exports import path_in, read_records
from shotfit.datasets.locating import Finder, Named
from shotfit.images.formats import has_image_suffix
from shotfit.tabular.cells import with_formula
from shotfit.tabular.tables import HEADER_WITHIN, Line, Table, has_value, readings
from shotfit.tabular.text import encoding_of, loose
from shotfit.tabular.workbooks import is_workbook

IMAGE_HEADERS = (
    *("path", "image path", "file path", "image", "images", "image name", "image file"),
    *("image id", "img", "file", "file name", "photo", "picture"),
)
_FOLDER_HEADERS = ("relative path", "folder", "subfolder", "directory")
_SAMPLE = 200  # rows that show what a column holds


@dataclass(frozen=True)
class Catalogue:
    """A table, or one sheet of a workbook.

    Attributes:
        path: Its file.
        place: Its index among the visible sheets.
        name: The sheet's name, or a text file's separator.
        encoding: That of a text file; empty for a workbook.
        header_lines: The rows of the header as they are typed, if it has one.
        stacks: For each column, the headings that stand over it, the nearest last.
        header: One heading for each column.
        lines: The rows below the header.
        pictures: The columns that name pictures, if that is plain.
        rivals: Or else the headings of those that might.
    """

    path: Path
    place: int
    name: str
    encoding: str
    header_lines: list[Line]
    stacks: list[list[str]]
    header: list[str]
    lines: list[Line]
    pictures: Sequence[int] = ()
    rivals: Sequence[str] = ()

    def table(self) -> Table:
        return Table(self.path, self.header, iter(self.lines))

    def rows(self) -> Iterator[Line]:
        """The lines that hold something other than the header once more."""
        repeats = [cells for _, cells in self.header_lines]
        return (line for line in self.lines if any(line[1]) and line[1] not in repeats)

    def columns(self, name: str, numbered: bool = False) -> list[int]:
        """Those with this heading, or else under it. `numbered` adds 'name 2' and the like."""
        wanted = loose(name)
        own = [
            at
            for at, heading in enumerate(self.header)
            if heading and wanted in (loose(heading), loose(unnumbered(heading)) * numbered)
        ]
        above = (
            at
            for at, stack in enumerate(self.stacks)
            if wanted in map(loose, (*stack, " ".join(stack)))
        )
        return (own or list(above)) if wanted else []

    def files(
        self, images: Path | None, strict: bool = True, within: Sequence[Path] = ()
    ) -> dict[int, list[Named]]:
        """The pictures that each row names, by its number, under `images` or beside the table.

        Cells may be read by their text, their links or their unformatted numbers, and a column of
        folders may mean something else. The reading that finds the most files is taken.

        Args:
            images: The folder that the names start from.
            strict: Whether it is an error that no file is found, or that a name fits several.
            within: The only folders to search, if not all of `images`.
        """
        finder, best = Finder(self.path, images, within), list[tuple[int, Named]]()
        for reading in self._readings():
            parts = [
                (number, _joined(folder, name))
                for number, folder, cell in reading
                for name in finder.names_in(cell)
            ]
            found = finder.find([name for _, name in parts])
            if not best or _count(found) > _count(named for _, named in best):
                best = [(number, named) for (number, _), named in zip(parts, found, strict=True)]
            if all(named.found for _, named in best):
                break
        if strict and best:
            finder.check([named for _, named in best])
        files = defaultdict(list)
        for number, named in best:
            files[number].append(named)
        return dict(files)

    def _readings(self) -> Iterator[list[tuple[int, str, str]]]:
        """Each is the row's number, the folder and the text, for every cell that has a value."""
        named = (self.columns(name) for name in _FOLDER_HEADERS)
        folder = next((at[0] for at in named if len(at) == 1 and at[0] not in self.pictures), None)
        cells = [
            (number, cell_at(row, folder), _as_typed(cell))
            for number, row in self.rows()
            for at in self.pictures
            if has_value(cell := cell_at(row, at))
        ]
        if any(within for _, within, _ in cells):
            yield cells
        yield [(number, "", cell) for number, _, cell in cells]
        if any(getattr(cell, "link", "") for *_, cell in cells):
            yield [(number, "", getattr(cell, "link", "") or cell) for number, _, cell in cells]
        if any(getattr(cell, "unformatted", "") for *_, cell in cells):
            yield [(n, within, getattr(c, "unformatted", "") or c) for n, within, c in cells]

    def with_pictures(self, image: str = "") -> "Catalogue":
        """With the columns under this heading or these, as in 'Front+Back', or the likeliest."""
        if image:
            parts = [self.columns(name, numbered=True) for name in image.split("+")]
            several = sorted({at for part in parts for at in part}) if all(parts) else []
            return replace(self, pictures=self.columns(image, True) or several, rivals=())
        sample = [cells for _, cells in itertools.islice(self.rows(), _SAMPLE)]
        filled = Counter(at for cells in sample for at, cell in enumerate(cells) if cell)
        named = Counter(at for cells in sample for at, c in enumerate(cells) if _is_picture(c))
        by_content = {at for at, count in named.items() if 2 * count >= filled[at]}
        by_content &= set(range(len(self.header)))
        usual = [self.columns(name, numbered=True) for name in IMAGE_HEADERS]
        by_heading = set(usual[0]).union(*([] if usual[0] else usual))
        likely = sorted(by_heading & by_content or by_heading or by_content)
        families = {self._family(at): self.header[at] for at in likely}
        if len(families) != 1:
            return replace(self, rivals=list(families.values()))
        unseen = (at for at in by_heading if not filled[at] and self._family(at) in families)
        return replace(self, pictures=sorted({*likely, *unseen}))

    def other_pictures(self) -> list[str]:
        """The headings of further columns of pictures, unless they are named after the first."""
        sample = [cells for _, cells in itertools.islice(self.rows(), _SAMPLE)]
        others = {
            at
            for cells in sample
            if (own := _stem(cell_at(cells, self.pictures[0])))
            for at, cell in enumerate(cells[: len(self.header)])
            if _is_picture(cell) and own not in cell.casefold() and _stem(cell) not in own
        }
        return [self.header[at] for at in sorted(others.difference(self.pictures))]

    def _family(self, at: int) -> str:
        names = [loose(unnumbered(name)) for name in self.stacks[at] or [""]]
        return next((n for n in names[::-1] if n in map(loose, IMAGE_HEADERS)), names[-1])

    def lacks_pictures(self, image: str, columns: str) -> ShotfitError:
        """The error for having no column of pictures. `columns` is how the user names one."""
        if self.rivals:
            return ShotfitError(
                f"{self.path} has several columns that could name the pictures: "
                f"{listed(self.rivals)}. Name one with {columns}, or several, as in "
                f"'{'+'.join(self.rivals[:2])}'."
            )
        return ShotfitError(
            f"{self.path} has no column headed '{image or 'image'}'; it has "
            f"{listed(filter(None, self.header), 12) or 'none'}. Name the one that holds the file "
            f"names with {columns}."
        )


def open_catalogues(path: Path, encoding: str | None = None, image: str = "") -> list[Catalogue]:
    """Each sheet that has a column of pictures, under the heading `image` if one is given."""
    sheets = read_catalogues(path, encoding, image)
    if found := [sheet for sheet in sheets if sheet.pictures]:
        return found
    widest = max(sheets, key=lambda sheet: (bool(sheet.rivals), len(sheet.header)))
    raise widest.lacks_pictures(image, either(flag("columns"), "column="))


def read_catalogues(
    path: Path, encoding: str | None, image: str = "", label: str = ""
) -> list[Catalogue]:
    """Each visible sheet, or a text file at its likeliest separator. There is at least one.

    `image` and `label` are headings that the user has named, by which the header is known.
    """
    codec = "" if is_workbook(path) else encoding_of(path, encoding)
    is_json = path.suffix.lower() in (".json", ".jsonl")
    ways = {"": iter(read_records(path, codec))} if is_json else readings(path, codec)
    labels = [label] if label else [*LABEL_HEADERS, *KEYWORD_HEADERS]
    found = []
    for place, (name, lines) in enumerate((ways or {"": iter(())}).items()):
        start, rest = _peek(lines)
        filled = [line for line in start if any(line[1])][:HEADER_WITHIN]
        above = start[:1] if is_json else _header_in(filled, image, labels)
        below = start[start.index(above[-1]) + 1 :] if above else start
        sheet = _headed(Catalogue(path, place, name, codec, above, [], [], below))
        found.append((sheet.with_pictures(image), rest))

    def likelihood(sheet: Catalogue) -> tuple[int, ...]:
        is_split = bool(sheet.pictures or sheet.rivals) and len(sheet.header) > 1
        has_labels = any(map(sheet.columns, labels))
        return is_split, bool(sheet.header_lines), has_labels, len(sheet.header)

    if codec:
        found = [max(found, key=lambda pair: likelihood(pair[0]))]
    return [_widened(replace(sheet, lines=[*sheet.lines, *rest])) for sheet, rest in found]


def cell_at(cells: Sequence[str], at: int | None) -> str:
    return cells[at] if at is not None and at < len(cells) else ""


def unnumbered(heading: str) -> str:
    """What 'Image 2', 'image.1' and 'Image (3)' have in common. 'Column 2' is only a place."""
    return re.sub(r"(?<!^Column)(?<=[^\W\d_])[\s._#(-]{0,3}\d{1,3}\)?$", "", heading)


def _peek(lines: Iterator[Line]) -> tuple[list[Line], Iterator[Line]]:
    """At the wrong separator a quote may seem to be left open, so an error waits for the rest."""

    def failing(error: ShotfitError) -> Iterator[Line]:
        yield from ()
        raise error

    start: list[Line] = []
    try:
        start.extend(itertools.islice(lines, _SAMPLE))
    except ShotfitError as error:
        return start, failing(error)
    return start, lines


def _header_in(start: list[Line], image: str, labels: Sequence[str]) -> list[Line]:
    """The header's lines: where the headings that are sought stand, or else above the pictures."""
    rows = [cells for _, cells in start]
    widths = [len(set(cells) - {""}) for cells in rows]
    are_data = [any(map(_is_picture, cells)) for cells in rows]
    images = {*map(loose, [image, *image.split("+")] if image else IMAGE_HEADERS)} - {""}
    wanted = set(map(loose, labels))

    def picture_column(at: int) -> int | None:
        names = ({loose(cell), loose(unnumbered(cell))} for cell in rows[at])
        return next((column for column, both in enumerate(names) if both & images), None)

    def stack_at(at: int) -> range:
        """A header of several rows, one of which is this."""
        column = picture_column(at)
        if column is None:
            column = next(column for column, cell in enumerate(rows[at]) if cell)
        top, end = at - (at > 0 and _is_above(start[at - 1], start[at])), at + 1
        while end < len(start) and not are_data[end]:
            # Where file names come next, even the pictures' heading may have others under it.
            filled = (place for place, cell in enumerate(rows[end - 1]) if cell)
            columns = filled if any(are_data[end + 1 : end + 2]) else [column]
            if not any(_is_below(start[end - 1], start[end], c, wanted) for c in columns):
                break
            end += 1
        return range(top, end)

    def likelihood(at: int) -> tuple[int, ...]:
        has_labels = any(wanted.intersection(map(loose, rows[n])) for n in stack_at(at))
        # "Images" may be a title, and "photo" the kind of object number 12.
        has_numbers = any(map(str.isdigit, "".join(rows[at])))
        is_value = has_numbers and widths[at] <= max(widths[:at], default=0)
        is_title = widths[at] == 1 and max(widths[: at + 2]) > 1
        has_images = picture_column(at) is not None
        if has_labels and (has_images or not (is_value or is_title)):
            return 3 + has_images, -at
        if has_images and not (is_value or is_title):
            return 2, widths[at], -at
        if any(are_data):
            first = are_data.index(True)
            return at < first and widths[at] >= min(2, widths[first]), widths[at], at
        return 1, widths[at], -at

    best = max((at for at in range(len(start)) if not are_data[at]), key=likelihood, default=None)
    return [start[at] for at in stack_at(best)] if best is not None and likelihood(best)[0] else []


def _is_above(upper: Line, lower: Line) -> bool:
    """Whether the line over a header is part of it: it fills a gap, or tells two headings apart."""
    headings = list(filter(None, lower[1]))
    pairs = itertools.zip_longest(upper[1], lower[1], fillvalue="")
    helps = any(a and b in ("", a) for a, b in pairs) or len(set(headings)) < len(headings)
    return helps and upper[0] + 1 == lower[0] and sum(map(bool, upper[1])) > 1


def _is_below(upper: Line, lower: Line, column: int, labels: set[str]) -> bool:
    """Likewise for the line under it, which has no value of its own in this column."""
    if upper[0] + 1 != lower[0]:
        return False
    if cell := cell_at(lower[1], column):
        return cell == cell_at(upper[1], column)
    pairs = list(itertools.zip_longest(upper[1], lower[1], fillvalue=""))
    is_sought = labels.isdisjoint(map(loose, upper[1]))
    return any(b and (not a or (is_sought and loose(b) in labels)) for a, b in pairs)


def _headed(sheet: Catalogue) -> Catalogue:
    """With one heading for each column, from however many rows."""
    rows = [cells for _, cells in sheet.header_lines]
    if not rows:
        first = next((cells for _, cells in sheet.rows()), [])
        header = ["image" if _is_picture(cell) else "label" for cell in first]
        if sorted(header) != ["image", "label"]:  # A file name beside one other cell is plain.
            width = max((len(cells) for _, cells in sheet.lines), default=0)
            header = [f"Column {number}" for number in range(1, width + 1)]
        return replace(sheet, stacks=[[name] for name in header], header=header)
    stacks: list[list[str]] = [[] for _ in range(max(map(len, rows)))]
    for depth, cells in enumerate(rows):
        group = ""
        for at, stack in enumerate(stacks):  # A group's name stands over its first column alone.
            is_grouped = any(cell_at(lower, at) for lower in rows[depth + 1 :])
            if (group := cell_at(cells, at) or group * is_grouped) and group not in stack:
                stack.append(group)
    uses = Counter(stack[-1] for stack in set(map(tuple, stacks)) if stack)
    header = [" ".join(stack if stack and uses[stack[-1]] > 1 else stack[-1:]) for stack in stacks]
    sheet = replace(sheet, stacks=stacks, header=header)
    if not _starts_with_a_translation(sheet):
        return sheet
    top, *lines = sheet.lines
    stacks = [[*filter(None, top[1][at : at + 1]), *stack] for at, stack in enumerate(stacks)]
    return replace(sheet, header_lines=[*sheet.header_lines, top], stacks=stacks, lines=lines)


def _starts_with_a_translation(sheet: Catalogue) -> bool:
    """Whether the first row says the header again in other words, with file names below it."""
    if len(sheet.lines) < 3:
        return False
    first, *others = (cells for _, cells in sheet.lines)
    columns = [
        at for at in range(len(first)) if all(_is_picture(cell_at(c, at)) for c in others[:5])
    ]
    recurs = (cell and cell == cell_at(c, at) for c in others for at, cell in enumerate(first))
    names = [first[at] for at in columns]
    is_worded = all(name and not _is_picture(name) and not re.search(r"\d", name) for name in names)
    return bool(names) and is_worded and not any(recurs)


def _widened(sheet: Catalogue) -> Catalogue:
    """Further pictures may follow the last heading, as in Tropy's export. Nothing else may."""
    width, more = len(sheet.header), set()
    for number, cells in sheet.lines if sheet.pictures else ():
        if beyond := [cell for cell in cells[width:] if cell]:
            if _is_picture(beyond[0]) and (sheet.encoding or width - 1 in sheet.pictures):
                more |= {at for at in range(width, len(cells)) if _is_picture(cells[at])}
            elif sheet.encoding:
                raise ShotfitError(
                    f"Line {number} of {sheet.path} has more cells than the header. "
                    "Put double quotes around a cell that holds the separator."
                )
    if not more:
        return sheet
    padding = [""] * (max(len(cells) for _, cells in sheet.lines) - width)
    return replace(sheet, header=sheet.header + padding, pictures=[*sheet.pictures, *sorted(more)])


def _as_typed(cell: str) -> str:
    """A CSV file keeps a formula as text: a link, or ="007", which saves the zeros."""
    if not cell.startswith("="):
        return cell
    quoted = re.fullmatch(r'="(.*)"', cell)
    return quoted[1] if quoted else with_formula("", cell, lambda *_: "") or cell


def _is_picture(cell: str) -> bool:
    name = getattr(cell := _as_typed(cell), "link", "")
    return any("." in each and has_image_suffix(path_in(each) or each) for each in (cell, name))


def _stem(cell: str) -> str:
    return PureWindowsPath(path_in(cell) or cell).stem.casefold()


def _joined(folder: str, name: str) -> str:
    is_joined = folder and not path_in(name)
    return str(PureWindowsPath(folder, name)).replace("\\", "/") if is_joined else str(name)


def _count(found: Iterable[Named]) -> int:
    return len({named.file for named in found if named.found})
