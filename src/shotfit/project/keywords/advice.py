"""Which keywords a check should be of: the surest, down to a line that is drawn beforehand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit import betting
from shotfit.archive.audit.sequential import Plan

_SUBSAMPLE = 2000  # pictures
_LINES = 12
# A model's surest keywords are wrong less often than it says: by about this power of its odds.
_BOLDER = 1.3
_FEW = 0.5  # keywords to expect, below which a picture may be assured to have none


@dataclass(frozen=True)
class KeywordPlan(Plan):
    """A plan for keywords.

    Attributes:
        line: The least chance with which a keyword is given.
        rate: The share of those given that is expected to be wrong.
        missing: The share of the covered pictures' keywords that is expected not to be given.
        worth: The pictures covered, each by the share of its guesses that it keeps.
    """

    line: float
    rate: float
    missing: float
    worth: int

    @property
    def saved(self) -> int:
        return self.worth


def covered_by(
    line: float, chances: NDArray[np.float32], guessed: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The pictures that a check would cover, and the keywords that it would give them.

    `chances` are 0 for the keywords that the user has answered.
    """
    given = guessed & (chances >= line)
    has_none = ~guessed.any(1) & (chances.sum(1) < _FEW)
    return given.any(1) | has_none, given


def best_plan(
    chances: NDArray[np.float32],
    guessed: NDArray[np.bool_],
    size: int,
    excess: float,
    target: float,
    risk: float,
) -> KeywordPlan | None:
    """As `sequential.plan`, from the rows of `subsample` for `size` pictures.

    A higher line makes the check easier, and leaves more keywords missing.
    """
    if not len(sure := np.sort(chances[guessed])):
        return None
    scale, plans, wanted = size / len(chances), [], (chances * guessed).sum(1)
    for line in np.unique(sure[(len(sure) * np.linspace(0, 0.95, _LINES) ** 2).astype(int)]):
        is_covered, given = covered_by(line, chances, guessed)
        counts, kept = given.sum(1)[is_covered], sure[sure >= line]
        doubts = (1 - kept) ** _BOLDER
        rate = min(1.0, float((doubts / (doubts + kept**_BOLDER)).mean()) + excess)
        own = betting.forecast(counts, rate, target, risk, round(scale * len(counts)))
        shares = np.divide((chances * given).sum(1), wanted, np.ones(len(wanted)), where=wanted > 0)
        missing = 1 - float(kept.sum() / chances[is_covered].sum())
        facts = float(line), rate, max(0.0, missing), round(scale * float(shares[is_covered].sum()))
        plans.append(
            KeywordPlan(target, own.covered, own.answers, own.chance, own.is_likely, *facts)
        )
    return max(plans, key=lambda p: (p.is_likely, p.chance * max(1, p.worth - p.answers), p.line))


def subsample(positions: NDArray[np.intp]) -> NDArray[np.intp]:
    """Some of them. Positions follow the pictures' hashes, so they are in no telling order."""
    return positions[:: 1 + len(positions) // _SUBSAMPLE]
