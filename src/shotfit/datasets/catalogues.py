"""Labelled images from a table: a catalogue, or a file of predictions."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from shotfit.common.errors import ShotfitError, either, listed, warn
from shotfit.common.files import StrPath
from shotfit.datasets.classes import LABEL_HEADERS
from shotfit.datasets.dataset import Dataset, Entry, gather, unlabelled
from shotfit.datasets.exports import (
    SEVERAL,
    NearlyOneHotError,
    from_one_hot,
    one_label,
    read_records,
)
from shotfit.datasets.locating import locate, locate_predicted
from shotfit.datasets.splits import Split, missing_split, split_named
from shotfit.images.formats import has_image_suffix
from shotfit.predictions import rows as predictions
from shotfit.tabular.tables import HEADER_WITHIN, Line, Table, has_value, readings, table_among
from shotfit.tabular.text import loose

IMAGE_HEADERS = (
    *("path", "image path", "file path", "image", "images", "image name", "image file"),
    *("image id", "img", "file", "file name", "photo", "picture"),
)
_FOLDER_HEADERS = ("relative path", "folder", "subfolder", "directory")
# What `tag` adds to a catalogue. They are named so that they are never taken for the owner's own.
TAGGED_HEADERS = ("shotfit label", "shotfit confidence", "shotfit status", "shotfit guess")
_CHOICE = ("choice",)  # Label Studio's name for the label


class NoHeaderError(ShotfitError):
    """The table does not say which columns hold its images and labels."""


def read_catalogue(
    path: Path,
    split: Split,
    images: Path | None,
    columns: tuple[str, str] | None,
    encoding: str | None,
    near: Sequence[StrPath] = (),
    guesses: bool = False,
    cache: bool = True,
) -> Dataset:
    table, headers = _open(path, columns, encoding)
    present = set(map(loose, table.header))
    # Predictions may have lost the columns that their reader had no use for.
    has_guesses = len(present & {"confidence", "status", "fingerprint", "guess"}) > 1
    predicted = has_guesses and "path" in present and bool(present & {"error", "fingerprint"})
    ours = {*predictions.columns(len(present) // 2)} - {"label"} if has_guesses else ()
    others = {name: (name,) for name in ("split", *TAGGED_HEADERS[2:], *ours)}
    wanted = {**others, **headers, "folder": folder_header(table, headers)}
    rows = list(table.records(wanted, _name_the_columns()))
    if splits := {name for _, cells in rows if (name := split_named(cells["split"]))}:
        if split not in splits:
            raise missing_split(path, split, sorted(splits))
        rows = [row for row in rows if split_named(row[1]["split"]) == split]
    if not (kept := _with_one_label(rows, path, predicted)):
        raise ShotfitError(f"{path} holds no labelled images. Add a row for each image.")

    files: Sequence[str | None]
    names = [cells["image"] for cells in kept]
    if predicted:
        marks = list(map(predictions.fingerprint_in, kept))
        files = locate_predicted(names, marks, path, images, near, kept[0]["model"], cache)
    else:
        files = locate(names, path, images, [cells["folder"] for cells in kept])
    if changed := [name for name, file in zip(names, files, strict=True) if not file]:
        warn(f"Skipped {listed(changed)} in {path}: {predictions.CHANGED}")
    heading = loose(table.header[table.column(headers["label"], "") or 0])
    choosers = predictions.SEARCHED, predictions.SUGGESTED, predictions.REVIEWED
    entries = (
        Entry(file, c["label"], _is_guess(c, heading, present), c.get("model") in choosers)
        for c, file in zip(kept, files, strict=True)
        if file
    )
    data = gather(entries, path)
    if heading != loose(TAGGED_HEADERS[0]) or guesses or split == "train":
        return data
    if not (data := data.without_guesses()):  # They can be learned from, but they test nothing.
        raise ShotfitError(f"{path} holds a model's guesses, not answers. Use 'shotfit audit'.")
    return data


def is_tagged_guess(label: str, status: str, guess: str) -> bool:
    """Whether a filled `shotfit label` cell holds the guess that `tag` put there."""
    if loose(status) == "known":
        return False
    if guess:
        return not predictions.is_typed_over(label, guess)
    return loose(status) not in ("unsure", "error", "")  # With these, `tag` leaves the cell empty.


def _is_guess(cells: Mapping[str, str], heading: str, present: set[str]) -> bool:
    """Whether the label, from the column with this loose heading, is a model's."""
    label, _, status, guess = TAGGED_HEADERS
    if heading == loose(label):
        known_status = cells[status] if loose(status) in present else "ok"
        return is_tagged_guess(cells["label"], known_status, cells[guess])
    if heading == loose(guess):
        return True
    if "guess" not in cells:
        return False
    if heading == "label":
        return not predictions.is_persons(cells)
    return bool(re.fullmatch(r"guess|label\d+", heading))


