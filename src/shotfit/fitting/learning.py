"""Running a method on a task, repeatably."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.datasets.classes import Class
from shotfit.datasets.templates import DEFAULT
from shotfit.features.encoder import Encoder
from shotfit.features.pictures import Pictures
from shotfit.methods import Auto
from shotfit.methods.auto.model import AutoModel
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.texts import usable
from shotfit.training.chance import own_generator
from shotfit.training.contract import Method, Model
from shotfit.training.loop import diverged
from shotfit.training.task import Images, Task

MOST_UNLABELLED = 2000
_QUICK_ROUNDS = 2  # of learning from them, where somebody is waiting


def learn(method: Method, task: Task, seed: int, all_names: Sequence[str] = ()) -> Model[Any]:
    """The fitted model. `all_names` are class texts that it will be asked to read later."""
    with own_generator(task.backbone.device), torch.enable_grad():
        settled = method.filled(method.defaults(task))
        if all_names:
            settled.build(task.backbone, all_names, task.templates).check_texts()
        torch.manual_seed(seed)
        model = settled.build(task.backbone, task.names, task.templates)
        model.fit(task)
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise diverged(method)
    return model.eval().requires_grad_(False)


def learn_from_index(
    backbone: Backbone,
    pictures: Pictures,
    classes: Sequence[Class],
    labelled: Mapping[int, int],
    *,
    templates: Sequence[str] = (DEFAULT,),
) -> Predictor:
    """Fit `auto` to an index's features. It makes no report, and opens no file.

    `labelled` gives the number among `classes` for some positions in `pictures`, and must cover
    two classes or more. It also learns from a sample of the other pictures. Classes without a
    picture are known by their texts. The result's classes are sorted by label, and its
    `suspects` are the labels that look mistaken.
    """
    classes = usable(classes, Auto(), backbone, templates)
    known, fitted = list(labelled), sorted(set(labelled.values()))
    numbers = {number: place for place, number in enumerate(fitted)}
    targets = torch.tensor([numbers[number] for number in labelled.values()])
    groups = torch.from_numpy(pictures.places[known])  # identical files share their place
    others = np.flatnonzero(~np.isin(pictures.places, groups))
    pool = np.random.default_rng(0).permutation(others)[:MOST_UNLABELLED]
    encoder, nothing = Encoder(backbone, None), torch.zeros(len(pool), dtype=torch.long)

    def images(positions: ArrayLike, targets: Tensor, groups: Tensor) -> Images:
        some = Images.of(pictures.features(positions), targets, groups, encoder)
        some.sources = pictures.subset(positions).paths
        return some

    task = Task(
        backbone,
        tuple(classes[number].text for number in fitted),
        tuple(templates),
        "fast",
        train=images(known, targets, groups),
        unlabelled=images(pool, nothing, nothing),
    )
    learned = tuple(classes[number] for number in fitted)
    training = training_facts(task, 0, learned, classes)
    model = learn(Auto(views=1, rounds=_QUICK_ROUNDS), task, seed=0)
    assert isinstance(model, AutoModel)
    return Predictor(
        model,
        learned,
        training=training,
        trained_on=frozenset(mark(pictures.digests[position]) for position in known),
        suspects={known[at]: learned[number].label for at, number in model.suspects.items()},
    ).with_classes(classes)


def training_facts(
    task: Task, seed: int, learned: Sequence[Class], classes: Sequence[Class]
) -> dict[str, Any]:
    """How a model was made, for its file. The task's class numbers are places in `learned`."""
    counts = Counter(learned[target] for target in task.train.targets.tolist())
    return {
        "recipe": task.recipe,
        "seed": seed,
        "precision": task.backbone.precision,
        "images": len(task.train),
        "images_per_class": {str(known.label): counts[known] for known in classes},
        "unlabelled_images": len(task.unlabelled or ()),
    }
