"""What an earlier run has already written."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import stamp_of
from shotfit.images.fingerprints import follow
from shotfit.images.walking import identities, identity, respelled
from shotfit.predictions.rows import AUDITED, CONFIRM, Row, fingerprint_in, is_persons
from shotfit.tabular.keywords import split_keywords
from shotfit.tabular.text import cannot_read, loose
from shotfit.tabular.writing import RowFormat, as_file_name, storable


class Written(NamedTuple):
    """A whole row of the file."""

    start: int
    length: int
    fingerprint: str
    known: str | None  # its label, if that is the user's own
    error: str | None
    moved_to: str = ""

    @property
    def is_known(self) -> bool:
        return self.known is not None  # A list of keywords may be empty.


class Done:
    """The rows that a resumed run need not write again, by the file that each one names."""

    def __init__(self, form: RowFormat, file: Path | None = None) -> None:
        self.form, self.file = form, file
        self.size = 0  # The header and the whole rows take up this many bytes.
        self.rows: dict[str, Written] = {}
        self.needs_rewriting = False
        self.may_lose_work = False  # by that rewriting

    def __contains__(self, path: str) -> bool:
        return bool(self.rows) and identity(path) in self.rows

    def __len__(self) -> int:
        return len(self.rows)

    def knows(self, path: str, label: object) -> bool:
        """Whether the image's row holds this label as the user's own."""
        return self.rows[identity(path)].known == _spelling(storable(str(label)).decode())

    def errors(self, images: Iterable[str]) -> Iterator[Row]:
        """The error rows of these images."""
        if failed := {file: row for file, row in self.rows.items() if row.error is not None}:
            for path, file in identities(images):
                if row := failed.get(file):
                    yield Row(path, None, None, "error", row.error or "", (), "", row.fingerprint)

    def add(self, file: str, row: Written) -> None:
        """Of two rows for one file the last counts, unless only the first is the user's own."""
        if old := self.rows.get(file):
            row, old = (old, row) if old.is_known and not row.is_known else (row, old)
            self._drop(old)
        self.rows[file] = row

    def update(self, images: Sequence[str], cache: bool) -> None:
        """Have each row follow its picture, and drop those of images that have changed."""
        if not (self.file and self.rows):
            return
        inputs = {file: path for path, file in identities(images)}
        before, self.rows, unmoved = self.rows, {}, {}
        places = [inputs.get(file, file) for file in before]
        found = follow(places, [row.fingerprint for row in before.values()], images, cache)
        for file, old, new in zip(before, places, found, strict=True):
            if new and new != old:
                self.rows[identity(new)] = before[file]._replace(moved_to=new)
                self.needs_rewriting = True
            else:
                unmoved[file] = new is None and file in inputs

        unseen = {loose(Path(file).name) for file in inputs.keys() - before.keys()}
        last_written = self.file.stat().st_mtime_ns
        for file, is_stale in unmoved.items():
            row = before[file]
            if not (row.fingerprint or row.is_known):  # Then only dates and names can tell.
                if (stamp := stamp_of(file)) is None:
                    is_stale = loose(Path(file).name) in unseen
                elif file in inputs:
                    is_stale = stamp.changed > last_written or row.error is not None
            if file in self.rows or (is_stale and not row.is_known):
                self._drop(row)
                continue
            self.rows[file] = row
            if is_stale:
                warn(f"Your label stays for {inputs[file]}, but its picture has changed. {CONFIRM}")
        if again := [inputs[file] for file in unmoved if file in inputs and file not in self.rows]:
            warn(f"These have changed or were unreadable, and are labelled again: {listed(again)}.")

    def _drop(self, row: Written) -> None:
        self.needs_rewriting = True
        # In a format without the `guess` column, any label may have been typed.
        self.may_lose_work |= row.is_known or not ("guess" in self.form.columns or row.error)

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """Each image and its row's bytes, in the order of the file."""
        if self.file:
            with self.file.open("rb") as file:
                for image, row in sorted(self.rows.items(), key=lambda item: item[1].start):
                    file.seek(row.start)
                    record = file.read(row.length)
                    if row.moved_to:
                        record = self.form.encode(self.form.decode(record) | {"path": row.moved_to})
                    yield image, record


