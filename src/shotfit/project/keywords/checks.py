"""Checks of keywords. They bound the number of wrong keywords, and estimate the missing ones.

An answer is all the keywords of one picture. `archive/audit/betting.py` has the statistics.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit import betting
from shotfit.archive.audit.sequential import Outcome
from shotfit.datasets.projects import NONE
from shotfit.project.checks import Checks
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import NO_CLASS, Promise
from shotfit.project.keywords.guesses import answers as answers_by_position
from shotfit.project.labels import NOT_ASKED, Labels, counted
from shotfit.project.samples import Answer, Guess, Sample


class KeywordChecks(Checks):
    def tally(self, sample: Sample) -> tuple[int, int]:
        wrong = _wrong(self.answers(sample))
        return int(_terms(sample).given[: len(wrong)].sum()), sum(wrong)

    def judged(self, sample: Sample, labels: Labels) -> Iterator[tuple[int, bool]]:
        become = sample.classes_now(labels)
        for guess, answer in zip(sample.guesses, self.answers(sample), strict=False):
            right = {become.get(id) for id, _ in guess.keywords if id not in answer.wrong}
            guessed = filter(None, {become.get(id) for id, _ in guess.keywords})
            yield from ((id, id in right) for id in guessed if answer.class_id != NO_CLASS)

    def corrections(self, sample: Sample, labels: Labels) -> list[int]:
        become, found = sample.classes_now(labels), list[int]()
        for picture in labels.labels.keys() & sample.assured.keys():
            # A newer keyword may only be a finer choice, and shows no mistake.
            if max(labels.has(picture), default=NONE) <= sample.newest_class:
                guessed = (id for id, _ in sample.assured[picture].keywords if id in become)
                found += (become[id] for id in guessed if _is_wrong(labels, picture, id))
        return found

    def unasked(self, sample: Sample, own: Promise, gallery: Gallery) -> dict[int, int]:
        """For each keyword that came after the check began, its assured pictures with no answer."""
        labels = self.labels()
        oldest = ((id, min([id, *known.merged])) for id, known in sorted(labels.classes.items()))
        later = {id: at for at, (id, old) in enumerate(oldest) if old > sample.newest_class}
        said = answers_by_position(gallery, labels)[:, list(later.values())][own.positions]
        counts = (said == NOT_ASKED).sum(0).tolist()
        return {id: count for id, count in zip(later, counts, strict=True) if count}

    def _order(self, guesses: Sequence[Guess], lots: Sequence[bytes]) -> list[int]:
        uniform = [(int.from_bytes(lot[:6]) + 0.5) / 2**48 for lot in lots]
        return betting.order([len(guess.keywords) for guess in guesses], uniform)

    def _answer(self, sample: Sample, guess: Guess, before: Answer | None) -> Answer:
        labels, guessed = self.labels(), [id for id, _ in guess.keywords]
        become, (whole, *each) = labels.successors, labels.labels[guess.picture]
        has, now = set(labels.has(guess.picture)), set(map(become.get, guessed))
        # What the user had given it before the check began was never missing.
        known = {own.class_id for own in each if own.at < sample.at} - now
        if before:
            then = {*guessed, *before.missing} - set(before.wrong)
            if set(map(become.get, then)) - {None} == has - known:
                return before  # or one could merge away the mistakes that were found
        wrong = tuple(id for id in guessed if become.get(id) not in has)
        return Answer(NONE, not wrong, whole.who, whole.at, wrong, tuple(sorted(has - now - known)))

    def _outcome(self, sample: Sample, answers: Sequence[Answer]) -> Outcome:
        terms, count = _terms(sample), len(answers)
        excluded = int(terms.given[count:].sum()) - self._undecided(sample, count)
        return terms.outcome(_wrong(answers), sample.target, excluded)

    def _most_hidden(self, sample: Sample, answers: Sequence[Answer]) -> int:
        return _terms(sample).most_hidden(_wrong(answers))

    def _most_answers(self, sample: Sample) -> int:
        return betting.most_answers(len(sample.guesses), sample.target)

    def _expected(self, sample: Sample, answers: Sequence[Answer], rate: float) -> int:
        terms = _terms(sample)
        return betting.forecast(terms.given, rate, sample.target, terms.risk).answers - len(answers)

    def _undecided(self, sample: Sample, answered: int) -> int:
        labels, left = self.labels(), int(_terms(sample).given[answered:].sum())
        for picture in labels.labels:
            # A keyword that was answered before the check began is not among its guesses.
            if (place := sample.places.get(picture, -1)) >= answered:
                ids = [
                    labels.successors.get(id, NO_CLASS) for id, _ in sample.guesses[place].keywords
                ]
                is_decided = picture in labels.decided
                left -= sum(is_decided or labels.answer(picture, id) is not None for id in ids)
        return left

    def _place(self, sample: Sample, gallery: Gallery) -> Promise:
        own, here = super()._place(sample, gallery), gallery.positions
        each = [g.keywords for picture, g in sample.assured.items() if picture in here]
        pairs = np.array([pair for keywords in each for pair in keywords]).reshape(-1, 2)
        # A picture that is lost tells nothing of what is missing.
        missing = [None if a.class_id == NO_CLASS else len(a.missing) for a in self.answers(sample)]
        return own._replace(
            holders=own.positions.repeat([len(keywords) for keywords in each]),
            classes=pairs[:, 0].astype(np.int64),
            confidences=pairs[:, 1],
            missing=_terms(sample).estimate(missing) * len(each) / len(sample.assured),
        )

    def _kept(
        self,
        frozen: Promise,
        classes: NDArray[np.int64],
        is_free: NDArray[np.bool_],
        gallery: Gallery,
        labels: Labels,
    ) -> Promise:
        positions = frozen.positions[is_free[frozen.positions]]
        missing = frozen.missing * len(positions) / max(1, len(frozen.positions))
        is_kept = is_free[frozen.holders] & (classes != NO_CLASS)
        for at in np.flatnonzero(is_kept & (classes != frozen.classes)):  # those merged since
            is_kept[at] = not labels.denies(gallery.ids[frozen.holders[at]], frozen.classes[at])
        own = frozen._replace(classes=classes).only(is_kept)
        columns = np.searchsorted(sorted(labels.classes), own.classes)
        is_open = answers_by_position(gallery, labels)[own.holders, columns] == NOT_ASKED
        # Two that have been merged are one, which is wrong only if both were.
        firsts = np.unique(own.holders * len(labels.classes) + columns, return_index=True)[1]
        firsts.sort()
        return own.only(firsts[is_open[firsts]])._replace(positions=positions, missing=missing)

    def _clause(self, sample: Sample, own: Promise, gallery: Gallery) -> str:
        digits, given = len(str(missing := round(own.missing))), len(own.classes)
        lack = "few if any are missing"
        if missing:
            share = max(0.01, missing / (missing + given))
            lack = (
                f"about {round(missing, min(0, 2 - digits)):,} more are missing, which is "
                f"{share:.0%} of those that they should have"
            )
        if later := [self.labels().name(id) for id in self.unasked(sample, own, gallery)]:
            what = f"“{later[0]}”" if len(later) == 1 else counted(len(later), "keyword")
            lack += f"; the check does not cover {what}, which came later"
        return f"with {counted(given, 'keyword')}, {super()._clause(sample, own, gallery)}; {lack}"


def _is_wrong(labels: Labels, picture: str, guessed: int) -> bool:
    """A "has not" of the keyword that it has become may date from before they were merged."""
    now = labels.successors[guessed]
    is_left_out = labels.answer(picture, now) is False and not labels.denies(picture, now)
    return is_left_out or labels.denies(picture, guessed)


@lru_cache(maxsize=16)
def _terms(sample: Sample) -> betting.Terms:
    assert sample.risk
    return betting.Terms(np.array([len(guess.keywords) for guess in sample.guesses]), sample.risk)


def _wrong(answers: Sequence[Answer]) -> list[int]:
    return [len(answer.wrong) for answer in answers]
