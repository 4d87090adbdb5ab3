"""Exact bounds for a sample of n rows, drawn without replacement from N.

Learn then Test (Angelopoulos et al., https://arxiv.org/abs/2110.01052) chooses a confidence line
from the answers that test it, by holding the chance of any false pass over all lines to one risk.
Here all lines are tested at once, so no early line can stop the later ones from being tried.

Put the wrong rows in order of falling confidence, and let U_j be how many of them the sample
misses before it holds j + 1. Whatever the model, U_j is at most BetaBinomial(N - n, j + 1, n - j).
Above a line where the sample found j mistakes, at most U_j are hidden. So if U_j <= b_j for every
j, then b bounds the hidden mistakes above every line together. Each b_j is the same quantile of
its U_j: the lowest for which the exact chance that any bound fails is within the risk.
"""

import bisect
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

ASSURANCE = 0.9
_RISK = 1 - ASSURANCE
_TAIL = 0.025  # of a 95% interval
_MOST_STEPS = 32

Counts = NDArray[np.int64]


def accuracy_interval(population: int, checked: int, right: int) -> tuple[float, float]:
    """The 95% interval of Clopper and Pearson, for a finite population."""
    from scipy.stats import hypergeom  # Slow to import, and drawing a sample needs none.

    possible = range(right, population - (checked - right) + 1)
    low = bisect.bisect_left(
        possible, True, key=lambda k: hypergeom.sf(right - 1, population, k, checked) > _TAIL
    )
    beyond = bisect.bisect_left(
        possible, True, key=lambda k: hypergeom.cdf(right, population, k, checked) <= _TAIL
    )
    return possible[low] / population, possible[beyond - 1] / population


def passes(
    population: int, checked: int, target: float, unchecked: Counts, mistakes: Counts
) -> NDArray[np.bool_]:
    """Whether each line is assured, given the unchecked rows and the mistakes found above it."""
    bound = most_hidden(population, checked, target, mistakes)
    return (unchecked > 0) & (bound <= _tolerated(unchecked, target))


def most_hidden(population: int, checked: int, target: float, mistakes: Counts) -> Counts:
    """The b_j of each line, given the mistakes found above it."""
    found, hidden = _envelope(population, checked, int(_tolerated(population - checked, target)))
    return np.append(hidden, population)[np.searchsorted(found, mistakes)]


def _tolerated(rows: Counts | int, target: float) -> Counts:
    return np.array((1 - target) * rows + 1e-9, np.int64)  # 1 - 0.9 is a little under 0.1


@lru_cache(maxsize=1024)
def _envelope(population: int, checked: int, tolerated: int) -> tuple[Counts, Counts]:
    """Each j and its b_j. No risk is spent on a bound above `tolerated`, which assures nothing."""
    from scipy.stats import betabinom

    def tail(j: int) -> NDArray[np.float64]:
        """The chance that U_j exceeds 0, 1, ... `tolerated`."""
        chances = betabinom.pmf(np.arange(tolerated + 1), population - checked, j + 1, checked - j)
        return 1 - np.cumsum(chances, dtype=np.float64)

    useful = bisect.bisect_left(range(checked), True, key=lambda j: tail(j)[-1] > _RISK)
    if not useful or checked == population:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    steps = np.unique(np.linspace(0, useful - 1, _MOST_STEPS).round().astype(np.int64))
    tails = np.array([tail(j) for j in steps])

    def at(level: float) -> tuple[Counts, Counts]:
        hidden = (tails > level).sum(1)
        return steps[hidden <= tolerated], hidden[hidden <= tolerated]

    # Bonferroni's level is always safe. The U_j rise and fall together, so a higher one is too.
    least = _RISK / len(steps)
    levels = [least, *np.unique(tails[(least < tails) & (tails <= _RISK)])]
    unsafe = bisect.bisect_left(
        levels, True, 1, key=lambda level: _risk(population, checked, *at(level)) > _RISK
    )
    return at(levels[unsafe - 1])


def _risk(population: int, checked: int, found: Counts, hidden: Counts) -> float:
    """The chance that some U_j exceeds b_j: that the first b_j + j + 1 rows hold j checks or fewer.

    A sample is what tossing a coin for each row gives, when the heads number `checked` in all.
    """
    from scipy.stats import binom

    rate, counts = checked / population, np.arange(found[-1] + 1)
    unbroken = (counts == 0).astype(np.float64)  # the chance of each count, with no bound broken
    risk, passed = 0.0, 0
    for j, rows in zip(found, hidden + found + 1, strict=True):
        unbroken = np.convolve(unbroken, binom.pmf(counts, rows - passed, rate))[: len(counts)]
        risk += unbroken[: j + 1] @ binom.pmf(checked - counts[: j + 1], population - rows, rate)
        unbroken[: j + 1], passed = 0, rows
    return float(risk / binom.pmf(checked, population, rate))
