"""The check that stops by itself, against exact enumeration and simulated owners."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from shotfit.archive.audit import sequential
from shotfit.archive.audit.sequential import (
    forecast,
    most_hidden,
    outcome,
    plan,
    risk_of,
    tolerated,
)


@pytest.mark.parametrize(("size", "wrong", "target"), [(14, 3, 0.7), (18, 4, 0.8), (12, 5, 0.5)])
def test_the_bound_ever_fails_in_at_most_the_risk_of_all_orders(size, wrong, target):
    @cache
    def fails(answers, found):
        return found + most_hidden(size, answers, found, target, 0.3) < wrong

    ever = [
        any(fails(n, sum(at < n for at in places)) for n in range(size + 1))
        for places in combinations(range(size), wrong)
    ]
    assert 0 < np.mean(ever) <= 0.3


def test_a_faultless_model_passes_after_the_answers_that_were_foretold():
    needed = outcome(10_000, [], 0.95, 0.07).least_more
    assert 52 <= needed <= 70  # 0.95 ** 52 is the risk, so no valid test can take fewer
    assert outcome(10_000, [False] * (needed - 1), 0.95, 0.07)[::3] == (None, 1)
    ended = outcome(10_000, [False] * needed + [True] * 50, 0.95, 0.07)
    assert ended[:3] == (True, needed, 0)
    assert most_hidden(10_000, needed, 0, 0.95, 0.07) <= tolerated(10_000 - needed, 0.95)
    assert forecast(10_000, 0, 0.95, 0.07) == (10_000, needed, 1)


def test_a_bad_model_fails_early():
    assert outcome(1000, [True, False, False] * 50, 0.95, 0.07)[:3] == (False, 4, 2)


@pytest.mark.parametrize("size", [1, 2, 20, 300])
@pytest.mark.parametrize("target", [0.3, 0.95, 1])
def test_every_check_ends_and_a_pass_keeps_to_its_target(size, target):
    random = np.random.default_rng(size)
    for rate in 0, 0.02, 0.3, 1:
        are_wrong = (random.random(size) < rate).tolist()
        ended = outcome(size, are_wrong, target, 0.07)
        assert ended.passed is not None
        assert ended.found == sum(are_wrong[: ended.answers])
        hidden = most_hidden(size, ended.answers, ended.found, target, 0.07)
        assert not ended.passed or 0 <= hidden <= tolerated(size - ended.answers, target)
        assert ended.passed or any(are_wrong) or ended.answers == size


def false_promises(risk, sittings=300, tries=12, size=3000):
    """Of an owner who tries again until a model that is just short of the target passes."""
    random, false = np.random.default_rng(0), 0
    for _ in range(sittings):
        for earlier in range(tries):
            are_wrong = random.permutation(size) < 0.053 * size
            if (ended := outcome(size, are_wrong[:600], 0.95, risk(earlier))).passed:
                false += are_wrong[ended.answers :].sum() > 0.05 * (size - ended.answers)
                break
    return false / sittings


def test_trying_again_gives_false_promises_unless_the_risk_is_shared_out():
    assert sum(map(risk_of, range(10_000))) < 0.1
    assert false_promises(risk_of) <= 0.1 < false_promises(lambda _: risk_of(0))


def test_a_forecast_agrees_with_real_checks(monkeypatch):
    monkeypatch.setattr(sequential, "_DOUBT_SHAPE", 1e6)
    random = np.random.default_rng(1)
    ends = [outcome(2000, random.random(600) < 0.02, 0.95, 0.07) for _ in range(300)]
    expected = forecast(2000, 0.02, 0.95, 0.07)
    assert expected.answers == pytest.approx(np.mean([end.answers for end in ends]), rel=0.15)
    assert expected.chance == pytest.approx(np.mean([end.passed for end in ends]), abs=0.07)


def test_a_plan_leaves_out_the_doubtful_and_is_none_where_nothing_is_saved():
    assert 700 <= plan([0.001] * 800 + [0.5] * 200, 0.95, 0.07).covered <= 830
    assert plan([0.001] * 1000, 0.95, 0.07).covered == 1000
    assert plan([0.2] * 1000, 0.95, 0.07) is None
    assert plan([0.001] * 15, 0.95, 0.07) is None
    assert plan([], 0.95, 0.07) is None
