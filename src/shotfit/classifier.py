"""The public estimator."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score

from shotfit.adapt.contract import Adaptation
from shotfit.adapt.registry import ADAPTATIONS
from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE, MIN_CONFIDENCE
from shotfit.common.errors import ShotfitError, UnreadableImageError, unknown, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label
from shotfit.datasets.classes import Class, as_classes
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.examples import labels_of
from shotfit.datasets.inputs import (
    Inputs,
    Labelled,
    Labels,
    as_dataset,
    as_validation,
    bare,
    each_image,
    in_columns,
    is_indicator,
    renumbered,
    weighted,
)
from shotfit.datasets.templates import as_templates
from shotfit.estimator import Estimator
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.fitting.checkpoint import Checkpoint, until_done
from shotfit.fitting.epoch import Callback, as_callbacks
from shotfit.fitting.fit import fit
from shotfit.fitting.intake import Intake
from shotfit.fitting.keyword_fit import fit_keywords
from shotfit.fitting.report import FitReport, KeywordReport
from shotfit.fitting.request import Request, check_precision, for_keywords
from shotfit.methods import Auto, ZeroShot
from shotfit.module import PixelsToLogits
from shotfit.predictions.evaluation import Evaluation
from shotfit.predictions.keyword_evaluation import KeywordEvaluation
from shotfit.predictions.rows import Row
from shotfit.saving import models
from shotfit.stream import Stream
from shotfit.training.contract import Method
from shotfit.training.task import Recipe

Classes = StrPath | Mapping[Any, str] | Iterable[Label | Class]


class Classifier(Estimator):
    """Learns to label images from a few examples. It is a scikit-learn estimator.

    Args:
        method: A name from `shotfit methods`, or an instance from `shotfit.methods`. Its options
            are nested parameters, as in `set_params(method__depth=3)`.
        backbone: A hub id, a local folder, or `open_clip:RN50/openai`.
        recipe: "fast", or "paper" for the published settings.
        template: A sentence with `{}` for the class, several, or "seven", "sixty" or "eighty".
        classes: Descriptions by label, a list of labels, or a file of either. It may add classes.
        random_state: The seed; None draws one.
        device: "cpu", "cuda" or "mps"; by default the best one present.
        precision: "fp32", "bf16", "int8" for frozen image features on a CPU, "int8-merged", which
            also merges SigLIP's look-alike tokens, or "auto" for the fastest here. With "auto", a
            saved model takes one of the last two only if it was fitted in it.
        progress: Show progress bars on a terminal.
        cache: Keep image features on disk.

    Attributes:
        classes_: The sorted labels, which is the column order of `predict_proba`.
        method_: The method, with every option settled.
        report_: After `fit`, the accuracy to expect and what looks wrong in the images. It is a
            `FitReport`, or for keywords a `KeywordReport`.

    Images are paths, PIL images, uint8 arrays or tensors (uint8, or floats from 0 to 1), in a
    list, a pandas column, or a dataset of torch's or Hugging Face's. Labels are strings or numbers.
    Expected failures raise `ShotfitError`, and doubts are raised as `ShotfitWarning`.

    Example:
        >>> classifier = Classifier().fit("labelled/")
        >>> classifier.report_.estimated_accuracy
        >>> for row in classifier.label("archive/"):
        ...     print(row.path, row.label, row.status)
    """

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        backbone: StrPath = BACKBONE,
        recipe: Recipe = "fast",
        template: str | Sequence[str] | None = None,
        classes: Classes | None = None,
        random_state: int | None = 0,
        device: str | None = None,
        precision: str = "auto",
        progress: bool = True,
        cache: bool = True,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.recipe = recipe
        self.template = template
        self.classes = classes
        self.random_state = random_state
        self.device = device
        self.precision = precision
        self.progress = progress
        self.cache = cache

    @torch.inference_mode(False)
    def fit(
        self,
        X: Labelled | None = None,
        y: Labels | None = None,
        *,
        val: Labelled | tuple[Inputs, Labels] | None = None,
        unlabelled: Inputs | None = None,
        sample_weight: ArrayLike | None = None,
        callback: Callback | Iterable[Callback] | None = None,
        checkpoint: StrPath | Checkpoint | None = None,
        guesses: bool = False,
    ) -> Self:
        """Learn from labelled images, forgetting any earlier fit.

        Args:
            X: A folder of class folders, a table, a split file or a project, or several of them;
                a dataset that holds its labels; or images, if `y` is given. Without it, `classes`
                makes a zero-shot model. Unreadable images are named in a warning and left out.
            y: A label for each image. "none of these" marks examples of no class. A list or set
                for each image makes a keyword model, and so does a matrix of 0 and 1.
            val: Other labelled images to score the fit on: as `X`, or an (images, labels) pair.
            unlabelled: Images of the same kind without labels, which `auto` learns from too.
            sample_weight: How many times each image counts. It is learned that many times over,
                so fractions are scaled and rounded.
            callback: A function, or several, to call with an `Epoch` after each epoch of training:
                its loss terms, rate and accuracy on `val`. `shotfit.callbacks` has two that log.
            checkpoint: A file in which to keep the training so far. If the fit is stopped, the same
                call goes on from there, and gives the same model. A finished fit deletes it.
            guesses: Learn also from the pictures that `sort` filed by a model's guess. They never
                count towards an accuracy.

        Returns:
            This classifier, with `classes_`, `method_` and `report_` set.

        Example:
            >>> Classifier().fit("labelled/", unlabelled="archive/")
            >>> Classifier("probe").fit(["a.jpg", "b.jpg"], ["otter", "heron"])
        """
        method = self._method()
        if self.recipe not in get_args(Recipe):
            raise unknown("recipe", self.recipe, get_args(Recipe))
        if checkpoint is not None and self.random_state is None:
            raise ShotfitError("Only a fit with the same seed can go on. Give a random_state.")
        callbacks = as_callbacks(callback)
        data, multi_label = Dataset((), (), ()), method.traits.multi_label
        described: Sequence[Class] = () if self.classes is None else as_classes(self.classes)
        if X is not None:
            data = as_dataset(X, y, "train", guesses, self.cache, multi_label, bare(described))
        if (is_matrix := is_indicator(y)) and described:
            described = [Class(at, own.text) for at, own in enumerate(in_columns(data, described))]
        if multi_label := multi_label or data.keywords is not None:
            method, data = for_keywords(method), data.as_keywords()
        request = Request(
            method=ZeroShot() if X is None and method == Auto() else method,
            data=data if sample_weight is None else weighted(data, sample_weight),
            described=renumbered(described, data),
            templates=as_templates(self.template),
            recipe=self.recipe,
            seed=self._seed(),
            val=None if val is None else as_validation(val, self.cache, multi_label),
            unlabelled=() if unlabelled is None else list(each_image(unlabelled)),
        )
        check_precision(self.recipe, self.precision)
        backbone = load_backbone(
            str(self.backbone),
            device=self.device,
            precision=self.precision,
            auto_int8=request.suits_int8,
        )
        cache = FeatureCache() if self.cache else None
        self.report_: FitReport | KeywordReport
        if multi_label:
            if callbacks:
                warn("A keyword model has no epochs of training, so the callback is never called.")
            intake = Intake(Encoder(backbone, cache), self.progress)
            with backbone.lock:
                predictor, self.report_ = fit_keywords(request, intake)
            facts = {"indicator": True} if is_matrix else {}
            return self._holding(replace(predictor, training=predictor.training | facts))
        with until_done(checkpoint) as kept, backbone.lock:
            predictor, self.report_ = fit(request, backbone, cache, self.progress, callbacks, kept)
        return self._holding(predictor)

    def predict_proba(self, X: Inputs) -> NDArray[np.float64]:
        """The probability of each class for each image.

        Args:
            X: Images, or one folder to search at any depth. An unreadable image raises.

        Returns:
            An (images, classes) array whose columns follow `classes_`, and whose rows sum to 1.
            A keyword model's need not.

        Example:
            >>> classifier.predict_proba(["a.jpg", "b.jpg"]).max(1)
        """
        return self._stream().predict_proba(X)

    def predict(self, X: Inputs) -> NDArray[Any]:
        """The likeliest label of each image, however unsure; `label` also says how sure.

        Args:
            X: Images, or one folder to search at any depth. An unreadable image raises.

        Returns:
            An array with one of `classes_` for each image. A keyword model's has a list of them
            for each, or is a matrix of 0 and 1 if it was fitted to one.

        Example:
            >>> classifier.predict(["a.jpg", "b.jpg"])
        """
        chances, predictor = self.predict_proba(X), self._fitted()
        if not predictor.multi_label:
            return np.asarray(self.classes_[chances.argmax(1)])
        given = chances >= predictor.lines.cpu().numpy()
        if predictor.training.get("indicator"):
            return np.asarray(given, int)
        return np.fromiter((self.classes_[row].tolist() for row in given), object, len(given))

    def label(
        self, images: Inputs, *, top: int = 1, min_confidence: float = MIN_CONFIDENCE
    ) -> Iterator[Row]:
        """Label an archive of any size, as `shotfit predict` does.

        Args:
            images: Images, and folders to search at any depth. An iterator is read as needed.
            top: How many labels to give. Those after the first are each row's `alternatives`.
            min_confidence: Below this, a row's status is "unsure".

        Returns:
            A `Row` for each image in turn. An unreadable image gets one with the status "error".

        Example:
            >>> unsure = [row for row in classifier.label("archive/") if row.status == "unsure"]
        """
        return self._stream().label(images, top=top, min_confidence=min_confidence)

    def evaluate(
        self,
        X: Labelled,
        y: Labels | None = None,
        *,
        min_confidence: float = MIN_CONFIDENCE,
    ) -> Evaluation | KeywordEvaluation:
        """Score the classifier on labelled images that it has not learned.

        Args:
            X: Labelled images, given as for `fit`.
            y: Their labels, if `X` is a list of images.
            min_confidence: The line behind `ok_share` and `ok_accuracy`.

        Returns:
            An `Evaluation`: accuracy, macro F1, calibration, each class and the confusions. For a
            keyword model, a `KeywordEvaluation`.

        Example:
            >>> classifier.evaluate("test/").accuracy
        """
        return self._stream().evaluate(X, y, min_confidence=min_confidence)

    def score(
        self, X: Labelled, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of images that `predict` gets right. `evaluate` says more.

        With keywords, an image is right if it gets all of its own and no other.

        Args:
            X: Labelled images, given as for `fit`. An unreadable one raises.
            y: Their labels, if `X` does not hold them.
            sample_weight: How much each image counts.

        Example:
            >>> classifier.score(["a.jpg", "b.jpg"], ["otter", "heron"])
        """
        truths: Sequence[Label]
        if self._fitted().multi_label:
            if sample_weight is not None:
                raise ShotfitError("A keyword model counts each image once. Give no sample_weight.")
            result = self.evaluate(X, y)
            for name, reason in result.unreadable.items():
                raise UnreadableImageError(name, reason)
            return result.accuracy
        if y is None or isinstance(X, Dataset):
            data = as_dataset(X, None, "test", cache=self.cache).one_each()
            data = data.relabelled(self._fitted().classes)
            if data.guessed:
                warn(data.caveat())
            truths, guesses = data.targets, self.predict_proba(data.images).argmax(1)
        else:
            truths, guesses = bare(labels_of(y)), self.predict(X)
        return float(accuracy_score(truths, guesses, sample_weight=sample_weight))

    @torch.inference_mode(False)
    def with_classes(self, classes: Classes) -> Self:
        """Choose among other classes, old or new, without retraining.

        Args:
            classes: Labels, descriptions by label, or a file of either. A new class is known only
                by its text, unless that is the label of a class left out, which renames it.

        Returns:
            A fitted copy. This classifier stays as it is.

        Example:
            >>> classifier.with_classes({"heron": "a grey heron", "Lutra": "otter"})
        """
        with self._fitted().backbone.lock:
            predictor = self._fitted().choosing_among(as_classes(classes))
        return type(self)(**self.get_params(deep=False))._holding(predictor)

    def adapt(self, adaptation: str | Adaptation, *, state: StrPath | None = None) -> Stream:
        """Adapt to images while labelling them, without their labels.

        Args:
            adaptation: A name from `shotfit methods`, or an instance from `shotfit.adapt`.
            state: A file from `Stream.save`, to go on from.

        Returns:
            A `Stream`. This classifier stays as it is.

        Example:
            >>> classifier.adapt("tda").evaluate("test/").accuracy
        """
        chosen = adaptation if isinstance(adaptation, Adaptation) else ADAPTATIONS[adaptation]()
        return self._stream(chosen, state)

    def as_module(self) -> PixelsToLogits:
        """The fitted model as a `torch.nn.Module`, from pixels to logits.

        Returns:
            A frozen copy, in evaluation mode. It takes (images, 3, size, size) floats from 0 to 1,
            passes a gradient back to them, and has a column for each of `classes_`.

        Example:
            >>> module = classifier.as_module()
            >>> module(torch.stack([module.preprocess("a.jpg")])).softmax(1)
        """
        return PixelsToLogits(self._fitted())

    def save(self, path: StrPath) -> None:
        """Write the model as one small file, which `shotfit.load` and the commands open.

        Args:
            path: The file. An earlier model is replaced, once the new one is whole. An image or a
                project is refused, and any other file is kept under another name.

        Example:
            >>> classifier.save("birds.shotfit")
        """
        models.save(self._fitted(), Path(path))

    def _stream(self, adaptation: Adaptation | None = None, state: StrPath | None = None) -> Stream:
        return Stream(
            self._fitted(), adaptation, state=state, cache=self.cache, progress=self.progress
        )


@torch.inference_mode(False)
def load(
    path: StrPath,
    *,
    backbone: StrPath | None = None,
    device: str | None = None,
    precision: str = "auto",
    progress: bool = True,
    cache: bool = True,
) -> Classifier:
    """Open a saved model.

    Args:
        path: A file from `Classifier.save` or `shotfit fit`, of this or any earlier release.
        backbone: A local copy of the weights that it was fitted on, in place of the hub's.
        device: As for `Classifier`, and so are `precision`, `progress` and `cache`.

    Returns:
        A fitted `Classifier`. It has no `report_`.

    Example:
        >>> shotfit.load("birds.shotfit").predict("archive/")
    """
    predictor = models.load(Path(path), str(backbone) if backbone else None, device, precision)
    return Classifier(
        predictor.method,
        backbone=predictor.backbone.name,
        recipe=predictor.training.get("recipe", "fast"),
        template=predictor.model.templates,
        classes={c.label: c.text for c in predictor.classes if c != Class.named(c.label)} or None,
        random_state=predictor.training.get("seed", 0),
        device=device,
        precision=precision,
        progress=progress,
        cache=cache,
    )._holding(predictor)
