"""A field of keywords."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.sequential import Plan, risk_of
from shotfit.datasets.projects import NONE
from shotfit.project.advice import Advice, excess_rate
from shotfit.project.field import Field
from shotfit.project.findings import Finding
from shotfit.project.guesses import STATES, Guesses, Look, States
from shotfit.project.keywords.advice import KeywordPlan, best_plan, covered_by, stand_ins
from shotfit.project.keywords.checks import KeywordChecks
from shotfit.project.keywords.guesses import KeywordGuesses, KeywordStates, answers
from shotfit.project.labels import HAS, HAS_NOT, NOT_ASKED, counted
from shotfit.project.samples import Guess

if TYPE_CHECKING:
    from shotfit.project.model import Model

_RUNNERS_UP = 8  # of a picture, beyond the keywords that it is given
_SLICE = 4096  # pictures


class KeywordField(Field):
    multiple = True
    _CHECKS = KeywordChecks
    _TO_START = "Add some keywords first."

    def outlook(self, model: "Model", is_scored: bool = True) -> tuple[States, Advice]:
        states, advice = super().outlook(model, is_scored)
        if advice.step == "done" and (unasked := self._unasked(model, states)):
            id = max(unasked, key=unasked.__getitem__)
            words = f" “{self.labels.name(id)}” came later. {_go_through(unasked[id])}"
            advice = replace(advice, sentence=advice.sentence + words)
        return states, advice

    def plain_looks(
        self, model: "Model", positions: Sequence[int], said: Guesses | None = None
    ) -> list[Look]:
        gallery, labels, said = model.gallery, self.labels, said or model.guesses(positions)
        assured, states, made = self.checks.assured(gallery, positions), said.states().tolist(), []
        every, known = np.array(sorted(labels.classes), np.int64), answers(gallery, labels)
        for start in range(0, len(positions), _SLICE):
            rows, places = slice(start, start + _SLICE), list(positions[start : start + _SLICE])
            ids, chances, is_guessed = self._open(model, said, rows, places)
            counts = is_guessed.sum(1)
            # Those that it is given come first, though a rare keyword's line may be low.
            order = np.argsort(-(chances + is_guessed), 1)[:, : counts.max() + _RUNNERS_UP]
            ranked = ids[order].tolist(), np.take_along_axis(chances, order, 1).tolist()
            for at, state, count, *pairs in zip(
                places, states[rows], counts.tolist(), *ranked, strict=True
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
        some = stand_ins(places := np.flatnonzero(is_wanted))
        _, chances, is_guessed = self._open(model, model.everything, some, some)
        risk, excess = risk_of(self.checks.next_draw()[0]), excess_rate(self.checks)
        return best_plan(chances, is_guessed, len(places), excess, target, risk)

    def _frozen(
        self, model: "Model", is_wanted: NDArray[np.bool_], plan: Plan
    ) -> tuple[list[Guess], float]:
        assert isinstance(plan, KeywordPlan)
        places, guesses = np.flatnonzero(is_wanted), []
        ids, chances, is_guessed = self._open(model, model.everything, places, places)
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

    def _open(
        self,
        model: "Model",
        said: Guesses,
        rows: slice | NDArray[np.intp],
        positions: Sequence[int] | NDArray[np.intp],
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.bool_]]:
        """The keywords that the model knows, their chances, and whether it gives them.

        A keyword that the user has answered for a picture has no chance there, and is not given.
        """
        assert isinstance(said, KeywordGuesses)
        labels = self.labels
        ids, here, there = np.intersect1d(sorted(labels.classes), said.ids, return_indices=True)
        is_open = answers(model.gallery, labels)[positions][:, here] == NOT_ASKED
        chances = said.chances[rows][:, there]
        return ids.astype(np.int64), chances * is_open, (chances >= said.lines[there]) & is_open

    def _unasked(self, model: "Model", states: States) -> dict[int, int]:
        """For each keyword that came later than some of them, the finished pictures that it did."""
        assert isinstance(states, KeywordStates)
        counts = (states.answers[states.having("mine") & states.is_inside] == NOT_ASKED).sum(0)
        for sample, promise in self.checks.standing(model.gallery).items():
            later = np.flatnonzero(states.ids > sample.newest_class)
            counts[later] += (states.answers[np.ix_(promise.positions, later)] == NOT_ASKED).sum(0)
        return {id: n for id, n in zip(states.ids.tolist(), counts.tolist(), strict=True) if n}


def _go_through(pictures: int) -> str:
    return f"Go through it by itself, for the {counted(pictures, 'picture')} finished without it."
