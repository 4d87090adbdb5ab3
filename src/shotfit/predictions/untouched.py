"""Telling a file as shotfit wrote it from one that holds somebody's work."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.predictions.rows import AUDITED, CONFIDENCES, Row, columns, read_rows
from shotfit.tabular.writing import RowFormat, as_file_name, records_as_written


def loses_nothing(old: Path, new: Path, kind: type[RowFormat]) -> bool:
    """Whether `old` holds only predictions as they were written, and work that `new` has too.

    It warns of rows whose whole folder is away, as on an unplugged drive, and counts them as work.
    """
    lacking: set[object] = set()
    away: dict[str, str] = {}
    is_away = cache(_is_away)
    try:
        for cells in records_as_written(old, kind):
            lacking.update(_work(cells))
            if cells["fingerprint"] and is_away(folder := os.path.dirname(cells["path"])):  # noqa: PTH120
                away[cells["fingerprint"]] = folder
        for cells in records_as_written(new, kind) if lacking or away else ():
            lacking.difference_update(_work(cells))
            away.pop(cells["fingerprint"], None)
    except (TypeError, ValueError):
        return False
    if away:
        warn(
            f"{len(away):,} of the pictures in {old} get no new row, since their folders are gone "
            f"or empty: {listed(dict.fromkeys(away.values()), 3)}."
        )
    return not (lacking or away)


def _is_away(folder: str) -> bool:
    with suppress(OSError), os.scandir(as_file_name(folder) or os.curdir) as entries:
        return not any(entries)
    return True


def is_duplicates(path: Path) -> bool:
    with suppress(ValueError):
        return all(list(cells) == ["path", "group"] for cells in records_as_written(path))
    return False


def earlier_rows(path: Path | None, encoding: str | None) -> Iterator[Row]:
    """The predictions that an output would replace, as far as it holds any."""
    with suppress(ShotfitError):
        yield from read_rows(path, encoding) if path else ()


def _work(cells: Mapping[str, Any]) -> Iterator[object]:
    """What a row owes to a person: a label, or the verdict of an audit."""
    if _is_known(cells):
        yield cells["fingerprint"] or cells["path"], str(cells["label"])
    if str(cells["model"]).endswith(AUDITED):
        yield AUDITED


def _is_known(cells: Mapping[str, Any]) -> bool:
    """Raises ValueError for an edited row, and for one of a format that would not show an edit."""
    if list(cells) != columns(max(1, (len(cells) - 1) // 2 - 3), CONFIDENCES in cells):
        raise ValueError(cells)
    status, is_blank = cells["status"], cells["guess"] in ("", None)
    if status == "known" and is_blank and str(cells["confidence"]) == "1.0":
        return True
    is_promoted = status == "ok" and cells["reason"] not in ("", "trained on")
    has_note = status != "error" and cells["error"]
    if status == "known" or cells["label"] != cells["guess"] or is_promoted or has_note:
        raise ValueError(cells)
    return False
