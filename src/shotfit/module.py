"""A fitted model as a plain torch module, from pixels to logits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from shotfit.backbones import Backbone
from shotfit.common.errors import ShotfitError
from shotfit.images.decoding import ImageSource
from shotfit.images.tensors import as_array
from shotfit.images.views import PLAIN, Preprocessing, render
from shotfit.saving import models
from shotfit.scoring.predictor import Predictor


class PixelsToLogits(nn.Module):
    """A frozen classifier of (images, 3, size, size) pixels. `Classifier.as_module` makes one.

    Pixels are floats from 0 to 1, or uint8, and are not normalised. Their channels may also come
    last. The softmax of the logits is `predict_proba`, except that the module never uses int8.
    For a keyword model, it is their sigmoid.

    Attributes:
        classes: The label of each column of the logits.
        size: The side of the square that the backbone reads.
        preprocess: Makes (3, size, size) floats of a path, a PIL image, an array or a tensor, with
            the backbone's own resizing. It can be a dataset's transform.
        model: What was learned. The backbone's weights are shared, and are no parameters.
        class_features: The texts' features, computed once; None if they depend on the image.
        temperature: The divisor that calibrates the logits.
    """

    class_features: Tensor | None

    @torch.inference_mode(False)
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        backbone = predictor.backbone
        self.classes, self.size = list(predictor.labels), backbone.preprocessing.size
        self.preprocess = partial(_preprocessed, backbone.preprocessing)
        self.model, self.training = predictor.model, False
        is_fixed = not predictor.method.traits.text_per_image
        self.register_buffer("class_features", predictor.class_features if is_fixed else None)
        self.temperature = nn.Buffer(torch.tensor(predictor.temperature))
        self._classes, self._logit_dtype = predictor.classes, torch.float32
        self._rebuild(backbone.placed(backbone.device, backbone.dtype))  # int8 has no gradient
        self.register_load_state_dict_post_hook(_forget_what_was_derived)  # type: ignore[no-untyped-call]

    def forward(self, pixels: Tensor) -> Tensor:
        """(images, classes) logits, whose gradient reaches the pixels."""
        side = self.size
        if pixels.shape[1:] not in ((3, side, side), (side, side, 3)):
            raise ShotfitError(
                f"This module takes pixels of shape (images, 3, {side}, {side}), not "
                f"{tuple(pixels.shape)}. Stack what its preprocess() makes of each image."
            )
        pixels = pixels.permute(0, 2, 3, 1) if pixels.shape[1] == 3 else pixels
        levels = 255 * pixels.float() if pixels.is_floating_point() else pixels
        wants_gradient = torch.is_grad_enabled()
        with (
            torch.inference_mode(False),  # Towers built in it could never pass a gradient.
            torch.set_grad_enabled(wants_gradient),
            torch.autocast(self.model.backbone.device.type, enabled=False),  # They have one type.
        ):
            images = self.model.image_features(levels)
            logits = Predictor(self.model, ()).logits(images, self.class_features)
        return (logits / self.temperature).to(self._logit_dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to`, `cuda` and `half` call. The towers are plain tensors, so they are made anew.

        As in training, what was learned stays in fp32.
        """
        before = self._like_the_towers()
        after, self._logit_dtype = fn(before), fn(before.to(self._logit_dtype)).dtype
        if (after.device, after.dtype) != (before.device, before.dtype):
            self._rebuild(self.model.backbone.placed(after.device, after.dtype))
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "PixelsToLogits":
        """A copy shares the backbone, which never changes."""
        twin = PixelsToLogits(self._predictor())
        twin._logit_dtype = self._logit_dtype
        return twin.train(self.training)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles hold the saved model, not the backbone, and a tensor for `map_location`."""
        state = {"_logit_dtype": self._logit_dtype}
        saved = models.to_bytes(self._predictor())
        return _unpickled, (saved, self._like_the_towers(), self.training), state

    def _like_the_towers(self) -> Tensor:
        return torch.zeros(1, device=self.model.backbone.device, dtype=self.model.backbone.dtype)

    def _predictor(self) -> Predictor:
        plain = Predictor(self.model, self._classes, float(self.temperature))
        return replace(plain, stored_features=self.class_features)

    @torch.inference_mode(False)
    def _rebuild(self, backbone: Backbone) -> None:
        """With tensors of its own, so that nothing done to it reaches the classifier."""
        method, templates, state = self.model.method, self.model.templates, self.model.state_dict()
        self.model = Predictor.restored(method, backbone, self._classes, templates, state).model
        self.model.train(self.training)
        for name, buffer in self.named_buffers(recurse=False):
            setattr(self, name, buffer.detach().to(backbone.device, copy=True))


def _forget_what_was_derived(module: PixelsToLogits, _: object) -> None:
    module._rebuild(module.model.backbone)


@torch.inference_mode(False)
def _unpickled(saved: bytes, like: Tensor, training: bool) -> PixelsToLogits:
    return PixelsToLogits(models.from_bytes(saved, "cpu", "fp32")).to(like).train(training)


def _preprocessed(preprocessing: Preprocessing, image: ImageSource | Tensor) -> Tensor:
    source = as_array(image) if isinstance(image, Tensor) else image
    return torch.from_numpy(render(source, preprocessing, PLAIN, [0])[0]).permute(2, 0, 1) / 255
