"""Carrying out the plan for a sorted folder, so that a kill loses nothing and a rerun finishes.

A file is removed only if its content is elsewhere too, and replaced only if it is as we left it.
"""

import contextlib
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from shotfit.archive.holdings import Holdings, as_recorded
from shotfit.archive.placing import Filing, Plan
from shotfit.archive.tagging.contents import (
    brought_up_to_date,
    given_by,
    is_ours_alone,
    other_classes,
)
from shotfit.archive.tagging.fields import DEFAULT_FIELD
from shotfit.archive.tagging.places import Folder
from shotfit.common.errors import ShotfitError, flag, warn
from shotfit.common.files import draft_of, is_too_long, write_atomically
from shotfit.datasets.folders import Placed
from shotfit.images.cloud import NOT_HERE, is_in_cloud
from shotfit.images.walking import SORT_RECORD
from shotfit.predictions.rows import Row
from shotfit.tabular.writing import Csv

Outcome = Literal["unreadable", "left alone", "moved", "filed", "updated", "already there"]


class Filer:
    """`rows` are by the absolute paths of their pictures."""

    def __init__(
        self, held: Holdings, rows: Mapping[Path, Row], field: str, link: bool, dry_run: bool
    ) -> None:
        self.outcomes: dict[Filing, Outcome] = {}
        self.removed: list[str] = []
        self._held, self._folder, self._rows = held, held.folder, rows
        self._field, self._link, self._dry_run = field, link, dry_run
        self._pictures = {row.path: picture for picture, row in rows.items()}
        self._lines = {line.sorted: line for line in held.record}
        self._written = sorted(held.record)

    def carry_out(self, plan: Plan, progress: Callable[[int, int], None] | None) -> None:
        filed = {filing.path for filing in plan.filings}
        for place, row in self._held.matched.items():
            if row.path in filed:  # It may have been renamed.
                self._lines[place] = self._lines[place]._replace(original=as_recorded(row.path))
        for path, original, place, is_companion in plan.filings:
            own = None if is_companion else self._rows[original]
            earlier = self._lines.get(plan.sources.get(place, place))
            facts = (own.status, own.fingerprint) if own else ("", "")
            self._lines[place] = Placed(
                as_recorded(path), place, *facts, earlier.digest if earlier else ""
            )
        self._write_record()  # before any file, which would otherwise pass for the owner's
        try:
            for place, new_place, row in plan.extras:
                with self._explained(place):
                    self._take_along(place, new_place, row)
            for done, filing in enumerate(plan.filings, 1):
                with self._explained(filing.place):
                    if outcome := self._file(filing, plan.sources.get(filing.place)):
                        self.outcomes[filing] = outcome
                if progress:
                    progress(done, len(plan.filings))
            for places, row in plan.surplus:
                with self._explained(next(reversed(places))):
                    self._remove_surplus(places, row)
            self.outcomes |= dict.fromkeys(plan.by_hand, "left alone")
            self._tidy(plan, filed)
        except BaseException:
            with contextlib.suppress(ShotfitError):  # A full disk has been reported already.
                self._write_record()
            raise
        self._write_record()

    def _file(self, filing: Filing, source: str | None) -> Outcome | None:
        copy = self._move(source, filing.place) if source else self._folder / filing.place
        outcome = self._make_like(filing.original, copy, filing.place)
        return "moved" if source and outcome in ("updated", "already there") else outcome

    def _make_like(self, original: Path, copy: Path, place: str) -> Outcome | None:
        """None for a sidecar that would say nothing."""
        if is_in_cloud(copy) or (is_in_cloud(original) and os.path.lexists(copy)):
            return "already there"  # Comparing them would download one.
        if is_in_cloud(original):
            warn(f"Cannot read {original}: {NOT_HERE}")
            return "unreadable"
        if not (os.path.isfile(original) and os.access(original, os.R_OK)):  # noqa: PTH113 (long names)
            warn(f"Cannot read {original}: it is missing, or not yours to read.")
            return "unreadable"
        is_there = os.path.lexists(copy)
        if copy.is_symlink() or (self._link and not is_there):
            if copy.exists() and copy.samefile(original):
                return "already there"
            self._put(copy, lambda draft: draft.symlink_to(original))
            return "updated" if is_there else "filed"

        row = self._rows_by_sidecar.get(original) if _is_sidecar(original) else None
        content = self._retagged(original, row) if row else None
        if is_there and self._is_like(original, copy, row, content):
            self._note_digest(place, copy, only_if_none=not row)
            return "already there"
        if is_there and not self._is_as_left(copy, place):
            if row and self._retag(copy, row) and self._is_like(original, copy, row, content):
                self._note_digest(place, copy)
                return "updated"
            warn(f"{copy} is left alone, although it differs from {original}.")
            return "left alone"
        if row and content is None:
            self._remove(copy, place)
            return None
        if content is None or content == original.read_bytes():
            self._put(copy, lambda draft: shutil.copy2(original, draft))
        else:
            self._put(copy, lambda draft: _write_like(original, draft, content))
        self._note_digest(place, copy)
        return "updated" if is_there else "filed"

    def _take_along(self, place: str, new_place: str, row: Row) -> None:
        copy = self._folder / place if place == new_place else self._move(place, new_place)
        if copy.is_symlink():
            if not copy.exists():
                self._remove(copy, new_place)
        elif _is_sidecar(copy) and not self._retag(copy, row):
            self._remove(copy, new_place)

    def _remove_surplus(self, places: Mapping[str, Path | None], row: Row) -> None:
        def is_spare(copy: Path, original: Path | None) -> bool:
            if copy.is_symlink() or (_is_sidecar(copy) and is_ours_alone(copy)):
                return True
            if not (original and original.is_file()) or is_in_cloud(original) or is_in_cloud(copy):
                return False
            if _is_sidecar(copy):
                return self._retagged(copy, row) == self._retagged(original, row)
            return filecmp.cmp(original, copy, shallow=False)

        copies = {place: self._folder / place for place in places}
        present = {place: copy for place, copy in copies.items() if os.path.lexists(copy)}
        *_, picture = copies.values()
        # An earlier state of a file that the archive still has is spare too, as it is on updating.
        if all(
            is_spare(copy, own := places[place])
            or (own and own.is_file() and self._is_as_left(copy, place))
            for place, copy in present.items()
        ):
            for place, copy in present.items():
                self._remove(copy, place)
            return
        for copy in present.values():
            if _is_sidecar(copy) and not copy.is_symlink():
                self._retag(copy, row)
        warn(
            f"{picture} no longer has that folder's label. It stays, since it or a file beside it "
            "is not in the archive as it is there: delete it if you wish."
        )

    @cached_property
    def _rows_by_sidecar(self) -> dict[Path, Row]:
        folder_of = cache(Folder)
        return {
            file: row
            for picture, row in self._rows.items()
            for file in folder_of(picture.parent).sidecars(picture)
        }

    @cached_property
    def _is_another_field(self) -> bool:
        """Sorted without its name, one field must not replace the keywords of the default one."""
        given = map(given_by, self._rows.values())
        return self._field == DEFAULT_FIELD and bool(other_classes(self._rows_by_sidecar, given))

    def _retagged(self, sidecar: Path, row: Row) -> bytes | None:
        given = {} if self._is_another_field else {self._field: given_by(row)}
        return brought_up_to_date(sidecar, self._pictures[row.path], given)

    def _retag(self, copy: Path, row: Row) -> bool:
        """Change only our keywords in it. False if there is no longer any need for it."""
        if is_in_cloud(copy):
            return True
        content = self._retagged(copy, row)
        if content is not None and content != copy.read_bytes():
            self._put(copy, lambda draft: _write_like(copy, draft, content))
        return content is not None

    def _is_like(self, original: Path, copy: Path, row: Row | None, content: bytes | None) -> bool:
        return copy.is_file() and (
            copy.read_bytes() == content if row else filecmp.cmp(original, copy)
        )

    def _is_as_left(self, copy: Path, place: str) -> bool:
        if is_in_cloud(copy) or not copy.is_file():
            return False
        digest = self._lines[place].digest if place in self._lines else ""
        return (_is_sidecar(copy) and is_ours_alone(copy)) or digest == _digest(copy)

    def _note_digest(self, place: str, copy: Path, only_if_none: bool = False) -> None:
        if not (self._dry_run or (only_if_none and self._lines[place].digest)):
            self._lines[place] = self._lines[place]._replace(digest=_digest(copy))

    def _put(self, copy: Path, write: Callable[[Path], object]) -> None:
        """By way of a draft, so that half a copy never passes for the image."""
        if self._dry_run:
            return
        copy.parent.mkdir(exist_ok=True)
        draft = draft_of(copy)
        try:
            write(draft)
            _unprotect(copy)
            draft.replace(copy)
        finally:
            with contextlib.suppress(OSError):
                _unprotect(draft)
                draft.unlink()

    def _move(self, place: str, new_place: str) -> Path:
        """Where the file is afterwards."""
        old, new = self._folder / place, self._folder / new_place
        if self._dry_run:
            return old
        if os.path.lexists(new):  # A file that no listing shows. Renaming would replace it.
            raise FileExistsError(0, "there is a file of that name")
        new.parent.mkdir(exist_ok=True)
        old.rename(new)
        if line := self._lines.pop(place, None):
            self._lines.setdefault(new_place, line._replace(sorted=new_place))
        return new

    def _remove(self, copy: Path, place: str) -> None:
        self._lines.pop(place, None)
        if os.path.lexists(copy):
            self.removed.append(place)
            if not self._dry_run:
                _unprotect(copy)
                copy.unlink()

    def _tidy(self, plan: Plan, filed: set[str]) -> None:
        """Forget the copies that are gone for good, and remove the folders that we have emptied."""
        wanted = {filing.place for filing in plan.filings}
        for place, line in list(self._lines.items()):
            row = self._held.matched.get(place)
            is_done = row.path in filed if row else not line.status
            if is_done and place not in wanted and not self._held.has(place):
                del self._lines[place]
        in_use = {line.folder for line in self._lines.values()}
        for name in () if self._dry_run else {line.folder for line in self._written} - in_use:
            with contextlib.suppress(OSError):  # It holds something of the owner's.
                (self._folder / name).rmdir()

    def _write_record(self) -> None:
        if not self._dry_run and (lines := sorted(self._lines.values())) != self._written:
            form = Csv(Placed._fields)
            content = b"".join(form.encode(line._asdict()) for line in lines)
            write_atomically(self._folder / SORT_RECORD, form.header + content)
            self._written = lines

    @contextlib.contextmanager
    def _explained(self, place: str) -> Iterator[None]:
        copy = self._folder / place
        try:
            yield
        except OSError as error:
            cause, remedy = error.strerror or error, "put that right, then sort again"
            if is_too_long(copy, error):
                cause, remedy = "the path is too long", "sort into a folder with a shorter one"
            elif self._link:
                remedy = f"sort again without {flag('link')}"
            elif isinstance(error, PermissionError):
                remedy = "close any program that has it open, or allow writing, then sort again"
            raise ShotfitError(
                f"Cannot file {copy}: {cause}. The images so far are kept: {remedy}."
            ) from error
        except UnicodeEncodeError as error:
            raise ShotfitError(
                f"Cannot file {copy}: this locale cannot spell it. Use a UTF-8 locale."
            ) from error


def _is_sidecar(file: Path) -> bool:
    return file.suffix.lower() == ".xmp"


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:24]


def _write_like(model: Path, draft: Path, content: bytes) -> None:
    with draft.open("xb") as file:
        shutil.copymode(model, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _unprotect(file: Path) -> None:
    """Windows will not replace or remove a read-only file, as a copy of one is."""
    if os.name == "nt" and file.is_file() and not file.is_symlink():
        file.chmod(stat.S_IWRITE)
