"""Classes: their labels and texts, lists of them, and matching one spelling to another."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label
from shotfit.tabular.tables import Table, find_table, has_value, readings
from shotfit.tabular.text import encoding_of, loose, read_lines, tidy
from shotfit.tabular.workbooks import is_workbook

LABEL_HEADERS = ("label", "labels", "class", "classes", "class name", "category")
KEYWORD_HEADERS = ("keywords", "keyword", "tags", "tag")
_COLUMNS = {
    "label": (*LABEL_HEADERS, *KEYWORD_HEADERS[:2], "name"),
    "text": ("description", "descriptions", "text"),
}


@dataclass(frozen=True)
class Class:
    """`label` is what users see; `text` is what the text tower reads."""

    label: Label
    text: str

    @classmethod
    def named(cls, label: Label) -> "Class":
        return cls(label, tidy(str(label).replace("_", " ")))


def as_classes(classes: StrPath | Mapping[Any, str] | Iterable[Label | Class]) -> tuple[Class, ...]:
    """Classes from a file, a mapping of labels to descriptions, or a list."""
    if isinstance(classes, str | os.PathLike):
        return read_classes(classes)
    if isinstance(classes, Mapping):
        made = [_described(label, text) for label, text in classes.items()]
    else:
        given = list(classes)
        made = [item if isinstance(item, Class) else _described(item, "") for item in given]
        if any(isinstance(item, Class) for item in given):  # A saved model's stay as they are.
            return _checked(made, "The class list")
    return _merged(_checked(made, "The class list"))


def read_classes(path: StrPath, encoding: str | None = None) -> tuple[Class, ...]:
    """The classes of a text file of one label a line, or of a table, in the file's order."""
    path = Path(path)
    encoding = None if is_workbook(path) else encoding_of(path, encoding)
    table = find_table(path, encoding, *_COLUMNS.values())  # Spreadsheets save as .txt too.
    if table is None and (is_workbook(path) or path.suffix.lower() in (".csv", ".tsv")):
        table = find_table(path, encoding, _COLUMNS["label"]) or _bare_column(path, encoding)
    if table is None:
        typed = [Class.named(line.strip()) for line in read_lines(path, encoding) if tidy(line)]
    else:
        typed = _from_table(table)
    return _merged([Class(tidy(str(c.label)), c.text) for c in _checked(typed, path)])


def unified(labels: Sequence[Label]) -> list[Label]:
    """The labels, with one spelling for those that look the same. Others stay as given."""
    tidied = {label: tidy(label) for label in set(labels) if isinstance(label, str)}
    counts = Counter(tidied.values())
    changes: dict[Label, str] = {old: new for old, new in tidied.items() if counts[new] > 1}
    return [changes.get(label, label) for label in labels]


def match_labels(labels: Iterable[Label], classes: Sequence[Class]) -> list[int | None]:
    """The index of each label's class: the same label, or else the only one spelled alike."""
    exact = {known.label: index for index, known in enumerate(classes)}
    alike: dict[str, int | None] = {}
    for label, index in exact.items():
        alike[_spelling(label)] = None if _spelling(label) in alike else index
    return [exact[label] if label in exact else alike.get(_spelling(label)) for label in labels]


def describe(classes: Sequence[Class], described: Sequence[Class]) -> tuple[Class, ...]:
    """`classes` with the texts that `described` gives them, then the new ones of `described`."""
    matches = match_labels([known.label for known in classes], described)
    texts = {
        i: given.text for i, given in enumerate(described) if given != Class.named(given.label)
    }
    matched = set(matches)
    return (
        *(
            Class(known.label, texts[match]) if match in texts else known
            for known, match in zip(classes, matches, strict=True)
        ),
        *(given for index, given in enumerate(described) if index not in matched),
    )


def _spelling(label: Label) -> str:
    return loose(str(int(label) if isinstance(label, float) and label.is_integer() else label))


def _described(label: object, text: object) -> Class:
    if not isinstance(text, str | None):
        raise ShotfitError(f"The description of '{label}' is {text!r}. Give one string.")
    named = Class.named(as_label(label))
    return Class(named.label, tidy(text or "") or named.text)


def _checked(classes: Sequence[Class], origin: object) -> tuple[Class, ...]:
    if not classes:
        raise ShotfitError(f"{origin} holds no classes. Give at least one label.")
    counts = Counter(known.label for known in classes)
    if repeated := [label for label, count in counts.items() if count > 1]:
        raise ShotfitError(f"{origin} repeats {listed(repeated)}. Give each label once.")
    return tuple(classes)


def _merged(classes: Sequence[Class]) -> tuple[Class, ...]:
    """One class for labels that look the same, with the first description given to any."""
    merged: dict[Label, Class] = {}
    for label, known in zip(unified([known.label for known in classes]), classes, strict=True):
        if merged.get(label) in (None, Class.named(label)):
            merged[label] = Class(label, known.text)
    return tuple(merged.values())


def _from_table(table: Table) -> list[Class]:
    headers = list(filter(None, table.header))
    if len(headers) > 1 and table.column(_COLUMNS["text"], "Keep one.") is None:
        warn(f"{table.path} has no 'description' among {listed(headers)}. Only labels are used.")
    classes = []
    for number, cells in table.records(_COLUMNS):
        label, text = (cells[key] if has_value(cells[key]) else "" for key in _COLUMNS)
        if label:
            classes.append(_described(label, text))
        elif text or tidy(cells["label"]):
            raise ShotfitError(f"Line {number} of {table.path} has no label. Add one.")
    return classes


def _bare_column(path: Path, encoding: str | None) -> Table:
    sheets = [list(lines) for lines in readings(path, encoding).values()]
    first = next((cells for lines in sheets for _, cells in lines if any(cells)), [])
    if {"description", "descriptions"} & set(map(loose, first)):
        raise ShotfitError(
            f"{path} has descriptions, but no column headed 'label'. Add one that names each class."
        )
    if any(any(cells[1:]) for lines in sheets for _, cells in lines):
        raise ShotfitError(
            f"{path} has several columns, and none is headed 'label'. "
            "Head them 'label' and 'description', or list the labels in a .txt file."
        )
    return Table(path, ["label"], iter(sheets[0] if sheets else []))
