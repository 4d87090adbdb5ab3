"""One image's prediction, the columns that hold it, and reading it back."""

import codecs
import contextlib
import itertools
import json
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label, is_none_of_these
from shotfit.images.fingerprints import FINGERPRINT
from shotfit.outputs import starts_with
from shotfit.tabular.keywords import join_keywords, same_keywords, split_keywords
from shotfit.tabular.tables import find_table
from shotfit.tabular.text import loose, read_lines, tidy

Status = Literal["ok", "unsure", "known", "error"]
Reason = Literal[
    "", "between classes", "like none", "not assured", "unchecked", "trained on", "partial"
]

FIXED_COLUMNS = ("path", "label", "confidence", "status", "error")
LAST_COLUMNS = ("model", "reason", "fingerprint", "guess")  # Format 1 has one, and format 2 two.
CONFIDENCES = "confidences"  # Only a file of keywords has this column, which comes last.

# What the `model` column holds, in place of a model's id, when another command chose the rows.
SEARCHED, SUGGESTED, REVIEWED, SAMPLED = "search", "suggest", "review", "audit"
AUDITED = "+audit"  # follows the model's id where an audit has decided which rows are ok

CONFIRM = "To keep a row for the picture that is in its file now, empty its fingerprint cell."
CHANGED = f"its picture is gone or edited, and the file holds another. {CONFIRM}"

_DAMAGED = "is not a whole prediction. Mend the line, or delete it."


@dataclass(frozen=True)
class Row:
    """What became of one image.

    Attributes:
        path: The file as it was given, or a description of an image held in memory.
        label: The best guess; None if there is none, as for an unreadable image. Keywords are
            joined by "; ", and `labels` has them apart.
        confidence: The probability that `label` is right, from 0 to 1. For keywords it is their
            mean, or with none, the probability that the likeliest does not apply.
        status: "ok", "unsure", "known" (a label that you gave) or "error".
        error: Why the image could not be read.
        alternatives: The runners-up, each with its confidence. For keywords, those not given.
        reason: Why the row is unsure: "between classes", "like none" (of the classes) or "not
            assured" (by an audit). On any row, "trained on" marks one of the training images.
            "unchecked" is a project's confident guess, which its owner wants used without a check.
            "partial" marks your own keywords, where others have not been asked about.
        fingerprint: A hash of the picture in the file, by which the row finds it after a move.
        keywords: Each keyword given, with its probability. None unless the row is of keywords.
    """

    path: str
    label: Label | None
    confidence: float | None
    status: Status
    error: str = ""
    alternatives: tuple[tuple[Label, float], ...] = ()
    reason: Reason = ""
    fingerprint: str = field(default="", compare=False, repr=False)
    keywords: tuple[tuple[Label, float], ...] | None = field(default=None, repr=False)

    @classmethod
    def of_keywords(
        cls,
        path: str,
        keywords: Sequence[tuple[Label, float]],
        status: Status,
        confidence: float | None = None,
        **rest: Any,
    ) -> Self:
        """A row with these keywords. Unless it is given, the confidence is their mean."""
        if confidence is None:
            confidence = sum(chance for _, chance in keywords) / len(keywords) if keywords else 1.0
        cell = join_keywords(label for label, _ in keywords)
        return cls(path, cell, confidence, status, keywords=tuple(keywords), **rest)

    @property
    def labels(self) -> tuple[Label, ...]:
        """The row's keywords, or its one label."""
        if self.keywords is not None:
            return tuple(label for label, _ in self.keywords)
        return () if self.label is None else (self.label,)

    @property
    def has_class(self) -> bool:
        """Whether the image may be sorted or tagged under its `labels`."""
        is_wanted = self.status in ("ok", "known") or self.reason == "unchecked"
        return is_wanted and self.keywords != () and not is_none_of_these(self.label)


def columns(top: int, multi_label: bool = False) -> list[str]:
    ranked = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    return [*FIXED_COLUMNS, *ranked, *LAST_COLUMNS, *[CONFIDENCES] * multi_label]


