"""One column as a field: its classes as they were read, and what is to become of each."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from shotfit.common.labels import NONE_OF_THESE, is_none_of_these
from shotfit.datasets import spellings
from shotfit.datasets.catalogues import is_mostly_empty, keyword_lists
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset, Entry, Keywords
from shotfit.datasets.exports import SEVERAL
from shotfit.datasets.folders import first_copies
from shotfit.tabular.keywords import has_semicolon, split_keywords
from shotfit.tabular.tables import has_value
from shotfit.tabular.text import tidy

MOST_CLASSES = 2_000
_MOST_LISTED = 100

Flag = Literal["", "same", "near", "doubt", "no answer", "several", "empty"]

_WHY: dict[Flag, str] = {
    "": "",
    "same": "It differs from “{}” only in case or spacing, so they are one class. If they are two, "
    "give this one another name.",
    "near": "It may be a slip for “{}”.",
    "doubt": "It has a question mark, so it may be wrong.",
    "no answer": "It seems to say that these pictures have no label yet.",
    "several": "It holds several labels. To have them all, make this a field of keywords.",
    "empty": "The cell is empty: these pictures have no keyword, or are not labelled yet.",
}


@dataclass(frozen=True)
class Choice:
    """A column, or a level of folders, to take as a field.

    Attributes:
        column: Its name in the preview.
        field: The field's name, if it is another.
        multiple: Whether a picture may have several keywords. By default the cells decide.
        classes: For a name as it was read, the class that it goes into, or None to leave it out.
    """

    column: str
    field: str = ""
    multiple: bool | None = None
    classes: dict[str, str | None] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Found:
    """A name as it was read. It goes `into` a class, or is left out. `why` explains a `flag`."""

    name: str
    count: int
    into: str | None
    flag: Flag = ""
    like: str = ""
    why: str = ""


@dataclass(frozen=True)
class Conflict:
    """One picture that has several labels in a field that takes one. It is left out."""

    file: str
    labels: list[str]


@dataclass(frozen=True)
class FieldPreview:
    """A choice, with how many `pictures` get a label, and how many `guesses` are left out."""

    column: str
    field: str
    multiple: bool
    classes: list[Found]
    pictures: int
    guesses: int
    conflicts: list[Conflict]
    conflict_count: int


def preview_field(
    choice: Choice, entries: Sequence[Entry]
) -> tuple[FieldPreview, Dataset, list[str]]:
    """The field, its labels, and notes for the user."""
    own = [entry for entry in entries if not entry.is_guess and (choice.multiple or entry.label)]
    guessed = {entry.file for entry in entries if entry.is_guess} - {entry.file for entry in own}
    names = _names(Counter(entry.label for entry in own), bool(choice.multiple))
    given: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in own:
        given[entry.file] |= dict.fromkeys(names[entry.label])
    counts = Counter(name for each in given.values() for name in each)
    notes = [_of_guesses(choice.column, len(guessed), bool(own))] if guessed else []
    if len(counts) > MOST_CLASSES:
        notes.append(
            f"“{choice.column}” has {len(counts):,} different values, and a field takes at most "
            f"{MOST_CLASSES:,} classes. Choose another."
        )
        given, counts = {}, Counter()
    classes = _classes(counts, choice.classes, len(given))
    into = {found.name: found.into for found in classes}

    # A picture has what was said of any copy of it.
    firsts, said = first_copies(given), defaultdict[str, dict[str, None]](dict)
    for file, each in given.items():
        said[firsts[file]] |= each
    conflicts = []
    if choice.multiple:
        unsure = {found.name for found in classes if found.flag and found.into is None}
        partial = {entry.file for entry in own if entry.is_partial}
        data = _keywords({file: said[firsts[file]] for file in given}, into, unsure, partial)
    else:
        labels = {file: sorted({*filter(None, map(into.get, each))}) for file, each in said.items()}
        conflicts = [Conflict(file, each) for file, each in labels.items() if len(each) > 1]
        kept = (file for file, each in given.items() if any(map(into.get, each)))
        data = _labels({f: one[0] for f in kept if len(one := labels[firsts[f]]) == 1})
    shown = FieldPreview(
        *(choice.column, choice.field, bool(choice.multiple), classes, len(data), len(guessed)),
        *(conflicts[:_MOST_LISTED], len(conflicts)),
    )
    return shown, data, notes


def _names(cells: Counter[str], multiple: bool) -> dict[str, tuple[str, ...]]:
    """The names in each cell. An empty one among keywords has the name ''."""
    if not multiple:
        names = {cell: tidy(cell.replace(SEVERAL, "; ")) for cell in cells}
        return {cell: (name,) if name else () for cell, name in names.items()}
    lists = keyword_lists(cells)
    return {cell: own or (NONE_OF_THESE * bool(tidy(cell)),) for cell, own in lists.items()}


def _of_guesses(column: str, count: int, has_others: bool) -> str:
    if has_others:
        return f"{count:,} of the labels in “{column}” are a model's guesses, and are left out."
    return (
        f"All {count:,} labels in “{column}” are a model's guesses. Only a person's labels are "
        "taken: those that were corrected, or whose status is “known”."
    )


def _classes(counts: Counter[str], chosen: Mapping[str, str | None], pictures: int) -> list[Found]:
    """The commonest first."""
    flags = {name: _flag(name) for name in counts}
    usual = spellings.commonest_spellings({n: counts[n] for n in counts if not flags[n]})
    sizes = Counter[str]()
    for name, spelling in usual.items():
        sizes[spelling] += counts[name]
    doubted = {name: 0 for name in counts if flags[name] == "doubt"}
    near = spellings.near_spellings({**sizes, **doubted})

    def found(name: str) -> Found:
        flag, like, into = flags[name], near.get(name, ""), None
        if flag == "empty":
            into = None if is_mostly_empty(counts[name], pictures) else NONE_OF_THESE
        elif not flag and usual[name] != name:
            flag, like, into = "same", usual[name], found(usual[name]).into
        elif not flag:
            # Two names that are both in common use are likelier to be two classes.
            flag, into = "near" if like else "", None if sizes[name] < sizes[like] else name
        into = tidy(chosen.get(name, into) or "") or None
        return Found(name, counts[name], into, flag, like, _WHY[flag].format(like))

    classes = [found(name) for name, _ in counts.most_common()]
    final = spellings.commonest_spellings(dict.fromkeys(filter(None, (c.into for c in classes)), 1))
    return [replace(each, into=final.get(each.into or "")) for each in classes]


def _flag(name: str) -> Flag:
    if not name:
        return "empty"
    if spellings.is_no_answer(name) or spellings.is_vague(name) or not has_value(name):
        return "no answer"
    if has_semicolon(name):
        return "several"
    return "doubt" if spellings.is_doubted(name) else ""


def _labels(labels: Mapping[str, str]) -> Dataset:
    places = {label: place for place, label in enumerate(sorted(set(labels.values())))}
    targets = tuple(places[label] for label in labels.values())
    return Dataset(tuple(labels), targets, tuple(map(Class.named, places)))


def _keywords(
    given: Mapping[str, Iterable[str]],
    into: Mapping[str, str | None],
    unsure: set[str],
    partial: set[str],
) -> Dataset:
    """A picture whose list had an `unsure` name, now left out, may have any other keyword too."""
    words = {name: split_keywords(new or "") for name, new in into.items()}
    lists, are_whole = {}, []
    for file, names in given.items():
        is_none = any(is_none_of_these(into[name]) for name in names)
        is_whole = file not in partial and (is_none or unsure.isdisjoint(names))
        if (own := [word for name in names for word in words[name]]) or is_whole:
            lists[file] = own
            are_whole.append(is_whole)
    data = Dataset.of_keywords(lists, list(lists.values()))
    pairs = zip(data.keywords or (), are_whole, strict=True)
    return replace(
        data, keywords=tuple(k if whole else Keywords(k.has, k.has, True) for k, whole in pairs)
    )
