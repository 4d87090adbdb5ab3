"""Labelled images from a table: a catalogue, or a file of predictions."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shotfit.common.errors import ShotfitError, either, flag, in_app, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import NONE_OF_THESE
from shotfit.datasets.classes import KEYWORD_HEADERS, LABEL_HEADERS
from shotfit.datasets.dataset import Dataset, Entry, SeveralLabelsError, gather, gather_keywords
from shotfit.datasets.exports import (
    SEVERAL,
    NearlyOneHotError,
    label_cell,
    names_in,
    one_hot_labels,
)
from shotfit.datasets.layout import Catalogue, cell_at, read_catalogues
from shotfit.datasets.locating import Named, locate_predicted
from shotfit.datasets.spellings import (
    commonest_spellings,
    is_no_answer,
    is_vague,
    run_together,
    unlabelled,
)
from shotfit.datasets.splits import Split, missing_split, split_named
from shotfit.predictions import rows as predictions
from shotfit.tabular.keywords import has_semicolon, join_keywords, same_keywords, split_keywords
from shotfit.tabular.tables import has_value
from shotfit.tabular.text import loose, tidy

# What `tag` adds to a catalogue. They are named so that they are never taken for the owner's own.
TAGGED_HEADERS = ("shotfit label", "shotfit confidence", "shotfit status", "shotfit guess")
_TAGGED = re.compile(r"(?:(.+?)\s*\()?shotfit[ _]?(label|confidence|status|guess)\)?", re.I)
_COMMA = "[,\uff0c\u3001]"
_CHOICE = ("choice",)  # Label Studio's name for the label


class NoHeaderError(ShotfitError):
    """The table does not say which columns hold its images and labels."""


class Answer(NamedTuple):
    """What one row says under one heading. Several cells or choices are joined by `SEVERAL`."""

    line: int
    label: str
    is_guess: bool = False
    is_chosen: bool = False
    is_partial: bool = False
    unasked: str = ""


def read_catalogue(
    path: Path,
    split: Split,
    images: Path | None,
    columns: tuple[str, str] | None,
    encoding: str | None,
    near: Sequence[StrPath] = (),
    guesses: bool = False,
    cache: bool = True,
    *,
    multi_label: bool = False,
    classes: Collection[str] = (),
) -> Dataset:
    sheet, labels = _open(path, columns, encoding, multi_label)
    multi_label |= is_predicted(sheet) and bool(sheet.columns(predictions.CONFIDENCES))
    if not (is_predicted(sheet) or (columns and columns[0])):
        _warn_of_other_pictures(sheet, sheet.header[labels[0]])
    sheet = _in_split(sheet, split)
    said = _usable(sheet, answers(sheet, labels, multi_label), multi_label)
    said = _as_keywords(said, path) if multi_label else _as_classes(said, sheet, labels)
    if not said:
        remedy = f"Fill in its column '{sheet.header[labels[0]]}'"
        remedy = remedy if any(sheet.rows()) else "Add a row for each image"
        raise ShotfitError(f"{path} holds no labelled images. {remedy}.")
    if not multi_label and split == "train":  # Test labels are matched to a model's classes.
        said = _spelled_alike(said, sheet, classes)
    numbers = {answer.line for answer in said}
    sheet = replace(sheet, lines=[line for line in sheet.lines if line[0] in numbers])
    files = files_of(sheet, images, near, cache)
    if changed := [named.name for own in files.values() for named in own if not named.file]:
        warn(f"Skipped {listed(changed)} in {path}: {predictions.CHANGED}")
    entries = (
        Entry(named.file, *answer[1:])
        for answer in said
        for named in files.get(answer.line, ())
        if named.file
    )
    data = gather_keywords(entries, _denied(sheet)) if multi_label else gather(entries, path)
    if tagged_as(sheet.header[labels[0]])[1] != "label" or guesses or split == "train":
        return data
    if not (data := data.without_guesses()):  # They can be learned from, but they test nothing.
        raise ShotfitError(f"{path} holds a model's guesses, not answers. Use 'shotfit audit'.")
    return data


def tagged_headers(field: str = "label") -> tuple[str, ...]:
    """The four columns that `tag` adds for a field."""
    return TAGGED_HEADERS if field == "label" else tuple(f"{field} ({h})" for h in TAGGED_HEADERS)


def tagged_as(heading: str) -> tuple[str, str]:
    """The field of a column that `tag` added, and which of the four it is. Empty for any other."""
    found = _TAGGED.fullmatch(tidy(heading))
    return (found[1] or "label", found[2].lower()) if found else ("", "")


def is_tagged_guess(label: str, status: str, guess: str) -> bool:
    """Whether a filled `shotfit label` cell holds the guess that `tag` put there."""
    if loose(status) in ("known", "partial"):
        return False
    if guess:
        return not predictions.is_typed_over(label, guess) or same_keywords(label, guess)
    return loose(status) not in ("unsure", "error", "")  # With these, `tag` leaves the cell empty.


def prediction_columns(sheet: Catalogue) -> dict[str, int]:
    """Where those that `predict` writes are. Some may have been deleted as of no use."""
    present = {loose(heading): at for at, heading in enumerate(sheet.header)}
    if len(present.keys() & {"confidence", "status", "fingerprint", "guess"}) < 2:
        return {}
    names = predictions.columns(len(present) // 2, multi_label=True)
    return {name: present[loose(name)] for name in names if loose(name) in present}


def is_predicted(sheet: Catalogue) -> bool:
    ours = prediction_columns(sheet)
    return "path" in ours and ("error" in ours or "fingerprint" in ours)


def usual_labels(sheet: Catalogue, multi_label: bool) -> list[int]:
    """The columns that hold the labels, by their headings, when the user has named none."""
    kinds = [LABEL_HEADERS[:1], LABEL_HEADERS, _CHOICE]
    kinds.insert(0 if multi_label and not is_predicted(sheet) else 3, KEYWORD_HEADERS)
    for names in kinds:
        is_numbered = names is KEYWORD_HEADERS or (multi_label and not prediction_columns(sheet))
        found = {at for name in names for at in sheet.columns(name, is_numbered)}
        if found := found.difference(sheet.pictures):
            return sorted(found)
    return []


def with_one_hot_labels(sheet: Catalogue, empty: str) -> Catalogue | None:
    """If its other columns hold 0 or 1, with the headings of the ones in a new column 'label'."""
    others = {*sheet.pictures, *sheet.columns("split")}
    classes = {at: name for at, name in enumerate(sheet.header) if name and at not in others}
    rows, width = list(sheet.rows()), len(sheet.header)
    if not (sheet.pictures and (labels := one_hot_labels(rows, classes))):
        return None
    lines = [
        (number, [*(cell_at(cells, at) for at in range(width)), label or empty])
        for (number, cells), label in zip(rows, labels, strict=True)
    ]
    header = ["" if at in classes else name for at, name in enumerate(sheet.header)]
    return replace(sheet, header=[*header, "label"], stacks=[], lines=lines)


def answers(sheet: Catalogue, columns: Sequence[int], multi_label: bool) -> Iterator[Answer]:
    """Each row's label, and whose it is. A row that shotfit left open is passed over."""
    heading, ours = sheet.header[columns[0]], prediction_columns(sheet)
    field, part = tagged_as(heading)
    if field:
        names = zip(("status", "guess"), tagged_headers(field)[2:], strict=True)
        ours = {name: at for name, header in names for at in sheet.columns(header)[:1]}
    is_ours = part == "label" or ours.get("label") == columns[0]
    is_models = part == "guess" or bool(ours and re.fullmatch(r"guess|label\d+", loose(heading)))
    choosers = predictions.SEARCHED, predictions.SUGGESTED, predictions.REVIEWED
    not_asked = sheet.columns("not asked")[:1] if is_ours else []  # as a review page writes it
    for number, row in sheet.rows():
        label = SEVERAL.join(filter(None, (label_cell(cell_at(row, at)) for at in columns)))
        cells = {name: cell_at(row, at) for name, at in ours.items()} | {"label": label}
        is_guess = is_models
        if part == "label":
            is_guess = is_tagged_guess(label, cells.get("status", "ok"), cells.get("guess", ""))
        elif is_ours:
            is_guess = not predictions.is_persons(cells)
        if not label and is_ours:
            is_given = loose(cells.get("status", "")) in ("ok", "known") or cells.get("guess")
            if not is_given:
                continue
            label = NONE_OF_THESE * multi_label
        is_partial = "partial" in (cells.get("reason"), loose(cells.get("status", "")))
        unasked = "".join(cell_at(row, at) for at in not_asked)
        yield Answer(number, label, is_guess, cells.get("model") in choosers, is_partial, unasked)