def as_record(row: Row, model: str, top: int, multi_label: bool = False) -> dict[str, Label | None]:
    """The row's value for each of `columns(top, multi_label)`."""
    best = _plain(row.label)
    values = [row.path, best, _rounded(row.confidence), row.status, row.error]
    for label, confidence in [*row.alternatives, *[(None, None)] * top][: top - 1]:
        values += [_plain(label), _rounded(confidence)]
    values += [model, row.reason, row.fingerprint, None if row.status == "known" else best]
    if multi_label:
        guessed = () if row.status == "known" else row.keywords or ()
        values.append("; ".join(f"{chance:.6f}" for _, chance in guessed))
    return dict(zip(columns(top, multi_label), values, strict=True))


def _plain(label: Label | None) -> Label | None:
    return None if label is None else as_label(label)


def is_persons(cells: Mapping[str, Any]) -> bool:
    """Whether a row's label is a person's: marked `known`, or typed over a guess or a blank.

    The `guess` column keeps the label as the model gave it. A table without that column shows only
    a runner-up that was typed in.
    """
    label, guess, confidence, status = (
        _text(cells.get(key)) for key in ("label", "guess", "confidence", "status")
    )
    if label == guess and status in ("ok", "unsure"):  # nearly always
        return False
    if CONFIDENCES in cells:  # where an empty cell can be an answer
        is_typed = is_typed_over(label, guess) and not same_keywords(label, guess)
        return is_typed or loose(status) == "known"
    if not label or loose(status) == "known":
        return bool(label)
    if guess:
        return is_typed_over(label, guess)
    runners_up = (_text(value) for key, value in cells.items() if key.startswith("label_"))
    return not confidence or loose(status) not in ("ok", "unsure") or label in runners_up


def is_typed_over(label: str, guess: str) -> bool:
    """Whether the two cells differ by more than a spreadsheet's making 7 or 7.0 of 007."""
    with contextlib.suppress(ValueError):
        return label != guess and float(label) != float(guess)
    return tidy(label) != tidy(guess)


def fingerprint_in(cells: Mapping[str, Any]) -> str:
    return found[0] if (found := FINGERPRINT.fullmatch(_text(cells.get("fingerprint")))) else ""


def is_same_picture(one: str, other: str) -> bool:
    """As far as two fingerprints can tell."""
    return one == other or not (one and other)


def one_each(rows: Iterable[Row]) -> list[Row]:
    """The last row of each path, except that a person's label never gives way to a guess."""
    latest: dict[str, Row] = {}
    for row in rows:
        old = latest.get(row.path, row)
        is_same = is_same_picture(old.fingerprint, row.fingerprint)
        if row.status == "known" or old.status != "known" or not is_same:
            latest[row.path] = row
    return list(latest.values())


def read_rows(path: StrPath, encoding: str | None = None) -> Iterator[Row]:
    """The rows of a prediction file, also after a spreadsheet has saved it."""
    return (row for row, _ in read_stamped_rows(path, encoding))


