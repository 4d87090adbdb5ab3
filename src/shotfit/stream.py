"""Running a predictor over images, plainly or with an adaptation."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import asdict, replace
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shotfit.adapt.contract import Adaptation, Adapter, Unadapted
from shotfit.adapt.registry import ADAPTATIONS
from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.common.errors import ShotfitError, UnreadableImageError, flag, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.options import added_defaults
from shotfit.common.ordering import shuffled
from shotfit.common.progress import track, with_forecast
from shotfit.common.streams import batches
from shotfit.datasets.classes import match_labels
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.examples import is_stream
from shotfit.datasets.inputs import (
    Inputs,
    Labelled,
    Labels,
    as_dataset,
    each_image,
    in_columns,
    is_indicator,
)
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoded, Encoder, not_finite
from shotfit.images.decoding import ImageSource
from shotfit.images.fingerprints import fingerprints
from shotfit.images.views import Views
from shotfit.methods.keywords import Answers
from shotfit.predictions.evaluation import Answer, Evaluation, evaluation
from shotfit.predictions.keyword_evaluation import KeywordEvaluation, keyword_evaluation
from shotfit.predictions.rows import Row
from shotfit.saving import models
from shotfit.saving.sealed import SealedFormat
from shotfit.scoring.keywords import KeywordScores
from shotfit.scoring.predictor import Predictor
from shotfit.scoring.scores import check_line, judged

STATE_FILE = SealedFormat("shotfit_state", "adaptation state", version=1)

_PLAIN_WINDOW = 64  # images of a list that are scored together when nothing adapts to them

Encode = Callable[[Encoder, Iterable[ImageSource], Views], Iterator[Encoded | UnreadableImageError]]


class _Window(NamedTuple):
    """Images that were scored together, and what the model made of those that were read."""

    images: list[Encoded | UnreadableImageError]
    probabilities: Tensor
    is_stranger: Tensor


class Stream:
    """A classifier that adapts to the images it labels. `Classifier.adapt` makes one.

    It takes images in the order given, and an online adaptation's state lasts across calls. Its
    `label`, `predict_proba` and `evaluate` take and give what the classifier's own do.

    Example:
        >>> stream = shotfit.load("birds.shotfit").adapt("tda")
        >>> rows = list(stream.label("archive/"))
        >>> stream.save("today.state")
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        predictor: Predictor,
        adaptation: Adaptation | None = None,
        *,
        state: StrPath | None = None,
        cache: bool = True,
        progress: bool = False,
        on_features: Callable[[Tensor], None] | None = None,
        encode: Encode = Encoder.stream,
    ) -> None:
        if adaptation and predictor.multi_label:
            raise ShotfitError(
                f"{adaptation.name} chooses one class for each image, so it cannot adapt a keyword "
                f"model. To learn from the archive, fit with {flag('unlabelled')}."
            )
        self._on_features, self._cache, self._encode = on_features, cache, encode
        self._predictor, self._adaptation, self._progress = predictor, adaptation, progress
        kind: type[Adapter[Any]] = adaptation.adapter_class() if adaptation else Unadapted
        with self._predictor.backbone.lock:
            self._adapter = kind(adaptation, predictor)
            if state is not None:
                self._restore(Path(state))
        # Dozens of views an image would soon push a whole archive out of the cache.
        is_cached = cache and self._adapter.views.count == 1
        self._encoder = predictor.encoder(FeatureCache() if is_cached else None)

    def label(
        self, images: Inputs, *, top: int = 1, min_confidence: float = MIN_CONFIDENCE
    ) -> Iterator[Row]:
        """A row for each image, errors included. Folders are searched at any depth."""
        # An iterator of pictures is not collected, since they may not all fit in memory.
        sources = each_image(images)
        return self.rows(sources if is_stream(images) else list(sources), top, min_confidence)

    def rows(
        self, sources: Iterable[ImageSource], top: int, min_confidence: float
    ) -> Iterator[Row]:
        """`label` for images that have been found already, so that none is a folder."""
        check_line(min_confidence)
        if top < 1:
            raise ShotfitError(f"top must be at least 1, not {top}.")
        windows = self._windows(sources)
        return (row for window in windows for row in self._rows(window, top, min_confidence))

    def predict_proba(self, images: Inputs) -> NDArray[np.float64]:
        """A row of probabilities for each image. An unreadable one raises."""
        sources = list(each_image(images, search_folders=False))
        result = np.empty((len(sources), len(self._predictor.classes)))
        done = 0
        for window in self._windows(sources):
            for image in window.images:
                if isinstance(image, UnreadableImageError):
                    raise image
            result[done : (done := done + len(window.images))] = window.probabilities.numpy()
        if not self._predictor.multi_label:
            result /= result.sum(1, keepdims=True)
        return result

    def evaluate(
        self,
        X: Labelled,
        y: Labels | None = None,
        *,
        min_confidence: float = MIN_CONFIDENCE,
        seed: int = 0,
    ) -> Evaluation | KeywordEvaluation:
        """Score labelled images. They are shuffled: one class at a time is a biased stream."""
        multi_label = self._predictor.multi_label
        data = as_dataset(X, y, "test", cache=self._cache, multi_label=multi_label)
        if multi_label and is_indicator(y):
            data = replace(data, classes=tuple(in_columns(data, self._predictor.classes)))
        if multi_label:
            return self._evaluate_keywords(data.as_keywords())
        return evaluation(self.answers(data, min_confidence, seed))

    def answers(self, data: Dataset, min_confidence: float, seed: int) -> list[Answer]:
        """Each image's row beside its true label, in the shuffled order of the stream."""
        check_line(min_confidence)
        data = data.one_each().relabelled(self._predictor.classes)
        data = data.subset(shuffled(range(len(data)), seed))
        windows = self._windows(data.images, data.targets)
        rows = [row for window in windows for row in self._rows(window, 1, min_confidence)]
        _warn_of_test(data, rows)
        return list(map(Answer, (data.classes[target].label for target in data.targets), rows))

    def _evaluate_keywords(self, data: Dataset) -> KeywordEvaluation:
        """A keyword that the model lacks counts as missed."""
        own = self._predictor.classes
        matches = match_labels([given.label for given in data.classes], own)
        new = [given for given, at in zip(data.classes, matches, strict=True) if at is None]
        truth = Answers.of(data.relabelled([*own, *new]).keywords or (), len(own) + len(new))
        is_complete = np.array([data.is_complete(at) for at in range(len(data))], bool)
        asked = (truth.asked & ~truth.positives_only).numpy() | is_complete[:, None]
        if new:
            warn(f"The model lacks {listed(c.label for c in new)}, which count as missed.")
        rows: list[Row] = []
        parts = [torch.empty(0, len(own))]
        for window in self._windows(data.images):
            rows += self._rows(window, 1, MIN_CONFIDENCE)
            parts.append(window.probabilities)
        _warn_of_test(data, rows)
        scores = KeywordScores.of(self._predictor, torch.cat(parts))
        is_read = np.array([row.status != "error" for row in rows], np.bool_)
        more = (0, 0), (0, len(new))
        return keyword_evaluation(
            [known.label for known in (*own, *new)],
            np.pad(scores.probabilities, more),
            np.pad(scores.given, more),
            truth.has.numpy()[is_read],
            asked[is_read],
            {row.path: row.error for row in rows if row.status == "error"},
        )

    def reset(self) -> None:
        """Forget the images seen so far."""
        with self._predictor.backbone.lock:
            self._adapter.state = self._adapter.initial_state()

    def save(self, path: StrPath) -> None:
        """Keep the state, for `Classifier.adapt(..., state=path)` to go on from."""
        with self._predictor.backbone.lock:
            STATE_FILE.write(Path(path), self._origin(), self._adapter.state)

    def _origin(self) -> dict[str, Any]:
        adaptation = self._adaptation
        return {
            "model": models.identity(self._predictor),
            "adaptation": ADAPTATIONS.reference(type(adaptation)) if adaptation else None,
            "options": asdict(adaptation) if adaptation else {},
        }

    def _restore(self, path: Path) -> None:
        saved, tensors = STATE_FILE.read(path)
        origin = self._origin()
        for key, other in (("model", "another model"), ("adaptation", "another adaptation")):
            if saved.get(key) != origin[key]:
                raise ShotfitError(
                    f"{path} holds the state of {other}. Give a new {flag('state')} file."
                )
        # A state from before an option was added was made with its default.
        options = (added_defaults(self._adaptation) if self._adaptation else {}) | saved["options"]
        if changed := [f"{k}={v}" for k, v in options.items() if origin["options"].get(k) != v]:
            raise ShotfitError(
                f"{path} was made with other options: {', '.join(changed)}. Set the same ones, or "
                f"give a new {flag('state')} file."
            )
        device = self._predictor.backbone.device
        self._adapter.state = {name: tensor.to(device) for name, tensor in tensors.items()}

    def _windows(
        self, sources: Iterable[ImageSource], targets: Sequence[int] | None = None
    ) -> Iterator[_Window]:
        if targets is None and self._adaptation and self._adaptation.needs_labels:
            raise ShotfitError("The oracle needs the true labels, so only evaluate can run it.")
        total = len(sources) if isinstance(sources, Sized) else None
        results = self._encode(self._encoder, sources, self._adapter.views)
        if self._adaptation and self._progress and total:
            results = with_forecast(results, total)
        numbered = enumerate(track(results, "Labelling", total, self._progress))
        size = _PLAIN_WINDOW if total and not self._adaptation else self._adapter.window

        def scored(some: Iterable[tuple[int, Encoded | UnreadableImageError]]) -> _Window:
            with self._predictor.backbone.lock:
                return self._scored(dict(some), targets)

        return map(scored, batches(numbered, size))

    @torch.inference_mode(False)
    @torch.no_grad()
    def _scored(
        self, images: dict[int, Encoded | UnreadableImageError], targets: Sequence[int] | None
    ) -> _Window:
        if not (read := {at: image for at, image in images.items() if isinstance(image, Encoded)}):
            return _Window(list(images.values()), torch.empty(0), torch.empty(0))
        features = torch.stack([image.views.rows for image in read.values()])
        features = features.to(self._predictor.backbone.device)
        if self._on_features:
            self._on_features(features)
        predictor, plain = self._predictor, features[:, 0]
        if self._adaptation or predictor.multi_label:
            known = None if targets is None else [targets[at] for at in read]
            probabilities = self._adapter.probabilities(features, known)
            is_stranger = predictor.is_stranger(plain)
        else:
            probabilities, is_stranger = predictor.probabilities_and_strangers(plain)
        probabilities, is_stranger = probabilities.cpu(), is_stranger.cpu()
        is_finite = probabilities.isfinite().all(1)
        for at in compress(read, (~is_finite).tolist()):
            images[at] = UnreadableImageError(
                read[at].name, not_finite("the model's scores for it")
            )
        return _Window(list(images.values()), probabilities[is_finite], is_stranger[is_finite])

    def _rows(self, window: _Window, top: int, min_confidence: float) -> Iterator[Row]:
        predictor, names = self._predictor, [image.name for image in window.images]
        cached = [
            image.fingerprint if isinstance(image, Encoded) else "" for image in window.images
        ]
        others = iter(fingerprints(compress(names, map(not_, cached)), self._cache))
        marks = [mark or next(others) for mark in cached]
        is_read = [isinstance(image, Encoded) for image in window.images]
        read, read_marks = list(compress(names, is_read)), list(compress(marks, is_read))
        rows: Iterator[Row] = iter(())
        if read and predictor.multi_label:
            scores = KeywordScores.of(predictor, window.probabilities)
            rows = scores.rows(read, top, min_confidence, read_marks)
        elif read:
            rows = judged(predictor, *window[1:], top, min_confidence).rows(read, read_marks)
        for image, mark in zip(window.images, marks, strict=True):
            if isinstance(image, Encoded):
                yield predictor.marked(next(rows), image.digest)
            else:
                yield Row(image.name, None, None, "error", image.reason, fingerprint=mark)


def _warn_of_test(data: Dataset, rows: Sequence[Row]) -> None:
    for row in rows:
        if row.status == "error":
            warn(f"Cannot read {row.path}: {row.error} It is left out.")
    if seen := sum(row.reason == "trained on" for row in rows):
        warn(
            f"The model was trained on {seen:,} of these {len(rows):,} images, so the "
            f"figures flatter it. Score it on other images, or {data.how_to_test}."
        )
    if caveat := data.caveat():
        warn(caveat)
