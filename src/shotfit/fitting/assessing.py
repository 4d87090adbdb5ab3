"""How far to trust a fit, and what looks wrong in its training images."""

from collections import defaultdict
from dataclasses import replace

import torch

from shotfit.common.errors import ShotfitError, flag, warn
from shotfit.common.labels import Label
from shotfit.fitting.held_out import Scored, cross_validate, score, share_learned
from shotfit.fitting.learning import learn
from shotfit.fitting.report import Conflict, FitReport, Suspect
from shotfit.fitting.request import Request
from shotfit.images.decoding import name_of
from shotfit.methods import Probe, ZeroShot
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import Method
from shotfit.training.metrics import (
    accuracy_interval,
    balancing_weights,
    best_temperature,
    suspicious,
)
from shotfit.training.task import Images, Task

_SAMPLE = 32  # training images that test a slow method for collapse
_MOST_LISTED = 20
# Images that each other's fits have learned err together, so each is worth less than a fresh one.
_FOLDS_WORTH = 0.8
_LEFT_AFTER_TUNING = 0.6  # of the errors, at best
_NEARLY_ALL = 0.9
_OUTSIZED = 3  # times the mean size of the other classes


def assess(predictor: Predictor, request: Request, task: Task) -> tuple[FitReport, float]:
    """The report, and the temperature that calibrates the fit."""
    method, seed, train, traits = request.method, request.seed, task.train, request.method.traits
    labels = [known.label for known in predictor.classes]
    # Validation images that the method has encoded may have chosen its settings.
    val = task.val if task.val and not task.val.is_encoded else None
    if not (train or val):
        return FitReport(0, basis="there are no labelled images"), 1.0
    plain_task = replace(task, recipe="fast", val=None, unlabelled=None)
    can_refit = method.stand_in.traits.closed_form and task.recipe == "fast"
    is_itself = method.stand_in == method
    like = predictor if is_itself else None
    crossed = cross_validate(method.stand_in, task, seed, like) if can_refit else None
    has_all_classes = len(train.targets.unique()) == len(labels)
    needs_probe = has_all_classes and not (val and crossed)
    probed = cross_validate(Probe(), plain_task, seed) if needs_probe else None

    held: Scored | None
    if val:
        held, basis = score(predictor, val), "validation images"
        probe = _fitted(Probe(), plain_task, val) if has_all_classes else None
    elif traits.learns:
        held, probe = crossed, probed
        basis = "cross-validation" if is_itself else "cross-validation before tuning"
    else:
        held, basis, probe = score(predictor, train), "your labelled images", None

    if held and len(held.images.targets.unique()) < 2:
        held = None
    sample = torch.linspace(0, len(train) - 1, min(len(train), _SAMPLE)).long()
    spread = train.subset(train.targets.argsort(stable=True)[sample])
    checked = held or score(predictor, spread or val or train)
    zero_shot = _zero_shot(plain_task, checked.images) if traits.learns else checked
    # Each fold's fit lacked some of the images, and errors fall at best in proportion to them.
    share_seen = share_learned(train) if held and held is crossed else 1
    share_left = _LEFT_AFTER_TUNING if held is crossed and not is_itself else 1
    at_best = 1 - (1 - _accuracy(checked)) * share_seen * share_left
    favourite = _favourite(checked) if traits.learns else None
    if favourite is not None and _is_outsized(favourite, train):
        warn(
            f"The classes are very unequal, so {method.name} gives nearly every image the label "
            f"'{labels[favourite]}', which has the most examples. Add examples of the others."
        )
        favourite = None
    report = FitReport(
        images=len(train),
        lost_to_zero_shot=bool(zero_shot and at_best < _accuracy(zero_shot) - 0.01),
        collapsed=favourite is not None,
        conflicts=_conflicts(train, labels),
        suspects=_suspects(crossed or probed, labels, train.targets.bincount()),
    )
    _warn_of(report, method, checked, zero_shot, is_held_out=held is not None)
    scored_on = request.val if val and request.val else request.data
    report = replace(report, caveat=scored_on.caveat())
    if scored_on.count_among(scored_on.guessed):
        warn(report.caveat)
        return replace(report, basis="some of the labels are a model's guesses"), 1.0
    if held is None:
        return replace(report, basis=_why_no_estimate(method, task, val, can_refit)), 1.0

    weights, scored = balancing_weights(held.images.targets), set(held.images.targets.tolist())
    pictures = held.images.groups.bincount(weights)  # a burst is one piece of evidence
    count = float(1 / pictures.square().sum()) * (_FOLDS_WORTH if held is crossed else 1)
    report = replace(
        report,
        estimated_accuracy=_accuracy(held),
        interval=(
            accuracy_interval(_accuracy(held), count)[0],
            accuracy_interval(at_best, count)[1],
        ),
        zero_shot_accuracy=_accuracy(zero_shot) if zero_shot else None,
        probe_accuracy=_accuracy(probe) if probe else None,
        held_out=len(held.images),
        independent=len(held.images.groups.unique()),
        basis=basis,
        unscored=tuple(label for number, label in enumerate(labels) if number not in scored),
        weakest=_weakest(held, labels),
    )
    is_calibrated = (traits.learns or val) and not traits.calibrated
    return report, best_temperature(held.logits, held.images.targets) if is_calibrated else 1.0


