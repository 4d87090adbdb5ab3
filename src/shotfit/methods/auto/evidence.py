"""What the labelled pictures say of the classes, layer by layer and through their texts."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.common.ordering import in_turns, ranks_in_class
from shotfit.features.value import Features
from shotfit.methods.auto.blending import (
    blend_weights,
    candidates,
    mastery_of,
    prior_weights,
    skill,
)
from shotfit.methods.auto.discriminant import Discriminant
from shotfit.methods.auto.kernel import KernelRidge, say_of
from shotfit.methods.auto.strangers import distances
from shotfit.training.contract import unit
from shotfit.training.metrics import suspicious

_MOST_LEFT_OUT = 1000
_VARIANCE_FLOOR = 0.05  # of a layer's median, so that a nearly constant feature is not blown up
# A class's text must reach this share of the way from the typical picture's score to that of the
# class's own pictures. So a name that means nothing neither helps nor hinders its class.
_TEXT_BAR = 0.6
_BLUNDER = 3  # times as far from its own class as from another
_MOST_KINDS = 48  # of "none of these"
_UNLABELLED_ROWS = 8  # the most that unlabelled pictures count for in a class
# That fades to nothing at this many labels. By then they add little, and they swamp a rare class.
_ENOUGH_LABELS = 400
_SURER_SHARE = 0.6  # of the unlabelled pictures guessed to be of a class, those that it learns from
_IMAGELESS_SHARE = 0.4  # of a class's own score, where no held-out picture gives a better figure


class Evidence:
    """Scores for some columns: the classes, and then each kind of example of "none of these".

    The sources of a score are each layer's discriminant, the corrected texts and the plain texts.
    `weights` blends them.
    """

    def __init__(
        self, features: Features, targets: Tensor, groups: Tensor, is_none: Tensor, texts: Tensor
    ) -> None:
        """`features` are (pictures, views); `texts` are scaled so as to give logits."""
        self._classes = (~is_none).nonzero()[:, 0]
        self._is_member, self._groups = ~is_none[targets], groups
        self._layers = layers_of(features)
        self._pooled, self._texts = self._layers[-1], texts[self._classes]
        self._contrasts = self._texts - self._texts.mean(0)
        self._columns = ((~is_none).cumsum(0) - 1)[targets]
        self._columns[~self._is_member] = len(self._classes) + _kinds(
            self._pooled[~self._is_member, 0]
        )
        self.guessed = torch.zeros(0, dtype=torch.long)  # the unlabelled pictures that it learned
        self._guesses, self._guess_counts = self.guessed, torch.zeros(0)
        self._scalings = _scalings(self._layers)
        self._fits = self._discriminants()

        counts = self._columns.bincount()
        self.mean_images = torch.zeros(len(counts), texts.shape[1])
        self.mean_images.index_add_(0, self._columns, self._pooled.mean(1)).div_(counts[:, None])
        self.typical_image = self.mean_images[: len(self._classes)].mean(0)
        own = (self.mean_images[: len(self._classes)] - self.typical_image) * self._contrasts
        self._bars = _TEXT_BAR * own.sum(1)

        members = self._is_member.nonzero()[:, 0]
        self._sample = sample = members[in_turns(self._columns[members])]
        tested = sample[: max(_MOST_LEFT_OUT, len(self._classes))]
        plain, tested_columns = self._pooled[tested, 0] @ self._texts.T, self._columns[tested]
        skills = [
            skill(z, tested_columns) for z in (plain - self._texts @ self.typical_image, plain)
        ]
        self._mastery = mastery_of(skills[1])
        grid, log_prior = candidates(len(self._layers), len(self._classes), *skills)
        self.weights = prior_weights(grid)
        self._held, self._held_scores = self._left_out(sample)
        if len(self._held):
            self.weights = blend_weights(
                self._held_scores, self._columns[self._held], grid, log_prior
            )

    def members(self) -> tuple[Tensor, Tensor, Tensor]:
        """The unit pooled features, columns and groups of the pictures that have a class."""
        chosen = slice(None) if self._is_member.all() else self._is_member  # a slice copies nothing
        return self._pooled[chosen], self._columns[chosen], self._groups[chosen]

    def linear(self) -> tuple[Tensor, Tensor]:
        """The blend as one weight and bias on the joined layers, less what a class's text adds."""
        weights, bias = [], self._text_bias()
        for share, fit, (centre, spread) in zip(
            self.weights, self._fits, self._scalings, strict=False
        ):
            weight, own_bias = fit.linear()
            weights.append(share * weight / spread)
            bias = bias + share * own_bias - weights[-1] @ centre
        return torch.cat(weights, 1), bias

    def imageless_score(self) -> Tensor:
        """For a class with only a name: halfway between a picture's best score and its second."""
        learned = _IMAGELESS_SHARE * self.weights[:-2].sum()
        if len(self._held):
            learned = (
                torch.tensordot(self.weights[:-2], self._held_scores[:-2], 1).topk(2).values.mean()
            )
        return learned - self.weights[-2] * self._bars.mean()

    def second_opinion(self) -> KernelRidge | None:
        """Its rows are the classes. It learns from one of each set of copies, in turns by class."""
        _, firsts = np.unique(self._copies()[self._sample], return_index=True)
        chosen, count = self._sample[np.sort(firsts)[:_MOST_LEFT_OUT]], len(self._classes)
        places = torch.full_like(self._columns, -1)
        places[self._held] = torch.arange(len(self._held))
        is_held = places[chosen] >= 0
        say = say_of(self._columns[chosen], self._mastery)
        if count < 2 or not (is_held.any() and say):
            return None
        first = torch.tensordot(
            self.weights, self._held_scores[:, places[chosen][is_held], :count], 1
        )
        opinion = KernelRidge()
        opinion.fit(
            [x[chosen, 0] for x in self._layers], self._columns[chosen], first, is_held, say
        )
        return opinion

    def suspects(self) -> dict[int, int]:
        """For each picture whose label looks mistaken, the class that it resembles."""
        logits = torch.tensordot(self.weights, self._held_scores[..., : len(self._classes)], 1)
        places = suspicious(logits, self._columns[self._held], self._columns.bincount())
        return {int(self._held[at]): int(self._classes[logits[at].argmax()]) for at in places}

    def are_blunders(self, suspects: list[int]) -> Tensor:
        """For each picture, whether it is a suspect beyond doubt. The others are just hard."""
        apart = distances(self._pooled[suspects, 0], unit(self.mean_images))
        own = apart.gather(1, self._columns[suspects, None])[:, 0]
        are_blunders = torch.zeros_like(self._is_member)
        are_blunders[suspects] = own > _BLUNDER * apart.amin(1)
        return are_blunders

    @property
    def unlabelled_rows(self) -> float:
        return _UNLABELLED_ROWS * max(0, 1 - len(self._columns) / _ENOUGH_LABELS)

    def learn_from(self, others: Features, rounds: int) -> None:
        """Refit with the surer unlabelled pictures of each class, under their guessed labels.

        The others are left out, so that a doubtful guess cannot confirm itself.
        """
        if not len(others):
            return
        layers = layers_of(others)
        joined, text = torch.cat(layers, 1), self._text_scores(layers[-1])
        blended = torch.tensordot(self.weights[-2:], text, 1) - self._text_bias()
        logits = first = F.linear(joined, *self.linear()) + blended
        for _ in range(rounds):
            confidences, guesses = logits.softmax(1).max(1)
            order = (logits.topk(2).values.diff()[:, 0]).argsort(stable=True)
            ranks = torch.from_numpy(ranks_in_class(guesses[order]))
            surest = (
                order[ranks + 0.5 < _SURER_SHARE * guesses.bincount()[guesses[order]]].sort().values
            )
            if torch.equal(surest, self.guessed):
                break
            self.guessed, self._guesses = surest, guesses[surest]
            totals = self._guesses.bincount(confidences[surest])
            crowding = (totals / self.unlabelled_rows).clamp(min=1)
            self._guess_counts = confidences[surest] / crowding[self._guesses]
            self._fits = self._discriminants([layer[surest] for layer in layers])
            logits = F.linear(joined, *self.linear()) + blended
        # Agreeing with its own guesses is no evidence, so the model may grow no surer overall.
        factors = torch.linspace(1, 0.3, 15)
        sureness = torch.stack([(factor * logits).softmax(1).amax(1).mean() for factor in factors])
        nearest = (sureness - first.softmax(1).amax(1).mean()).abs().argmin()
        self.weights = self.weights * factors[nearest]

    def linear_on(self, features: Features, guessed: Features | None) -> tuple[Tensor, Tensor]:
        """`linear` for other features of the same pictures, and of the `guessed` ones."""
        twin = copy.copy(self)
        twin._layers = layers_of(features)
        twin._scalings = _scalings(twin._layers)
        twin._fits = twin._discriminants(layers_of(guessed) if guessed else None)
        return twin.linear()

    def _discriminants(self, others: list[Tensor] | None = None) -> list[Discriminant]:
        columns = self._columns.repeat_interleave(self._pooled.shape[1])
        counts = torch.cat([torch.ones(len(columns)), self._guess_counts])
        columns = torch.cat([columns, self._guesses])
        fits = []
        for number, (centre, spread) in enumerate(self._scalings):
            rows = torch.cat(
                [self._layers[number].flatten(0, 1), *([others[number]] if others else [])]
            )
            fits.append(Discriminant(rows.sub_(centre).div_(spread), columns, counts))
        return fits

    def _text_scores(self, pooled: Tensor) -> Tensor:
        """(2, pictures, columns): the corrected and the plain logits."""
        count = len(self._classes)

        def both(images: Tensor) -> Tensor:
            plain = images @ self._texts.T
            return torch.stack([plain - self._texts @ self.typical_image - self._bars, plain])

        # A kind of "none of these" has no text. It scores halfway between the best that its own
        # pictures give to any class's text and what a class's pictures give to theirs.
        best = both(self.mean_images).amax(2)
        kinds = (best[:, count:] + best[:, :count].mean(1, keepdim=True)) / 2
        return torch.cat([both(pooled), kinds[:, None].expand(-1, len(pooled), -1)], 2)

    def _text_bias(self) -> Tensor:
        """The part of the texts' scores that is the same for every picture."""
        kinds = self._text_scores(self.mean_images[:1])[:, 0, len(self._classes) :]
        return torch.cat([-self.weights[-2] * self._bars, self.weights[-2:] @ kinds])

    def _copies(self) -> Tensor:
        """A number for each picture, which its copies in the same column share."""
        pairs = self._groups * len(self.mean_images) + self._columns
        numbers: Tensor = pairs.unique(return_inverse=True)[1]
        return numbers

    def _left_out(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures whose class has another, and their (sources, pictures, columns) scores.

        Each is scored without its views and its copies.
        """
        counts = self._columns.bincount()
        copies = self._copies()
        sizes = copies.bincount()[copies]
        held = sample[(sizes < counts[self._columns])[sample]][:_MOST_LEFT_OUT]
        scores = torch.empty(len(self._layers) + 2, len(held), len(counts))
        for size in sizes[held].unique().tolist():
            places = (sizes[held] == size).nonzero()[:, 0]
            pictures, columns = held[places], self._columns[held[places]]
            same = (copies[pictures, None] == copies).nonzero()[:, 1].view(-1, size)
            for number, (centre, spread) in enumerate(self._scalings):
                rows = (self._layers[number][same].flatten(1, 2) - centre) / spread
                scores[number, places] = self._fits[number].left_out(rows, columns)
            # Without the picture, its class's mean moves, and with it the typical image and a bar.
            moves = self.mean_images[columns] - self._pooled[same].mean((1, 2))
            changes = size / (counts[columns, None] - size) * moves @ self._contrasts.T
            classes = len(self._classes)
            text = self._text_scores(self._pooled[pictures, 0])
            text[0, :, :classes] -= changes * (
                (1 - _TEXT_BAR) / classes + _TEXT_BAR * F.one_hot(columns, classes)
            )
            scores[-2:, places] = text
        return held, scores


def layers_of(features: Features) -> list[Tensor]:
    """From the earliest to the pooled feature."""
    return [*features.tapped.values(), unit(features.pooled)]


def _scalings(layers: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    return [_scaling(layer, layer is layers[-1]) for layer in layers]


def _scaling(layer: Tensor, is_pooled: bool) -> tuple[Tensor, Tensor]:
    """A centre and a spread. A middle layer has a few huge features, so each has its own."""
    variances, centre = torch.var_mean(layer.flatten(0, 1), 0, correction=0)
    variances = variances.mean() if is_pooled else variances + _VARIANCE_FLOOR * variances.median()
    return centre, (variances + 1e-12).sqrt()


def _kinds(pooled: Tensor) -> Tensor:
    """A number for each picture. Each is a kind of its own, until there are too many."""
    if not len(pooled):
        return torch.zeros(0, dtype=torch.long)
    cosines = [pooled @ pooled[0]]
    nearest = cosines[0]
    while len(cosines) < _MOST_KINDS and nearest.min() < 1 - 1e-5:
        cosines.append(pooled @ pooled[nearest.argmin()])
        nearest = torch.maximum(nearest, cosines[-1])
    return torch.stack(cosines).argmax(0)
