"""A check that may stop after any answer, as soon as it has passed or is hopeless.

N guesses are fixed beforehand, and M of them are wrong. They are asked about in a random order,
and the first n answers find k mistakes. Let P_M be the chance of those very answers, and Q their
chance under any fixed hope about the model. By Ville's inequality, the chance that Q / P_M ever
reaches 1 / risk for the true M is at most the risk. So each M for which it does is ruled out, at
whatever time one looks (Waudby-Smith and Ramdas, https://arxiv.org/abs/2006.04347).

What is bounded is the number of mistakes, so the same answers serve any target at no further risk.
Each new set of guesses is a new chance of luck, and so takes its own share of the field's risk.
"""

import bisect
import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]

# The hope Q draws a rate of mistakes from one of two beta distributions, given as their weight,
# shape, and mean in multiples of the rate that the target allows. The second serves lower targets.
_HOPES = (0.9, 2.0, 0.2), (0.1, 1.0, 2.0)
# Few guesses can hardly pass once a mistake is found, so for those the hope is to find none.
_BOLD_HOPES = (0.9, 2.0, 0.01), (0.1, 1.0, 2.0)
_FIRST_RISKS, _LATER_RISK = (0.07, 0.02), 0.01  # together, all that a 90% assurance leaves
# A check is given up once a rate of mistakes under this share of the allowed one is this unlikely.
_PASSABLE, _HOPELESS = 0.6, 0.05
_MOST_MISTAKES = 30  # and at the latest, after the answers in which the target allows this many

_PATHS, _LINES = 256, 24  # simulated checks, for each of the lines that a plan weighs
DOUBT_SHAPE = 6.0  # of the gamma distribution by which a model's own forecast may be off
LEAST_CHANCE = 0.85
_ENDLESS = 2**14  # guesses, beyond which more make no difference to a forecast


class Outcome(NamedTuple):
    """Where a check stands.

    Attributes:
        passed: None while it is open.
        least_more: The fewest further answers with which an open check can pass.
    """

    passed: bool | None
    least_more: int = 0


@dataclass(frozen=True)
class Plan:
    """How a check of the surest guesses is expected to go.

    Attributes:
        target: The share of them that it would show to be right.
        covered: How many guesses it is of, with those that it asks about.
        answers: How many it is expected to take.
        chance: That it passes.
        is_likely: Whether it is likely to pass, and to save decisions.
    """

    target: float
    covered: int
    answers: int
    chance: float
    is_likely: bool

    @property
    def saved(self) -> int:
        """The pictures that a pass would spare the user, with those that it asks about."""
        return self.covered