def _why_no_estimate(method: Method, task: Task, val: Images | None, can_refit: bool) -> str:
    if val:
        return "the validation images show only one class"
    if can_refit or not method.traits.learns:
        is_repeated = len(task.train.groups.unique()) < len(task.train)
        one = "one picture or burst of frames" if is_repeated else "one image"
        return f"with {one} a class, none is left to test on"
    if task.val:
        return "the validation images chose settings, so they cannot also score them"
    return f"it would take more fits of {method.name}; give other labelled images as {flag('val')}"


def _fitted(method: Method, task: Task, images: Images) -> Scored:
    return score(Predictor(learn(method, task, seed=0), ()), images)


def _zero_shot(task: Task, images: Images) -> Scored | None:
    try:
        return _fitted(ZeroShot(), task, images)
    except ShotfitError:  # a probe may have class names too long to read
        return None


def _accuracy(scored: Scored) -> float:
    return round(float(balancing_weights(scored.images.targets)[scored.right].sum()), 6)


def _favourite(scored: Scored) -> int | None:
    """The class that nearly all images get, from every class alike, if there is one."""
    targets = scored.images.targets
    shares = scored.logits.new_zeros(scored.logits.shape[1])
    shares.index_add_(0, scored.logits.argmax(1), balancing_weights(targets))
    return (
        int(shares.argmax()) if shares.max() > _NEARLY_ALL and len(targets.unique()) > 1 else None
    )


def _is_outsized(number: int, train: Images) -> bool:
    """Whether the class has so many of the images that favouring it is no sign of a fault."""
    sizes = train.targets.bincount()
    return bool(sizes[number] >= _OUTSIZED * (sizes.sum() - sizes[number]) / (len(sizes) - 1))


def _weakest(scored: Scored, labels: list[Label]) -> dict[Label, float]:
    targets, right = scored.images.targets, scored.right.float()
    each = {labels[c]: float(right[targets == c].mean()) for c in targets.unique().tolist()}
    return {
        label: each[label] for label in sorted(each, key=each.__getitem__)[:3] if each[label] < 1
    }


def _conflicts(images: Images, labels: list[Label]) -> tuple[Conflict, ...]:
    copies: defaultdict[int, list[tuple[str, Label]]] = defaultdict(list)
    numbers = zip(images.groups.tolist(), images.targets.tolist(), strict=True)
    for source, (group, target) in zip(images.sources, numbers, strict=True):
        copies[group].append((name_of(source), labels[target]))
    found = [Conflict(*zip(*same, strict=True)) for same in copies.values()]
    return tuple(conflict for conflict in found if len(set(conflict.labels)) > 1)


def _suspects(
    scored: Scored | None, labels: list[Label], sizes: torch.Tensor
) -> tuple[Suspect, ...]:
    """Images that a fit without them gives to another class as firmly as a true member."""
    if scored is None:
        return ()
    images, guesses = scored.images, scored.logits.argmax(1)
    return tuple(
        Suspect(name_of(images.sources[i]), labels[images.targets[i]], labels[guesses[i]])
        for i in suspicious(scored.logits, images.targets, sizes)[:_MOST_LISTED]
    )


def _warn_of(
    report: FitReport, method: Method, fit: Scored, zero_shot: Scored | None, *, is_held_out: bool
) -> None:
    if report.collapsed:
        warn(
            f"The {method.name} model gives nearly every image the same label (it has collapsed). "
            "Check the labels, and try another method or a lower learning rate."
        )
    if zero_shot and report.lost_to_zero_shot:
        where = "images that it had not learned" if is_held_out else "images that it had learned"
        warn(
            f"{method.name} lost to zero-shot, which goes by the class names alone: "
            f"{_accuracy(fit):.1%} against {_accuracy(zero_shot):.1%}, on {len(fit.images)} "
            f"{where}. Check the labels, add images, or use "
            f"{flag('method', 'zeroshot')}."
        )
