"""One image's prediction, the columns that hold it, and reading it back."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from shotfit.data.classes import Label, as_label
from shotfit.data.tables import find_table
from shotfit.data.text import read_lines
from shotfit.errors import ShotfitError
from shotfit.files import StrPath

Status = Literal["ok", "unsure", "known", "error"]

FIXED_COLUMNS = ("path", "label", "confidence", "status", "error")


@dataclass(frozen=True)
class Row:
    """What became of one image. `alternatives` are the runners-up, with their confidences."""

    path: str
    label: Label | None
    confidence: float | None
    status: Status
    error: str = ""
    alternatives: tuple[tuple[Label, float], ...] = ()


def columns(top: int) -> list[str]:
    ranked = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    return [*FIXED_COLUMNS, *ranked, "model"]


def as_record(row: Row, model: str, top: int) -> dict[str, Label | None]:
    """The row's value for each of `columns(top)`."""
    values = [row.path, row.label, _rounded(row.confidence), row.status, row.error]
    for label, confidence in [*row.alternatives, *[(None, None)] * top][: top - 1]:
        values += [label, _rounded(confidence)]
    plain = [None if value is None else as_label(value) for value in (*values, model)]
    return dict(zip(columns(top), plain, strict=True))


def read_rows(path: StrPath, encoding: str = "utf-8") -> Iterator[Row]:
    """The rows of a prediction file, also after a spreadsheet has saved it."""
    path = Path(path)
    records: Iterator[tuple[int, str | dict[str, str]]]
    if path.suffix.lower() == ".jsonl":
        records = (
            (n, line) for n, line in enumerate(read_lines(path, encoding), 1) if line.strip()
        )
    elif table := find_table(path, encoding, *([name] for name in FIXED_COLUMNS)):
        records = table.records({name: [name] for name in columns(len(table.header) // 2)})
    else:
        raise ShotfitError(
            f"{path} does not have the columns {','.join(FIXED_COLUMNS)}. "
            "Give a file that 'shotfit predict' wrote."
        )
    for number, record in records:
        try:
            yield _as_row(json.loads(record) if isinstance(record, str) else record)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ShotfitError(
                f"Line {number} of {path} is not a whole prediction. "
                "If the run was interrupted, finish it with --resume."
            ) from error


def _as_row(record: Mapping[str, Any]) -> Row:
    given = {name: value for name, value in record.items() if value not in ("", None)}
    if given["status"] not in get_args(Status) or "\0" in given["path"]:
        raise ValueError(record)
    ranks = itertools.takewhile(lambda rank: f"label_{rank}" in given, itertools.count(2))
    return Row(
        str(given["path"]),
        given.get("label"),
        _number(given["confidence"]) if "confidence" in given else None,
        given["status"],
        given.get("error", ""),
        tuple((given[f"label_{rank}"], _number(given[f"confidence_{rank}"])) for rank in ranks),
    )


def _number(cell: object) -> float:
    return float(str(cell).replace(",", "."))  # Below 1, a comma can only be a decimal one.


def _rounded(confidence: float | None) -> float | None:
    return None if confidence is None else round(float(confidence), 6)
