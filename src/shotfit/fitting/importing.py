"""Converting the checkpoints that the papers' authors publish."""

import pickle
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.backbones.open_clip import OPENAI
from shotfit.common.errors import ShotfitError, flag, listed, setting
from shotfit.common.registry import share_out
from shotfit.datasets.classes import Class
from shotfit.datasets.templates import DEFAULT
from shotfit.fitting.frozen_words import SAME_TOKEN, initial_words
from shotfit.methods import IVLP, CoCoOp, CoOp, KgCoOp, MaPLe, ProGrad, PromptSRC
from shotfit.methods.ivlp import Deep
from shotfit.methods.prompted import Prompted
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import unit

State = dict[str, Tensor]

# Training state that the files carry beside the weights.
_IGNORED_CLASSES = (
    "torch.optim.lr_scheduler.CosineAnnealingLR",
    "torch.optim.sgd.SGD",
)
# Methods whose files look alike. The first of each is assumed.
_CONTEXTS = CoOp, KgCoOp, ProGrad
_LOOKALIKES: tuple[tuple[type[Prompted], ...], ...] = (_CONTEXTS, (IVLP, PromptSRC))
# The place and size of the largest value in the start token's embedding. It is most of the
# vector's length, and so names a backbone that has not been downloaded.
_START_PEAKS = {"ViT-B-16": (223, 0.389), "ViT-B-32": (243, 0.338), "RN50": (196, 0.548)}


class _Inert:
    """Stands in for a pickled class, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass


def _plain_dict(*arguments: object) -> dict[object, object]:
    return {}


def read_checkpoint(path: Path) -> State:
    """The tensors, through torch's restricted unpickler only."""
    allowed: list[Any] = [dict, (_plain_dict, "collections.defaultdict")]
    allowed += [(_Inert, name) for name in _IGNORED_CLASSES]
    try:
        with torch.serialization.safe_globals(allowed):
            saved = torch.load(path, map_location="cpu", weights_only=True)
        return {
            name.removeprefix("module.").removeprefix("prompt_learner."): tensor
            for name, tensor in saved.get("state_dict", saved).items()
            if isinstance(tensor, Tensor)
        }
    except OSError as error:
        raise ShotfitError(f"Cannot read {path}: {error.strerror or error}.") from error
    except pickle.UnpicklingError as error:
        raise ShotfitError(
            f"{path} is damaged, or holds more than tensors and an SGD optimiser and so could run "
            "code. It was not opened. Have its author save the state_dict alone."
        ) from error
    except Exception as error:  # a damaged archive fails in many ways
        raise ShotfitError(f"{path} is damaged or is not a PyTorch checkpoint.") from error


def convert(
    path: Path,
    theirs: State,
    backbone: Backbone,
    classes: Sequence[Class],
    name: str | None,
    settings: Sequence[str] = (),
) -> Predictor:
    """`name` and `settings` say what the file itself cannot: its method, `position` and `init`.

    The result's `training["assumed"]` tells the user of whatever was not certain.
    """
    try:
        kind, options, state = _recognise(theirs, name)
    except (LookupError, RuntimeError) as error:
        raise ShotfitError(
            f"{path} is not a whole CoOp, KgCoOp, ProGrad, CoCoOp, MaPLe, IVLP or PromptSRC "
            f"checkpoint: it lacks {error}."
        ) from error
    alike = next((group for group in _LOOKALIKES if kind in group), (kind,))
    candidates = {
        method.name: method for method in alike if method is kind or not _is_special(options)
    }
    if (name or kind.name) not in candidates:
        raise ShotfitError(f"{path} is not from {name}. It can be from {listed(candidates)}.")
    kind = candidates[name or kind.name]
    _check_backbone(path, theirs.get("token_prefix"), backbone)
    given, assumed = _given(settings, kind), ""
    if kind in _CONTEXTS:
        position, assumed = _position(path, given)
        if position != "end":  # they predict alike, and only CoOp has the option
            kind, options = CoOp, options | {"position": position}
    elif "init" in given:
        options |= given
    elif issubclass(kind, Deep) and options["length"]:
        suffix, names = theirs.get("token_suffix"), [known.text for known in classes]
        options["init"], assumed = initial_words(suffix, options["length"], backbone, names)
    method = kind(init_std=0.02, suffix=".", **options)
    state = {key: tensor.float() for key, tensor in state.items()}
    _check_fits(path, method, state, backbone, classes)
    predictor = Predictor.restored(method, backbone.like_torchvision, classes, [DEFAULT], state)
    predictor.model.check_texts()
    training = {"imported_from": path.name, "assumed": assumed}
    return replace(predictor, training=training).with_classes(classes)


def _check_backbone(path: Path, prefix: Tensor | None, backbone: Backbone) -> None:
    """`token_prefix` holds the start token's embedding, which no two backbones share."""
    if prefix is None or not prefix.numel():
        return
    theirs = prefix.flatten(0, -2)[0].float()
    ours = backbone.embed(list(backbone.tokenizer.start)).flatten().cpu()
    if ours.shape == theirs.shape and unit(ours) @ unit(theirs) > SAME_TOKEN:
        return
    place, peak = int(theirs.argmax()), float(theirs.max())
    known = [
        name for name, at in _START_PEAKS.items() if at[0] == place and abs(at[1] - peak) < 0.01
    ]
    remedy = (
        f"It was trained on OpenAI's {known[0]}: give {flag('backbone', OPENAI[known[0]])}."
        if known
        else f"Nor is it from OpenAI's {', '.join(_START_PEAKS)}. Give the CLIP that it was "
        f"trained on, whose text width is {len(theirs)}, as {flag('backbone')}."
    )
    raise ShotfitError(f"{path} was not trained on the backbone '{backbone.name}'. {remedy}")


