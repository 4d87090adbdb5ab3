"""How often an owner who tries again until a check passes ends with a false promise.

    python benchmarks/false_promises.py [SITTINGS]

Each try has a project's own line, stopping rule and risk. The model stays as bad as it was, and the
owner undoes the answers, so that every try is a fresh chance of luck. One owner also settles for
90% whenever the answers of a failed check show that much.

For keywords it is one try at the first risk of 7%, of models that are just short of the target.
"""

import sys
from functools import cache

import numpy as np
from common import report

from shotfit.archive.audit import betting
from shotfit.archive.audit.sequential import Terms, plan, risk_of, tolerated
from shotfit.project.checks import AT_ONCE

SIZE, TARGET, LOWER, TRIES = 2000, 0.95, 0.9, 30
RANK = (np.arange(SIZE) + 0.5) / SIZE  # from the surest guess to the least sure
CLAIMED = 0.1 * RANK**5


def evenly(rate):
    return np.diff(np.ceil(rate * np.arange(SIZE + 1))) > 0


# Which guesses are wrong, given a uniform draw for each.
MODELS = {
    "overconfident": lambda draws: draws < 0.045 + 2 * CLAIMED,
    "94% right, whatever its confidence": lambda draws: draws < 0.06,
    "just short of 95% at every line": lambda _: evenly(0.0505),
    "just short of 90% at every line": lambda _: evenly(0.101),
}


@cache
def terms_at(risk):
    return Terms(plan(CLAIMED, TARGET, risk).covered, TARGET, risk)


outcome, most_hidden = cache(Terms.outcome), cache(Terms.most_hidden)


def is_misled(are_wrong, risks, settles, random):
    for terms in map(terms_at, risks):
        found, n = np.append(0, random.permutation(are_wrong[: terms.size]).cumsum()), 0
        while (now := outcome(terms, n, found[n], TARGET)).passed is None:
            n += min(AT_ONCE, now.least_more)
        hidden = found[-1] - found[n]
        if now.passed:
            return hidden > tolerated(terms.size - n, TARGET)
        if settles and most_hidden(terms, n, found[n]) <= tolerated(terms.size - n, LOWER):
            return hidden > tolerated(terms.size - n, LOWER)
    return False


def is_misled_by_keywords(given, wrong, random):
    order = betting.order(given, random.random(len(given)))
    terms, wrong, n = betting.Terms(given[order], risk_of(1)), wrong[order].tolist(), 0
    while (now := terms.outcome(wrong[:n], TARGET)).passed is None:
        n += min(AT_ONCE, now.least_more)
    return now.passed and sum(wrong[n:]) > tolerated(terms.given[n:].sum(), TARGET)


def wrong_keywords(given, random):
    """Ways for 5.05% of them to be wrong."""
    mistakes, owners = round(0.0505 * given.sum()), np.arange(SIZE).repeat(given)
    orders = {
        "each by itself": random.permutation(owners),
        "all of a picture together": owners,
        "those of the pictures with most": owners[np.argsort(-given[owners], kind="stable")],
        "those of the pictures with fewest": owners[np.argsort(given[owners], kind="stable")],
    }
    return {name: np.bincount(own[:mistakes], minlength=SIZE) for name, own in orders.items()}


def main(sittings=2000):
    shared = [risk_of(attempt + 1) for attempt in range(TRIES)]
    owners = {"tries_again": (shared, False), "also_settles": (shared, True)}
    for name, model in MODELS.items():
        random, shares = np.random.default_rng(0), {}
        for owner, habits in owners.items():
            ends = (is_misled(model(random.random(SIZE)), *habits, random) for _ in range(sittings))
            shares[owner] = float(sum(ends) / sittings)
        report(model=name, sittings=sittings, tries=TRIES, **shares)
    given = (random := np.random.default_rng(0)).poisson(3, SIZE)
    for name, wrong in wrong_keywords(given, random).items():
        ends = (is_misled_by_keywords(given, wrong, random) for _ in range(sittings))
        report(wrong_keywords=name, sittings=sittings, one_try=float(sum(ends) / sittings))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
