"""Checks: frozen guesses, answers for them in a random order, and a verdict.

A verdict bounds the number of mistakes among the guesses that it assures. It is about those guesses
and no model, so teaching does not touch it, and what it still promises can be worked out at any
time: a correction lowers the bound by one, and a confirmation or a deletion only shrinks the set.

Nothing here can be undone, so each check of a field knows how many went before it, and takes its
own share of the risk. `archive/audit/sequential.py` has the statistics.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from shotfit.archive.audit.sequential import Outcome, Terms, risk_of
from shotfit.common.errors import ShotfitError
from shotfit.project.guesses import NO_CLASS, Promise
from shotfit.project.history import History
from shotfit.project.labels import Labels, now
from shotfit.project.library import Gallery, Library

AT_ONCE = 6  # pictures, so that a check which fails wastes few answers
_FORECAST_WORTH = 2  # mistakes found, against which the model's own forecast is weighed


class Guess(NamedTuple):
    picture: str
    class_id: int
    confidence: float


class Answer(NamedTuple):
    class_id: int  # NO_CLASS if the picture was lost
    is_right: bool
    who: str
    at: str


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
        covered: How many guesses it is of, with those that it asks about.
        answered: How many answers it has used.
        right: How many of those agreed with the guess.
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

    @property
    def terms(self) -> Terms:
        assert self.risk
        return Terms(len(self.guesses), self.first_target, self.risk)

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

    def corrections(self, labels: Labels) -> list[int]:
        """The guessed class, as it is now, of each assured picture that has been given another."""
        become = self.classes_now(labels)
        return [
            become[guess.class_id]
            for picture, given in labels.taught.items()
            # A move to a newer class may only be a finer choice, and shows no mistake.
            if (guess := self.assured.get(picture)) and given <= self.newest_class
            if become.get(guess.class_id, given) != given
        ]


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

    def next_draw(self) -> tuple[int, str]:
        """The number and the seed of the next check.

        One that was stopped with none of its first pictures answered does not count. The next has
        its seed, so that nothing is gained by stopping until those pictures look easy.
        """
        attempt, labels = 1, self.labels()
        for last in self.samples()[-1:]:
            has_begun = any(guess.picture in labels.taught for guess in last.guesses[:AT_ONCE])
            if last.risk and not (has_begun or self._stored(last)):
                return last.attempt, last.seed
            attempt = last.attempt + 1
        return attempt, f"{attempt} {labels.fingerprint}"

    def begin(self, guesses: Sequence[Guess], target: float, rate: float = 0.0) -> None:
        """Freeze these guesses, of which about this `rate` are wrong, and open a check of them."""
        (attempt, seed), taught = self.next_draw(), len(self.labels().taught)
        order = sorted(
            guesses, key=lambda g: hashlib.sha256(f"{seed}{g.picture}".encode()).digest()
        )
        with self._adding() as connection:
            row = self.field, attempt, risk_of(attempt), seed, rate, taught
            query = "INSERT INTO guess_sets VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            id = connection.execute(query, (*row, self._history.newest_class())).lastrowid
            rows = ((id, *guess) for guess in order)
            connection.executemany("INSERT INTO guesses VALUES (?, ?, ?, ?)", rows)
            self._add_target(connection, id, target)
        self.conclude()

    def lower(self, target: float) -> None:
        """Go on with the latest check at a lower target, with its answers and at no new risk."""
        check_target(target)
        with self.database.lock:
            last = next(reversed(self.samples()), None)
            if not (last and last.risk) or (last.verdict and last.verdict.passed):
                raise ShotfitError("There is no check to go on with. Start a new one.")
            if target > last.target:
                raise ShotfitError(f"The check's target is {last.target:g}, and cannot be raised.")
            with self._adding() as connection:
                self._add_target(connection, last.id, target)
            self.conclude()

    def stop(self) -> None:
        """Give the open check up. It assures nothing, and its answers stay as labels."""
        with self.database.lock:
            self.conclude()
            if sample := self.open():
                self._add_verdict(sample, passed=False, is_stopped=True)

    def conclude(self) -> None:
        """Store the open check's new answers, and its verdict once there is one."""
        with self.database.lock:
            if not (sample := self.open()):
                return
            stored, answers = self._stored(sample), self.answers(sample)
            given = zip((guess.picture for guess in sample.guesses), answers, strict=False)
            if new := {picture: own for picture, own in given if stored.get(picture) != own}:
                with self.database.writing(is_work=False) as connection:
                    rows = ((sample.id, picture, *own) for picture, own in new.items())
                    connection.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", rows)
                stored |= new
            if (passed := self._outcome(sample, answers).passed) is not None:
                self._add_verdict(sample, passed, is_stopped=False)

    def answers(self, sample: Sample) -> list[Answer]:
        """In the order of drawing, up to the first gap, since people put off the hard pictures."""
        with self.database.lock:
            stored, labels = self._stored(sample), self.labels()
            fixed = max((v.answered for v in [*sample.earlier, sample.verdict] if v), default=0)
            answers = [stored[guess.picture] for guess in sample.guesses[:fixed]]
            for guess in () if sample.verdict else islice(sample.guesses, fixed, None):
                if guess.picture in labels.taught:
                    answers.append(_answer(guess, labels, stored.get(guess.picture)))
                elif self._is_lost(guess.picture):  # or one could delete the mistakes
                    answers.append(Answer(NO_CLASS, False, "", ""))
                else:
                    break
            return answers

    def awaited(self) -> list[str]:
        """The next few pictures that the open check needs an answer for, however it ends."""
        with self.database.lock:
            if not (sample := self.open()):
                return []
            count = len(answers := self.answers(sample))
            needed = sample.guesses[count : count + self._outcome(sample, answers).least_more]
            return self._unanswered(needed, AT_ONCE)

    def upcoming(self, count: int) -> list[str]:
        """The same for somebody who answers many at once. Not all of them may be needed."""
        with self.database.lock:
            if not (sample := self.open()):
                return []
            return self._unanswered(sample.guesses[len(self.answers(sample)) :], count)

    def hidden(self) -> set[str]:
        """The pictures whose guesses, if shown, would tempt the user to change an answer."""
        with self.database.lock:
            if not (sample := self.open()):
                return set()
            return {*self.awaited(), *(p for p in self.labels().taught if p in sample.places)}

    def progress(self, sample: Sample | None = None) -> Progress | None:
        """By default that of the latest check, if there is one."""
        with self.database.lock:
            if not (sample := sample or next(reversed(self.samples()), None)):
                return None
            answers, verdict, target = self.answers(sample), sample.verdict, sample.target
            size, count, found = len(sample.guesses), len(answers), _found(answers)
            start, counts = (sample.check_id, sample.attempt, target), (size, count, count - found)
            if verdict:
                left = size - count - self._excluded(sample, count)
                shown = _share(left, verdict.mistakes) if sample.risk and not verdict.passed else 0
                ending = bool(verdict.passed), bool(verdict.is_stopped)
                return Progress(*start, *ending, *counts, lower_target=min(shown, target) or None)
            least = self._outcome(sample, answers).least_more
        prior = _FORECAST_WORTH / max(sample.rate, (1 - target) / 10, 1e-6)
        rate = (_FORECAST_WORTH + found) / (prior + count)
        expected = sample.terms.forecast(rate, target, count, found).answers
        return Progress(*start, None, False, *counts, least, max(least, expected))

    def promises(self, gallery: Gallery) -> list[Promise]:
        """What the checks assure now, the newest first. No picture is in two."""
        return list(self.standing(gallery).values())

    def standing(self, gallery: Gallery) -> dict[Sample, Promise]:
        """The same, each with its check."""
        with self.database.lock:
            labels, samples = self.labels(), [own for own in self.samples()[::-1] if own.assured]
            if self._placed[0] != (gallery, samples):  # which takes too long to do for each label
                self._placed = (gallery, samples), [_placed(own, gallery) for own in samples]
            placed = self._placed[1]
        is_free, promises = gallery.is_inside.copy(), {}
        # Version 0.2 noted no time, and a skip in it took no assurance away.
        skipped = (picture for picture in labels.decided if labels.labels[picture][0].at)
        is_free[gallery.present([*labels.taught, *skipped])] = False
        for sample, (places, frozen, confidences, _, mistakes) in zip(samples, placed, strict=True):
            become = sample.classes_now(labels)
            ids, which = np.unique(frozen, return_inverse=True)
            classes = np.array([become.get(id, NO_CLASS) for id in ids], np.int64)[which]
            kept = is_free[places] & (classes != NO_CLASS)
            left, most = int(kept.sum()), mistakes - len(sample.corrections(labels))
            if left and most >= 0:  # Or else the user has shown it to be an unlucky one.
                share = sample.target if most <= (1 - sample.target) * left + 1e-9 else None
                guesses = places[kept], classes[kept], confidences[kept]
                promises[sample] = Promise(*guesses, share or _share(left, most), min(left, most))
                is_free[places[kept]] = False
        return promises

    def assured(self, gallery: Gallery, positions: Sequence[int]) -> dict[int, tuple[int, float]]:
        """The class and the confidence of each of these that is assured."""
        found: dict[int, tuple[int, float]] = {}
        for places, classes, confidences, *_ in self.promises(gallery):
            kept = np.isin(places, positions)
            guesses = zip(classes[kept].tolist(), confidences[kept].tolist(), strict=True)
            found |= dict(zip(places[kept].tolist(), guesses, strict=True))
        return found

    def sentence(self, gallery: Gallery, for_others: bool = False) -> str:
        """How many pictures are labelled, and how right they are."""
        labels, promises = self.labels(), self.promises(gallery)[::-1]
        known = int(gallery.is_inside[gallery.present(labels.taught)].sum())
        people = {labels.labels[picture][0].who for picture in labels.taught}
        by = "by hand" if for_others or people - {"", self._history.who} else "by you"
        assured, total = sum(len(own.positions) for own in promises), int(gallery.is_inside.sum())
        start = f"{known + assured:,} of {total:,} pictures are labelled"
        parts = [
            f"{len(own.positions):,}{' more' * bool(at)} by the model, of which at least "
            f"{100 * own.share:g}% are right (with 90% assurance)"
            for at, own in enumerate(promises)
        ]
        if parts:
            return f"{start}: {known:,} {by}, and {', and '.join(parts)}."
        if known == total or not (ended := [own for own in self.samples() if own.verdict]):
            return f"{start}, all {by}."
        return (
            f"{start}, all {by}: the checks do not show any of the model's other labels to be "
            f"{100 * ended[-1].target:g}% right."
        )

    def _outcome(self, sample: Sample, answers: Sequence[Answer]) -> Outcome:
        excluded = self._excluded(sample, len(answers))
        return sample.terms.outcome(len(answers), _found(answers), sample.target, excluded)

    def _excluded(self, sample: Sample, answered: int) -> int:
        """The guesses not asked about whose pictures have been decided on since."""
        return sum(sample.places.get(picture, -1) >= answered for picture in self.labels().decided)

    def _is_lost(self, picture: str) -> bool:
        library, gallery = self.library, self.library.gallery
        is_missing = gallery is not None and picture not in gallery.positions
        return is_missing and library.is_whole and not library.lacks_folders

    def _unanswered(self, guesses: Sequence[Guess], most: int) -> list[str]:
        taught, pictures = self.labels().taught, (guess.picture for guess in guesses)
        left = (p for p in pictures if p not in taught and not self._is_lost(p))
        return list(islice(left, max(0, most)))

    def _stored(self, sample: Sample) -> dict[str, Answer]:
        """Every answer that it has had, even if that has been undone."""
        query = "SELECT * FROM answers WHERE guess_set = ?"
        return self.database.cached(
            ("answers", sample.id),
            lambda c: {row[1]: Answer(*row[2:]) for row in c.execute(query, (sample.id,))},
        )

    def _read(self, connection: sqlite3.Connection) -> list[Sample]:
        def rows(query: str, id: int) -> list[Any]:
            return connection.execute(query, (id,)).fetchall()

        samples = []
        for id, _, *facts in rows("SELECT * FROM guess_sets WHERE field = ?", self.field):
            if ("guesses", id) not in (cache := self.database.cache):
                stored = rows("SELECT * FROM guesses WHERE guess_set = ? ORDER BY rowid", id)
                cache["guesses", id] = [Guess(*row[1:]) for row in stored]
            checks = sorted(rows("SELECT id, target, who, at FROM checks WHERE guess_set = ?", id))
            query = "SELECT verdicts.* FROM verdicts, checks WHERE check_id = id AND guess_set = ?"
            verdicts = {row[0]: Verdict(*row[1:]) for row in rows(query, id)}
            (_, first_target, who, at), (check, target, *_) = checks[0], checks[-1]
            terms = check, target, first_target, who, at, verdicts.pop(check, None)
            every: list[Any] = [id, *facts, cache["guesses", id], *terms, [*verdicts.values()]]
            samples.append(Sample(*every))
        return samples

    @contextmanager
    def _adding(self) -> Iterator[sqlite3.Connection]:
        with self.database.lock:
            with self.database.writing() as connection:
                yield connection
            self.database.cache.pop(("samples", self.field), None)

    def _add_target(self, connection: sqlite3.Connection, id: int | None, target: float) -> None:
        row = id, target, self._history.who, now()
        connection.execute("INSERT INTO checks VALUES (NULL, ?, ?, ?, ?)", row)

    def _add_verdict(self, sample: Sample, passed: bool, is_stopped: bool) -> None:
        answers, successors = self.answers(sample), self.labels().successors
        hidden = sample.terms.most_hidden(len(answers), _found(answers))
        merges = [(old, id) for old, id in successors.items() if isinstance(old, int) and old != id]
        row = sample.check_id, passed, is_stopped, len(answers), hidden, json.dumps(merges), now()
        with self._adding() as connection:
            connection.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def check_target(target: float) -> None:
    if not 0 < target <= 1:
        raise ShotfitError(f"A check's target is a share from 0 to 1, such as 0.95, not {target}.")


def _answer(guess: Guess, labels: Labels, before: Answer | None) -> Answer:
    """A mistake stays one if its classes are then merged, or one could merge away those found."""
    label, become = labels.labels[guess.picture][0], labels.successors
    is_right = become.get(guess.class_id) == label.class_id
    if before and become.get(before.class_id) == label.class_id:
        return before._replace(is_right=before.is_right and is_right)
    return Answer(label.class_id, is_right, label.who, label.at)


def _found(answers: Sequence[Answer]) -> int:
    return sum(not answer.is_right for answer in answers)


def _share(guesses: int, mistakes: int) -> float:
    """That is right at the least, in whole percent."""
    return 100 * max(0, guesses - mistakes) // max(1, guesses) / 100


def _placed(sample: Sample, gallery: Gallery) -> Promise:
    assert sample.verdict
    here = [guess for picture, guess in sample.assured.items() if picture in gallery.positions]
    return Promise(
        np.array(gallery.present(guess.picture for guess in here), np.intp),
        np.array([guess.class_id for guess in here], np.int64),
        np.array([guess.confidence for guess in here]),
        sample.target,
        sample.verdict.mistakes,
    )
