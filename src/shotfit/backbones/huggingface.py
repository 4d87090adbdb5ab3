"""Reading CLIP and SigLIP checkpoints in transformers' format.

Only the tokenizer needs transformers itself, whose import would double the time to a first
prediction. The defaults below are those of its config and processor classes, and tests hold
the features and pixels equal to theirs.
"""

import json
import math
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from PIL import Image

from shotfit.backbones import hub
from shotfit.backbones.checkpoint import (
    CLIP_MEAN,
    CLIP_STD,
    DAMAGE,
    Checkpoint,
    Tokenizer,
    TowerShape,
    read_weights,
)
from shotfit.backbones.layers import ACTIVATIONS
from shotfit.common.errors import ShotfitError, warn
from shotfit.images.views import Preprocessing

Config = dict[str, Any]

_SIGLIP_TOWER = TowerShape(768, 12, 12, "gelu_pytorch_tanh", 1e-6)
_DEFAULT_TOWERS = {
    "clip": {
        "text": TowerShape(512, 12, 8, "quick_gelu", 1e-5),
        "vision": TowerShape(768, 12, 12, "quick_gelu", 1e-5),
    },
    "siglip": {"text": _SIGLIP_TOWER, "vision": _SIGLIP_TOWER},
}
_DEFAULT_IMAGE_SIZE, _DEFAULT_PATCHES = 224, {"clip": 32, "siglip": 16}
LAYOUT = hub.Layout("config.json", ("model.safetensors", "pytorch_model.bin"), needs_tokenizer=True)
_PROCESSOR: Config = {
    "resample": int(Image.Resampling.BICUBIC),
    "do_resize": True,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
}
_PROCESSORS: dict[str, Config] = {
    "clip": {
        "size": 224,
        "do_center_crop": True,
        "crop_size": 224,
        "image_mean": CLIP_MEAN,
        "image_std": CLIP_STD,
    },
    "siglip": {
        "size": {"height": 224, "width": 224},
        "do_center_crop": False,
        "image_mean": (0.5, 0.5, 0.5),
        "image_std": (0.5, 0.5, 0.5),
    },
}


def read(name: str, revision: str | None, folder: Path) -> Checkpoint:
    config = checked_config(name, folder)
    family = config["model_type"]
    settings = _processor_settings(folder, family)
    return Checkpoint(
        name=name,
        revision=revision,
        family=family,
        weights=read_weights(hub.weight_files(folder, LAYOUT)),
        preprocessing=_preprocessing(name, settings, family, _image_sizes(config)),
        former_preprocessing=_in_format_1(settings),
        text=_tower(name, config, "text"),
        image=_tower(name, config, "vision"),
        load_tokenizer=partial(_tokenizer, folder),
    )


def describes(folder: Path) -> bool:
    """Whether the folder has transformers' config. timm gives its own the same file name."""
    file = folder / LAYOUT.config
    return file.is_file() and "model_type" in json.loads(file.read_bytes())


def checked_config(name: str, folder: Path) -> Config:
    config: Config = json.loads((folder / LAYOUT.config).read_bytes())
    if config.get("model_type") not in _DEFAULT_TOWERS:
        raise ShotfitError(
            f"Backbone '{name}' is a '{config.get('model_type')}' model, which is not supported. "
            "Give a CLIP, a SigLIP or a fixed-resolution SigLIP 2."
        )
    return config


def _side(config: Config, side: str) -> Config:
    return config.get(f"{side}_config_dict") or config.get(f"{side}_config") or {}


def _image_sizes(config: Config) -> range:
    """The sides that give the tower its number of patches."""
    given = _side(config, "vision")
    patch_size = given.get("patch_size", _DEFAULT_PATCHES[config["model_type"]])
    least = given.get("image_size", _DEFAULT_IMAGE_SIZE) // patch_size * patch_size
    return range(least, least + patch_size)


def _tower(name: str, config: Config, side: str) -> TowerShape:
    default = _DEFAULT_TOWERS[config["model_type"]][side]
    given = _side(config, side)
    shape = TowerShape(
        width=given.get("hidden_size", default.width),
        depth=given.get("num_hidden_layers", default.depth),
        heads=given.get("num_attention_heads", default.heads),
        activation=given.get("hidden_act", default.activation),
        eps=given.get("layer_norm_eps", default.eps),
    )
    if shape.activation not in ACTIVATIONS:
        raise ShotfitError(
            f"Backbone '{name}' uses the activation '{shape.activation}', which is not supported. "
            f"These are: {', '.join(ACTIVATIONS)}."
        )
    return shape


