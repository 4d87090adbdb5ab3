"""Logits for images that had no say in the fit that scores them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shotfit.common.ordering import ranks_in_class
from shotfit.common.progress import track
from shotfit.fitting.learning import learn
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import Method
from shotfit.training.task import Images, Task

_MOST_FOLDS = 10
_ENOUGH_IMAGES = 2000
_MOST_LEARNED = 20_000  # by a fold's fit, which holds a copy of their features


@dataclass(frozen=True)
class Scored:
    images: Images
    logits: Tensor

    @property
    def right(self) -> Tensor:
        return self.logits.argmax(1) == self.images.targets


def score(predictor: Predictor, images: Images) -> Scored:
    encoder = predictor.encoder(images.encoder.cache)
    features = images.encoded(encoder) if encoder.adapted else images.features(taps=encoder.taps)
    logits = [predictor.logits(chunk) for chunk in features[:, 0].split(64)]
    return Scored(images, torch.cat(logits))


def fold_count(images: Images) -> int:
    """No more than a class has pictures: one that alone lost one would be at a disadvantage."""
    pictures, classes = len(images.groups.unique()), len(images.targets.unique())
    return min(_MOST_FOLDS, max(2, round(pictures / classes)))


def share_learned(images: Images) -> float:
    """The share of the images that each fold's fit has."""
    return min(1 - 1 / fold_count(images), _MOST_LEARNED / len(images))


def cross_validate(
    method: Method, task: Task, seed: int, like: Predictor | None = None
) -> Scored | None:
    """Repeat the whole fit, its choice of settings included, without each fold in turn.

    Other settings give logits of another size, so each fold's are brought to the size of `like`'s.
    """
    indices: list[Tensor] = []
    logits = []
    count = fold_count(task.train)
    for others, held in track(task.train.folds(count), "Testing", count, task.progress):
        kept = others[_thinned(task.train.targets[others].cpu())]
        model = learn(method, replace(task, train=task.train.subset(kept), progress=False), seed)
        refit, common = Predictor(model, ()), task.train.subset(kept[:: 1 + len(kept) // 64])
        size = _size(like, common) / _size(refit, common) if like else 1
        logits.append(size * score(refit, task.train.subset(held)).logits)
        indices.append(held)
        if sum(map(len, indices)) >= _ENOUGH_IMAGES:
            break
    return Scored(task.train.subset(torch.cat(indices)), torch.cat(logits)) if logits else None


def _thinned(targets: Tensor) -> Tensor:
    """Whether to keep each, for about `_MOST_LEARNED`: each class's share, and never none."""
    ranks = torch.from_numpy(ranks_in_class(targets))
    return ranks * len(targets) < _MOST_LEARNED * targets.bincount()[targets]


def _size(predictor: Predictor, images: Images) -> Tensor:
    return score(predictor, images).logits.std(1).mean().clamp(min=1e-12)
