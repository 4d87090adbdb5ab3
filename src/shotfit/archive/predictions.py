"""A prediction file, checked and joined to the images that it names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label
from shotfit.datasets.classes import Class, match_labels
from shotfit.datasets.locating import locate_predicted
from shotfit.datasets.spellings import is_no_answer
from shotfit.images.fingerprints import around, follow
from shotfit.predictions.rows import AUDITED, CHANGED, Row, one_each, read_stamped_rows
from shotfit.tabular.keywords import join_keywords
from shotfit.tabular.tables import has_value


@dataclass(frozen=True)
class Predictions:
    """A table's rows, and by their paths the file that holds each picture now.

    An `unsure` row may have no label and no confidence, as `suggest` writes it. A row whose
    picture has given way to another has no file.
    """

    every_row: list[Row]
    files: dict[str, str]
    made_by: str  # the `model` column, or empty if the rows do not agree on it

    @cached_property
    def rows(self) -> list[Row]:
        """Those of the readable images."""
        return [row for row in self.every_row if row.status != "error" and row.path in self.files]

    @property
    def multi_label(self) -> bool:
        """Whether its rows are of keywords."""
        return any(row.keywords is not None for row in self.every_row)

    @property
    def changed(self) -> list[str]:
        return [row.path for row in self.every_row if row.path not in self.files]

    def absent(self) -> set[str]:
        """The paths of the rows whose pictures cannot be found, or have changed."""
        missing = (row.path for row in self.rows if not os.path.exists(self.files[row.path]))  # noqa: PTH110
        return {*missing, *self.changed}

    def relocated(self, rows: Iterable[Row]) -> list[Row]:
        """Those of the rows that have a file, with that as their path."""
        return [replace(row, path=self.files[row.path]) for row in rows if row.path in self.files]


def open_predictions(path: Path, images: Path | None, encoding: str | None) -> Predictions:
    stamped = list(read_stamped_rows(path, encoding))
    stamps = {stamp.removesuffix(AUDITED) for _, stamp in stamped}
    rows = [_checked(row, path) for row in one_each(row for row, _ in stamped)]
    rows = _respelled(_without_blanks(rows, path))
    if all(row.status == "error" for row in rows):
        raise ShotfitError(f"{path} holds no labelled images. Run predict on readable ones.")
    made_by = stamps.pop() if len(stamps) == 1 else ""
    names, marks = [row.path for row in rows], [row.fingerprint for row in rows]
    found = locate_predicted(names, marks, path, images, (), made_by)
    return Predictions(rows, _by_path(rows, found), made_by)


def followed(rows: Iterable[Row], files: Mapping[str, StrPath] | None = None) -> Predictions:
    """The same for rows in memory, whose pictures were at their paths or else at `files`."""
    rows = one_each(rows)
    places = [os.fspath((files or {}).get(row.path, row.path)) for row in rows]
    found = follow(places, [row.fingerprint for row in rows], around(places))
    return Predictions(rows, _by_path(rows, found), "")


def _by_path(rows: Iterable[Row], found: Iterable[str | None]) -> dict[str, str]:
    files = {row.path: file for row, file in zip(rows, found, strict=True)}
    if changed := [path for path, file in files.items() if file is None]:
        warn(f"Left out {listed(changed)}: {CHANGED}")
    return {path: file for path, file in files.items() if file is not None}


def _guesses(rows: Sequence[Row]) -> set[Label]:
    guesses = {label for row in rows if row.status != "known" for label in row.labels}
    return guesses | {label for row in rows for label, _ in row.alternatives}


def _without_blanks(rows: Sequence[Row], path: Path) -> list[Row]:
    """A typed `?` or `n/a` is no answer, unless the model has such a class."""
    typed = {label for row in rows for label in row.labels} - _guesses(rows)
    if blanks := {label for label in typed if is_no_answer(str(label))}:
        warn(f"Skipped {listed(sorted(map(str, blanks)))} in {path}: that is no answer.")

    def without(row: Row) -> Row:
        if kept := tuple(pair for pair in row.keywords or () if pair[0] not in blanks):
            label = join_keywords(label for label, _ in kept)
            return replace(row, label=label, keywords=kept, reason="partial")
        keywords = None if row.keywords is None else ()
        return replace(row, label=None, confidence=None, status="unsure", keywords=keywords)

    return [row if blanks.isdisjoint(row.labels) else without(row) for row in rows]


def _respelled(rows: Sequence[Row]) -> list[Row]:
    """A typed `Heron` is the model's `heron`, and must not get a folder or keyword of its own."""
    guesses = _guesses(rows)
    classes = [Class.named(label) for label in guesses]
    typed = list({label for row in rows for label in row.labels} - guesses)
    matches = zip(typed, match_labels(typed, classes), strict=True)
    spelling = {label: classes[at].label for label, at in matches if at is not None}

    def respelled(row: Row) -> Row:
        labels = [spelling.get(label, label) for label in row.labels]
        if row.keywords is None:
            return replace(row, label=labels[0])
        keywords = tuple((label, 1.0) for label in labels)
        return replace(row, label=join_keywords(labels), keywords=keywords)

    return [row if spelling.keys().isdisjoint(row.labels) else respelled(row) for row in rows]


def _checked(row: Row, path: Path) -> Row:
    if row.label is None and row.status not in ("unsure", "error"):
        raise ShotfitError(f"In {path}, {row.path} has no label. Give it one, or delete its row.")
    if row.status == "known" and not all(has_value(str(label)) for label in row.labels):
        raise ShotfitError(f"In {path}, {row.path} has '{row.label}' for a label. Give it one.")
    if not 0 <= (row.confidence or 0) <= 1:
        raise ShotfitError(
            f"In {path}, {row.path} has the confidence {row.confidence:g}, which is not from 0 "
            "to 1. A spreadsheet may have misread the decimal point: run predict again."
        )
    return row