@dataclass(frozen=True)
class Terms:
    """What is fixed before a check's first answer: the number of guesses, the target and the risk.

    The methods take the number of `answers`, which are in the order of drawing with no gap, and the
    mistakes `found` among them. Some take a `target` too, which may have been lowered since.
    """

    size: int
    first_target: float
    risk: float
    is_bold: bool | None = None  # by default, if it would otherwise ask about over half of them

    def outcome(self, answers: int, found: int, target: float, excluded: int = 0) -> Outcome:
        """Where it stands, if `excluded` of the guesses not asked about need no assuring."""
        later = np.arange(answers, max(answers, self.most_answers(target)) + 1)
        passes = np.flatnonzero(self._passes(later, found, target, excluded))
        if len(passes) and not passes[0]:
            return Outcome(True)
        if not len(passes) or self._is_hopeless(answers, found, target):
            return Outcome(False)
        return Outcome(None, int(passes[0]))

    def most_hidden(self, answers: int, found: int) -> int:
        """The most mistakes that the guesses not asked about can hold."""

        def is_too_many(hidden: int) -> bool:
            return bool(self._is_ruled_out(answers, found, found + hidden))

        return bisect.bisect_left(range(self.size - answers + 1), True, key=is_too_many) - 1

    def forecast(self, rate: float, target: float, answers: int = 0, found: int = 0) -> Plan:
        """How it would go on if about this share of its guesses were wrong."""
        step = 2 ** max(0, self.size.bit_length() - 5)  # Round sizes can share their limits.
        rounded = replace(self, size=min(_ENDLESS, -(-self.size // step) * step))
        enough, too_few = (own[min(found, _MOST_MISTAKES) :] for own in _limits(rounded, target))
        # The number of answers at which each further mistake comes, after a column for none.
        comes = answers + np.ceil(_waits()[:, : len(enough) + 1] / max(rate, 1e-9))
        passes = enough < comes[:, 1:]
        fails = (comes[:, :-1] <= too_few) | np.isinf(enough)
        end = np.arange(_PATHS), (passes | fails).argmax(1)
        totals = np.where(fails[end], comes[end], np.maximum(comes[end], enough[end[1]]))
        chance = float(np.mean(~fails[end] & (totals < self.size)))
        more = math.ceil(totals.clip(max=self.size).mean()) - answers
        is_likely = chance >= LEAST_CHANCE and chance * self.size > more
        return Plan(target, self.size, more, chance, is_likely)

    def most_answers(self, target: float) -> int:
        """By which it has ended, whatever they are."""
        return min(self.size, math.ceil(_MOST_MISTAKES / self._allowed(target)))

    def _allowed(self, target: float) -> float:
        return max(1 - target, 1 / self.size)  # A target of 1 allows less than one mistake in all.

    def _passes(self, n: Counts, k: Counts | int, target: float, excluded: int = 0) -> Flags:
        too_many = k + tolerated(np.maximum(0, self.size - n - excluded), target) + 1
        is_exact = n == self.size
        return np.where(is_exact, k <= tolerated(n, target), self._is_ruled_out(n, k, too_many))

    def _is_hopeless(self, n: Counts | int, k: Counts | int, target: float) -> Flags:
        from scipy.special import betainc

        allowed = self._allowed(target)
        chance = betainc(k + 0.5, n - k + 0.5 / allowed, _PASSABLE * allowed)
        return np.asarray((chance < _HOPELESS) | (k >= _MOST_MISTAKES))

    def _is_ruled_out(self, answers: ArrayLike, found: ArrayLike, total: ArrayLike) -> Flags:
        """Whether the guesses cannot hold this total of mistakes, or any more."""
        from scipy.special import betaln, gammaln

        size = self.size
        n, k, m = (np.asarray(each, np.float64) for each in (answers, found, total))

        def log_falling(top: ArrayLike, count: Values) -> Values:
            top = np.maximum(top, count)
            logs: Values = gammaln(top + 1) - gammaln(top - count + 1)
            return logs

        log_p = log_falling(m, k) + log_falling(size - m, n - k) - log_falling(size, n)
        log_q = np.array(-np.inf)
        is_bold = _is_few(self) if self.is_bold is None else self.is_bold
        for weight, a, multiple in _BOLD_HOPES if is_bold else _HOPES:
            b = a / (multiple * self._allowed(self.first_target))
            log_q = np.logaddexp(log_q, math.log(weight) + betaln(a + k, b + n - k) - betaln(a, b))
        # Beyond the total that the answers suggest, P_M only falls, so a larger M is ruled out too.
        is_beyond, is_impossible = k * (size + 1) < m * n, size - m < n - k
        return np.asarray(is_impossible | (is_beyond & (log_q - log_p >= -math.log(self.risk))))


def risk_of(attempt: int) -> float:
    """Of the first check, the second and so on. However many follow, they add up to 10%."""
    if attempt <= len(_FIRST_RISKS):
        return _FIRST_RISKS[attempt - 1]
    later = attempt - len(_FIRST_RISKS)
    return _LATER_RISK / (later * (later + 1))


def tolerated(guesses: ArrayLike, target: float) -> Counts:
    """The most mistakes that this many guesses may hold."""
    return np.array((1 - target) * np.asarray(guesses) + 1e-9, np.int64)  # 1 - 0.9 is under 0.1


def plan(chances_wrong: ArrayLike, target: float, risk: float) -> Plan:
    """The check that saves the most decisions, if whatever it leaves out is labelled by hand.

    `chances_wrong` has each guess's chance of being wrong, the surest guess first. A check that is
    likely to pass goes before any that is not. If none would save anything, it is of all of them.
    """
    totals = np.cumsum(np.asarray(chances_wrong, np.float64))
    sizes = np.unique(np.ceil(len(totals) * (1 - np.linspace(0, 0.97, _LINES) ** 2)).astype(int))
    plans = [Terms(n, target, risk).forecast(totals[n - 1] / n, target) for n in sizes.tolist()]
    return max(
        plans, key=lambda p: (p.is_likely, max(0, p.chance * p.covered - p.answers), p.covered)
    )


@lru_cache(maxsize=1024)
def _is_few(terms: Terms) -> bool:
    usual = replace(terms, is_bold=False).outcome(0, 0, terms.first_target)
    return 2 * usual.least_more > terms.size


@lru_cache(maxsize=1024)
def _limits(terms: Terms, target: float) -> tuple[Values, Values]:
    """For each number of mistakes: the fewest answers that pass, and the most that are hopeless."""
    n = np.arange(terms.most_answers(target) + 1)[:, None]
    k = np.arange(_MOST_MISTAKES + 1)
    passes = terms._passes(n, np.minimum(k, n), target) & (k <= n) & (k < _MOST_MISTAKES)
    hopeless = terms._is_hopeless(n, np.minimum(k, n), target) & (k <= n)
    return np.where(passes, n, np.inf).min(0), np.where(hopeless, n, -np.inf).max(0)


@cache
def _waits() -> Values:
    """For each simulated check, the answers until each mistake, at a rate of about 1."""
    random = np.random.default_rng(0)
    waits = random.exponential(size=(_PATHS, _MOST_MISTAKES + 2))
    waits[:, 0] = 0
    scaled: Values = waits.cumsum(1) / random.gamma(DOUBT_SHAPE, 1 / DOUBT_SHAPE, (_PATHS, 1))
    return scaled
