"""The check that stops by itself, against exact enumeration and simulated answers."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from shotfit.archive.audit import sequential
from shotfit.archive.audit.sequential import Terms, plan, risk_of, tolerated


def ending(terms, are_wrong):
    """Whether it passes, with the answers and the mistakes at its end."""
    for answers, found in enumerate(np.cumsum([0, *are_wrong]).tolist()):
        if (passed := _outcome(terms, answers, found).passed) is not None:
            return passed, answers, found
    raise AssertionError("It never ended.")


@cache
def _outcome(terms, answers, found):
    return terms.outcome(answers, found, terms.first_target)


@pytest.mark.parametrize(("size", "wrong", "target"), [(14, 3, 0.7), (18, 4, 0.8), (12, 5, 0.5)])
def test_the_bound_ever_fails_in_at_most_the_risk_of_all_orders(size, wrong, target):
    @cache
    def fails(answers, found):
        return found + Terms(size, target, 0.3).most_hidden(answers, found) < wrong

    ever = [
        any(fails(n, sum(at < n for at in places)) for n in range(size + 1))
        for places in combinations(range(size), wrong)
    ]
    assert 0 < np.mean(ever) <= 0.3


def test_a_faultless_model_passes_after_the_answers_that_were_foretold():
    terms = Terms(8192, 0.95, 0.07)
    needed = terms.outcome(0, 0, 0.95).least_more
    assert 52 <= needed <= 70  # 0.95 ** 52 is the risk, so no valid test can take fewer
    assert terms.outcome(needed - 1, 0, 0.95) == (None, 1)
    assert ending(terms, [False] * needed + [True] * 50) == (True, needed, 0)
    assert terms.most_hidden(needed, 0) <= tolerated(8192 - needed, 0.95)
    assert (terms.forecast(0, 0.95).answers, terms.forecast(0, 0.95).chance) == (needed, 1)
    assert terms.forecast(0, 0.95, answers=20).answers == needed - 20
    # The same mistakes would be too many for half the guesses.
    assert terms.outcome(needed, 0, 0.95, excluded=4000).passed is None


@pytest.mark.parametrize(("size", "risk"), [(100, 0.07), (200, 0.02), (300, 0.005)])
def test_a_few_faultless_guesses_pass_well_before_all_are_asked_about(size, risk):
    assert Terms(size, 0.95, risk).outcome(0, 0, 0.95).least_more <= 0.6 * size


def test_a_bad_model_fails_early_and_its_answers_serve_a_lower_target():
    terms = Terms(1000, 0.95, 0.07)
    assert ending(terms, [True, False, False] * 50) == (False, 4, 2)
    assert [terms.outcome(100, 12, target).passed for target in (0.95, 0.7)] == [False, True]


@pytest.mark.parametrize("size", [1, 2, 20, 300])
@pytest.mark.parametrize("target", [0.3, 0.95, 1])
def test_every_check_ends_and_a_pass_keeps_to_its_target(size, target):
    random, terms = np.random.default_rng(size), Terms(size, target, 0.07)
    for rate in 0, 0.02, 0.3, 1:
        passed, answers, found = ending(terms, are_wrong := random.random(size) < rate)
        assert not passed or 0 <= terms.most_hidden(answers, found) <= (1 - target) * size
        assert passed or any(are_wrong)
        assert 1 <= terms.forecast(rate, target).answers <= size


def test_the_risks_of_all_tries_add_up_to_a_tenth():
    assert sum(map(risk_of, range(1, 10_000))) == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize("rate", [0.02, 0.04])
def test_a_forecast_agrees_with_real_checks(rate, monkeypatch):
    monkeypatch.setattr(sequential, "DOUBT_SHAPE", 1e6)
    monkeypatch.setattr(sequential, "_waits", sequential._waits.__wrapped__)
    random, terms = np.random.default_rng(1), Terms(2048, 0.95, 0.07)
    passed, answers, _ = np.mean([ending(terms, random.random(700) < rate) for _ in range(300)], 0)
    expected = terms.forecast(rate, 0.95)
    assert expected.answers == pytest.approx(answers, rel=0.15)
    assert expected.chance == pytest.approx(passed, abs=0.08)


def test_a_plan_leaves_out_the_doubtful_and_says_where_nothing_is_saved():
    assert 700 <= plan([0.001] * 800 + [0.5] * 200, 0.95, 0.07).covered <= 830
    easy, hard = (plan([rate] * 1000, 0.95, 0.07) for rate in (0.001, 0.2))
    assert (easy.covered, easy.is_likely, hard.covered, hard.is_likely) == (1000, True, 1000, False)
    assert not plan([0.001] * 15, 0.95, 0.07).is_likely
