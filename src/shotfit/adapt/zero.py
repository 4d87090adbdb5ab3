"""ZERO: a vote among the most confident views of an image. Nothing is tuned.

Farina et al., Frustratingly Easy Test-Time Adaptation of Vision-Language Models, NeurIPS 2024.
https://arxiv.org/abs/2405.18330

Of N views, the share gamma with the lowest entropy is kept. At a temperature of zero a softmax is
a vote for the top class, so:

    p = mean over the kept views of one_hot(argmax logits)

A tie goes to the most confident discarded view that votes for a tied class, and failing that to
the higher mean probability.

    Paper   Option   Default
    N       views    64
    gamma   keep     0.3, as in the authors' code; their first version had 0.1
"""

from dataclasses import dataclass

from torch import Tensor

from shotfit.adapt.contract import CROP_AREA, Adaptation, Adapter, by_confidence, kept_count
from shotfit.common.options import option
from shotfit.images.views import Views

_TIE_BREAK = 1e-3  # of a vote: enough to name a winner, too little to show


@dataclass(frozen=True, kw_only=True)
class Zero(Adaptation):
    """Lets the most confident views of each image vote. Confidence is the share of votes."""

    name = "zero"

    views: int = option("views of each image, the plain one included", 64, least=1, most=1024)
    keep: float = option("share of the views, the most confident, that vote", 0.3, most=1)

    def adapter_class(self) -> "type[ZeroAdapter]":
        return ZeroAdapter


class ZeroAdapter(Adapter[Zero]):
    @property
    def views(self) -> Views:
        return Views(self.options.views, CROP_AREA)

    def probabilities(self, features: Tensor, targets: list[int] | None) -> Tensor:
        log_probabilities = self.predictor.logits(features[0]).log_softmax(1)
        choices = log_probabilities.argmax(1)[by_confidence(log_probabilities)]
        count = kept_count(self.options.keep, len(log_probabilities))
        votes = choices[:count].bincount(minlength=log_probabilities.shape[1]).float()
        is_tied = votes == votes.max()
        if is_tied.sum() > 1:
            deciding = choices[count:][is_tied[choices[count:]]]
            likeliest = (log_probabilities.exp().mean(0) + is_tied).argmax()
            winner = deciding[0] if len(deciding) else likeliest
            votes[winner] += _TIE_BREAK
        return votes[None] / votes.sum()  # p