def read_done(path: Path, form: RowFormat, model: str) -> Done:
    """Refuses any file that the same command could not have left."""
    done = Done(_form_begun(path, form), path)
    try:
        start = _start(path, done.form, model)
        for record, fields in _records(path, done.form, model):
            if fields:
                known = _spelling(fields["label"]) if is_persons(fields) else None
                is_error = fields["status"] == "error" and known is None
                error = str(fields["error"]) if is_error else None
                name, mark = as_file_name(fields["path"]), fingerprint_in(fields)
                image = identity(str(start / name) if mark else respelled(start, name))
                done.add(image, Written(done.size, len(record), mark, known, error))
            done.size += len(record)
    except OSError as error:
        raise cannot_read(path, error) from error
    except (csv.Error, RecursionError, TypeError, ValueError) as error:
        raise ShotfitError(
            f"Cannot resume {path}: its rows are not {','.join(form.columns)}. "
            "Give the same --top as before, or write to another file."
        ) from error
    return done


def _spelling(cell: object) -> str:
    """The same for labels that are spelled alike, and for keywords in any order."""
    return ";".join(sorted(map(loose, split_keywords("" if cell is None else str(cell)))))


def _form_begun(path: Path, form: RowFormat) -> RowFormat:
    """A file begun in an earlier format, which lacks the last columns, is finished in that."""
    for earlier in (type(form)(form.columns[:-lacking]) for lacking in (2, 3)):
        with (
            suppress(OSError, csv.Error, RecursionError, TypeError, ValueError),
            path.open("rb") as file,
        ):
            if earlier.is_whole(line := file.readline()) and earlier.decode(line):
                return earlier
    return form


def _records(path: Path, form: RowFormat, model: str) -> Iterator[tuple[bytes, Mapping[str, Any]]]:
    """The bytes of the header and of each whole row, the rows with their cells."""
    record, is_first = b"", True
    with path.open("rb") as file:
        for line in file:
            if not form.is_whole(record := record + line):
                # Rows that follow a stray quote must not pass for one unfinished row.
                _require(
                    not re.search(rf',{re.escape(model)}(,[^"]*|,.*")?\r?$'.encode(), line)
                    or not line.endswith(b"\n")
                )
                continue
            fields = form.decode(record)
            if form.header and is_first:
                _require(list(fields) == list(fields.values()))
                fields = {}
            elif _is_audited(fields, model):
                raise ShotfitError(
                    f"Cannot resume {path}: an audit wrote it, and would not cover the new rows. "
                    f"Write to another file, with --known {path} to keep your answers."
                )
            elif fields["model"] != model:
                raise ShotfitError(
                    f"Cannot resume {path}: another model wrote it ({fields['model']}, "
                    f"not {model}). Use that model, or write to another file."
                )
            yield record, fields
            record, is_first = b"", False
    _require(not is_first or form.opening.startswith(record[: len(form.opening)]))


def _is_audited(fields: Mapping[str, Any], model: str) -> bool:
    """In formats 1 and 2, only the rows that it did not assure show an audit."""
    made_by, reason = str(fields["model"]), fields.get("reason")
    return made_by == model + AUDITED or (made_by == model and reason == "not assured")


def _start(path: Path, form: RowFormat, model: str) -> Path:
    """Where relative paths start: here, unless they only lead to images from beside the file."""
    for start in Path(), path.parent:
        names = (as_file_name(row["path"]) for _, row in _records(path, form, model) if row)
        if any(os.path.lexists(start / name) for name in names if not Path(name).is_absolute()):
            return start
    return Path()


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
