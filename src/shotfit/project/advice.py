"""The cheapest way to finish a field, and the decisions that each way is expected to take.

All of it rests on the model's own confidences, so it is a forecast. Only a check promises anything.
The constants were set on UC Merced, EuroSAT, the coffee leaves, the products and Caltech101.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.sequential import Plan, Terms, plan, risk_of
from shotfit.datasets.projects import NONE
from shotfit.project.checks import Checks
from shotfit.project.guesses import Guesses
from shotfit.project.labels import counted
from shotfit.project.samples import Progress

Step = Literal["teach", "check", "by hand", "done"]

# The mistakes to expect for each that a model admits to. It is too modest on an easy archive. One
# that has needed many labels has classes that overlap, and there it is too bold.
_LEAST_FACTOR, _MOST_FACTOR, _HONEST_AT, _FACTOR_POWER = 0.4, 2.0, 300, 1.5
_TRUST = 60  # answers, against which those of earlier checks are weighed
_LEAST_LABELS = 36  # With fewer, a model is sure only because it has not met every class.
# Nor has it while more than this share of the labels are alone in their class, which is Good and
# Turing's estimate of the chance that the next one is of a new class.
_MOST_ALONE = 0.1
_TEACH_ABOVE = 1.3  # pictures that a check would leave, for each label so far
_WORTH = 12  # decisions, which a check must save to be worth its share of the risk
_USUAL_RATE = 0.15  # of the mistakes that the target allows, in a check that is worth making

# Two classes are confused if each has enough labels, this share of them look like the other when
# they are held out, and the model expects to mix up this share of its guesses of the two.
_ENOUGH, _HELD_OUT_SHARE, _GUESSED_SHARE = 12, 1 / 12, 0.1


@dataclass(frozen=True)
class Advice:
    """What to do next, with the decisions that each way of finishing is expected to take.

    Attributes:
        step: "teach", "check", label what is left "by hand", or "done".
        left: The pictures that are neither labelled, assured nor skipped.
        by_check: The answers of a check now, and the pictures that it would leave. None if it
            would probably fail, or save nothing.
        by_teaching: All the decisions, if one teaches first. None if that would save nothing.
        more_labels: How many of those come before the check.
        plan: The check that `by_check` is of.
        readiness: How near a check is, from 0 to 1.
        confused: The ids of two classes that the model cannot tell apart, and that may be merged.
    """

    step: Step
    left: int
    by_check: int | None = None
    by_teaching: int | None = None
    more_labels: int = 0
    plan: Plan | None = None
    readiness: float = 0.0
    confused: tuple[int, int] | None = None
    sentence: str = "Every picture is labelled, assured or set aside."


def best_check(checks: Checks, confidences: NDArray[np.floating], target: float) -> Plan:
    """The plan for the field's next check, of guesses with these falling confidences."""
    return plan(chances_wrong(checks, confidences), target, risk_of(checks.next_draw()[0]))


def chances_wrong(checks: Checks, confidences: NDArray[np.floating]) -> NDArray[np.float64]:
    labels = max(1, len(checks.labels().taught))
    factor = np.clip((labels / _HONEST_AT) ** _FACTOR_POWER, _LEAST_FACTOR, _MOST_FACTOR)
    doubts = 1 - np.asarray(confidences, np.float64)
    return np.asarray((factor * doubts + excess_rate(checks)).clip(0, 1))


def excess_rate(checks: Checks) -> float:
    """Of the mistakes that earlier checks found beyond their forecasts.

    Every label since a check began wears it off, and the model learns from its answers too.
    """
    labels, guesses, excess = max(1, len(checks.labels().taught)), _TRUST, 0.0
    for sample in checks.samples():
        seen, found = checks.tally(sample)
        excess += (found - sample.rate * seen) * min(1, sample.taught / labels) ** 2
        guesses += seen
    return max(0, excess) / guesses


def advise(checks: Checks, left: int, planned: Callable[[], Plan | None], target: float) -> Advice:
    """`planned` gives the best check that there is of the pictures `left`."""
    if (progress := checks.progress()) and progress.passed is None:
        return _to_go_on(progress, left)
    if not left:
        return Advice("done", 0, readiness=1.0)
    labels = len(checks.labels().taught)
    best = planned() if labels >= _LEAST_LABELS else None
    best = best if best and best.is_likely and best.saved - best.answers >= _WORTH else None
    uncovered = left // 2 if labels < _LEAST_LABELS else left - (best.saved if best else 0)
    by_check = best.answers + left - best.covered if best else None
    alone = list(Counter(checks.labels().taught.values()).values()).count(1)
    lacking = math.ceil(alone - _MOST_ALONE * labels)
    if best and uncovered <= _TEACH_ABOVE * labels and lacking <= 0:
        rest = counted(left - best.covered, "picture")
        words = (
            f"Check now. It should take about {best.answers:,} answers, and leave "
            f"{rest} to label by hand: {by_check:,} decisions in all."
        )
        return Advice("check", left, by_check, plan=best, readiness=1.0, sentence=words)
    terms = Terms(left, target, risk_of(checks.next_draw()[0]))
    answers = (best or terms.forecast(_USUAL_RATE * (1 - target), target)).answers
    # What a check leaves falls about in inverse proportion to the labels. So the sum of both is
    # least where they are equal, at their geometric mean.
    product = uncovered * max(labels, _LEAST_LABELS // 3)
    then = max(_LEAST_LABELS, labels + max(1, lacking), math.isqrt(product))
    if (total := then - labels + answers + product // then) >= left:
        words = (
            f"Label the {counted(left, 'picture')} left by hand. A check for {100 * target:g}% "
            "would hardly help."
        )
        return Advice("by hand", left, plan=best, sentence=words)
    words = (
        f"Teach about {then - labels:,} more, and then check: roughly {total:,} decisions in all, "
        f"against {left:,} by hand."
    )
    return Advice("teach", left, by_check, total, then - labels, best, labels / then, None, words)


def confused_pair(
    labelled: Mapping[int, int], doubts: Mapping[int, int], said: Guesses
) -> tuple[int, int] | None:
    """The two classes that are most often taken for each other, if they cannot be told apart.

    Args:
        labelled: The class of each labelled position.
        doubts: The other class that some of those look like.
        said: The guesses for every position.
    """
    sizes, is_new = Counter(labelled.values()), np.ones(len(said.classes), bool)
    is_new[list(labelled)] = False
    pairs: Iterable[tuple[int, int]] = ((labelled[at], other) for at, other in doubts.items())
    for (one, other), count in Counter((min(pair), max(pair)) for pair in pairs).most_common():
        own = sizes[one], sizes[other]
        if one == NONE or min(own) < _ENOUGH or count < _HELD_OUT_SHARE * sum(own):
            continue
        first, second = np.isin(said.classes[is_new, :2], (one, other)).T
        mixed = said.confidences[is_new, 1][first & second].sum()
        if mixed >= _GUESSED_SHARE * max(_ENOUGH, first.sum()):
            return one, other
    return None


def _to_go_on(check: Progress, left: int) -> Advice:
    rest = max(0, left - (check.covered - check.answered))
    words = (
        f"Go on with the check. It should take about {counted(check.expected_more, 'more answer')}."
    )
    return Advice("check", left, check.expected_more + rest, readiness=1.0, sentence=words)
