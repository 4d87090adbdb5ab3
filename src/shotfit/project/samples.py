"""What a check stores: frozen guesses, answers for them in a random order, and a verdict."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from shotfit.project.labels import Labels


class Guess(NamedTuple):
    picture: str
    class_id: int  # NONE for keywords
    confidence: float
    keywords: tuple[tuple[int, float], ...] = ()  # each with its confidence


class Answer(NamedTuple):
    class_id: int  # NO_CLASS if the picture was lost
    is_right: bool
    who: str
    at: str
    wrong: tuple[int, ...] = ()  # the keywords that were guessed, and that it has not
    missing: tuple[int, ...] = ()  # the reverse


class Verdict(NamedTuple):
    passed: bool
    is_stopped: bool
    answered: int
    mistakes: int  # the most that there are among the guesses not asked about
    merges: str  # in JSON: each class, and the one that it had been merged into
    at: str


@dataclass(frozen=True)
class Progress:
    """Where a check stands.

    Attributes:
        id: Changes with each new check, and with each lowering of a target.
        attempt: 1 for the first check of its field, and so on.
        target: The share of the assured labels that must be right.
        passed: None while it is open.
        is_stopped: Whether it was given up.
        covered: How many pictures it is of, with those that it asks about.
        answered: How many answers it has used.
        right: How many of those agreed with the guess, or had every keyword that was guessed.
        least_more: The fewest further answers with which it can pass.
        expected_more: About how many more it will take.
        lower_target: If it has ended without passing, the highest target that its answers show.
    """

    id: int
    attempt: int
    target: float
    passed: bool | None
    is_stopped: bool
    covered: int
    answered: int
    right: int
    least_more: int = 0
    expected_more: int = 0
    lower_target: float | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """A set of guesses, with the target and the verdict of its latest check."""

    id: int
    attempt: int
    risk: float | None  # None for version 0.2's check of a fixed size
    seed: str
    rate: float  # of mistakes, as it was forecast
    taught: int  # how many labels the model had
    newest_class: int
    guesses: Sequence[Guess]  # in the order of drawing
    check_id: int
    target: float
    first_target: float
    who: str
    at: str
    verdict: Verdict | None
    earlier: Sequence[Verdict]  # at higher targets. No later label changes a verdict's answers.

    @cached_property
    def places(self) -> dict[str, int]:
        return {guess.picture: place for place, guess in enumerate(self.guesses)}

    @cached_property
    def assured(self) -> dict[str, Guess]:
        if not (self.verdict and self.verdict.passed):
            return {}
        return {guess.picture: guess for guess in self.guesses[self.verdict.answered :]}

    def classes_now(self, labels: Labels) -> dict[int | str, int]:
        """What each guessed class has become, unless it is gone or has been split by an undo."""
        since, verdicts = labels.successors, filter(None, [*self.earlier, self.verdict])
        merges = (pair for verdict in verdicts for pair in json.loads(verdict.merges))
        split = {into for old, into in merges if since.get(old) not in (None, since.get(into))}
        return {id: successor for id, successor in since.items() if id not in split}


def read_samples(
    connection: sqlite3.Connection, field: int, cache: dict[object, Any]
) -> list[Sample]:
    """The guesses never change, so they are read once, into the `cache`."""

    def rows(query: str, id: int) -> list[Any]:
        return connection.execute(query, (id,)).fetchall()

    samples = []
    for id, _, *facts in rows("SELECT * FROM guess_sets WHERE field = ?", field):
        if ("guesses", id) not in cache:
            stored = rows("SELECT * FROM guesses WHERE guess_set = ? ORDER BY rowid", id)
            cache["guesses", id] = [Guess(p, c, sure, _pairs(own)) for _, p, c, sure, own in stored]
        checks = sorted(rows("SELECT id, target, who, at FROM checks WHERE guess_set = ?", id))
        query = "SELECT verdicts.* FROM verdicts, checks WHERE check_id = id AND guess_set = ?"
        verdicts = {row[0]: Verdict(*row[1:]) for row in rows(query, id)}
        (_, first_target, who, at), (check, target, *_) = checks[0], checks[-1]
        terms = check, target, first_target, who, at, verdicts.pop(check, None)
        every: list[Any] = [id, *facts, cache["guesses", id], *terms, [*verdicts.values()]]
        samples.append(Sample(*every))
    return samples


def read_answers(connection: sqlite3.Connection, sample: int) -> dict[str, Answer]:
    rows = connection.execute("SELECT * FROM answers WHERE guess_set = ?", (sample,))
    return {
        picture: Answer(id, bool(is_right), who, at, *(tuple(json.loads(own)) for own in lists))
        for _, picture, id, is_right, who, at, *lists in rows
    }


def as_row(own: Guess | Answer) -> list[object]:
    return [json.dumps(value) if isinstance(value, tuple) else value for value in own]


def _pairs(stored: str) -> tuple[tuple[int, float], ...]:
    return () if stored == "[]" else tuple(map(tuple, json.loads(stored)))
