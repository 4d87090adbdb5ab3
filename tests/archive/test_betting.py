"""The check of keywords, against sums over every order of drawing, and against simulated owners."""

import itertools
import math

import numpy as np
import pytest

from shotfit.archive.audit import betting
from shotfit.archive.audit.betting import Terms


def every_order(given):
    """Each with its chance, if pictures are drawn in proportion to their weights."""
    weights = np.maximum(given, 0.25)
    for order in map(list, itertools.permutations(range(len(given)))):
        yield order, math.prod(weights[at] / weights[order[t:]].sum() for t, at in enumerate(order))


def sitting(given, wrong, target, random, risk=0.07):
    order = betting.order(given, random.random(len(given)))
    terms, wrong, n = Terms(given[order], risk), wrong[order].tolist(), 0
    while (now := terms.outcome(wrong[:n], target)).passed is None:
        n += min(12, now.least_more)
    return now.passed, n, sum(wrong[n:]) / max(1, terms.given[n:].sum())


@pytest.mark.parametrize(
    "wrong", [[0, 0, 0, 0, 6], [0, 1, 1, 0, 0], [0, 0, 1, 3, 0], [0, 1, 0, 2, 3]]
)
def test_the_bound_is_ever_wrong_with_a_chance_within_the_risk(wrong):
    given, wrong, chance = np.array([0, 1, 1, 3, 6]), np.array(wrong), 0
    for order, own in every_order(given):
        terms, seen = Terms(given[order], 0.3), wrong[order].tolist()
        chance += own * any(terms.most_hidden(seen[:n]) < sum(seen[n:]) for n in range(5))
    assert 0 < chance <= 0.3


def test_pictures_are_drawn_by_weight_and_the_missing_are_estimated_without_bias():
    given, missing, random = np.array([0, 1, 4]), np.array([2, 1, 3]), np.random.default_rng(0)
    firsts = [betting.order(given, random.random(3))[0] for _ in range(3000)]
    assert np.bincount(firsts) / 3000 == pytest.approx([1 / 21, 4 / 21, 16 / 21], abs=0.025)
    totals = (
        own * (Terms(given[order], 0.1).estimate(seen := missing[order[:1]].tolist()) + sum(seen))
        for order, own in every_order(given)
    )
    assert sum(totals) == pytest.approx(6)


def test_keywords_that_are_wrong_together_do_not_pass_for_independent_ones():
    given, random = np.full(600, 8), np.random.default_rng(0)
    wrong = 8 * (np.arange(600) < 64)  # so 89.3% are right
    ends = [sitting(given, wrong, 0.9, random) for _ in range(150)]
    assert sum(passed and rate > 0.1 for passed, _, rate in ends) <= 0.07 * 150
    # Had it counted keywords, it would have passed after four pictures, most of the time.
    assert min(n for passed, n, _ in ends if passed) > math.log(0.07) / math.log(0.9)


@pytest.mark.parametrize(("rate", "passes"), [(0.0, True), (0.02, True), (0.15, False)])
def test_it_stops_by_itself_about_when_it_was_foretold_to(rate, passes):
    given = (random := np.random.default_rng(0)).poisson(3, 1500)
    ends = [sitting(given, random.binomial(given, rate), 0.95, random) for _ in range(12)]
    plan = betting.forecast(given, rate, 0.95, 0.07)
    assert {passed for passed, *_ in ends} == {passes} == {plan.is_likely}
    assert np.mean([n for _, n, _ in ends]) == pytest.approx(plan.answers, rel=0.3, abs=16)
