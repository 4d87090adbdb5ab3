"""Reading CLIP checkpoints in open_clip's format, which is how OpenAI's weights are published.

A hub repository or a folder needs nothing of open_clip itself: the tensors take transformers'
names, and run in our own towers. The defaults below are those of its config classes, and tests
hold the features and tokens equal to its own.
"""

import html
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import tokenizers
from PIL import Image
from torch import Tensor

from shotfit.backbones import hub
from shotfit.backbones.checkpoint import (
    CLIP_MEAN,
    CLIP_STD,
    Checkpoint,
    MappedWeights,
    ResNetShape,
    Tokenizer,
    TowerShape,
    read_weights,
)
from shotfit.common.errors import ShotfitError, unknown
from shotfit.images.views import Preprocessing

Config = dict[str, Any]

PREFIX = "open_clip:"
LAYOUT = hub.Layout(
    "open_clip_config.json", ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
)
# The hub's copy of each of OpenAI's models, by open_clip's name for its architecture.
OPENAI = {
    "RN50": "timm/resnet50_clip.openai",
    "RN101": "timm/resnet101_clip.openai",
    "RN50x4": "timm/resnet50x4_clip.openai",
    "RN50x16": "timm/resnet50x16_clip.openai",
    "RN50x64": "timm/resnet50x64_clip.openai",
    "ViT-B-32": "timm/vit_base_patch32_clip_224.openai",
    "ViT-B-16": "timm/vit_base_patch16_clip_224.openai",
    "ViT-L-14": "timm/vit_large_patch14_clip_224.openai",
    "ViT-L-14-336": "timm/vit_large_patch14_clip_336.openai",
}

# The settings that we follow or that change no feature, with their defaults where they are read.
_FREE: dict[str, Config] = {
    "model_cfg": dict.fromkeys(
        ["embed_dim", "quick_gelu", "custom_text", "init_logit_scale", "init_logit_bias"]
    ),
    "vision_cfg": {"layers": 12, "width": 768, "head_width": 64, "image_size": 224}
    | dict.fromkeys(["patch_size", "mlp_ratio", "patch_dropout", "final_ln_after_pool"]),
    "text_cfg": {"layers": 12, "width": 512, "heads": 8}
    | dict.fromkeys(["context_length", "mlp_ratio", "final_ln_after_pool"]),
    "preprocess_cfg": {"mean": CLIP_MEAN, "std": CLIP_STD, "size": None, "fill_color": None},
}
# Any other setting must be off, or have one of these values. The first is its default.
_CHOICES: dict[str, tuple[object, ...]] = {
    "vision_cfg.pool_type": ("tok",),
    "vision_cfg.pos_embed_type": ("learnable", "sin_cos_2d"),  # both are stored with the weights
    "text_cfg.pool_type": ("argmax",),
    "text_cfg.proj_type": ("linear",),
    "text_cfg.text_arch": ("clip",),
    "text_cfg.vocab_size": (49408,),
    "preprocess_cfg.mode": ("RGB",),
    "preprocess_cfg.interpolation": ("bicubic", "bilinear"),
    "preprocess_cfg.resize_mode": ("shortest", "squash"),
}
_UNSUPPORTED = {
    "timm_model_name": "an image tower from timm",
    "hf_model_name": "a text tower from transformers",
    "hf_tokenizer_name": "another tokenizer than CLIP's",
    "multimodal_cfg": "a captioning decoder",
}
_EPS = 1e-5

_NAMES = {
    "visual.class_embedding": "vision_model.embeddings.class_embedding",
    "visual.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    "visual.conv1.": "vision_model.embeddings.patch_embedding.",
    "visual.ln_pre.": "vision_model.pre_layrnorm.",
    "visual.transformer.resblocks.": "vision_model.encoder.layers.",
    "visual.ln_post.": "vision_model.post_layernorm.",
    "visual.proj": "visual_projection.weight",
    "token_embedding.": "text_model.embeddings.token_embedding.",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "transformer.resblocks.": "text_model.encoder.layers.",
    "ln_final.": "text_model.final_layer_norm.",
    "text_projection": "text_projection.weight",
    "logit_scale": "logit_scale",
}
_BLOCK_NAMES = {
    ".ln_1.": ".layer_norm1.",
    ".ln_2.": ".layer_norm2.",
    ".attn.": ".self_attn.",
    ".c_fc.": ".fc1.",
    ".c_proj.": ".fc2.",
}