def _given(settings: Sequence[str], kind: type[Prompted]) -> dict[str, str]:
    taker = CoOp if kind in _CONTEXTS else kind
    given = share_out(settings, [taker])[taker]
    open_key = "position" if taker is CoOp else "init" if issubclass(kind, Deep) else None
    if others := [key for key in given if key != open_key]:
        remedy = f"Only {open_key} can be set." if open_key else "Set nothing."
        raise ShotfitError(f"A {kind.name} checkpoint settles its own '{others[0]}'. {remedy}")
    return given


def _position(path: Path, given: dict[str, str]) -> tuple[str, str]:
    """Where the class name stood. The authors' scripts put that in the name of a run's folder."""
    if "position" in given:
        return given["position"], f"The class name's position is '{given['position']}', as given."
    if found := re.findall(r"(?<![a-z])ctp(end|middle|front)(?![a-z])", str(path.absolute())):
        return found[-1], f"The class name's position is '{found[-1]}', as the file's path says."
    return "end", (
        "The class name's position is taken to be 'end', since the file cannot show it. If "
        f"CLASS_TOKEN_POSITION was middle or front, give that with {setting('position', '...')}."
    )


def _is_special(options: dict[str, Any]) -> bool:
    """Whether only the first of the lookalikes has this form."""
    return bool(options.get("class_specific")) or options["length"] == 0


def _recognise(theirs: State, name: str | None) -> tuple[type[Prompted], dict[str, Any], State]:
    """The method, its options, and the tensors under our names."""
    if "image_encoder.VPT" in theirs or _deep_prompts(theirs, "text"):
        return _independent(theirs)
    context = theirs["ctx"]
    options, state = {"length": context.shape[-2], "init": ""}, {"vectors": context}
    if "proj.weight" in theirs:
        deep = _numbered(theirs, "compound_prompts_text.{}", 0)
        maps = ["proj", *(f"compound_prompt_projections.{n}" for n in range(len(deep)))]
        state |= _layers(theirs, {f"maps.{n}": layer for n, layer in enumerate(maps)})
        state["deep_vectors"] = torch.stack([context, *deep])[1:]
        return MaPLe, options | {"depth": len(maps)}, state
    if "meta_net.linear2.weight" in theirs:
        state |= _layers(theirs, {"meta_in": "meta_net.linear1", "meta_out": "meta_net.linear2"})
        return CoCoOp, options | {"meta_init": 1.0}, state
    if context.ndim == 3:
        return CoOp, options | {"class_specific": True}, state
    # A lone text prompt of IVLP's differs from CoOp's only in the towers that are saved with it.
    has_towers = any("_encoder." in key for key in theirs)
    if name in (IVLP.name, PromptSRC.name) or (has_towers and not name):
        return _independent(theirs)
    return KgCoOp if "bias_vectors" in theirs else CoOp, options, state


def _independent(theirs: State) -> tuple[type[Prompted], dict[str, Any], State]:
    text = [theirs["ctx"], *_deep_prompts(theirs, "text")] if "ctx" in theirs else []
    first = theirs.get("image_encoder.VPT")
    image = [] if first is None else [first, *_deep_prompts(theirs, "image")]
    state = {"image_vectors": torch.stack(image)} if image else {}
    if text:
        state |= {"vectors": text[0], "deep_vectors": torch.stack(text)[1:]}
    options = {"length": len(text[0]) if text else 0, "depth": len(text or image), "init": ""}
    if len(image) != options["depth"]:
        options["image_depth"] = len(image)
    has_teacher = any(key.startswith("ZS_image_encoder.") for key in theirs)
    options["image_length"] = len(image[0]) if image else 0
    return PromptSRC if has_teacher else IVLP, options, state


def _deep_prompts(theirs: State, tower: str) -> list[Tensor]:
    return _numbered(theirs, f"{tower}_encoder.transformer.resblocks.{{}}.VPT_shallow", 1)


def _numbered(theirs: State, pattern: str, first: int) -> list[Tensor]:
    count = sum(pattern.format(number) in theirs for number in range(len(theirs) + 1))
    return [theirs[pattern.format(number)] for number in range(first, first + count)]


def _layers(theirs: State, names: dict[str, str]) -> State:
    return {
        f"{ours}.{part}": theirs[f"{layer}.{part}"]
        for ours, layer in names.items()
        for part in ("weight", "bias")
    }


def _check_fits(
    path: Path, method: Prompted, state: State, backbone: Backbone, classes: Sequence[Class]
) -> None:
    depth = getattr(method, "depth", 1)
    text_depth = depth if method.length else 0
    image_depth = (getattr(method, "image_depth", 0) or depth) if method.traits.image_tower else 0
    image_blocks = backbone.image_shape.depth if backbone.image_shape else 0
    if text_depth > backbone.text_shape.depth or image_depth > image_blocks:
        raise ShotfitError(
            f"{path} has prompts for more transformer blocks than '{backbone.name}' has. "
            "Give the backbone that it was trained on."
        )
    expected = method.build(backbone, [known.text for known in classes], [DEFAULT]).state_dict()
    for key, wanted in expected.items():
        if (found := state[key].shape) != wanted.shape:
            raise ShotfitError(
                f"{path} does not fit '{backbone.name}' with {len(classes)} classes: its {key} has "
                f"shape {tuple(found)}, where {tuple(wanted.shape)} is needed (text width "
                f"{backbone.text_shape.width}, image width {backbone.image_width}). Give the "
                "backbone and classes that it was trained on."
            )
