"""Checks, and what they promise.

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
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.sequential import Outcome, Terms, risk_of
from shotfit.common.errors import ShotfitError
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import NO_CLASS, Promise
from shotfit.project.history import History
from shotfit.project.labels import Labels, now
from shotfit.project.library import Library
from shotfit.project.samples import (
    Answer,
    Guess,
    Progress,
    Sample,
    as_row,
    read_answers,
    read_samples,
)

AT_ONCE = 6  # pictures, so that a check which fails wastes few answers
_FORECAST_WORTH = 2  # mistakes found, against which the model's own forecast is weighed


class Checks:
    """Those of one field. Only the last can be open."""

    def __init__(self, history: History, library: Library, field: int) -> None:
        self.database, self.library, self.field = history.database, library, field
        self.labels, self._history = partial(history.labels, field), history
        self._placed: tuple[object, list[Promise]] = None, []

    def samples(self) -> list[Sample]:
        return self._samples_of(self.field)

    def open(self) -> Sample | None:
        return next((sample for sample in self.samples()[-1:] if not sample.verdict), None)

    def next_draw(self) -> tuple[int, str]:
        """The number and the seed of the next check.

        One that was stopped with none of its first pictures answered does not count. The next has
        its seed, so that nothing is gained by stopping until those pictures look easy. Nor is
        anything gained by removing the field and adding it again, or by going back to a backup.
        """
        namesakes = map(self._samples_of, self._history.removed_namesakes(self.field))
        tries, labels = max((s.attempt for own in namesakes for s in own), default=0), self.labels()
        tries = max(
            tries, self.database.settings.get("forgotten_tries", {}).get(str(self.field), 0)
        )
        for last in self.samples()[-1:]:
            has_begun = any(guess.picture in labels.taught for guess in last.guesses[:AT_ONCE])
            if last.risk and last.attempt > tries and not (has_begun or self._stored(last)):
                return last.attempt, last.seed
            tries = max(tries, last.attempt)
        return tries + 1, f"{tries + 1} {labels.fingerprint}"

    def begin(self, guesses: Sequence[Guess], target: float, rate: float = 0.0) -> None:
        """Freeze these guesses, of which about this `rate` are wrong, and open a check of them."""
        (attempt, seed), taught = self.next_draw(), len(self.labels().taught)
        lots = [hashlib.sha256(f"{seed}{guess.picture}".encode()).digest() for guess in guesses]
        with self._adding() as connection:
            row = self.field, attempt, risk_of(attempt), seed, rate, taught
            query = "INSERT INTO guess_sets VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            id = connection.execute(query, (*row, self._history.newest_class())).lastrowid
            rows = ((id, *as_row(guesses[at])) for at in self._order(guesses, lots))
            connection.executemany("INSERT INTO guesses VALUES (?, ?, ?, ?, ?)", rows)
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
                    rows = ((sample.id, picture, *as_row(own)) for picture, own in new.items())
                    connection.executemany(f"REPLACE INTO answers VALUES (?{', ?' * 7})", rows)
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
                    answers.append(self._answer(sample, guess, stored.get(guess.picture)))
                elif self._is_lost(guess.picture):  # or one could delete the mistakes
                    every = tuple(id for id, _ in guess.keywords)
                    answers.append(Answer(NO_CLASS, False, "", "", wrong=every))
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
            later = sample.guesses[len(self.answers(sample)) : self._most_answers(sample)]
            return self._unanswered(later, count)

    def hidden(self) -> set[str]:
        """The pictures that the open check may yet ask about, or has. Nothing shows their guesses.

        A guess in sight sways an answer, and tempts the user to change one.
        """
        with self.database.lock:
            if not (sample := self.open()):
                return set()
            return {guess.picture for guess in sample.guesses[: self._most_answers(sample)]}

    def progress(self, sample: Sample | None = None) -> Progress | None:
        """By default that of the latest check, if there is one."""
        with self.database.lock:
            if not (sample := sample or next(reversed(self.samples()), None)):
                return None
            answers, verdict, target = self.answers(sample), sample.verdict, sample.target
            start = sample.check_id, sample.attempt, target
            counts = len(sample.guesses), len(answers), sum(own.is_right for own in answers)
            if verdict:
                left = self._undecided(sample, len(answers))
                shown = _share(left, verdict.mistakes) if sample.risk and not verdict.passed else 0
                ending = bool(verdict.passed), bool(verdict.is_stopped)
                return Progress(*start, *ending, *counts, lower_target=min(shown, target) or None)
            least, (seen, found) = self._outcome(sample, answers).least_more, self.tally(sample)
        prior = _FORECAST_WORTH / max(sample.rate, (1 - target) / 10, 1e-6)
        expected = self._expected(sample, answers, (_FORECAST_WORTH + found) / (prior + seen))
        return Progress(*start, None, False, *counts, least, max(least, expected))

    def promises(self, gallery: Gallery) -> list[Promise]:
        """What the checks assure now, the newest first. No picture is in two."""
        return list(self.standing(gallery).values())

    def standing(self, gallery: Gallery) -> dict[Sample, Promise]:
        """The same, each with its check."""
        with self.database.lock:
            labels, samples = self.labels(), [own for own in self.samples()[::-1] if own.assured]
            if self._placed[0] != (gallery, samples):  # which takes too long to do for each label
                self._placed = (gallery, samples), [self._place(own, gallery) for own in samples]
            placed = self._placed[1]
        is_free, promises = gallery.is_inside.copy(), {}
        # Version 0.2 noted no time, and a skip in it took no assurance away.
        skipped = (picture for picture in labels.decided if labels.labels[picture][0].at)
        is_free[gallery.present([*labels.taught, *skipped])] = False
        for sample, frozen in zip(samples, placed, strict=True):
            become = sample.classes_now(labels)
            ids, which = np.unique(frozen.classes, return_inverse=True)
            classes = np.array([become.get(id, NO_CLASS) for id in ids], np.int64)[which]
            own = self._kept(frozen, classes, is_free, gallery, labels)
            left, most = len(own.classes), own.most_wrong - len(self.corrections(sample, labels))
            if len(own.positions) and most >= 0:  # Or else the user has shown it to be unlucky.
                most = min(left, most)
                holds = most <= (1 - sample.target) * left + 1e-9
                share = sample.target if holds else _share(left, most)
                promises[sample] = own._replace(share=share, most_wrong=most)
                is_free[own.positions] = False
        return promises

    def assured(
        self, gallery: Gallery, positions: Sequence[int]
    ) -> dict[int, list[tuple[int, float]]]:
        """The class or the keywords of each of these that is assured, with the confidences."""
        found: dict[int, list[tuple[int, float]]] = {}
        for own in self.promises(gallery):
            found |= {at: [] for at in own.positions[np.isin(own.positions, positions)].tolist()}
            kept = np.isin(own.holders, positions)
            columns = (
                column[kept].tolist() for column in (own.holders, own.classes, own.confidences)
            )
            for at, id, confidence in zip(*columns, strict=True):
                found[at].append((id, confidence))
        return found

    def sentence(self, gallery: Gallery, for_others: bool = False) -> str:
        """How many pictures are labelled, and how right they are."""
        with self.database.lock:
            labels, promises = self.labels(), [*self.standing(gallery).items()][::-1]
            parts = [
                f"{len(own.positions):,}{' more' * bool(at)} by the model, "
                + self._clause(sample, own, gallery)
                for at, (sample, own) in enumerate(promises)
            ]
            ended = [own for own in self.samples() if own.verdict]
        known = [gallery.ids[at] for at in gallery.present(labels.taught) if gallery.is_inside[at]]
        people = {labels.labels[picture][0].who for picture in labels.taught}
        by = "by hand" if for_others or people - {"", self._history.who} else "by you"
        # As `Counts` has them, and so every screen.
        none = sum(not labels.has(picture) for picture in known)
        as_none = f"{none:,} {'with no keyword' if labels.multiple else 'as “None of these”'}"
        parts = [f"{len(known) - none:,} {by}", *[as_none] * bool(none), *parts]
        count = len(known) + sum(len(own.positions) for _, own in promises)
        total = int(gallery.is_inside.sum())
        readable = "readable " * bool(self.library.unreadable)
        start = f"{count:,} of {total:,} {readable}pictures are labelled"
        if promises:
            first = 1 + bool(none)
            return f"{start}: {', '.join(parts[:first])}, and {', and '.join(parts[first:])}."
        start += f": {', and '.join(parts)}" if none else f", all {by}"
        if count == total or not ended:
            return f"{start}."
        noun = "keywords" if labels.multiple else "labels"
        return (
            f"{start}{'. The' if none else ': the'} checks do not show any of the model's other "
            f"{noun} to be {100 * ended[-1].target:g}% right."
        )

    # `KeywordChecks` overrides these.

    def tally(self, sample: Sample) -> tuple[int, int]:
        """How many guesses its answers are about, and how many of those are wrong."""
        return len(answers := self.answers(sample)), _found(answers)

    def judged(self, sample: Sample, labels: Labels) -> Iterator[tuple[int, bool]]:
        """The class, as it is now, of each guess that was answered, and if it was right then."""
        become = sample.classes_now(labels)
        for guess, answer in zip(sample.guesses, self.answers(sample), strict=False):
            if answer.class_id != NO_CLASS and (id := become.get(guess.class_id)):
                yield id, answer.is_right

    def corrections(self, sample: Sample, labels: Labels) -> list[int]:
        """The class, as it is now, of each assured guess that the user has found to be wrong."""
        become = sample.classes_now(labels)
        return [
            become[guess.class_id]
            for picture, given in labels.taught.items()
            # A move to a newer class may only be a finer choice, and shows no mistake.
            if (guess := sample.assured.get(picture)) and given <= sample.newest_class
            if become.get(guess.class_id, given) != given
        ]

    def _order(self, guesses: Sequence[Guess], lots: Sequence[bytes]) -> list[int]:
        return sorted(range(len(guesses)), key=lots.__getitem__)

    def _answer(self, sample: Sample, guess: Guess, before: Answer | None) -> Answer:
        """A mistake stays one if its classes are merged, or one could merge away those found."""
        labels = self.labels()
        label, become = labels.labels[guess.picture][0], labels.successors
        is_right = become.get(guess.class_id) == label.class_id
        if before and become.get(before.class_id) == label.class_id:
            return before._replace(is_right=before.is_right and is_right)
        return Answer(label.class_id, is_right, label.who, label.at)

    def _outcome(self, sample: Sample, answers: Sequence[Answer]) -> Outcome:
        count = len(answers)
        excluded = len(sample.guesses) - count - self._undecided(sample, count)
        return _terms(sample).outcome(count, _found(answers), sample.target, excluded)

    def _most_hidden(self, sample: Sample, answers: Sequence[Answer]) -> int:
        return _terms(sample).most_hidden(len(answers), _found(answers))

    def _most_answers(self, sample: Sample) -> int:
        return _terms(sample).most_answers(sample.target)

    def _expected(self, sample: Sample, answers: Sequence[Answer], rate: float) -> int:
        return _terms(sample).forecast(rate, sample.target, len(answers), _found(answers)).answers

    def _undecided(self, sample: Sample, answered: int) -> int:
        """The guesses not asked about, without those that have been decided on since."""
        decided = (sample.places.get(picture, -1) >= answered for picture in self.labels().decided)
        return len(sample.guesses) - answered - sum(decided)

    def _place(self, sample: Sample, gallery: Gallery) -> Promise:
        """What a check assured when it passed, of the pictures that are here."""
        assert sample.verdict
        here = [guess for picture, guess in sample.assured.items() if picture in gallery.positions]
        positions = np.array(gallery.present(guess.picture for guess in here), np.intp)
        classes = np.array([guess.class_id for guess in here], np.int64)
        confidences = np.array([guess.confidence for guess in here])
        return Promise(positions, positions, classes, confidences, 0, sample.verdict.mistakes)

    def _kept(
        self,
        frozen: Promise,
        classes: NDArray[np.int64],
        is_free: NDArray[np.bool_],
        gallery: Gallery,
        labels: Labels,
    ) -> Promise:
        """Those of the guesses that still stand, with the `classes` that they have become."""
        own = frozen._replace(classes=classes).only(is_free[frozen.holders] & (classes != NO_CLASS))
        return own._replace(positions=own.holders)

    def _clause(self, sample: Sample, own: Promise, gallery: Gallery) -> str:
        return f"of which at least {100 * own.share:g}% are right (with 90% assurance)"

    # And none of the rest.

    def _is_lost(self, picture: str) -> bool:
        library, gallery = self.library, self.library.gallery
        is_missing = gallery is not None and picture not in gallery.positions
        is_certain = is_missing and library.is_whole and not library.lacks_folders
        return is_certain and picture not in library.in_cloud.values()

    def _unanswered(self, guesses: Sequence[Guess], most: int) -> list[str]:
        taught, pictures = self.labels().taught, (guess.picture for guess in guesses)
        left = (p for p in pictures if p not in taught and not self._is_lost(p))
        return list(islice(left, max(0, most)))

    def _samples_of(self, field: int) -> list[Sample]:
        read = partial(read_samples, field=field, cache=self.database.cache)
        return self.database.cached(("samples", field), read)

    def _stored(self, sample: Sample) -> dict[str, Answer]:
        """Every answer that it has had, even if that has been undone."""
        return self.database.cached(("answers", sample.id), lambda c: read_answers(c, sample.id))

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
        hidden = self._most_hidden(sample, answers)
        merges = [(old, id) for old, id in successors.items() if isinstance(old, int) and old != id]
        row = sample.check_id, passed, is_stopped, len(answers), hidden, json.dumps(merges), now()
        with self._adding() as connection:
            connection.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def check_target(target: float) -> None:
    if not 0 < target <= 1:
        raise ShotfitError(f"A check's target is a share from 0 to 1, such as 0.95, not {target}.")


def _terms(sample: Sample) -> Terms:
    assert sample.risk
    return Terms(len(sample.guesses), sample.first_target, sample.risk)


def _found(answers: Sequence[Answer]) -> int:
    return sum(not answer.is_right for answer in answers)


def _share(guesses: int, mistakes: int) -> float:
    """That is right at the least, in whole percent."""
    return 100 * max(0, guesses - mistakes) // max(1, guesses) / 100