def files_of(
    sheet: Catalogue, images: Path | None, near: Sequence[StrPath], cache: bool = True
) -> dict[int, list[Named]]:
    """Each row's pictures. One of predictions has no `file` if another picture is in its place."""
    if not is_predicted(sheet):
        return sheet.files(images)
    ours = prediction_columns(sheet)
    rows = {
        number: {name: cell_at(cells, ours.get(name)) for name in ("path", "fingerprint", "model")}
        for number, cells in sheet.rows()
        if cell_at(cells, ours["path"])
    }
    if not rows:
        return {}
    names = [row["path"] for row in rows.values()]
    marks = list(map(predictions.fingerprint_in, rows.values()))
    made_by = next(iter(rows.values()))["model"]
    files = locate_predicted(names, marks, sheet.path, images, near, made_by, cache)
    return {
        number: [Named(name, file or "", found=os.path.lexists(file or ""))]
        for number, name, file in zip(rows, names, files, strict=True)
    }


def is_mostly_empty(empty: int, rows: int) -> bool:
    """Whether the empty cells of a column of keywords mean "not labelled yet" rather than none."""
    return 4 * empty > 3 * rows


def _warn_of_other_pictures(sheet: Catalogue, label: str) -> None:
    if others := sheet.other_pictures():
        headings = "+".join([sheet.header[sheet.pictures[0]], *others])
        remedy = either(f'give --columns "{headings},{label}"', "head all those columns alike")
        warn(
            f"{sheet.path} names other pictures under {listed(others)}, which are left out. If the "
            f"labels are theirs too, {remedy}."
        )