def read_stamped_rows(
    path: StrPath, encoding: str | None = None, as_guessed: bool = False
) -> Iterator[tuple[Row, str]]:
    """Each row with its `model` column, which says what made it.

    A label that was typed in makes its row known, unless the rows are wanted `as_guessed`.
    """
    path = Path(path)
    if starts_with((codecs.BOM_UTF8, b'{"p'), path):  # as we write them: `encoding` is another's
        encoding = "utf-8"
    records: Iterator[tuple[int, str | dict[str, str]]]
    if path.suffix.lower() == ".jsonl":
        records = (
            (n, line) for n, line in enumerate(read_lines(path, encoding), 1) if line.strip()
        )
    elif table := find_table(path, encoding, *([name] for name in FIXED_COLUMNS)):
        multi_label = CONFIDENCES in map(loose, table.header)
        names = columns(len(table.header) // 2, multi_label)
        records = table.records({name: [name] for name in names})
    else:
        raise ShotfitError(
            f"{path} does not have the columns {','.join(FIXED_COLUMNS)}. "
            "Give a file that 'shotfit predict' wrote."
        )
    for number, record in records:
        try:
            fields = json.loads(record) if isinstance(record, str) else record
            was_guessed = CONFIDENCES in fields and fields.get("status") in ("ok", "unsure")
            if as_guessed and (was_guessed or fields.get("guess") not in ("", None)):
                fields = fields | {"label": fields["guess"], "status": "unsure"}
            row = _as_row(fields)
        except (AttributeError, RecursionError, TypeError, ValueError) as error:
            fault = str(error) if isinstance(error, _CellError) else _DAMAGED
            if next(records, None) is None and not _ends_with_a_line_break(path, encoding):
                fault += " If the run was interrupted, finish it with --resume."
            raise ShotfitError(f"Line {number} of {path} {fault}") from error
        yield row, str(fields.get("model") or "")


class _CellError(ValueError):
    def __init__(self, column: str, value: object, wanted: str) -> None:
        found = f"no {column}" if value is None else f"the {column} {value!r:.60}"
        super().__init__(f"has {found}. Write {wanted} there, or delete the line.")


def _ends_with_a_line_break(path: Path, encoding: str | None) -> bool:
    return deque(read_lines(path, encoding), maxlen=1)[0].endswith(("\n", "\r"))


def _as_row(record: Mapping[str, Any]) -> Row:
    given = {name: value for name, value in record.items() if value not in ("", None)}
    if not isinstance(path := given.get("path"), str) or "\0" in path:
        raise _CellError("path", path, "the image's file")
    status: Any = loose(str(given.get("status")))
    if status not in get_args(Status):
        raise _CellError("status", given.get("status"), "ok, unsure, known or error")
    if CONFIDENCES in record and is_persons(record):
        typed = _text(given.get("label")).replace("\n", ";")  # as in any table
        keywords = [(label, 1.0) for label in split_keywords(typed)]
        reason = "partial" if given.get("reason") == "partial" else ""
        mark = fingerprint_in(given)
        return Row.of_keywords(path, keywords, "known", reason=reason, fingerprint=mark)
    if CONFIDENCES not in record and status != "known" and is_persons(given):
        return Row(path, given["label"], 1.0, "known", fingerprint=fingerprint_in(given))
    ranks = itertools.takewhile(lambda rank: f"label_{rank}" in given, itertools.count(2))
    row = Row(
        path,
        given.get("label"),
        _number(given, "confidence") if "confidence" in given else None,
        status,
        given.get("error", ""),
        tuple((given[f"label_{rank}"], _number(given, f"confidence_{rank}")) for rank in ranks),
        given.get("reason", ""),
        fingerprint_in(given),
    )
    return _with_keywords(row, given) if CONFIDENCES in record else row


def _with_keywords(row: Row, given: Mapping[str, Any]) -> Row:
    labels = split_keywords(_text(given.get("guess")))
    chances = _text(given.get(CONFIDENCES)).split(";") if labels else []
    if len(chances) != len(labels):
        raise _CellError(CONFIDENCES, given.get(CONFIDENCES), "a number for each keyword")
    keywords = tuple(
        (label, _number({CONFIDENCES: chance}, CONFIDENCES))
        for label, chance in zip(labels, chances, strict=True)
    )
    label = None if row.confidence is None and not labels else join_keywords(labels)
    return replace(row, label=label, keywords=keywords)


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def _number(given: Mapping[str, Any], column: str) -> float:
    # Below 1, a comma can only be a decimal one.
    digits, percent, rest = str(given.get(column)).replace(",", ".").partition("%")
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(digits)) and not rest:
            return round(number / 100, 8) if percent else number
    raise _CellError(column, given.get(column), "a number from 0 to 1")


def _rounded(confidence: float | None) -> float | None:
    return None if confidence is None else round(float(confidence), 6)