def hub_id(name: str) -> str | None:
    """The repository of open_clip:ARCHITECTURE/TAG, or None if a file stands for the tag."""
    architecture, _, tag = name.removeprefix(PREFIX).partition("/")
    if tag == "openai" and (known := OPENAI.get(architecture.removesuffix("-quickgelu"))):
        return known
    library = _library(name)
    if architecture not in library.list_models():
        raise unknown("open_clip architecture", architecture, library.list_models())
    if place := library.get_pretrained_cfg(architecture, tag).get("hf_hub"):
        return "/".join(place.split("/")[:2])
    if not Path(tag).is_file():
        tags = library.list_pretrained_tags_by_model(architecture)
        raise unknown(f"{architecture} weights file or tag", tag, tags)
    return None


def read(name: str, revision: str | None, folder: Path) -> Checkpoint:
    config = checked_config(name, folder)
    weights = read_weights(hub.weight_files(folder, LAYOUT))
    return _checkpoint(name, revision, config, weights, partial(_tokenizer, folder))


def read_file(name: str) -> Checkpoint:
    """open_clip:ARCHITECTURE/FILE. Bare weights take their config and vocabulary from open_clip."""
    architecture, _, file = name.removeprefix(PREFIX).partition("/")
    library, path = _library(name), Path(file).resolve()
    config = _checked(name, {"model_cfg": library.get_model_config(architecture)})

    def load_tokenizer() -> Tokenizer:
        loaded = library.get_tokenizer(architecture)
        start, end = (loaded.sot_token_id,), loaded.eot_token_id
        return Tokenizer(loaded.encode, start, end, 0, None, lambda: list(loaded.encoder))

    weights = MappedWeights()
    weights.update(library.factory.load_state_dict(str(path)))
    return _checkpoint(f"{PREFIX}{architecture}/{path}", None, config, weights, load_tokenizer)


def _library(name: str) -> ModuleType:
    try:
        import open_clip
    except ImportError as error:
        raise ShotfitError(
            f"Backbone '{name}' needs open_clip's own catalogue: pip install \".[open-clip]\" in "
            "shotfit's folder. Or give the model's hub id or folder, which needs no extra, as "
            f"these do not with the tag openai: {', '.join(OPENAI)}."
        ) from error
    library: ModuleType = open_clip
    return library


def checked_config(name: str, folder: Path) -> dict[str, Config]:
    return _checked(name, json.loads((folder / LAYOUT.config).read_bytes()))


def _checked(name: str, stated: Config) -> dict[str, Config]:
    """Each section with its defaults. A setting that we do not know might change the features."""
    model = dict(stated["model_cfg"])
    sections = {section: model.pop(section) for section in ("vision_cfg", "text_cfg")}
    sections |= {"model_cfg": model, "preprocess_cfg": stated.get("preprocess_cfg") or {}}
    settings = {
        f"{section}.{key}": value
        for section, given in sections.items()
        for key, value in given.items()
        if value and key not in _FREE[section] and value not in _CHOICES.get(f"{section}.{key}", ())
    }
    config = {section: _FREE[section] | given for section, given in sections.items()}
    if isinstance(size := config["vision_cfg"]["image_size"], list):
        config["vision_cfg"]["image_size"] = size[0]
        settings |= {"vision_cfg.image_size": size} if len({*size}) > 1 else {}
    if settings:
        kinds = {key: _UNSUPPORTED.get(key.partition(".")[2]) for key in settings}
        named = [f"{kind} ({key} is {settings[key]!r})" for key, kind in kinds.items() if kind]
        faults = named or [f"{key} = {value!r}" for key, value in settings.items()]
        raise ShotfitError(
            f"Backbone '{name}' has {' and '.join(faults)}, which shotfit cannot run. In "
            "open_clip's format it runs CLIP's own vision transformers and ResNets. Give SigLIP "
            "in transformers' format, such as google/siglip-base-patch16-224."
        )
    return config


