"""Writing predictions as they come, so that no failure loses any."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from shotfit.common.errors import ShotfitError, warn
from shotfit.common.files import (
    cannot_write,
    keep_permissions,
    only_writer,
    put_in_place,
    remove_drafts,
    set_aside,
    write_atomically,
)
from shotfit.common.terminal import visible
from shotfit.images.fingerprints import fingerprints
from shotfit.outputs import check_output
from shotfit.predictions.resuming import Done, read_done
from shotfit.predictions.rows import Row, as_record, columns
from shotfit.predictions.untouched import loses_nothing
from shotfit.tabular.writing import Csv, RowFormat, format_of

Record = Mapping[str, object]


@dataclass(frozen=True)
class RowWriter:
    write: Callable[[Row], None]
    done: Done


@contextlib.contextmanager
def open_rows(
    path: Path | None,
    *,
    model: str,
    top: int = 1,
    resume: bool = False,
    identify: bool = True,
    multi_label: bool = False,
) -> Iterator[RowWriter]:
    """A writer to a .csv or .jsonl file, or of CSV to standard output.

    With `identify`, a row that has no fingerprint gets that of its file.
    """

    def record(row: Row) -> Record:
        if identify and not row.fingerprint and row.status != "error":
            row = replace(row, fingerprint=fingerprints([row.path], cache=False)[0])
        return as_record(row, model, top, multi_label)

    if path is None:
        if resume:
            raise ShotfitError("--resume needs a file to continue. Name it with -o.")
        printer = _StandardOutput(Csv(columns(top, multi_label)))
        yield RowWriter(lambda row: printer.write(record(row)), Done(printer.form))
        printer.finish()
        return
    form = format_of(path)(columns(top, multi_label))
    check_output(path)
    with only_writer(path), contextlib.closing(_File(path, form, model, resume)) as file:
        yield RowWriter(lambda row: file.write(record(row)), file.done)
        file.finish()


class _StandardOutput:
    def __init__(self, form: RowFormat) -> None:
        if sys.__stdout__ is None:
            raise ShotfitError("Standard output is closed. Name a file with -o.")
        self.form = form
        self._header = form.header.decode("utf-8-sig").encode()  # Pipes want no byte-order mark.

    def write(self, record: Record) -> None:
        if sys.stdout.isatty():
            record = {k: visible(v) if isinstance(v, str) else v for k, v in record.items()}
        self._print(self.form.encode(record))

    def finish(self) -> None:
        self._print(b"")

    def _print(self, content: bytes) -> None:
        sys.stdout.buffer.write(self._header + content)
        sys.stdout.buffer.flush()
        self._header = b""


class _File:
    """Touches nothing until the first row, and replaces an earlier file only when finished."""

    def __init__(self, path: Path, form: RowFormat, model: str, resume: bool) -> None:
        self._path, self._partial = path, path.with_name(f"{path.name}.partial")
        self._file: BinaryIO | None = None
        self._model = model
        self._resumable = self._read_resumable(form, model) if resume else []
        self.done = self._resumable[0] if self._resumable else Done(form)
        self._draft = self.done.file or (self._partial if os.path.lexists(path) else path)
        remove_drafts(path.parent, of=self._partial)
        if path.exists():
            try:
                path.open("ab").close()  # It may be read-only, or open in Excel.
            except OSError as error:
                raise self._failure(error) from error

    def _read_resumable(self, form: RowFormat, model: str) -> list[Done]:
        """Of the file and its .partial, those that this run could have left, the newest first."""
        files = filter(Path.exists, (self._path, self._partial))
        resumable, refusals = [], []
        for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
            try:
                resumable.append(read_done(file, form, model))
            except ShotfitError as refusal:
                refusals.append(refusal)
        if refusals and not resumable:
            raise refusals[0]
        return resumable

    def write(self, record: Record) -> None:
        try:
            file = self._file or self._begin()
            file.write(self.done.form.encode(record))
            file.flush()
        except OSError as error:
            raise self._failure(error) from error

    def _begin(self) -> BinaryIO:
        done, draft = self.done, self._draft
        if not done.file:
            if draft.exists() and not (draft == self._partial and _begins_like(draft, done.form)):
                set_aside(draft)
        elif done.file == self._partial and _is_newer(self._path, than=self._partial):
            set_aside(self._path)  # It was finished after this run began.
        if draft.exists() and draft.stat().st_size != done.size:
            os.truncate(draft, done.size)  # The last row was cut off.
        if done.needs_rewriting:
            content = done.form.header + b"".join(row for _, row in done.contents())
            real = draft.resolve() if draft.is_symlink() else draft
            write_atomically(real, content, is_replaceable=lambda _: not done.may_lose_work)
        self._file = draft.open("ab")
        if draft == self._partial:
            keep_permissions(draft, self._path)
        self._file.write(b"" if done.size else done.form.header)
        return self._file

    def _carry_over(self) -> None:
        """A resumed run only adds: the file that it replaces may have rows for other images."""
        for earlier in self._resumable[1:]:
            ours = read_done(self._partial, self.done.form, self._model)
            for image, row in earlier.contents():
                if image not in ours.rows and os.path.lexists(image):
                    self.write(dict.fromkeys(ours.form.columns, "") | earlier.form.decode(row))

    def finish(self) -> None:
        try:
            file = self._file or self._begin()
            if self._draft == self._partial:
                self._carry_over()
            file.flush()
            os.fsync(file.fileno())
            file.close()
            if self._draft == self._partial:
                kind = type(self.done.form)
                is_replaceable = partial(loses_nothing, new=self._partial, kind=kind)
                put_in_place(self._partial, self._path, is_replaceable)
            elif self._resumable[1:]:
                self._partial.unlink()
            elif self._partial.exists():
                warn(f"{self._partial} is left from another run. Delete it if you do not need it.")
        except OSError as error:
            raise self._failure(error) from error

    def close(self) -> None:
        if self._file is None or self._file.closed:
            return
        with contextlib.suppress(OSError):  # The failure that stopped the run matters more.
            self._file.close()
        if self._draft != self._path:
            warn(f"{self._path} is unchanged. The new rows are in {self._draft}, for --resume.")

    def _failure(self, error: OSError) -> ShotfitError:
        if self._file is None:
            return cannot_write(self._path, error)
        return ShotfitError(
            f"Cannot write {self._path}: {error.strerror or error}. "
            "The rows so far are kept: put that right, then add --resume."
        )


def _begins_like(path: Path, form: RowFormat) -> bool:
    with path.open("rb") as file:
        return form.opening.startswith(file.read(len(b'{"path": ')))


def _is_newer(path: Path, than: Path) -> bool:
    return path.exists() and path.stat().st_mtime_ns > than.stat().st_mtime_ns
