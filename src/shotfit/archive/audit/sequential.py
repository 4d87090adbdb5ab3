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
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]

# The hope Q draws a rate of mistakes from one of two beta distributions, given as their weight,
# shape, and mean in multiples of the rate that the target allows. The second serves lower targets.
_HOPES = (0.9, 2.0, 0.2), (0.1, 1.0, 2.0)
_FIRST_RISKS, _LATER_RISK = (0.07, 0.02), 0.01  # together, all that a 90% assurance leaves
# A check is given up once a rate of mistakes under this share of the allowed one is this unlikely.
_PASSABLE, _HOPELESS = 0.6, 0.05
_MOST_MISTAKES = 30  # and at the latest, after the answers in which the target allows this many

_PATHS, _LINES = 256, 16  # simulated checks, for each of the lines that a plan weighs
_DOUBT_SHAPE = 6.0  # of the gamma distribution by which a model's own forecast may be off
_LEAST_CHANCE = 0.85


class Outcome(NamedTuple):
    """Where a check stands.

    Attributes:
        passed: None while it is open.
        answers: How many it has used. Any that came after its end are not.
        found: The mistakes among those.
        least_more: The fewest further answers with which an open check can pass.
    """

    passed: bool | None
    answers: int
    found: int
    least_more: int


class Plan(NamedTuple):
    """A check of the surest guesses.

    Attributes:
        covered: How many of them.
        answers: How many it is expected to take.
        chance: That it passes.
    """

    covered: int
    answers: int
    chance: float


def risk_of(earlier: int) -> float:
    """The risk of a check after this many others. However many follow, they add up to 10%."""
    if earlier < len(_FIRST_RISKS):
        return _FIRST_RISKS[earlier]
    later = earlier - len(_FIRST_RISKS) + 1
    return _LATER_RISK / (later * (later + 1))


def tolerated(guesses: ArrayLike, target: float) -> NDArray[np.int64]:
    """The most mistakes that this many guesses may hold."""
    return np.array((1 - target) * np.asarray(guesses) + 1e-9, np.int64)  # 1 - 0.9 is under 0.1


def outcome(size: int, are_wrong: Sequence[bool], target: float, risk: float) -> Outcome:
    """Of a check of `size` guesses, from its answers in the order of drawing, with no gap.

    The guesses, the target and the risk must all have been fixed before the first answer.
    """
    passes, fails = _ends(size, target, risk)
    found = np.cumsum([0, *are_wrong[: len(passes) - 1]]).clip(max=passes.shape[1] - 1)
    path = np.arange(len(found)), found
    ends = np.flatnonzero(passes[path] | fails[path])
    n = int(ends[0]) if len(ends) else len(found) - 1
    k = int(found[n])
    if len(ends):
        return Outcome(bool(passes[n, k]), n, k, 0)
    later = np.flatnonzero(passes[n:, k])
    return Outcome(None, n, k, int(later[0]) if len(later) else 1)


def most_hidden(size: int, answers: int, found: int, target: float, risk: float) -> int:
    """The most mistakes that the guesses not asked about can hold. `target` is the check's own."""

    def is_too_many(hidden: int) -> bool:
        return bool(_is_ruled_out(size, answers, found, found + hidden, target, risk))

    return bisect.bisect_left(range(size - answers + 1), True, key=is_too_many) - 1


def plan(chances_wrong: ArrayLike, target: float, risk: float) -> Plan | None:
    """The check that saves the most decisions, among those that are likely to pass.

    `chances_wrong` has each guess's chance of being wrong, the surest guess first. Whatever a check
    does not cover is labelled by hand. There is no plan if none would save anything.
    """
    totals = np.cumsum(np.asarray(chances_wrong, np.float64))
    sizes = np.unique(np.ceil(len(totals) * (1 - np.linspace(0, 0.97, _LINES) ** 2)).astype(int))
    plans = [forecast(n, totals[n - 1] / n, target, risk) for n in sizes.tolist() if n]

    def saving(each: Plan) -> float:
        return each.chance * each.covered - each.answers

    likely = [each for each in plans if each.chance >= _LEAST_CHANCE and saving(each) > 0]
    return max(likely, key=saving, default=None)


def forecast(size: int, rate: float, target: float, risk: float) -> Plan:
    """How a check would go if about this share of its guesses were wrong."""
    passes, fails = _ends(size, target, risk)
    random, steps = np.random.default_rng(0), np.arange(1, len(passes))
    rates = rate * random.gamma(_DOUBT_SHAPE, 1 / _DOUBT_SHAPE, (_PATHS, 1))
    found = (rates > random.random((len(steps), _PATHS)).T).cumsum(1).clip(max=passes.shape[1] - 1)
    ends = (passes | fails)[steps, found].argmax(1)
    has_passed = passes[steps[ends], found[np.arange(_PATHS), ends]] & (steps[ends] < size)
    return Plan(size, math.ceil(steps[ends].mean()), float(has_passed.mean()))


@lru_cache(maxsize=64)
def _ends(size: int, target: float, risk: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether a check passes, and whether it fails, with each number of answers and of mistakes."""
    from scipy.special import betainc

    allowed = max(1 - target, 1 / size)  # a target of 1 allows less than one mistake in all
    n = np.arange(min(size, math.ceil(_MOST_MISTAKES / allowed)) + 1)[:, None]
    k = np.minimum(np.arange(_MOST_MISTAKES + 1), n)
    passes = _is_ruled_out(size, n, k, k + tolerated(size - n, target) + 1, target, risk)
    passes[n[:, 0] == size] = k[-1] <= tolerated(size, target)  # all were asked about
    fails = betainc(k + 0.5, n - k + 0.5 / allowed, _PASSABLE * allowed) < _HOPELESS
    fails[-1], fails[:, -1], passes[:, -1] = True, True, False
    return passes, fails & ~passes


def _is_ruled_out(
    size: int, answers: ArrayLike, found: ArrayLike, total: ArrayLike, target: float, risk: float
) -> NDArray[np.bool_]:
    """Whether the guesses cannot hold this total of mistakes, or any more."""
    from scipy.special import betaln, gammaln

    n, k, m = (np.asarray(each, np.float64) for each in (answers, found, total))
    is_impossible = size - m < n - k

    def log_falling(top: ArrayLike, count: Values) -> Values:
        top = np.maximum(top, count)
        logs: Values = gammaln(top + 1) - gammaln(top - count + 1)
        return logs

    log_p = log_falling(m, k) + log_falling(size - m, n - k) - log_falling(size, n)
    log_q = np.array(-np.inf)
    for weight, a, multiple in _HOPES:
        b = a / (multiple * max(1 - target, 1 / size))
        log_q = np.logaddexp(log_q, math.log(weight) + betaln(a + k, b + n - k) - betaln(a, b))
    # Beyond the total that the answers suggest, P_M only falls, so a larger M is ruled out too.
    is_beyond = k * (size + 1) < m * n
    is_out: NDArray[np.bool_] = is_impossible | (is_beyond & (log_q - log_p >= -math.log(risk)))
    return is_out
