"""One whole fit of keywords: read the images, learn, and test on pictures that were held out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shotfit.common.errors import warn
from shotfit.common.progress import track
from shotfit.datasets.dataset import Dataset
from shotfit.features.value import Features
from shotfit.fitting.intake import Intake
from shotfit.fitting.keywords import MOST_UNLABELLED, fit_features, keyword_facts
from shotfit.fitting.report import KeywordReport
from shotfit.fitting.request import Request
from shotfit.images.decoding import ImageSource, name_of
from shotfit.images.fingerprints import fingerprints
from shotfit.methods import Auto
from shotfit.methods.keywords import Answers
from shotfit.predictions.keyword_evaluation import Cells, keyword_evaluation
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.texts import usable, warn_of_texts
from shotfit.training.task import Images

_FOLDS = 10
_FEWEST_GROUPS = 5  # of look-alikes, to make an estimate from
_RESAMPLINGS = 1000

Fit = Callable[[Features, Answers], Predictor]


def fit_keywords(request: Request, intake: Intake) -> tuple[Predictor, KeywordReport]:
    backbone, method, templates = intake.encoder.backbone, request.method, request.templates
    assert isinstance(method, Auto)
    classes = usable(request.classes, method, backbone, templates)
    unfitted = method.build(backbone, [known.text for known in classes], templates)
    unfitted.check_texts()
    warn_of_texts(backbone, classes)

    def features_of(images: Images) -> Features:
        width = unfitted.get_buffer("weight").shape[1]
        rows = images.features(taps=unfitted.taps)[:, 0].cpu() if images else torch.empty(0, width)
        return Features(rows, backbone.width, unfitted.taps)

    data = intake.readable(request.data).relabelled(classes)
    data = data.subset({intake.digest(image): at for at, image in enumerate(data.images)}.values())
    every = Answers.of(data.keywords or (), len(classes))
    kept, answers = every.sample(request.seed)
    train = _images(intake, data.subset(kept.tolist()).images)
    given_val = intake.readable(request.val or Dataset((), (), ())).relabelled(classes)
    val = intake.apart_from(data.images, given_val)
    if copies := len(given_val) - len(val):
        warn(f"{copies} of the validation images are also training images, and are left out.")
    archive = Dataset.of(request.unlabelled, [""] * len(request.unlabelled))
    archive = intake.readable(archive.sample(MOST_UNLABELLED, request.seed))
    others = _images(intake, intake.apart_from((*data.images, *val.images), archive).images)
    features, background = features_of(train), features_of(others)

    def fit(some: Features, known: Answers) -> Predictor:
        both = replace(some, rows=torch.cat([some.rows, background.rows]))
        return fit_features(method, backbone, classes, templates, both, known)

    predictor, by_name = fit(features, answers), fit(features, answers[kept[:0]])
    scored_on = val or data
    if val:
        tested, truth = _images(intake, val.images), Answers.of(val.keywords or (), len(classes))
        basis, features = "the validation images", features_of(tested)
    else:
        tested, truth, basis = train, answers, "cross-validation"
    report = KeywordReport(len(data), unreadable=intake.unreadable, caveat=scored_on.caveat())
    # A picture that is there for having a keyword, or was favoured for a rare one, is no fair test.
    is_fair = truth.asked & ~truth.positives_only & (truth.weights == 1)[:, None]
    asked, has, groups = is_fair.numpy(), truth.has.numpy(), tested.groups.cpu().numpy()
    if not len(truth):
        report = replace(report, basis="it has only the keywords' names")
    elif scored_on.count_among(scored_on.guessed):
        warn(report.caveat)
        report = replace(report, basis="some of the labels are a model's guesses")
    elif not (asked & has).any() or len(set(groups[asked.any(1)])) < _FEWEST_GROUPS:
        report = replace(report, basis="too few distinct pictures have all their keywords")
    else:
        chances, given = (
            _guesses(predictor, features)
            if val
            else _cross_validated(fit, features, answers, train.groups, intake.progress)
        )
        labels, guesses = predictor.labels, _guesses(by_name, features)
        estimate = keyword_evaluation(labels, chances, given, has, asked)
        report = replace(
            report,
            estimate=estimate,
            interval=_interval(given & asked, has & asked, groups, request.seed),
            names_alone=keyword_evaluation(labels, *guesses, has, asked),
            basis=basis,
            unscored=tuple(label for label in labels if label not in estimate.per_class),
        )

    taught = [image for image in train.sources if name_of(image) not in data.guessed]
    hashes = fingerprints(map(name_of, taught), cache=intake.encoder.cache is not None)
    training = keyword_facts(backbone, classes, every, len(others), request.seed) | {
        "estimated_micro_f1": report.estimate and report.estimate.micro_f1,
        "interval": report.interval,
        "caveat": report.caveat,
    }
    marks = frozenset(map(mark, map(intake.digest, taught), hashes))
    return replace(predictor, training=training, trained_on=marks), report


def _images(intake: Intake, images: Sequence[ImageSource]) -> Images:
    return intake.images(Dataset(tuple(images), (0,) * len(images), ()))


@torch.no_grad()
def _guesses(predictor: Predictor, features: Features) -> tuple[NDArray[np.float32], Cells]:
    chances = predictor.probabilities(features.rows.to(predictor.backbone.device))
    return chances.cpu().numpy(), (chances >= predictor.lines).cpu().numpy()


def _cross_validated(
    fit: Fit, features: Features, answers: Answers, groups: Tensor, progress: bool
) -> tuple[NDArray[np.float32], Cells]:
    """Each picture's probabilities and keywords, from a whole fit without its group."""
    chances, given = np.zeros(answers.has.shape, np.float32), np.zeros(answers.has.shape, bool)
    folds = list(_folds(groups.cpu()))
    for is_held in track(folds, "Testing", len(folds), progress):
        refit = fit(features[~is_held], answers[~is_held])
        chances[is_held.numpy()], given[is_held.numpy()] = _guesses(refit, features[is_held])
    return chances, given


def _folds(groups: Tensor) -> Iterator[Tensor]:
    distinct, numbers = groups.unique(return_inverse=True)
    turns = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0)) % _FOLDS
    return (turns[numbers] == fold for fold in turns.unique())


def _interval(given: Cells, has: Cells, groups: NDArray[np.intp], seed: int) -> tuple[float, float]:
    """For the micro F1. It resamples whole groups, since their keywords stand or fall together.

    One imagined group that is all right and one that is all wrong keep it from being a point.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    agreed, total = (np.bincount(numbers, cells.sum(1)) for cells in (given & has, 1 * given + has))
    usual = total[total > 0].mean()
    agreed, total = np.append(2 * agreed, [usual, 0]), np.append(total, [usual, usual])
    shares = np.random.default_rng(seed).exponential(size=(_RESAMPLINGS, len(total)))
    low, high = np.quantile(shares @ agreed / (shares @ total), [0.025, 0.975])
    found = agreed[:-2].sum() / total[:-2].sum()
    return float(min(low, found)), float(max(high, found))
