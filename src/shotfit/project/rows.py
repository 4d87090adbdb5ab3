"""A field's labels and guesses as rows, which is how they leave the project."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shotfit.common.errors import ShotfitError
from shotfit.common.labels import Label
from shotfit.images.fingerprints import as_fingerprint
from shotfit.predictions.rows import Reason, Row, Status
from shotfit.predictions.writer import open_rows
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import TOP, Look
from shotfit.project.labels import Labels

if TYPE_CHECKING:
    from shotfit.project.field import Field
    from shotfit.project.model import Model

_REASONS: dict[str, Reason] = {"unsure": "between classes", "like none": "like none"}


def of_files(field: "Field", model: "Model", unchecked: bool) -> list[Row]:
    gallery, keywords = model.gallery, () if field.multiple else None
    unreadable = field.project.library.unreadable.items()
    rows = [Row(path, None, None, "error", why, keywords=keywords) for path, why in unreadable]
    labels, looks = field.snapshot(model, range(len(gallery)), model.everything, is_blind=False)
    for look in looks:
        row, files = decided(labels, look, unchecked), gallery.files(look.id)
        rows += (of_file(gallery, file, row) for file in files if file not in gallery.outside)
    return sorted(rows, key=lambda row: row.path)


def of_positions(field: "Field", model: "Model", positions: Sequence[int]) -> list[Row]:
    labels, looks = field.snapshot(model, positions, model.guesses(positions))
    return [of_file(model.gallery, look.path, decided(labels, look)) for look in looks]


def of_file(gallery: Gallery, file: str, row: Row) -> Row:
    return replace(row, path=file, fingerprint=as_fingerprint(gallery.held[file].hash))


def decided(labels: Labels, look: Look, unchecked: bool = False) -> Row:
    """With the user's label, else the assured one, else the newest guess."""
    if look.state == "assured":
        return _with_guesses(labels, look, "ok", "")
    if unchecked and look.state == "sure" and look.mine is None:
        return _with_guesses(labels, look, "unsure", "unchecked")
    if not (look.is_mine or look.has):
        return guessed(labels, look)
    if not labels.multiple:
        return Row(look.path, labels.words(look.id), 1.0, "known")
    is_whole = len(look.has) + len(look.lacks) == len(labels.classes)
    mine = [(name, 1.0) for name in sorted(map(labels.name, look.has))]
    return Row.of_keywords(look.path, mine, "known", reason="" if is_whole else "partial")


def guessed(labels: Labels, look: Look) -> Row:
    if look.guesses:
        return _with_guesses(labels, look, "unsure", _REASONS.get(look.state, "not assured"))
    return Row(look.path, None, None, "unsure", keywords=() if labels.multiple else None)


def without_guess(row: Row) -> Row:
    """With no label if its picture is still to do, as in a catalogue."""
    if row.status != "unsure" or row.reason == "unchecked":
        return row
    keywords = None if row.keywords is None else ()
    return replace(row, label=None, confidence=None, alternatives=(), keywords=keywords)


def save_rows(field: "Field", path: Path, rows: Iterable[Row]) -> None:
    with open_rows(path, model="teach", top=TOP - 1, multi_label=field.multiple) as writer:
        for row in rows:
            writer.write(row)


def save_catalogue(fields: Mapping[str, Sequence[Row]], path: Path) -> None:
    """As a list of the files would be once it is tagged, so that it reads back as one does."""
    from shotfit.archive.tagging import tag_table

    if (suffix := path.suffix.lower()) not in (".csv", ".xlsx"):
        raise ShotfitError(f"Cannot write a table as {path}. End its name in .csv or .xlsx.")
    if not fields:
        raise ShotfitError("There is no field to write. Choose one.")
    with tempfile.TemporaryDirectory() as folder:
        _write_list(
            blank := Path(folder, f"files{suffix}"), (r.path for r in next(iter(fields.values())))
        )
        tag_table(fields, blank, path, column="file")


def _write_list(path: Path, files: Iterable[str]) -> None:
    from openpyxl import Workbook

    from shotfit.tabular.writing import Csv

    if path.suffix == ".csv":
        form = Csv(["file"])
        path.write_bytes(form.header + b"".join(form.encode({"file": file}) for file in files))
        return
    sheet = (book := Workbook(write_only=True)).create_sheet("Labels")
    for file in "file", *files:
        sheet.append([file])
    book.save(path)


def _with_guesses(labels: Labels, look: Look, status: Status, reason: Reason) -> Row:
    def named(pairs: Iterable[tuple[int, float]]) -> tuple[tuple[Label, float], ...]:
        return tuple((labels.name(id), chance) for id, chance in pairs)

    if not labels.multiple:
        first, *others = named(look.guesses)
        return Row(look.path, *first, status, "", tuple(others), reason)
    chances = dict(look.guesses) | dict.fromkeys(look.has, 1.0)
    given = named(sorted(((id, chances.pop(id)) for id in look.given), key=lambda g: -g[1]))
    rest = named(chances.items())[: TOP - 1]
    confidence = 1 - rest[0][1] if rest and not given else None
    return Row.of_keywords(look.path, given, status, confidence, alternatives=rest, reason=reason)
