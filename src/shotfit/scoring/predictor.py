"""A fitted model with its classes: features in, logits out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.labels import Label, is_none_of_these
from shotfit.datasets.classes import Class, match_labels
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.methods.keywords import KeywordModel
from shotfit.methods.registry import methods_that
from shotfit.predictions.rows import Row
from shotfit.scoring.texts import usable, warn_of_texts
from shotfit.tabular.keywords import has_semicolon
from shotfit.training.chance import own_generator
from shotfit.training.contract import Method, Model

MARK_BYTES = 8


def mark(digest: bytes, fingerprint: str = "") -> bytes:
    """Enough to know a picture again. A file's fingerprint outlasts an edit of its metadata."""
    return (bytes.fromhex(fingerprint[1:]) or digest)[:MARK_BYTES]


@dataclass(frozen=True)
class Predictor:
    model: Model[Any]
    classes: tuple[Class, ...]
    temperature: float = 1.0
    training: dict[str, Any] = field(default_factory=dict)  # how it was made, for `info`
    stored_features: Tensor | None = None  # from a file, to spare loading the text tower
    trained_on: frozenset[bytes] = frozenset()  # the `mark` of each labelled picture it learned
    # After `learn_from_index`: for each label that looks mistaken, by position, a likelier one.
    suspects: Mapping[int, Label] = field(default_factory=dict)

    @classmethod
    def restored(
        cls,
        method: Method,
        backbone: Backbone,
        classes: Sequence[Class],
        templates: Sequence[str],
        state: dict[str, Tensor],
    ) -> "Predictor":
        with own_generator(backbone.device):  # building draws initial values
            model = method.build(backbone, [known.text for known in classes], templates)
        return cls(model.restore(state), tuple(classes))

    @property
    def method(self) -> Method:
        method: Method = self.model.method
        return method

    @property
    def backbone(self) -> Backbone:
        return self.model.backbone

    @property
    def multi_label(self) -> bool:
        """Whether its classes are keywords, of which a picture has any number."""
        return self.method.traits.multi_label

    @property
    def lines(self) -> Tensor:
        """Only for keywords: the probability from which each is given."""
        assert isinstance(self.model, KeywordModel)
        return self.model.lines

    @cached_property
    def labels(self) -> list[Label]:
        return [known.label for known in self.classes]

    @cached_property
    def is_none_of_these(self) -> Tensor:
        """For each class, whether it stands for pictures that belong to no class."""
        return torch.tensor([is_none_of_these(label) for label in self.labels])

    @cached_property
    def class_features(self) -> Tensor:
        """Only for methods whose class features are the same for every image."""
        return self.model.class_features() if self.stored_features is None else self.stored_features

    def encoder(self, cache: FeatureCache | None) -> Encoder:
        adapted = self.model.image_features if self.method.traits.image_tower else None
        return Encoder(self.backbone, cache, self.model.taps, adapted)

    def logits(self, images: Tensor, classes: Tensor | None = None) -> Tensor:
        """Calibrated logits, against the model's own class features unless others are given."""
        if classes is None and self.method.traits.text_per_image:
            return self.model.logits(images) / self.temperature
        classes = self.class_features if classes is None else classes
        return self.model.score(images, classes) / self.temperature

    def probabilities(self, images: Tensor) -> Tensor:
        logits = self.logits(images)
        return logits.sigmoid() if self.multi_label else logits.softmax(1)

    def marked(self, row: Row, digest: bytes) -> Row:
        """The row, with a note if the picture with this content digest was trained on."""
        marks = mark(digest), mark(digest, row.fingerprint)
        return row if self.trained_on.isdisjoint(marks) else replace(row, reason="trained on")

    def is_stranger(self, images: Tensor) -> Tensor:
        """For each image, whether it is like none of the classes, where the method can tell."""
        if self.method.traits.text_per_image:
            return images.new_zeros(len(images), dtype=torch.bool)
        return self.model.is_stranger(images, self.class_features)

    def probabilities_and_strangers(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Both at the cost of one, for a model that gives each image one class."""
        if self.method.traits.text_per_image:
            return self.probabilities(images), self.is_stranger(images)
        logits, is_stranger = self.model.score_and_strangers(images, self.class_features)
        return (logits / self.temperature).softmax(1), is_stranger

    def transferred(self, template: str | None) -> "Predictor":
        """The model for another dataset than the one that it learned, with that one's template."""
        templates, state = [template] if template else self.model.templates, self.model.state_dict()
        model = self.restored(self.method, self.backbone, self.classes, templates, state).model
        model.transfer()
        return replace(self, model=model, stored_features=None)

    def choosing_among(self, wanted: Sequence[Class]) -> "Predictor":
        """`with_classes` for a user's list, which may be meant to rename classes.

        A new label whose description is a missing class's label or text takes that class over.
        """
        matches = match_labels([given.label for given in wanted], self.classes)
        kept = set(matches)
        missing = [known for at, known in enumerate(self.classes) if at not in kept]
        new = [given for given, match in zip(wanted, matches, strict=True) if match is None]
        names = {name: known for known in missing for name in (known.text, str(known.label))}
        heirs = {names[given.text]: given for given in new if given.text in names}
        renamed = tuple(Class(heirs.get(known, known).label, known.text) for known in self.classes)
        lost, added = set(missing) - set(heirs), set(new) - set(heirs.values())
        # A model that learned nothing of single classes is often given a whole new list.
        is_rename = self.model.per_class or len(lost) < len(self.classes)
        chosen = [
            Class.named(given.label) if given in heirs.values() else given for given in wanted
        ]
        result = (replace(self, classes=renamed) if heirs else self).with_classes(chosen)
        if lost and added and is_rename:
            old = [known.label for known in missing if known in lost]
            fresh = [given.label for given in new if given in added]
            warn(
                f"The list drops {listed(old)} and adds {listed(fresh)}, which the model knows "
                "only by name, so answers will change. To rename a class and keep its answers, "
                f"give the old label as the new one's description, as in '{fresh[0]},{old[0]}'."
            )
        return result

    def with_classes(self, wanted: Sequence[Class]) -> "Predictor":
        """The same learned model over other classes. A known class keeps its label and text."""
        wanted = as_keywords(wanted) if self.multi_label else wanted
        matches = match_labels([given.label for given in wanted], self.classes)
        merged = [
            _merged(given, None if match is None else self.classes[match])
            for given, match in zip(wanted, matches, strict=True)
        ]
        if not set(merged) <= set(self.classes):
            merged = list(usable(merged, self.method, self.backbone, self.model.templates))
        sources = dict(zip(merged, matches, strict=True))
        classes = in_order(sources)
        if len({known.label for known in classes}) < max(1 if self.multi_label else 2, len(wanted)):
            raise ShotfitError(
                f"Cannot choose among {listed(given.label for given in wanted)}. "
                "Give at least two classes, each once."
            )
        if classes == self.classes:
            return self
        refuse_new_classes(self.method, [new for new in classes if sources[new] is None])
        state = self.model.state_dict()
        rows = [len(self.classes) if sources[new] is None else sources[new] for new in classes]
        for name in state.keys() & self.model.per_class:
            state[name] = torch.cat([state[name], torch.zeros_like(state[name][:1])])[rows]
        changed = self.restored(self.method, self.backbone, classes, self.model.templates, state)
        changed.model.check_texts()
        if self.method.traits.reads_text and not set(classes) <= set(self.classes):
            warn_of_texts(self.backbone, classes)
        return replace(self, model=changed.model, classes=classes, stored_features=None)


def in_order(classes: Iterable[Class]) -> tuple[Class, ...]:
    """Sorted by label, as scikit-learn expects."""
    return tuple(sorted(classes, key=lambda known: (isinstance(known.label, str), known.label)))


def as_keywords(classes: Sequence[Class]) -> tuple[Class, ...]:
    """Without "none of these", which a picture says by having no keyword."""
    if lists := [known.label for known in classes if has_semicolon(known.label)]:
        raise ShotfitError(f"A keyword cannot hold a semicolon: {listed(lists)}. List each alone.")
    return tuple(known for known in classes if not is_none_of_these(known.label))


def refuse_new_classes(method: Method, new: Sequence[Class]) -> None:
    if new and not method.traits.new_classes:
        raise ShotfitError(
            f"This {method.name} model learns each class from its images, so it cannot score "
            f"{listed(known.label for known in new)} without any. These methods can: "
            f"{methods_that(lambda traits: traits.new_classes)}."
        )


def _merged(given: Class, known: Class | None) -> Class:
    if known is None:
        return given
    return known if given == Class.named(given.label) else Class(known.label, given.text)
