"""Which rows an audit checks, and which labels count as their answers."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from shotfit.common.errors import ShotfitError, flag, listed, warn
from shotfit.common.labels import Label
from shotfit.datasets.dataset import HOW_TO_CONFIRM, Dataset
from shotfit.images.decoding import name_of
from shotfit.images.fingerprints import fingerprints
from shotfit.images.walking import identity
from shotfit.predictions.rows import Row, one_each

COUNT = 200


def draw_sample(rows: Iterable[Row], count: int = COUNT, seed: int = 0) -> list[Row]:
    """A random sample of the model's guesses, for a person to check.

    Only the pictures and the seed decide it, or the paths where rows have no fingerprint. A larger
    count adds to its end. Rows that are known, unreadable or trained on are never drawn.

    Args:
        rows: The predictions. Of several rows with one path, a known one or else the last counts.
        count: How many to draw; all of them, if there are no more.
        seed: Another seed gives another sample.

    Raises:
        ShotfitError: No row is a guess.
    """
    if count < 1:
        raise ShotfitError(f"Cannot check {count} pictures. Give {flag('count', 1)} or more.")
    return in_drawing_order(rows, seed)[:count]


def as_drawn(rows: Sequence[Row], overruled: Mapping[str, Row], count: int, seed: int) -> list[Row]:
    """The rows, with those of the sample that were corrected after its drawing as they were before.

    Otherwise a sample would lose just its mistakes. `overruled` has the guesses, by path, of the
    rows that are now known and also have an answer.
    """
    before = (overruled.get(row.path, row) for row in rows)
    drawn = {row.path: row for row in draw_sample(before, count, seed)}
    return [drawn.get(row.path, row) for row in rows]


def in_drawing_order(rows: Iterable[Row], seed: int) -> list[Row]:
    rows, copies, lots = one_each(rows), Counter[str](), {}
    for row in sorted(rows, key=lambda row: row.path):
        copies[row.fingerprint] += 1  # Each copy of a picture draws a lot of its own.
        name = f"{row.fingerprint} {copies[row.fingerprint]}" if row.fingerprint else row.path
        text = f"audit {seed} {name}".encode(errors="backslashreplace")
        lots[row.path] = hashlib.sha256(text).digest()

    if not (guesses := list(filter(is_guess, rows))):
        raise ShotfitError(
            "There is nothing to audit: no row holds a model's guess for a picture that it was "
            "not trained on. Give what 'shotfit predict' wrote for other pictures."
        )
    return sorted(guesses, key=lambda row: lots[row.path])


def is_guess(row: Row) -> bool:
    return row.status in ("ok", "unsure") and row.label is not None and row.reason != "trained on"


def answers_in(data: Dataset, files: Mapping[str, str]) -> dict[str, Label]:
    """The labels that a person gave in `data`, as `audit` takes them.

    Args:
        data: Labelled images. Those whose labels are a model's guesses are left out.
        files: Where each image of the sample is, by its row's path. A copy of the picture may
            stand for it in `data`.

    Raises:
        ShotfitError: All the labels are a model's guesses.
    """
    if data and data.count_among(data.guessed) == len(data):
        raise ShotfitError(f"These are a model's guesses, not answers. {HOW_TO_CONFIRM}")
    data = data.without_guesses()
    labels = (data.classes[target].label for target in data.targets)
    answers = dict(zip((identity(name_of(image)) for image in data.images), labels, strict=True))
    sources = {path: identity(file) for path, file in files.items()}
    if lacking := {path: file for path, file in sources.items() if file not in answers}:
        copies = {m: file for file, m in zip(answers, fingerprints(answers), strict=True) if m}
        marks = zip(lacking, fingerprints(lacking.values()), strict=True)
        sources |= {path: copies.get(mark, "") for path, mark in marks}
    used = set(sources.values())
    others = {file: label for file, label in answers.items() if file not in used}
    return others | {path: answers[file] for path, file in sources.items() if file in answers}


def check_answered(sample: Sequence[Row], answers: Mapping[str, Label]) -> None:
    """Refuse unless the rows all have an answer: people skip the hard ones."""
    missing = [row.path for row in sample if row.path not in answers]
    if len(missing) == len(sample):
        raise ShotfitError(
            f"None of the {len(sample):,} pictures of the sample has an answer, and answers for "
            f"other pictures prove nothing. Use the same predictions, {flag('count')} and "
            f"{flag('seed')} that drew the sample."
        )
    if missing:
        raise ShotfitError(
            f"Only {len(sample) - len(missing):,} of the {len(sample):,} pictures of the sample "
            "have an answer. Part of a sample proves nothing, since the hard pictures are the "
            f"ones left out. Answer {listed(missing, 3)} too; 'none of these' is an answer. "
            f"If your sample was smaller, give the {flag('count')} that drew it."
        )
    if others := len(answers) - len(sample):
        warn(
            f"{others:,} of the answers are for pictures outside the sample, and are not used. "
            f"If your sample was larger, give the {flag('count')} that drew it."
        )
