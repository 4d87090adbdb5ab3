"""A check of keywords, which may stop at any time although one picture's are wrong together.

N pictures have been given keywords, and M of those keywords are wrong. Picture i has a weight c_i,
its number of keywords (1/4 for none), and the pictures are drawn one by one with chances in
proportion to their weights. The t-th shows that a share x_t of its weight is wrong. Whatever the
mistakes have to do with each other, the mean of x_t is then

    m_t = (M - the mistakes found so far) / (the weight that is left).

So for the true M and any stake s below 1, a wealth that each answer multiplies by

    1 - s + s (1 - x_t) / (1 - m_t)

is a martingale, as is the mean of several. By Ville's inequality it ever reaches 1 / risk with a
chance of at most the risk (Waudby-Smith and Ramdas, https://arxiv.org/abs/2010.09686). It grows
with M, so one M that is ruled out takes all larger ones with it. As in `sequential`, what is
bounded is the number of mistakes, and so the same answers serve any target.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from shotfit.archive.audit.sequential import (
    DOUBT_SHAPE,
    LEAST_CHANCE,
    Counts,
    Flags,
    Outcome,
    Plan,
    Values,
    tolerated,
)

_STAKES, _SHARES = np.array([0.98, 0.85, 0.6, 0.3]), np.array([0.35, 0.35, 0.2, 0.1])
_LEAST_WEIGHT = 0.25  # so that a picture with no keyword is drawn too, to see what it lacks
# A check is given up once a rate of mistakes under this share of the allowed one is this unlikely.
_PASSABLE, _HOPELESS = 0.8, 0.03
_MOST_MISTAKES = 20  # and at the latest, after the answers in which the target allows this many
_PATHS, _LOOKS = 128, 50  # simulated checks, and how often each is looked at


@dataclass(frozen=True, eq=False)
class Terms:
    """What is fixed before the first answer: each picture's number of keywords, and the risk.

    The pictures are in the order of drawing. The methods take the number of `wrong` keywords of
    each that has been answered, with no gap.
    """

    given: Counts
    risk: float

    def outcome(self, wrong: Sequence[int], target: float, excluded: int = 0) -> Outcome:
        """Where it stands, if `excluded` of the keywords not asked about need no assuring."""

        def passes(more: int) -> bool:
            count = len(wrong) + more
            if not (left := self._given_left[count]):
                return bool(sum(wrong) <= tolerated(self._given_left[0], target))
            too_many = int(tolerated(max(0, left - excluded), target)) + 1
            return self._is_ruled_out([*wrong, *[0] * more], too_many)

        if passes(0):
            return Outcome(True)
        room = range(max(0, most_answers(len(self.given), target) - len(wrong)) + 1)
        least, seen = bisect.bisect_left(room, True, key=passes), self.given[: len(wrong)].sum()
        allowed = _allowed(int(self._given_left[0]), target)
        if least not in room or _is_hopeless(seen, sum(wrong), allowed):
            return Outcome(False)
        return Outcome(None, least)

    def most_hidden(self, wrong: Sequence[int]) -> int:
        """The most wrong keywords that the pictures not asked about can hold."""
        hidden = range(1, self._given_left[len(wrong)] + 1)
        return bisect.bisect_left(hidden, True, key=lambda own: self._is_ruled_out(wrong, own))

    def estimate(self, counts: Sequence[int | None]) -> float:
        """The total of some count over the pictures not asked about, from that of those that were.

        It is Des Raj's unbiased estimator. None is a picture that could not be looked at.
        """
        values = np.array([own or 0 for own in counts], float)
        count, is_seen = len(values), np.array([own is not None for own in counts], bool)
        ahead = values * self._weight_left[:count] / _weights(self.given[:count])
        totals = (values.cumsum() - values + ahead)[is_seen]
        return max(0.0, float(totals.mean() - values.sum())) if len(totals) else 0.0

    @cached_property
    def _given_left(self) -> Counts:
        return np.append(self.given[::-1].cumsum()[::-1], 0)

    @cached_property
    def _weight_left(self) -> Values:
        return _weights(self.given)[::-1].cumsum()[::-1]

    def _is_ruled_out(self, wrong: Sequence[int], hidden: int) -> bool:
        """Whether the pictures not asked about cannot hold this many mistakes, or any more."""
        found, count = np.array(wrong, float), len(wrong)
        means = ((hidden + found[::-1].cumsum()[::-1]) / self._weight_left[:count]).clip(
            max=1 - 1e-9
        )
        gains = (1 - found / _weights(self.given[:count])) / (1 - means)
        wealths = np.log(1 - _STAKES + _STAKES * gains[:, None]).sum(0)
        return bool(np.logaddexp.reduce(wealths + np.log(_SHARES)) >= -math.log(self.risk))


def order(given: ArrayLike, uniform: ArrayLike) -> list[int]:
    """The order of drawing, from a random number for each picture. It is a race of exponentials."""
    places: list[int] = np.argsort(-np.log(uniform) / _weights(given), kind="stable").tolist()
    return places


def most_answers(pictures: int, target: float) -> int:
    return min(pictures, math.ceil(_MOST_MISTAKES / _allowed(pictures, target) - 1e-9))


def forecast(given: Counts, rate: float, target: float, risk: float, size: int = 0) -> Plan:
    """How a check of `size` pictures like these would go, if this share of keywords were wrong."""
    size, weight = size or len(given), float(_weights(given).sum())
    each = max(1, round(float((given**2).sum() / max(1, given.sum()))))  # of one that is drawn
    facts = size, weight / len(given), given.sum() / weight, rate  # Round ones share a simulation.
    pictures, *rounded = (float(f"{own:.2g}") for own in facts)
    own = _simulated(int(pictures), *rounded, each, target, risk)
    return replace(own, covered=size, answers=min(size, own.answers))


@lru_cache(maxsize=4096)
def _simulated(
    size: int, weight: float, share: float, rate: float, each: int, target: float, risk: float
) -> Plan:
    """Pictures have this mean `weight`. A `share` of those drawn have keywords, `each` of them."""
    random, most = np.random.default_rng(0), most_answers(size, target)
    ends = np.unique(np.ceil(most * np.linspace(0, 1, _LOOKS + 1) ** 1.5)).astype(int)
    counts, allowed = ends[1:], max(1 - target, 1e-6)
    rates = (rate * random.gamma(DOUBT_SHAPE, 1 / DOUBT_SHAPE, (_PATHS, 1))).clip(max=1)
    # How many of the pictures between two looks have each number of wrong keywords.
    wrong = np.arange(each + 1)
    chances = share * np.array([math.comb(each, k) for k in wrong], float)
    chances = chances * rates**wrong * (1 - rates) ** (each - wrong)
    chances[:, 0] += 1 - share
    seen = random.multinomial(np.diff(ends), (chances / chances.sum(1, keepdims=True))[:, None])
    seen = seen.cumsum(1)
    found = seen @ wrong / each
    # Each m_t is taken to be that of halfway.
    hidden = allowed * share * (size - counts) + 0.5 / weight
    means = ((hidden + found / 2) / (size - counts / 2)).clip(max=1 - 1e-9)
    factors = np.log(1 - (1 - _STAKES) * min(allowed, 0.5) - _STAKES * wrong[:, None] / each)
    wealths = seen @ factors - (counts * np.log1p(-means))[..., None] + np.log(_SHARES)
    passes = (np.logaddexp.reduce(wealths, -1) >= -math.log(risk)) & (counts < size)
    stops = passes | _is_hopeless(counts * share * each, found * each, allowed) | (counts == most)
    end = stops.argmax(1)
    chance, answers = float(passes[np.arange(_PATHS), end].mean()), math.ceil(counts[end].mean())
    return Plan(target, size, answers, chance, chance >= LEAST_CHANCE and chance * size > answers)


def _weights(given: ArrayLike) -> Values:
    return np.maximum(np.asarray(given, np.float64), _LEAST_WEIGHT)


def _allowed(count: int, target: float) -> float:
    return max(1 - target, 1 / max(1, count))  # A target of 1 allows less than one mistake in all.


def _is_hopeless(keywords: ArrayLike, wrong: ArrayLike, allowed: float) -> Flags:
    """To give up is always safe, so here the keywords may be taken as independent."""
    from scipy.special import betainc

    n, k = np.asarray(keywords), np.asarray(wrong)
    chance = betainc(k + 0.5, np.maximum(0, n - k) + 0.5 / allowed, _PASSABLE * allowed)
    return np.asarray(chance < _HOPELESS)
