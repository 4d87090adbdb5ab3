"""The contract suite: what every method and every adaptation must do."""

import tempfile
import warnings
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shotfit.adapt.contract import Adaptation
from shotfit.backbones import load_backbone
from shotfit.classifier import Classifier, load
from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.common.files import StrPath
from shotfit.training.contract import Method


def check_contract(idea: Method | Adaptation, backbone: StrPath | None = None) -> None:
    """Raise AssertionError, saying which promise is broken, unless the idea keeps them all.

    A method must repeat under a seed, survive saving, leave the backbone alone and live up to its
    traits. An adaptation must leave the model alone, and live up to its scope and its state.

    Args:
        idea: A method or an adaptation. A few epochs or views are enough.
        backbone: The backbone to run on. By default a tiny random CLIP and a tiny SigLIP, which
            need no download.

    Example:
        >>> check_contract(CoOp(epochs=2))
    """
    from shotfit.extend import miniatures  # it imports transformers, which takes seconds

    is_declared = {*type(idea).__annotations__} <= {spec.name for spec in fields(idea)}
    _require(is_declared, "its class needs @dataclass(frozen=True, kw_only=True)")
    suite = _MethodSuite if isinstance(idea, Method) else _AdaptationSuite
    quiet = warnings.catch_warnings(action="ignore", category=ShotfitWarning)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, quiet:
        folder = Path(name)
        paths = [backbone] if backbone else []
        if not backbone:
            paths += miniatures.write_clip(folder / "a"), miniatures.write_siglip(folder / "b")
        for path in paths:
            run = suite(idea, path, folder, miniatures.pictures(4), miniatures.pictures(2, 1)[0])
            for check in (key for key in vars(suite) if key.startswith("check_")):
                getattr(run, check)()


def _require(is_kept: object, promise: str) -> None:
    if not is_kept:
        raise AssertionError(f"The contract is broken: {promise}.")


def _agree(first: NDArray[Any], second: NDArray[Any], within: float = 1e-4) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=within)


class _Suite:
    def __init__(
        self, idea: Any, backbone: StrPath, folder: Path, train: tuple[Any, Any], queries: list[Any]
    ) -> None:
        self.idea, self.backbone, self.folder = idea, backbone, folder
        self.train, self.queries = train, queries
        self.classifier = self.fitted(idea if isinstance(idea, Method) else "zeroshot")
        self.expected = self.classifier.predict_proba(self.queries)
        self.classifier.save(folder / "model")

    def fitted(self, method: Method | str, **settings: Any) -> Classifier:
        plain: dict[str, Any] = {"device": "cpu", "precision": "fp32", "cache": False}
        classifier = Classifier(method, backbone=self.backbone, progress=False, **plain | settings)
        return classifier.fit(*self.train)

    def loaded(self, precision: str = "fp32") -> Classifier:
        path = self.folder / "model"
        return load(path, device="cpu", precision=precision, cache=False, progress=False)


