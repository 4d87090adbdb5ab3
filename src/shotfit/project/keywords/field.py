"""A field of keywords."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.sequential import Plan, risk_of
from shotfit.datasets.projects import NONE
from shotfit.project.advice import Advice, excess_rate
from shotfit.project.field import TARGETS, Field
from shotfit.project.findings import Finding
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import STATES, Guesses, Look, States
from shotfit.project.keywords.advice import KeywordPlan, best_plan, covered_by, subsample
from shotfit.project.keywords.checks import KeywordChecks
from shotfit.project.keywords.guesses import KeywordGuesses, KeywordStates, answers
from shotfit.project.labels import HAS, HAS_NOT, NOT_ASKED, Labels, counted
from shotfit.project.samples import Guess

if TYPE_CHECKING:
    from shotfit.project.model import Model

_RUNNERS_UP = 8  # of a picture, beyond the keywords that it is given
_MUCH_MISSING = 0.2

_Chances = tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.bool_]]


class KeywordField(Field):
    checks: KeywordChecks

    multiple = True
    _CHECKS = KeywordChecks
    _TO_START = "Add some keywords first."

    def outlook(self, model: "Model", is_scored: bool = True) -> tuple[States, Advice]:
        states, advice = super().outlook(model, is_scored)
        words = ""
        if advice.step == "done" and (unasked := self._unasked(model, states)):
            id = max(unasked, key=unasked.__getitem__)
            words = f" “{self.labels.name(id)}” came later. {_go_through(unasked[id])}"
        elif advice.step == "check" and isinstance(plan := advice.plan, KeywordPlan):
            words = self._warning(model, states, plan)
        return states, replace(advice, sentence=advice.sentence + words)

    def _looks(
        self,
        gallery: Gallery,
        positions: Sequence[int],
        said: Guesses,
        labels: Labels,
        assured: Mapping[int, Sequence[tuple[int, float]]],
    ) -> list[Look]:
        states, made = said.states().tolist(), []
        every, known = np.array(sorted(labels.classes), np.int64), answers(gallery, labels)
        ids, chances, is_guessed = _unanswered(said, slice(None), labels, known[positions])
        counts = is_guessed.sum(1)
        # Those that it is given come first, though a rare keyword's line may be low.
        order = np.argsort(-(chances + is_guessed), 1)[:, : counts.max() + _RUNNERS_UP]
        ranked = ids[order].tolist(), np.take_along_axis(chances, order, 1).tolist()
        for at, state, count, *pairs in zip(
            positions, states, counts.tolist(), *ranked, strict=True
        ):
            picture, path = gallery.ids[at], gallery.pictures.paths[at]
            guesses = dict(own for own in zip(*pairs, strict=True) if own[1])
            guessed, has, lacks = list(guesses)[:count], [], []
            if picture in labels.labels:
                has, lacks = (every[known[at] == own].tolist() for own in (HAS, HAS_NOT))
            frozen = dict(assured.get(at, ()))
            others = [own for own in guesses.items() if own[0] not in frozen]
            given = [*frozen] if at in assured else [] if picture in labels.taught else guessed
            made.append(
                Look(
                    picture,
                    path,
                    "assured" if at in assured else STATES[state],
                    labels.decided.get(picture),
                    [*frozen.items(), *others[: count + _RUNNERS_UP]],
                    has,
                    lacks,
                    guessed=list(dict.fromkeys([*frozen, *guessed])),
                    given=[*has, *given],
                )
            )
        return made

    def _plan(self, model: "Model", is_wanted: NDArray[np.bool_], target: float) -> Plan | None:
        some = subsample(places := np.flatnonzero(is_wanted))
        _, chances, is_guessed = self._unanswered_at(model, some)
        risk, excess = risk_of(self.checks.next_draw()[0]), excess_rate(self.checks)
        return best_plan(chances, is_guessed, len(places), excess, target, risk)

    def _frozen(
        self, model: "Model", is_wanted: NDArray[np.bool_], plan: Plan
    ) -> tuple[list[Guess], float]:
        assert isinstance(plan, KeywordPlan)
        places, guesses = np.flatnonzero(is_wanted), []
        ids, chances, is_guessed = self._unanswered_at(model, places)
        is_covered, given = covered_by(plan.line, chances, is_guessed)
        for row in np.flatnonzero(is_covered):
            pairs = zip(ids[given[row]].tolist(), chances[row, given[row]].tolist(), strict=True)
            keywords = tuple((id, round(p, 6)) for id, p in sorted(pairs, key=lambda own: -own[1]))
            guesses.append(Guess(model.gallery.ids[places[row]], NONE, 1.0, keywords))
        return guesses, plan.rate

    def _findings(self, model: "Model", states: States) -> list[Finding]:
        unasked = self._unasked(model, states)
        return [
            replace(own, unasked=count, sentence=f"{own.sentence} {_go_through(count)}")
            if (count := unasked.get(own.class_id))
            else own
            for own in super()._findings(model, states)
        ]

    def _warning(self, model: "Model", states: States, plan: KeywordPlan) -> str:
        """What a check would leave out. If that is much, also what a lower target would."""
        words = (
            f" At {100 * plan.target:g}% it gives only the surest keywords, so roughly "
            f"{plan.missing:.0%} of those that its pictures should have would be missing."
        )
        lower = [own for own in TARGETS if own < plan.target and plan.missing > _MUCH_MISSING]
        other = self._plan(model, states.is_left, lower[0]) if lower else None
        if isinstance(other, KeywordPlan) and other.is_likely and other.line < plan.line:
            words += f" At {other.target:.0%} that would be {other.missing:.0%}."
        return words

    def _unanswered_at(self, model: "Model", positions: NDArray[np.intp]) -> _Chances:
        known = answers(model.gallery, labels := self.labels)[positions]
        return _unanswered(model.everything, positions, labels, known)

    def _unasked(self, model: "Model", states: States) -> dict[int, int]:
        """For each keyword that came later than some of them, the finished pictures that it did."""
        assert isinstance(states, KeywordStates)
        counts = (states.answers[states.having("mine") & states.is_inside] == NOT_ASKED).sum(0)
        found = Counter(dict(zip(states.ids.tolist(), counts.tolist(), strict=True)))
        for sample, promise in self.checks.standing(model.gallery).items():
            found.update(self.checks.unasked(sample, promise, model.gallery))
        return +found


def _unanswered(
    said: Guesses, rows: slice | NDArray[np.intp], labels: Labels, known: NDArray[np.int8]
) -> _Chances:
    """The keywords that the model knows, their chances in these rows, and whether it gives them.

    A keyword whose answer is `known` for a picture has no chance there, and is not given.
    """
    assert isinstance(said, KeywordGuesses)
    ids, here, there = np.intersect1d(sorted(labels.classes), said.ids, return_indices=True)
    is_open, chances = known[:, here] == NOT_ASKED, said.chances[rows][:, there]
    return ids.astype(np.int64), chances * is_open, (chances >= said.lines[there]) & is_open


def _go_through(pictures: int) -> str:
    return f"Go through it by itself, for the {counted(pictures, 'picture')} finished without it."