def _with_one_label(
    rows: list[tuple[int, dict[str, str]]], path: Path, predicted: bool
) -> list[dict[str, str]]:
    kept, blank, several = [], [], []
    for number, cells in rows:
        status = cells.get("status") or cells[TAGGED_HEADERS[2]]
        if (label := one_label(cells["label"])) == SEVERAL:
            several.append(number)
        elif has_value(cells["image"]) and has_value(label):
            kept.append(cells | {"label": label})
        elif label or loose(status) not in ("unsure", "error"):  # as we write them
            blank.append(number)
    if blank:
        warn(f"Skipped the lines of {path} that lack an image or a label: {listed(blank)}.")
    if several:
        warn(f"Skipped the lines of {path} that give an image several labels: {listed(several)}.")
    blanks = () if predicted else unlabelled((cells["label"] for cells in kept), path)
    return [cells for cells in kept if cells["label"] not in blanks]


def folder_header(table: Table, headers: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The column that may hold each image's folder, unless the user gave it another meaning."""
    present, taken = list(map(loose, table.header)), {loose(h[0]) for h in headers.values()}
    free = (n for n in _FOLDER_HEADERS if present.count(loose(n)) == 1 and loose(n) not in taken)
    return tuple(itertools.islice(free, 1))


def _open(
    path: Path, columns: tuple[str, str] | None, encoding: str | None
) -> tuple[Table, dict[str, tuple[str, ...]]]:
    """The table, and the headers under which its images and labels are."""
    records = read_records(path, encoding) if path.suffix.lower() in (".json", ".jsonl") else None

    def candidates() -> list[Iterator[Line]]:
        return readings(path, encoding) if records is None else [iter(records)]

    if columns and (table := table_among(candidates(), path, columns[:1], columns[1:])):
        return table, {"image": columns[:1], "label": columns[1:]}
    for labels in (LABEL_HEADERS, _CHOICE):
        # A file of corrections keeps its own headers, even beside a catalogue that needs --columns.
        table = table_among(candidates(), path, IMAGE_HEADERS, labels)
        if table and (not columns or set(predictions.FIXED_COLUMNS) <= set(table.header)):
            return table, {"image": IMAGE_HEADERS, "label": labels}
    widest: list[str] = []
    hint = ""
    for lines in candidates():
        start = [line for line in itertools.islice(lines, HEADER_WITHIN) if any(line[1])]
        if start and not columns and (header := _implied_header(start[0][1])):
            table = Table(path, header, itertools.chain(start, lines))
            return table, {"image": ("image",), "label": ("label",)}
        headings = start if records is None else start[:1]
        widest = max([widest, *(list(filter(None, cells)) for _, cells in headings)], key=len)
    if not columns and (table := table_among(candidates(), path, IMAGE_HEADERS)):
        kept = [table.column(names, _name_the_columns()) for names in (IMAGE_HEADERS, ["split"])]
        try:
            if table := from_one_hot(table, [at for at in kept if at is not None]):
                return table, {"image": IMAGE_HEADERS, "label": ("label",)}
        except NearlyOneHotError as error:
            hint = f" {error}"
    if not widest:
        raise NoHeaderError(f"{path} is empty. Add the header 'image,label' and a row an image.")
    image, label = columns or ("image", "label")
    raise NoHeaderError(
        f"{path} has no header with '{image}' and '{label}'; it has {listed(widest, 12)}. "
        + _name_the_columns()
        + hint
    )


def _name_the_columns() -> str:
    return either(
        "Name the two columns with --columns IMAGE,LABEL.",
        "Head the two columns 'image' and 'label', or give the images and their labels as lists.",
    )


def _implied_header(cells: list[str]) -> list[str] | None:
    """A file name beside one other cell needs no header."""
    header = ["image" if has_image_suffix(cell) else "label" for cell in cells]
    return header if sorted(header) == ["image", "label"] else None