def _processor_settings(folder: Path, family: str) -> Config:
    whole, own = folder / "processor_config.json", folder / "preprocessor_config.json"
    nested = json.loads(whole.read_bytes()).get("image_processor") if whole.is_file() else None
    stated = nested or json.loads(own.read_bytes())
    return _PROCESSOR | _PROCESSORS[family] | {k: v for k, v in stated.items() if v is not None}


def _preprocessing(name: str, settings: Config, family: str, sizes: range) -> Preprocessing:
    """`sizes` are the sides of the squares that the image tower can read."""
    size, short_side, is_exact = _geometry(settings, family)
    is_exact &= settings["do_resize"] or not settings["do_center_crop"]
    found = Preprocessing(size, short_side, settings["resample"], *_normalisation(settings))
    if size not in sizes:
        found = replace(found, size=sizes[0], short_side=short_side and sizes[0])
    if size not in sizes or not is_exact:
        how = f"cropped from a short side of {found.short_side}" if short_side else "squashed"
        warn(
            f"The image processor of '{name}' resizes in a way that shotfit cannot follow, or that "
            f"its own model cannot read. Images are {how} to {found.size} pixels square instead."
        )
    return found


def _in_format_1(settings: Config) -> Preprocessing | None:
    """How the first release read these settings, wrongly for some. Its models depend on that."""
    try:
        size, crop = settings["size"], settings.get("crop_size", 0)
        short_side = size if isinstance(size, int) else size.get("shortest_edge")
        square = crop if short_side else size
        side = square if isinstance(square, int) else square["height"]
        mean, std = tuple(settings["image_mean"]), tuple(settings["image_std"])
    except (AttributeError, KeyError, TypeError):  # it could not open this backbone
        return None
    return Preprocessing(side, short_side, settings["resample"], mean, std)


def _geometry(settings: Config, family: str) -> tuple[int, int | None, bool]:
    """The final side, the short side before cropping, and whether that is all that is asked."""
    size = settings["size"]
    has_crop = settings["do_center_crop"] and "crop_size" in settings
    crop = _sides(settings["crop_size"]) if has_crop else None
    if isinstance(size, int):
        # A lone number is the short side. SigLIP never crops, so there it can only be both.
        is_square = settings.get("default_to_square") or (family == "siglip" and not crop)
        size = [size, size] if is_square else {"shortest_edge": size}
    if isinstance(size, dict) and (short_side := size.get("shortest_edge")):
        height = crop[0] if crop else short_side
        return height, short_side, crop == (height, height) and not size.get("longest_edge")
    height, width = _sides(size)
    if crop in (None, (height, width)):
        return height, None, height == width
    return crop[0], height, False  # squashing and then cropping; for a square image it is the same


def _sides(size: int | list[int] | dict[str, int]) -> tuple[int, int]:
    if isinstance(size, dict):
        return size["height"], size["width"]
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _normalisation(settings: Config) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and deviation on a scale of 0 to 1, with any other scale folded in."""
    stated = (settings["image_mean"], settings["image_std"]) if settings["do_normalize"] else (0, 1)
    white = 255 * (settings["rescale_factor"] if settings["do_rescale"] else 1)

    def channels(values: float | list[float]) -> tuple[float, ...]:
        each = (float(values),) * 3 if isinstance(values, int | float) else tuple(values)
        return each if math.isclose(white, 1) else tuple(value / white for value in each)

    return channels(stated[0]), channels(stated[1])


def spiece_from_bytes() -> AbstractContextManager[object]:
    """transformers gives sentencepiece a path, which on Windows it cannot open unless ASCII."""

    def load(model: Any, path: str) -> Any:
        return model.LoadFromSerializedProto(Path(path).read_bytes())

    return patch("sentencepiece.SentencePieceProcessor.LoadFromFile", load)


def _tokenizer(folder: Path) -> Tokenizer:
    from transformers import AutoTokenizer
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it complains of the token ids in SigLIP's config
    try:
        if not hub.has_tokenizer(folder):  # transformers would make up an empty one
            raise FileNotFoundError("it has no vocabulary file")
        with spiece_from_bytes():
            loaded: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except DAMAGE as error:
        raise ShotfitError(f"The tokenizer in {folder} is missing or damaged: {error}") from error
    finally:
        logging.set_verbosity(verbosity)

    def encode(text: str) -> list[int]:
        # SigLIP 2 was trained on lower case, but its tokenizer does not see to that.
        return list(
            loaded.encode(
                text.lower(), add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        )

    def vocabulary() -> list[str]:
        return list(loaded.convert_ids_to_tokens(list(range(len(loaded)))))

    *start, end = loaded.encode("")
    return Tokenizer(
        encode, tuple(start), end, loaded.pad_token_id, loaded.unk_token_id, vocabulary
    )
