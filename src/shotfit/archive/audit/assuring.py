"""From the answers for a sample to the rows that are assured."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shotfit.archive.audit.bounds import ASSURANCE, Counts, accuracy_interval, most_hidden, passes
from shotfit.archive.audit.findings import MOST_TRIES, ON_A_PROJECT, Audit, Line, Offer
from shotfit.archive.audit.sampling import (
    COUNT,
    check_answered,
    draw_sample,
    in_drawing_order,
    is_guess,
)
from shotfit.common.errors import ShotfitError, flag, listed, warn
from shotfit.common.labels import Label, is_none_of_these
from shotfit.datasets.classes import Class, match_labels
from shotfit.predictions.rows import Reason, Row, one_each

TARGET = 0.95
_LOWER_TARGETS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)


def audit(
    rows: Iterable[Row],
    answers: Mapping[str, Label],
    count: int = COUNT,
    seed: int = 0,
    target: float = TARGET,
    tries: int = 1,
) -> Audit:
    """Say how right the predictions are, and find the most rows that are `target` right.

    Args:
        rows: The predictions that `draw_sample` was given.
        answers: The true label of every row of the sample, by its path. A label may be
            "none of these". Answers for other rows are not used.
        count: As `draw_sample` was given it.
        seed: As `draw_sample` was given it.
        target: The share of the "ok" rows that must be right.
        tries: How many audits of these pictures there have been, with this one. Each other count,
            seed, target or model is one, and takes ten points off the assurance.

    Raises:
        ShotfitError: A row of the sample has no answer.
    """
    if not 0 < target <= 1:
        raise ShotfitError(f"The target is a share from 0 to 1, as in {flag('target', 0.95)}.")
    if not 1 <= tries <= MOST_TRIES:
        raise ShotfitError(f"After {MOST_TRIES} tries an audit shows nothing. {ON_A_PROJECT}")
    rows = one_each(rows)
    order = in_drawing_order(rows, seed)
    sample = draw_sample(rows, count, seed)
    check_answered(sample, answers)
    truth = _as_spelled_in(rows, {row.path: answers[row.path] for row in sample})
    wrong = {row.path for row in sample if not _agree(row.label, truth[row.path])}

    tally = _Tally(order, truth, wrong)
    eligible = _Tally(list(filter(_may_be_ok, order)), truth, wrong)
    line, assured = eligible.lowest_assured(target)
    marked = [_marked(row, truth, line) for row in rows]
    lines = tally.tenths()
    return Audit(
        pictures=sum(row.status != "error" for row in rows),
        guesses=len(order),
        checked=len(sample),
        right=lines[-1].right,
        accuracy=lines[-1].right / len(sample),
        interval=lines[-1].interval,
        lines=lines,
        target=target,
        assurance=round(1 - tries * (1 - ASSURANCE), 2),
        assured=assured,
        line=line,
        known=sum(row.status == "known" for row in marked),
        instead=None if assured else eligible.nearest_offer(target),
        more_checks=None if assured else _more_checks(order, len(sample), eligible, target),
        rows=marked,
        mistakes=0 if line is None else eligible.hidden_above(line, target),
    )


class _Tally:
    """Counts at or above each line, from the highest down. No line parts equal confidences."""

    def __init__(self, rows: Sequence[Row], truth: Mapping[str, Label], wrong: set[str]) -> None:
        self.size = len(rows)
        rising, self._places = np.unique([-_confidence(row) for row in rows], return_inverse=True)
        self.lines = -rising
        self.rows = self.above([True] * len(rows))
        self.checked = self.above([row.path in truth for row in rows])
        self.mistakes = self.above([row.path in wrong for row in rows])

    def above(self, is_counted: Sequence[bool]) -> Counts:
        counted = self._places[np.array(is_counted, bool)]
        return np.bincount(counted, minlength=len(self.lines)).cumsum()

    def passing(self, target: float, checked: Counts, mistakes: Counts) -> Counts:
        total = int(checked.max(initial=0))
        return np.flatnonzero(passes(self.size, total, target, self.rows - checked, mistakes))

    def lowest_assured(self, target: float) -> tuple[float | None, int]:
        """The line, and the unchecked rows above it."""
        if not len(passing := self.passing(target, self.checked, self.mistakes)):
            return None, 0
        return float(self.lines[passing[-1]]), int((self.rows - self.checked)[passing[-1]])

    def hidden_above(self, line: float, target: float) -> int:
        found = self.mistakes[self.lines == line]
        return int(most_hidden(self.size, int(self.checked[-1]), target, found)[0])

    def nearest_offer(self, target: float) -> Offer | None:
        for lower in _LOWER_TARGETS:
            if lower < target and (assured := self.lowest_assured(lower)[1]):
                return Offer(lower, assured)
        return None

    def tenths(self) -> list[Line]:
        places = np.unique(np.searchsorted(self.rows, self.size * np.arange(1, 11) / 10))
        return [self._line(place) for place in places]

    def _line(self, place: int) -> Line:
        rows, checked = int(self.rows[place]), int(self.checked[place])
        right = checked - int(self.mistakes[place])
        return Line(
            float(self.lines[place]),
            rows,
            rows / self.size,
            checked,
            right,
            right / checked if checked else None,
            accuracy_interval(rows, checked, right) if checked else (0.0, 1.0),
        )


def _more_checks(order: Sequence[Row], count: int, eligible: _Tally, target: float) -> int | None:
    """The fewest at which some line would pass, if mistakes went on coming as they have."""
    turns = np.flatnonzero([_may_be_ok(row) for row in order])
    # The best of many lines has been lucky, so half a mistake is added to each. A few faultless
    # checks are no reason to despair, and a line with a small part of them is no reason to hope.
    rate = (eligible.mistakes + 0.5) / np.maximum(eligible.checked, 1)
    rate = np.where(eligible.mistakes, rate, np.minimum(rate, (1 - target) / 3))
    rate[eligible.checked < count / 4] = 1
    for larger in itertools.takewhile(lambda larger: larger < len(order), _counts_after(count)):
        checked = eligible.above((turns < larger).tolist())
        mistakes = eligible.mistakes + np.ceil(rate * (checked - eligible.checked)).astype(int)
        if len(eligible.passing(target, checked, mistakes)):
            return larger - count
    return None


def _counts_after(count: int) -> Iterator[int]:
    """Round numbers, each about a quarter more than the last, up to what a person might check."""
    larger = count
    while larger < max(10 * count, 2000):
        step = 10 if larger < 100 else 50
        larger = (larger * 5 // 4 // step + 1) * step
        yield larger


def _as_spelled_in(rows: Sequence[Row], answers: Mapping[str, Label]) -> dict[str, Label]:
    guesses = (label for row in rows for label, _ in [(row.label, 0), *row.alternatives])
    classes = [Class.named(label) for label in dict.fromkeys(guesses) if label is not None]
    matches = dict(zip(answers, match_labels(answers.values(), classes), strict=True))
    strangers = {answers[path] for path, match in matches.items() if match is None}
    if new := sorted(str(label) for label in strangers if not is_none_of_these(label)):
        warn(f"The model never answers {listed(new)}, so those pictures count as its mistakes.")
    return {
        path: answers[path] if at is None else classes[at].label for path, at in matches.items()
    }


def _agree(guess: Label | None, answer: Label) -> bool:
    return guess == answer or (is_none_of_these(guess) and is_none_of_these(answer))


def _may_be_ok(row: Row) -> bool:
    return is_guess(row) and row.reason != "like none" and not is_none_of_these(row.label)


def _confidence(row: Row) -> float:
    return row.confidence or 0.0


def _marked(row: Row, truth: Mapping[str, Label], line: float | None) -> Row:
    if row.path in truth:
        return Row(row.path, truth[row.path], 1.0, "known", fingerprint=row.fingerprint)
    if line is not None and _may_be_ok(row) and _confidence(row) >= line:
        return replace(row, status="ok", reason="")
    if row.reason == "unchecked":
        return replace(row, reason="not assured")
    return not_assured(row)


def not_assured(row: Row) -> Row:
    if row.status != "ok" and row.reason != "unchecked":
        return row
    # A training image keeps its reason, which keeps it out of samples.
    reason: Reason = "trained on" if row.reason == "trained on" else "not assured"
    return replace(row, status="unsure", reason=reason)