def _in_split(sheet: Catalogue, split: Split) -> Catalogue:
    if (at := next(iter(sheet.columns("split")), None)) is None:
        return sheet
    cells = {cell_at(row, at) for _, row in sheet.rows()}
    splits = {cell: name for cell in cells if (name := split_named(cell))}
    if splits and split not in splits.values():
        raise missing_split(sheet.path, split, sorted(set(splits.values())))
    lines = [line for line in sheet.lines if splits.get(cell_at(line[1], at)) == split]
    return replace(sheet, lines=lines) if splits else sheet


def _usable(sheet: Catalogue, said: Iterator[Answer], multi_label: bool) -> list[Answer]:
    """Those that have a picture and a label. Among keywords, an empty cell may be a label."""
    pictured = {
        number
        for number, cells in sheet.rows()
        if any(has_value(cell_at(cells, at)) for at in sheet.pictures)
    }
    kept, blank = [], []
    for answer in said:
        has_label = has_value(answer.label) or (multi_label and not tidy(answer.label))
        if has_label and answer.line in pictured:
            kept.append(answer)
        elif answer.label or answer.line in pictured:
            blank.append(answer.line)
    if blank:
        keeps_merges = not sheet.encoding and sheet.path.suffix.lower() != ".xlsb"
        hint = " If a cell was merged down several rows, give the xlsx file, or fill in each row."
        warn(
            f"Skipped the lines of {sheet.path} that lack an image or a label: {listed(blank)}."
            + hint * (not keeps_merges and len(blank) > 1)
        )
    return kept


def _as_classes(said: list[Answer], sheet: Catalogue, columns: Sequence[int]) -> list[Answer]:
    several = {answer.line for answer in said if SEVERAL in answer.label}
    if tagged_as(sheet.header[columns[0]])[0]:  # `tag` lists the labels of a row's pictures.
        several |= {answer.line for answer in said if has_semicolon(answer.label)} & {
            number
            for number, cells in sheet.rows()
            if sum(len(names_in(cell_at(cells, at))) for at in sheet.pictures) > 1
        }
    if several:
        warn(
            f"Skipped the lines of {sheet.path} that give an image several labels: "
            f"{listed(sorted(several))}. To learn them as keywords, give {flag('multi_label')}."
        )
    said = [answer for answer in said if answer.line not in several]
    blanks = () if is_predicted(sheet) else unlabelled((a.label for a in said), sheet.path)
    return [answer for answer in said if answer.label not in blanks]


