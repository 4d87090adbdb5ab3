"""Checks: frozen guesses, a random sample of them, the user's answers, and a verdict.

A verdict bounds the number of mistakes among the guesses that it assures. It is about those guesses
and no model, so teaching does not touch it, and what it still promises can be worked out at any
time: a correction lowers the bound by one, and a confirmation or a deletion only shrinks the set.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from shotfit.common.errors import ShotfitError
from shotfit.common.labels import NONE_OF_THESE
from shotfit.common.ordering import shuffled
from shotfit.datasets.projects import NONE
from shotfit.predictions.rows import Reason, Row
from shotfit.project.guesses import NO_CLASS, Guesses, Promise
from shotfit.project.history import History
from shotfit.project.labels import Labels, now
from shotfit.project.library import Gallery, Library

COUNT, TARGET = 150, 0.95


class Guess(NamedTuple):
    picture: str
    class_id: int
    confidence: float
    reason: Reason

    @property
    def is_of_a_class(self) -> bool:
        return self.class_id != NONE and self.reason != "like none"


class Verdict(NamedTuple):
    passed: bool = False
    line: float | None = None
    assured: int = 0
    mistakes: int = 0  # the most that there are among the assured
    checked: int = 0
    correct: int = 0
    more_answers: int | None = None  # that would probably make it pass
    lower_target: float | None = None  # at which it would pass as it is
    lower_assured: int | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """A set of guesses, with the terms and the verdict of its latest check."""

    id: int
    model: str  # the fingerprint of the labels that it had learned from
    newest_class: int
    merges: Sequence[tuple[int, int]]
    check_id: int
    count: int
    target: float
    verdict: Verdict | None
    guesses: Sequence[Guess]  # in the order of drawing
    answers: dict[str, int]  # those that a verdict rests on, which no later label changes

    @cached_property
    def pictures(self) -> list[str]:
        return [guess.picture for guess in self.guesses[: self.count]]

    def classes_now(self, labels: Labels) -> dict[int | str, int]:
        """What each guessed class has become, unless it is gone or has been split by an undo."""
        since = labels.successors
        split = {into for old, into in self.merges if since.get(old) not in (None, since.get(into))}
        return {id: successor for id, successor in since.items() if id not in split}

    @cached_property
    def assured(self) -> dict[str, Guess]:
        if not self.verdict or (line := self.verdict.line) is None:
            return {}
        unasked = self.guesses[self.count :]
        return {g.picture: g for g in unasked if g.is_of_a_class and g.confidence >= line}


class Checks:
    """Those of one field. Only the last can be open."""

    def __init__(self, history: History, library: Library, field: int) -> None:
        self.database, self.library, self.field = history.database, library, field
        self.labels, self._history = partial(history.labels, field), history
        self._placed: tuple[object, list[Promise]] = None, []

    def samples(self) -> list[Sample]:
        return self.database.cached(("samples", self.field), self._read)

    def open(self) -> Sample | None:
        return next((sample for sample in self.samples()[-1:] if not sample.verdict), None)

    def awaited(self) -> list[str]:
        """The pictures that the open check has yet to have an answer for, and that are not gone."""
        if not (sample := self.open()):
            return []
        taught, gallery = self.labels().taught, self.library.gallery
        left = [p for p in sample.pictures if p not in taught and p not in sample.answers]
        is_known = self.library.is_whole and not self.library.lacks_folders
        return [p for p in left if p in gallery.positions] if gallery and is_known else left

    def begin(self, gallery: Gallery, said: Guesses, model: str, count: int, target: float) -> None:
        """Freeze the guesses that are not yet assured at this target, if there are any."""
        _check_terms(count, target)
        labels, is_wanted = self.labels(), gallery.is_inside.copy()
        is_wanted[gallery.present(labels.taught)] = False
        for sample, promise in self._promises(gallery):
            is_wanted[promise.positions] &= sample.target < target
        best = gallery.ids, said.classes[:, 0].tolist(), said.confidences[:, 0].tolist()
        every = enumerate(zip(*best, strict=True))
        if not (guesses := [Guess(*own, said.reason(at)) for at, own in every if is_wanted[at]]):
            return
        if NO_CLASS in said.classes:
            raise ShotfitError("There is nothing to check yet. Label two classes first.")
        # The same labels give the same sample, so that drawing again is of no use.
        order = shuffled(guesses, int(labels.fingerprint[:8], 16))
        with self._adding() as connection:
            merges = [(old, id) for old, id in labels.successors.items() if isinstance(old, int)]
            row = self.field, model, self._history.newest_class(), json.dumps(merges)
            query = "INSERT INTO guess_sets VALUES (NULL, ?, ?, ?, ?)"
            id = connection.execute(query, row).lastrowid
            rows = ((id, *guess) for guess in order)
            connection.executemany("INSERT INTO guesses VALUES (?, ?, ?, ?, ?)", rows)
            self._add_terms(connection, id, min(count, len(order)), target)

    def amend(self, count: int, target: float) -> None:
        """Add to the latest sample, or settle for a lower target. Its answers are kept."""
        _check_terms(count, target)
        with self.database.lock:
            sample = next(reversed(self.samples()), None)
            if sample is None or (sample.verdict and sample.verdict.passed):
                raise ShotfitError("There is no check to go on with. Start a new one.")
            if count < sample.count:  # Stopping while ahead would flatter it.
                raise ShotfitError(f"A check cannot shrink. Give {sample.count} pictures or more.")
            with self._adding() as connection:
                self._add_terms(connection, sample.id, min(count, len(sample.guesses)), target)
            self.conclude()

    def stop(self) -> None:
        """Give the open check up. It assures nothing, and its answers stay as labels."""
        with self.database.lock:
            if sample := self.open():
                self._add_verdict(sample, Verdict(), {})

    def conclude(self) -> None:
        """Give the open check its verdict, if it awaits nothing. A lost picture is a mistake."""
        with self.database.lock:
            if not (sample := self.open()) or self.awaited():
                return
            labels = self.labels()
            answers = {p: labels.taught[p] for p in sample.pictures if p in labels.taught}
            answers |= sample.answers
            asked = sample.guesses[: sample.count]
            pairs = ((guess.class_id, answers.get(guess.picture, NO_CLASS)) for guess in asked)
            agree = [len({labels.successors.get(id, id) for id in pair}) == 1 for pair in pairs]
            self._add_verdict(sample, _verdict(sample, agree), answers)

    def promises(self, gallery: Gallery) -> list[Promise]:
        """What the checks assure now, the newest first. No picture is in two."""
        return [promise for _, promise in self._promises(gallery)]

    def assured(self, gallery: Gallery, positions: Sequence[int]) -> dict[int, tuple[int, float]]:
        """The class and the confidence of each of these that is assured."""
        found: dict[int, tuple[int, float]] = {}
        for places, classes, confidences, _ in self.promises(gallery):
            kept = np.isin(places, positions)
            guesses = zip(classes[kept].tolist(), confidences[kept].tolist(), strict=True)
            found |= dict(zip(places[kept].tolist(), guesses, strict=True))
        return found

    def sentence(self, gallery: Gallery) -> str:
        """How many pictures are labelled, and how right they are."""
        known = int(gallery.is_inside[gallery.present(self.labels().taught)].sum())
        promises, total = self.promises(gallery)[::-1], int(gallery.is_inside.sum())
        assured = sum(len(promise.positions) for promise in promises)
        start = f"{known + assured:,} of {total:,} pictures are labelled"
        parts = [
            f"{len(own.positions):,}{' more' * bool(at)} by the model, of which at least "
            f"{100 * own.share:g}% are right (with 90% assurance)"
            for at, own in enumerate(promises)
        ]
        if parts:
            return f"{start}: {known:,} by you, and {', and '.join(parts)}."
        if known == total or not (ended := [own for own in self.samples() if own.verdict]):
            return f"{start}, all by you."
        return (
            f"{start}, all by you: the checks do not show any of the model's other labels to be "
            f"{100 * ended[-1].target:g}% right."
        )

    def _promises(self, gallery: Gallery) -> list[tuple[Sample, Promise]]:
        with self.database.lock:
            labels, samples = self.labels(), self.samples()
            if self._placed[0] != (gallery, samples):  # which takes too long to do for each label
                self._placed = (gallery, samples), [_placed(own, gallery) for own in samples]
            placed = self._placed[1][::-1]
        is_free, promises = gallery.is_inside.copy(), []
        is_free[gallery.present(labels.taught)] = False
        for sample, (places, frozen, confidences, _) in zip(samples[::-1], placed, strict=True):
            become = sample.classes_now(labels)
            ids, which = np.unique(frozen, return_inverse=True)
            classes = np.array([become.get(id, NO_CLASS) for id in ids], np.int64)[which]
            kept = is_free[places] & (classes != NO_CLASS)
            if kept.any() and (share := _least_right(sample, labels, int(kept.sum()))) is not None:
                promise = Promise(places[kept], classes[kept], confidences[kept], share)
                promises.append((sample, promise))
                is_free[promise.positions] = False
        return promises

    def _read(self, connection: sqlite3.Connection) -> list[Sample]:
        def rows(query: str, id: int) -> list[Any]:
            return connection.execute(query, (id,)).fetchall()

        samples, sets = [], rows("SELECT * FROM guess_sets WHERE field = ?", self.field)
        for id, _, model, newest, merges in sets:
            check, _, count, target, *_ = max(rows("SELECT * FROM checks WHERE guess_set = ?", id))
            found = rows("SELECT * FROM verdicts WHERE check_id = ?", check)
            if ("guesses", id) not in (cache := self.database.cache):
                stored = rows("SELECT * FROM guesses WHERE guess_set = ? ORDER BY rowid", id)
                cache["guesses", id] = [Guess(*row[1:]) for row in stored]
            answers = dict(rows("SELECT picture, class FROM answers WHERE guess_set = ?", id))
            facts = id, model, newest, json.loads(merges), check, count, target
            verdict = Verdict(*found[0][1:]) if found else None
            samples.append(Sample(*facts, verdict, cache["guesses", id], answers))
        return samples

    @contextmanager
    def _adding(self) -> Iterator[sqlite3.Connection]:
        with self.database.lock:
            with self.database.writing() as connection:
                yield connection
            self.database.cache.pop(("samples", self.field), None)

    def _add_terms(self, connection: sqlite3.Connection, id: int | None, *terms: float) -> None:
        row = id, *terms, self._history.who, now()
        connection.execute("INSERT INTO checks VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def _add_verdict(self, sample: Sample, verdict: Verdict, answers: dict[str, int]) -> None:
        given = {p: self.labels().labels[p][0] for p in answers.keys() - sample.answers.keys()}
        with self._adding() as connection:
            rows = [(sample.id, p, own.class_id, own.who, own.at) for p, own in given.items()]
            connection.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", rows)
            query = f"INSERT INTO verdicts VALUES (?{', ?' * len(verdict)})"
            connection.execute(query, (sample.check_id, *verdict))


def _verdict(sample: Sample, agree: Sequence[bool]) -> Verdict:
    """That of `audit`, on rows that are named so that it draws them in the sample's order."""
    from shotfit.archive.audit import audit, draw_sample

    blank = [Row(str(number), "guess", 0.0, "unsure") for number in range(len(sample.guesses))]
    rows = [
        replace(row, confidence=guess.confidence, reason="" if guess.is_of_a_class else "like none")
        for row, guess in zip(draw_sample(blank, len(blank)), sample.guesses, strict=True)
    ]
    answers = {r.path: "guess" if a else NONE_OF_THESE for r, a in zip(rows, agree, strict=False)}
    found = audit(rows, answers, sample.count, target=sample.target)
    passed = found.assured > 0 or (found.checked == len(rows) and found.accuracy >= sample.target)
    figures = found.line, found.assured, found.mistakes, found.checked, found.right
    lower = (found.instead.target, found.instead.assured) if found.instead else (None, None)
    return Verdict(passed, *figures, found.more_checks, *lower)


def _placed(sample: Sample, gallery: Gallery) -> Promise:
    here = [guess for picture, guess in sample.assured.items() if picture in gallery.positions]
    return Promise(
        np.array(gallery.present(guess.picture for guess in here), np.intp),
        np.array([guess.class_id for guess in here], np.int64),
        np.array([guess.confidence for guess in here]),
        sample.target,
    )


def _least_right(sample: Sample, labels: Labels, left: int) -> float | None:
    """Of the assured guesses that are left. None if the user has found too many to be wrong."""
    assert sample.verdict
    become = sample.classes_now(labels)
    corrected = sum(
        become.get(guess.class_id, given) != given
        for picture, given in labels.taught.items()
        # A move to a newer class may only be a finer choice, and shows no mistake.
        if (guess := sample.assured.get(picture)) and given <= sample.newest_class
    )
    if corrected > (1 - sample.target) * sample.verdict.assured + 1e-9:
        return None
    right = max(0, left - max(0, sample.verdict.mistakes - corrected))
    return sample.target if right / left >= sample.target - 1e-9 else 100 * right // left / 100


def _check_terms(count: int, target: float) -> None:
    if count < 1 or not 0 < target <= 1:
        raise ShotfitError("A check needs at least one picture, and a target from 0 to 1.")
