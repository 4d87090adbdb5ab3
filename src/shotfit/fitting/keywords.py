"""Fitting a keyword model to features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from shotfit.backbones import Backbone
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Keywords
from shotfit.datasets.templates import DEFAULT
from shotfit.features.pictures import Pictures
from shotfit.features.value import Features
from shotfit.methods import Auto
from shotfit.methods.auto.strangers import subject_features
from shotfit.methods.keywords import Answers, KeywordModel
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.texts import usable

MOST_UNLABELLED = 1000  # They show only what is usual in the archive, and more add nothing.


def learn_keywords(
    backbone: Backbone,
    pictures: Pictures,
    classes: Sequence[Class],
    labelled: Mapping[int, Keywords],
    *,
    templates: Sequence[str] = (DEFAULT,),
) -> Predictor:
    """Fit to some positions in `pictures`, which may be none. It opens no file.

    The result's classes are sorted by label.
    """
    method = Auto(multi_label=True)
    classes = usable(classes, method, backbone, templates)
    # Identical files count once, or each would vouch for the other when it is left out.
    places = {pictures.places[at]: at for at, own in labelled.items() if own.asked}
    known = np.array(list(places.values()), np.intp)
    every = Answers.of([labelled[at] for at in places.values()], len(classes))
    kept, answers = every.sample(seed=0)
    others = np.flatnonzero(~np.isin(pictures.places, pictures.places[known]))
    pool = np.random.default_rng(0).permutation(others)[:MOST_UNLABELLED]
    features = pictures.features(np.concatenate([known[kept.numpy()], pool]))
    return replace(
        fit_features(method, backbone, classes, templates, features, answers),
        training=keyword_facts(backbone, classes, every, len(pool)),
        trained_on=frozenset(mark(pictures.digests[position]) for position in known),
    ).with_classes(classes)


@torch.no_grad()
def fit_features(
    method: Auto,
    backbone: Backbone,
    classes: Sequence[Class],
    templates: Sequence[str],
    features: Features,
    answers: Answers,
) -> Predictor:
    """`features` are of the answers' pictures, and then of unlabelled ones."""
    model = method.build(backbone, [known.text for known in classes], templates)
    assert isinstance(model, KeywordModel)
    is_read = [any(map(str.isalpha, name)) and backbone.can_read(name) for name in model.names]
    texts = model.zero_shot_features.cpu() * torch.tensor(is_read)[:, None]
    model.learn(features.having(model.taps), answers, texts, subject_features(backbone).mean(0))
    return Predictor(model.eval(), tuple(classes))


def keyword_facts(
    backbone: Backbone, classes: Sequence[Class], answers: Answers, unlabelled: int, seed: int = 0
) -> dict[str, object]:
    """How a model was made, for its file."""
    counts = zip(classes, answers.has.numpy().sum(0).tolist(), strict=True)
    return {
        "recipe": "fast",
        "seed": seed,
        "precision": backbone.precision,
        "images": len(answers),
        "images_per_class": {str(known.label): count for known, count in counts},
        "unlabelled_images": unlabelled,
    }