def _checkpoint(
    name: str,
    revision: str | None,
    config: dict[str, Config],
    weights: MappedWeights,
    load_tokenizer: Callable[[], Tokenizer],
) -> Checkpoint:
    vision, text, pixels = (config[f"{part}_cfg"] for part in ("vision", "text", "preprocess"))
    activation = "quick_gelu" if config["model_cfg"]["quick_gelu"] else "gelu"
    width, layers, size = vision["width"], vision["layers"], vision["image_size"]
    image: TowerShape | ResNetShape
    if isinstance(layers, int):
        image = TowerShape(width, layers, width // vision["head_width"], activation, _EPS)
    else:
        image = ResNetShape(tuple(layers), 32 * width // vision["head_width"])
    resample = Image.Resampling[pixels.get("interpolation", "bicubic").upper()]
    short_side = None if pixels.get("resize_mode") == "squash" else size
    return Checkpoint(
        name=name,
        revision=revision,
        family="clip",
        weights=_renamed(weights, is_resnet=isinstance(image, ResNetShape)),
        preprocessing=Preprocessing(
            size, short_side, int(resample), tuple(pixels["mean"]), tuple(pixels["std"])
        ),
        text=TowerShape(text["width"], text["layers"], text["heads"], activation, _EPS),
        image=image,
        load_tokenizer=load_tokenizer,
    )


def _renamed(theirs: MappedWeights, *, is_resnet: bool) -> MappedWeights:
    """Under transformers' names. It has none for a ResNet, which keeps its own."""

    def reader(old: str, change: Callable[[Tensor], Tensor]) -> Callable[[str], Tensor]:
        return lambda _: change(theirs.read(old))

    ours = MappedWeights()
    for old, tensor in theirs.items():
        is_kept = is_resnet and old.startswith("visual.")
        for new, change in [(old, Tensor.detach)] if is_kept else _translations(old):
            ours[new], ours.readers[new] = change(tensor), reader(old, change)
    return ours


def _translations(old: str) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    """The tensors of ours that one of theirs holds, and how each is taken from it."""
    old = old.removeprefix("text.")  # where `custom_text` keeps the text tower
    for start in filter(old.startswith, _NAMES):
        new = _NAMES[start] + old.removeprefix(start)
        for theirs, ours in _BLOCK_NAMES.items():
            new = new.replace(theirs, ours)
        if "in_proj_" in new:
            for number, letter in enumerate("qkv"):
                yield new.replace("in_proj_", f"{letter}_proj."), partial(_third, number)
        elif new.endswith("_projection.weight"):
            yield new, lambda matrix: matrix.T.contiguous()
        else:
            yield new, Tensor.detach


def _third(number: int, joined: Tensor) -> Tensor:
    return joined.chunk(3)[number]


def _tokenizer(folder: Path) -> Tokenizer:
    import ftfy

    file = folder / "tokenizer.json"
    if not file.is_file():  # open_clip carries the vocabulary itself, and all its CLIPs share it
        file = hub.one_file(OPENAI["ViT-B-16"], file.name)
    try:
        loaded = tokenizers.Tokenizer.from_buffer(file.read_bytes())
    except (OSError, ValueError) as error:
        raise ShotfitError(f"The tokenizer {file} is damaged: {error}") from error
    loaded.no_truncation()
    loaded.no_padding()
    loaded.encode_special_tokens = True  # a class name cannot end its own text

    def encode(text: str) -> list[int]:
        cleaned = html.unescape(html.unescape(ftfy.fix_text(text)))  # as CLIP's own code does
        return list(loaded.encode(" ".join(cleaned.lower().split()), add_special_tokens=False).ids)

    def vocabulary() -> list[str]:
        return [loaded.id_to_token(number) or "" for number in range(loaded.get_vocab_size())]

    *start, end = loaded.encode("").ids
    return Tokenizer(encode, tuple(start), end, 0, None, vocabulary)
