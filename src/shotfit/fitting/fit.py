"""One whole fit: check the request, read the images, learn, and report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shotfit.backbones import Backbone
from shotfit.common.errors import ShotfitError, warn
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.fitting.assessing import assess
from shotfit.fitting.checkpoint import Checkpoint, facts_of
from shotfit.fitting.epoch import Callback
from shotfit.fitting.intake import Intake
from shotfit.fitting.journal import Journal
from shotfit.fitting.learning import MOST_UNLABELLED, learn, training_facts
from shotfit.fitting.report import FitReport
from shotfit.fitting.request import Request
from shotfit.images.decoding import name_of
from shotfit.images.fingerprints import fingerprints
from shotfit.methods import ZeroShot
from shotfit.methods.prompted import Prompted
from shotfit.methods.registry import methods_that
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.texts import usable, warn_of_texts
from shotfit.training.task import EpochWatcher, Task


def fit(
    request: Request,
    backbone: Backbone,
    cache: FeatureCache | None,
    progress: bool,
    callbacks: Sequence[Callback] = (),
    checkpoint: Checkpoint | None = None,
) -> tuple[Predictor, FitReport]:
    backbone = backbone.like_torchvision if request.recipe == "paper" else backbone
    intake = Intake(Encoder(backbone, cache), progress)
    predictor, task = fit_unassessed(request, intake, None, callbacks, checkpoint)
    report, temperature = assess(predictor, request, task)
    imageless = tuple(
        known.label for known in request.classes if known.label not in predictor.labels
    )
    report = replace(report, unscored=report.unscored + imageless, unreadable=intake.unreadable)
    training = predictor.training | {
        "estimated_accuracy": report.estimated_accuracy,
        "interval": report.interval,
        "zero_shot_accuracy": report.zero_shot_accuracy,
        "caveat": report.caveat,
    }
    predictor = replace(predictor, temperature=temperature, training=training)
    return predictor.with_classes(request.classes), report


def fit_unassessed(
    request: Request,
    intake: Intake,
    on_epoch: EpochWatcher | None = None,
    callbacks: Sequence[Callback] = (),
    checkpoint: Checkpoint | None = None,
) -> tuple[Predictor, Task]:
    """A predictor of the classes that have images, with no report and no temperature."""
    backbone = intake.encoder.backbone
    request = _for_backbone(request, intake)
    data = intake.readable(request.data)
    classes = request.fitted_classes(data)
    given_val = intake.readable(_within(request, classes))
    val = intake.apart_from(data.images, given_val)
    if copies := len(given_val) - len(val):
        warn(
            f"{copies} of the validation images are also training images, or frames of their "
            "bursts, and are left out."
        )
    # An archive often holds the labelled pictures too. Learning from those twice would flatter.
    unlabelled = intake.apart_from((*data.images, *val.images), intake.readable(_sampled(request)))
    task = Task(
        backbone,
        tuple(known.text for known in classes),
        request.templates,
        request.recipe,
        train=intake.images(data.relabelled(classes)),
        val=intake.images(val),
        unlabelled=intake.images(unlabelled),
        progress=intake.progress,
        on_epoch=on_epoch,
    )
    method, seed = request.method, request.seed
    journal = Journal(task, callbacks, checkpoint, partial(facts_of, method, seed, task, intake))
    # The task that is returned has no follower, since the report's refits are not this fit.
    followed = replace(task, follower=journal) if callbacks or checkpoint else task
    model = learn(method, followed, seed, [known.text for known in request.classes])
    if callbacks and not journal.history:
        warn(f"{method.name} has no epochs of training here, so the callback was never called.")
    taught = [i for i in data.images if method.traits.learns and name_of(i) not in data.guessed]
    hashes = fingerprints(map(name_of, taught), cache=intake.encoder.cache is not None)
    marks = frozenset(map(mark, map(intake.digest, taught), hashes))
    training = training_facts(task, seed, classes, request.classes)
    return Predictor(model, classes, training=training, trained_on=marks), task


def _for_backbone(request: Request, intake: Intake) -> Request:
    """The request with texts that the backbone can take, or a refusal before any long work."""
    backbone, method, templates = intake.encoder.backbone, request.method, request.templates
    if method.traits.image_tower and not backbone.image_shape:
        raise ShotfitError(
            f"{method.name} changes the image tower, which needs a vision transformer, and "
            f"'{backbone.name}' is a ResNet. Use it with a SigLIP or a CLIP ViT; a ResNet works "
            f"with {methods_that(lambda other: not other.image_tower)}."
        )
    if not method.traits.reads_text:
        return request
    classes = usable(request.classes, ZeroShot(), backbone, templates)
    names = tuple(known.text for known in classes)
    if isinstance(method, Prompted):  # whose context may be longer than the template
        empty = Task(backbone, names, templates, request.recipe, intake.images(Dataset((), (), ())))
        classes = usable(classes, method.filled(method.defaults(empty)), backbone, templates)
    ZeroShot().build(backbone, names, templates).check_texts()
    warn_of_texts(backbone, classes)
    return replace(request, described=classes)


def _within(request: Request, classes: Sequence[Class]) -> Dataset:
    """The validation images of the classes that are learned."""
    val = (request.val or Dataset((), (), ())).relabelled(request.classes)
    learned = set(classes)
    kept = [index for index, target in enumerate(val.targets) if val.classes[target] in learned]
    return val.subset(kept).relabelled(classes)


def _sampled(request: Request) -> Dataset:
    everything = Dataset.of(request.unlabelled, [""] * len(request.unlabelled))
    return everything.sample(MOST_UNLABELLED, request.seed)