def _spelled_alike(said: list[Answer], sheet: Catalogue, classes: Collection[str]) -> list[Answer]:
    """With one spelling for each class, and no list of keywords that passes for a class.

    Names that are known to be classes, as a model's guesses are, stay as they are.
    """
    counts = Counter(tidy(answer.label) for answer in said)
    known = {*classes, *(tidy(answer.label) for answer in said if answer.is_guess)}
    if (at := prediction_columns(sheet).get("model")) is not None:  # A page spells as its model.
        pages = predictions.REVIEWED, predictions.SAMPLED
        picked = {number for number, cells in sheet.rows() if cell_at(cells, at) in pages}
        known |= {tidy(answer.label) for answer in said if answer.line in picked}
    if lists := [label for label in counts if has_semicolon(label) and label not in known]:
        raise SeveralLabelsError(
            f"{sheet.path} has '{lists[0]}', which reads as several keywords. For a model of "
            f"keywords, fit with {either('--multi-label', 'Auto(multi_label=True)')}. If it is one "
            f"class, write it without the semicolon, or list it in {flag('classes')}."
        )
    whole = set(map(loose, counts))
    parts = {label: re.split(f"{_COMMA}|/", loose(label)) for label in counts if label not in known}
    if joined := [label for label, own in parts.items() if own[1:] and whole.issuperset(own)]:
        warn(
            f"In {sheet.path}, each of {listed(joined)} is taken as one class. If it is several, "
            f"keep one, or part them with semicolons and give {flag('multi_label')}."
        )
    twins = Counter(map(loose, known))
    spellings = commonest_spellings(counts).items()
    names = {old: new for old, new in spellings if old != new and twins[loose(old)] < 2}
    if not names:
        return said
    pairs = [f"'{old}' as '{new}'" for old, new in names.items()]
    warn(
        f"In {sheet.path}, names that differ only in case or spacing are one class, which takes "
        f"{', '.join(pairs[:5])}. If they are two classes, rename one."
    )
    return [answer._replace(label=names.get(tidy(answer.label), answer.label)) for answer in said]


def _denied(sheet: Catalogue) -> list[str]:
    """The keywords that a review page offered, and that no picture in its download has."""
    columns = sheet.columns("has not") if is_predicted(sheet) else []
    cells = dict.fromkeys(cell_at(row, at) for at in columns for _, row in sheet.rows())
    return [keyword for cell in cells for keyword in split_keywords(cell)]


def _as_keywords(said: list[Answer], path: Path) -> list[Answer]:
    """With each label as a cell of keywords, and without the rows that give no answer."""
    empty = sum(not tidy(answer.label) for answer in said)
    if is_mostly_empty(empty, len(said)):
        warn(
            f"Skipped the {empty:,} rows of {path} whose cell is empty: so many are taken as not "
            f"labelled yet. Write '{NONE_OF_THESE}' for a picture that has no keyword."
        )
        said = [answer for answer in said if tidy(answer.label)]
    elif 3 * empty > len(said):
        warn(
            f"{empty:,} of the {len(said):,} rows of {path} have an empty cell, which says that no "
            "keyword applies. Write '?' for a picture that is only not labelled yet."
        )
    lists = keyword_lists(dict.fromkeys(answer.label for answer in said))
    if blanks := {word for words in lists.values() for word in words if is_no_answer(word)}:
        warn(f"Skipped {listed(sorted(blanks))} in {path}: that is no answer, and no keyword.")
    if vague := [c for c in lists if (is_vague(c) or loose(c) == "none") and c not in blanks]:
        warn(
            f"{listed(vague)} in {path} is taken as a keyword. Write '{NONE_OF_THESE}' for a "
            "picture that has none, and '?' for one that is not labelled yet."
        )
    marks = _COMMA if any(map(has_semicolon, lists)) else f"{_COMMA}|\\|"
    if doubtful := run_together((word for words in lists.values() for word in words), marks):
        warn(
            f"In {path}, each of {listed(doubtful)} is taken as one keyword. If it is several, "
            "part them with semicolons."
        )
    cells = {
        cell: join_keywords(word for word in words if word not in blanks)
        for cell, words in lists.items()
        if not (words and blanks.issuperset(words))
    }
    return [answer._replace(label=cells[answer.label]) for answer in said if answer.label in cells]