class _MethodSuite(_Suite):
    def check_probabilities(self) -> None:
        _require(self.expected.shape == (6, 3), "score gives a logit for each image and class")
        _require(np.isfinite(self.expected).all(), "its logits are finite")

    def check_options(self) -> None:
        _require(None not in astuple(self.classifier.method_), "defaults settles every option")

    def check_independence(self) -> None:
        alone = self.classifier.predict_proba(self.queries[3:4])
        _require(
            _agree(alone, self.expected[3:4]), "an image's logits ignore the rest of its batch"
        )

    def check_saving(self) -> None:
        loaded = self.loaded()
        _require(loaded.method_ == self.classifier.method_, "its options survive saving")
        _require(
            _agree(loaded.predict_proba(self.queries), self.expected, 1e-5),
            "a saved model scores the same, so all that it learns is in parameters or buffers",
        )

    def check_seed(self) -> None:
        with torch.random.fork_rng([]):
            torch.manual_seed(1)
            self.fitted(self.idea).save(self.folder / "again")
        is_same = (self.folder / "again").read_bytes() == (self.folder / "model").read_bytes()
        _require(is_same, "the same seed gives the same model, so it draws only from torch")

    def check_backbone(self) -> None:
        used = self.classifier._fitted().backbone
        fresh = load_backbone(str(self.backbone), device="cpu", precision="fp32")
        size = used.preprocessing.size
        pixels = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        texts = used.pack_template("a {}", self.train[1])
        is_same = torch.equal(used.encode_images(pixels), fresh.encode_images(pixels))
        is_same &= torch.equal(used.encode_texts(texts), fresh.encode_texts(texts))
        _require(is_same, "it leaves the backbone as it is")

    def check_traits(self) -> None:
        predictor = self.classifier._fitted()
        model, size = predictor.model, predictor.backbone.preprocessing.size
        pixels = torch.arange(6 * size * size).to(torch.uint8).view(2, size, size, 3)
        images = model.image_features(pixels)
        frozen = predictor.backbone.encode_images(pixels, taps=model.taps)
        _require(
            self.idea.traits.image_tower or torch.equal(images, frozen),
            "a model with its own image_features declares Traits(image_tower=True)",
        )

    def check_frozen_blocks(self) -> None:
        model = self.classifier._fitted().model
        if not model.frozen_blocks:
            return
        size = model.backbone.preprocessing.size
        pixels = torch.arange(6 * size * size).to(torch.uint8).view(2, size, size, 3)
        states = model.backbone.lower_images(pixels, model.frozen_blocks)
        _require(
            torch.allclose(model.image_features(states), model.image_features(pixels), atol=1e-4),
            "image_features gives the same from its frozen_blocks' states as from the pixels",
        )

    def check_new_classes(self) -> None:
        advice = "it scores a new class, or declares Traits(new_classes=False)"
        try:
            wider = self.classifier.with_classes(["red", "gold", "green", "blue"])
            is_scored = wider.predict_proba(self.queries)[:, 1].min() > 0
        except (ShotfitError, RuntimeError):
            is_scored = False
        _require(is_scored == self.idea.traits.new_classes, advice)

    def check_fewer_classes(self) -> None:
        promise = (
            "fewer classes keep their order, so per_class names its tensors with a row a class"
        )
        try:
            part = self.classifier.with_classes(["red", "blue"]).predict_proba(self.queries)
        except (ShotfitError, RuntimeError) as error:
            raise AssertionError(f"The contract is broken: {promise}.") from error
        blue, red = self.expected[:, 0], self.expected[:, 2]
        is_clear = np.maximum(blue, red) > 1.65 * np.minimum(blue, red)
        _require(((part[:, 0] > part[:, 1]) == (blue > red))[is_clear].all(), promise)

    def check_paper_recipe(self) -> None:
        probabilities = self.fitted(self.idea, recipe="paper").predict_proba(self.queries)
        _require(np.isfinite(probabilities).all(), "it runs under the paper recipe")

    def check_bf16(self) -> None:
        halved = self.loaded("bf16").predict_proba(self.queries)
        _require(_agree(halved, self.expected, 0.1), "bf16 gives nearly the same probabilities")


class _AdaptationSuite(_Suite):
    def adapted(self, images: list[Any]) -> NDArray[np.float64]:
        return self.classifier.adapt(self.idea).predict_proba(images)

    def check_probabilities(self) -> None:
        adapted = self.adapted(self.queries)
        _require(np.isfinite(adapted).all() and adapted.min() >= 0, "it gives probabilities")
        is_same = np.array_equal(self.classifier.predict_proba(self.queries), self.expected)
        _require(is_same, "it leaves the model as it is")

    def check_scope(self) -> None:
        whole, scope = self.adapted(self.queries), self.idea.scope
        if scope == "image":
            promise = "an image's result ignores the others, or its scope says otherwise"
            _require(_agree(self.adapted(self.queries[3:4]), whole[3:4]), promise)
        if scope != "online":
            promise = "the order of images does not matter, or its scope is online"
            _require(_agree(self.adapted(self.queries[::-1])[::-1], whole), promise)

    def check_state(self) -> None:
        if self.idea.scope == "batch":
            return
        whole, first = self.adapted(self.queries), self.classifier.adapt(self.idea)
        rows = [first.predict_proba(self.queries[:1]), first.predict_proba(self.queries[1:3])]
        first.save(self.folder / "state")
        later = self.loaded().adapt(self.idea, state=self.folder / "state")
        rows.append(later.predict_proba(self.queries[3:]))
        promise = "all that it remembers is in state, so that a stream can be saved and reset"
        _require(_agree(np.concatenate(rows), whole, 1e-6), promise)
        first.reset()
        _require(_agree(first.predict_proba(self.queries), whole, 1e-6), promise)

    def check_unreadable_image(self) -> None:
        (broken := self.folder / "broken.png").write_bytes(b"")
        clean = list(self.classifier.adapt(self.idea).label(self.queries[:3]))
        mixed = [self.queries[0], broken, *self.queries[1:3]]
        rows = list(self.classifier.adapt(self.idea).label(mixed))
        _require(
            rows.pop(1).status == "error" and rows == clean, "an unreadable image changes no other"
        )
