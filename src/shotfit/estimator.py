"""What scikit-learn asks of `Classifier` beside its work: parameters, tags and pickles."""

import numbers
import secrets
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import InputTags, Tags

from shotfit.backbones.hardware import pick_device
from shotfit.common.errors import ShotfitError, unknown, warn
from shotfit.methods.registry import METHODS
from shotfit.saving import models
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import Method


class NotFittedError(ShotfitError, exceptions.NotFittedError):  # type: ignore[misc]
    """The classifier was used before `fit`."""


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    method: str | Method
    random_state: int | None
    device: str | None
    precision: str

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments and, if `deep`, the method's options as `method__KEY`."""
        params: dict[str, Any] = super().get_params(deep)
        is_known = isinstance(self.method, Method) or (
            isinstance(self.method, str) and self.method in METHODS
        )
        options = asdict(self._method()) if deep and is_known else {}
        return params | {f"method__{key}": value for key, value in options.items()}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, or as `method__KEY` an option of the method."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("method__")}
        super().set_params(**params)
        if nested:
            method = self._method()
            options = {key.removeprefix("method__"): value for key, value in nested.items()}
            if strange := [key for key in options if key not in method.option_names()]:
                raise ValueError(
                    str(unknown(f"{method.name} option", strange[0], method.option_names()))
                )
            if (changed := replace(method, **options)) != method:
                self.method = changed
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A list of paths or pictures, or an array of them: never a table of numbers.
        tags.input_tags = InputTags(one_d_array=True, two_d_array=False, string=True)
        tags.target_tags.required = False
        tags.classifier_tags.multi_label = True
        tags.non_deterministic = self.random_state is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold the saved model, not the backbone."""
        state = dict(super().__getstate__())
        if "_predictor" in state:
            state["_predictor"] = models.to_bytes(self._predictor)
        return state

    @torch.inference_mode(False)
    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("_predictor", None)
        super().__setstate__(state)
        if saved:
            try:
                pick_device(self.device)
            except ShotfitError:
                warn(f"This classifier was made on '{self.device}', which is not available here.")
                self.device = None
            self._holding(models.from_bytes(saved, self.device, self.precision))

    def _method(self) -> Method:
        return self.method if isinstance(self.method, Method) else METHODS[self.method]()

    def _seed(self) -> int:
        seed = secrets.randbits(31) if self.random_state is None else self.random_state
        if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
            raise ShotfitError(
                f"The seed must be a whole number from 0 to 2**32 - 1, not {seed!r}."
            )
        return int(seed)

    def _holding(self, predictor: Predictor) -> Self:
        labels = [known.label for known in predictor.classes]
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        self._predictor, self.method_ = predictor, predictor.method
        self.classes_ = np.array(labels, dtype=object if is_mixed else None)
        return self

    def _fitted(self) -> Predictor:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Classifier is not fitted yet. Call fit, or shotfit.load.")
        return self._predictor
