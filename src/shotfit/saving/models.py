"""The saved model. docs/models.md describes the format."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from shotfit.backbones import Backbone, load_backbone
from shotfit.backbones.hardware import INT8_PRECISIONS
from shotfit.common.defaults import VERSION
from shotfit.common.errors import ShotfitError, either, flag
from shotfit.common.options import Options, identifying, identifying_repr
from shotfit.datasets.classes import Class
from shotfit.images.views import Preprocessing
from shotfit.methods.registry import METHODS
from shotfit.outputs import write_output
from shotfit.saving.sealed import Description, SealedFormat, checksum
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import Method

MODEL_FILE = SealedFormat("shotfit", "model", version=3)

_CLASS_FEATURES, _TRAINED_ON = "class_features", "trained_on"


def save(predictor: Predictor, path: Path) -> None:
    write_output(path, to_bytes(predictor), MODEL_FILE.is_ours)


def to_bytes(predictor: Predictor) -> bytes:
    with predictor.backbone.lock:
        return MODEL_FILE.encode(*_contents(predictor))


def _contents(predictor: Predictor) -> tuple[Description, dict[str, Tensor]]:
    backbone, tensors = predictor.backbone, predictor.model.state_dict()
    traits = predictor.method.traits
    if traits.reads_text and not traits.text_per_image:
        tensors[_CLASS_FEATURES] = predictor.class_features
    if marks := sorted(predictor.trained_on):
        tensors[_TRAINED_ON] = torch.tensor(list(map(list, marks)), dtype=torch.uint8)
    description = _scoring(predictor) | {
        "backbone": {
            "id": backbone.name,
            "revision": backbone.revision,
            "fingerprint": backbone.fingerprint,
            "towers": backbone.towers,
        },
        "preprocessing": asdict(backbone.preprocessing),
        "training": predictor.training,
        "shotfit_version": VERSION,
    }
    return description, tensors


def identity(predictor: Predictor, *settings: object) -> str:
    """A short id that changes whenever the predictions might."""
    text = repr(settings)
    for options in (each for each in settings if isinstance(each, Options)):
        text = text.replace(repr(options), identifying_repr(options))
    extras = {"backbone": predictor.backbone.fingerprint, "settings": text}
    if predictor.backbone.preprocessing.torchvision:
        extras["pixels"] = "torchvision"
    with predictor.backbone.lock:
        return checksum(_scoring(predictor) | extras, predictor.model.state_dict())[:12]


def summary(path: Path) -> Description:
    """What the file holds, read without its backbone."""
    description, tensors = MODEL_FILE.read(path)
    learned = [
        tensor for name, tensor in tensors.items() if name not in (_CLASS_FEATURES, _TRAINED_ON)
    ]
    size = sum(map(Tensor.numel, learned))
    return description | {"parameters": size, "sha256": checksum(description, tensors)}


def is_multi_label(path: Path) -> bool:
    """Whether the file holds a keyword model, read without its backbone."""
    return bool(MODEL_FILE.read(path)[0].get("options", {}).get("multi_label"))


def load(
    path: Path,
    backbone: str | Backbone | None = None,
    device: str | None = None,
    precision: str = "auto",
    content: bytes | None = None,
) -> Predictor:
    saved, tensors = MODEL_FILE.read(path, content)
    try:
        if not (
            math.isfinite(saved["temperature"])
            and all(t.isfinite().all() for t in tensors.values())
        ):
            raise MODEL_FILE.damaged(path, "some of its weights are not finite numbers")
        method = _method_class(saved["method"], path)(**saved["options"])
        if isinstance(backbone, Backbone):
            opened = backbone
        else:
            name, revision = (backbone, None) if backbone else _named_backbone(saved, path)
            opened = load_backbone(
                name, revision=revision, device=device, precision=precision, auto_int8=False
            )
            fitted_in = saved["training"].get("precision")
            if precision == "auto" and fitted_in in INT8_PRECISIONS and not opened.int8_obstacle:
                opened = opened.in_int8(merged=fitted_in == "int8-merged")
        opened = _as_fitted(opened, saved, path)
        features = tensors.pop(_CLASS_FEATURES, None)
        marks = tensors.pop(_TRAINED_ON, torch.empty(0)).tolist()
        classes = [Class(**known) for known in saved["classes"]]
        with opened.lock:
            return replace(
                Predictor.restored(method, opened, classes, saved["templates"], tensors),
                temperature=saved["temperature"],
                training=saved["training"],
                stored_features=None if features is None else features.to(opened.device),
                trained_on=frozenset(map(bytes, marks)),
            )
    except (LookupError, TypeError) as error:
        raise MODEL_FILE.damaged(path, error) from error


def from_bytes(saved: bytes, device: str | None, precision: str) -> Predictor:
    return load(Path("The model"), None, device, precision, saved)


def _method_class(reference: str, path: Path) -> type[Method]:
    """A file never makes code run: a method from another package must be imported already."""
    if kind := METHODS.loaded(reference):
        return kind
    module, is_outside, _ = reference.partition(":")
    remedy = "If you trust that code, " + either(
        f"run shotfit --import {module} ...", f"import {module} first."
    )
    raise ShotfitError(
        f"{path} needs the method '{reference}'. {remedy if is_outside else 'Upgrade shotfit.'}"
    )


def _named_backbone(saved: Description, path: Path) -> tuple[str, str | None]:
    name = saved["backbone"]["id"]
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise ShotfitError(
            f"{path} was fitted on the backbone in {name}, which is not there now. "
            f"Give its new place as {flag('backbone')}."
        )
    return name, saved["backbone"]["revision"]


def _scoring(predictor: Predictor) -> Description:
    return {
        "method": METHODS.reference(type(predictor.method)),
        "options": identifying(predictor.method),
        "classes": [asdict(known) for known in predictor.classes],
        "templates": predictor.model.templates,
        "temperature": predictor.temperature,
    }


def _as_fitted(backbone: Backbone, saved: Description, path: Path) -> Backbone:
    """The backbone, if it gives the features that the model was fitted on."""
    stated, theirs = saved["preprocessing"], saved["backbone"]
    pixels = Preprocessing(**stated | {key: tuple(stated[key]) for key in ("mean", "std")})
    backbone = backbone.as_fitted(pixels)
    is_same = {
        "weights": backbone.fingerprint == theirs["fingerprint"],
        # The first release did not save them.
        "activations or layer settings": backbone.towers == theirs.get("towers", backbone.towers),
        "preprocessing": backbone.preprocessing == pixels,
    }
    if different := [what for what in is_same if not is_same[what]]:
        raise ShotfitError(
            f"{path} was fitted on the backbone '{theirs['id']}', but '{backbone.name}' has other "
            f"{different[0]}. Give a copy of the same model as {flag('backbone')}, or fit again."
        )
    return backbone