def keyword_lists(cells: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The keywords in each of a column's cells.

    Line breaks part them as semicolons do. So do commas, in a column that has no semicolon and
    where something that stands between commas is also a cell by itself.
    """
    whole = set(map(loose, filter(None, cells)))
    parts = (part for cell in cells if len(own := re.split(_COMMA, cell)) > 1 for part in own)
    by_comma = not any(map(has_semicolon, cells)) and any(loose(part) in whole for part in parts)
    marks = f"[{SEVERAL}\n]" + f"|{_COMMA}" * by_comma
    return {cell: split_keywords(re.sub(marks, ";", cell)) for cell in cells}


def _open(
    path: Path, columns: tuple[str, str] | None, encoding: str | None, multi_label: bool
) -> tuple[Catalogue, list[int]]:
    """The one sheet that has pictures and labels, and its columns of labels."""
    image, label = (name.strip() for name in columns or ("", ""))
    sheets = read_catalogues(path, encoding, image, label)

    def with_labels(sheet: Catalogue) -> tuple[Catalogue, list[int]]:
        if not label:
            return sheet, usual_labels(sheet, multi_label)
        labels = sheet.columns(label, multi_label and not prediction_columns(sheet))
        # A file of corrections keeps its own headers, even beside a catalogue that needs others.
        if not (labels and sheet.pictures) and set(predictions.FIXED_COLUMNS) <= set(sheet.header):
            return sheet.with_pictures(), sheet.columns("label")
        return sheet, labels

    found = [pair for pair in map(with_labels, sheets) if pair[0].pictures and pair[1]]
    if len(found) > 1:
        raise ShotfitError(
            f"{path} has several sheets that could be meant: "
            f"{listed(sheet.name for sheet, _ in found)}. Hide the others, or save one by itself."
        )
    for sheet, labels in found:
        if len(labels) > 1 and not multi_label:
            headings = [sheet.header[at] for at in labels]
            is_repeated = len(set(map(loose, headings))) == 1
            raise ShotfitError(
                f"{path} has several columns that could be the label: {listed(headings)}. "
                + ("Rename all but one." if is_repeated else _name_the_columns(sheet))
                + f" If they all hold keywords, give {flag('multi_label')}."
            )
        return sheet, labels
    sheet, hint = max(sheets, key=lambda each: (bool(each.pictures), len(each.header))), ""
    try:
        if not label and (hot := with_one_hot_labels(sheet, NONE_OF_THESE * multi_label)):
            return hot, hot.columns("label")
    except NearlyOneHotError as error:
        hint = f" {error}"
    if not sheet.header:
        raise NoHeaderError(f"{path} is empty. Add the header 'image,label' and a row an image.")
    if sheet.rivals and with_labels(sheet)[1]:
        raise sheet.lacks_pictures(image, flag("columns"))
    lacking = [image or "image"] * (not sheet.pictures)
    lacking += [label or "label"] * (not with_labels(sheet)[1])
    remedy = f"Give {flag('columns')} two of those." if columns else _name_the_columns(sheet)
    raise NoHeaderError(
        f"{path} has no header with {' and '.join(map(repr, lacking))}; it has "
        f"{listed(filter(None, sheet.header), 12)}. {remedy}{hint}"
    )


def _name_the_columns(sheet: Catalogue) -> str:
    command = "Name the two columns with --columns IMAGE,LABEL."
    if sheet.pictures:
        command = "Name the column of labels with --columns LABEL."
    rename = "Head the two columns 'image' and 'label'"
    return in_app(
        f"{rename}.", either(command, f"{rename}, or give the images and their labels as lists.")
    )
