"""From scores to probabilities, and from those to each keyword's line.

Every keyword has a logistic regression on a few scores. Its coefficients are drawn towards ones
that all keywords share, and those towards a prior, so a rare keyword borrows from the others.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.methods.keywords.answers import Answers

_MOST_STEPS, _CLOSE_ENOUGH = 30, 0.01  # of Newton's method, and a fall in its loss
# Positives only rest on a guessed prevalence, so each counts for less, and so do all together.
_POSITIVE_COUNTS_FOR, _MOST_POSITIVES = 0.5, 15
# F1 is best if a keyword that cannot be guessed is given to everything, which helps nobody.
_LOWEST_LINE, _LEAST_LIFT = 0.25, 1.5  # the second over the keyword's mean probability


class Prior(NamedTuple):
    """For each score: its coefficient, how far the shared one may stray, and a keyword's own."""

    mean: Tensor
    shared_spread: Tensor
    own_spread: Tensor


def calibrate(scores: Tensor, answers: Answers, prior: Prior) -> tuple[Tensor, Tensor]:
    """The shared coefficients and each keyword's, from (pictures, keywords, scores)."""
    counts, hits = _evidence(answers, scores @ prior.mean)
    rows = (counts + hits).any(1)
    x, counts, hits = scores[rows].permute(1, 2, 0).contiguous(), counts[rows].T, hits[rows].T
    counts, hits = counts.contiguous(), hits.contiguous()
    tie, anchor = torch.diag(prior.own_spread**-2), torch.diag(prior.shared_spread**-2)

    def loss_of(shared: Tensor, own: Tensor) -> tuple[float, Tensor]:
        logits = (own[:, None] @ x)[:, 0]
        strays = (own - shared) / prior.own_spread, (shared - prior.mean) / prior.shared_spread
        fit = (counts * F.softplus(logits) - hits * logits).sum()
        return float(fit + sum(stray.square().sum() for stray in strays) / 2), logits

    shared, own = prior.mean, prior.mean.expand(len(x), -1)
    loss, logits = loss_of(shared, own)
    for _ in range(_MOST_STEPS):
        chances = logits.sigmoid()
        hessians = (x * (counts * chances * (1 - chances))[:, None]) @ x.mT
        pulls = x @ (hits - counts * chances)[..., None] + hessians @ own[..., None]
        # Newton's step. Keywords meet only in the shared coefficients, so those are solved first.
        inverses = torch.linalg.inv(hessians + tie)
        new_shared = torch.linalg.solve(
            anchor + (tie @ inverses @ hessians).sum(0),
            anchor @ prior.mean + (tie @ inverses @ pulls).sum(0)[:, 0],
        )
        new_own = (inverses @ (pulls + (tie @ new_shared)[:, None]))[..., 0]
        for halvings in range(12):
            trial = shared.lerp(new_shared, 0.5**halvings), own.lerp(new_own, 0.5**halvings)
            new_loss, logits = loss_of(*trial)
            if new_loss < loss + _CLOSE_ENOUGH:
                break
        (shared, own), fall, loss = trial, loss - new_loss, new_loss
        if fall < _CLOSE_ENOUGH * len(own):
            break
    return shared, own


def best_lines(probabilities: Tensor) -> Tensor:
    """For each keyword, the line with the best expected F1, which is half that F1.

    See Lipton et al., arXiv 1402.1892. `probabilities` are of a sample of the archive.
    """
    falling = probabilities.sort(0, descending=True).values
    given = torch.arange(1, len(falling) + 1)[:, None]
    halves = F.pad(falling.cumsum(0) / (given + falling.sum(0)), (0, 0, 0, 1), value=_LOWEST_LINE)
    usual = probabilities.sum(0) / max(1, len(probabilities))
    return halves.amax(0).maximum(_LEAST_LIFT * usual).clamp(max=0.5)


def _evidence(answers: Answers, logits: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, how many trials it counts for, and how many of them had the keyword.

    Positives only are hits without a trial. The trials that they came from are spread over all the
    pictures (du Plessis et al., ICML 2015), which takes the keyword's prevalence: about twice the
    share of pictures whose prior `logits` outrank those of half its positives.
    """
    weights, lone = answers.weights[:, None], answers.positives_only
    counts, hits = weights * (answers.asked & ~lone), weights * (answers.has & ~lone)
    if lone.any():
        shares, positives = weights / weights.sum(), (weights * lone).sum(0)
        middle = logits.where(answers.has, torch.nan).nanquantile(0.5, 0)
        seen = (2 * shares * (logits >= middle)).sum(0).clamp(1 / len(logits), 0.9)
        expected = (shares * logits.sigmoid()).sum(0)  # counts as one positive would
        prevalence = seen.log().lerp(expected.log(), 1 / (1 + positives)).exp()
        trust = (_MOST_POSITIVES / positives).clamp(max=_POSITIVE_COUNTS_FOR)
        hits = hits + trust * weights * lone
        counts = counts + trust * shares * positives / prevalence
    return counts, hits
