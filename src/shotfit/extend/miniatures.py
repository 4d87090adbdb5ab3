"""Tiny random backbones and images, the same on every machine."""

import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
import transformers
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

from shotfit.backbones.huggingface import spiece_from_bytes

Sizes = dict[str, Any]

WORDS = ["a", "photo", "of", "red", "green", "blue", "gold", "plum", "sea", "lake"]
COLOURS = {"blue": (40, 60, 210), "green": (50, 190, 70), "red": (215, 45, 40)}
TEXT: Sizes = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
}
VISION = TEXT | {"num_hidden_layers": 4, "image_size": 32, "patch_size": 8}


def clip_tokenizer() -> Any:
    letters = sorted(ByteLevel.alphabet())
    pieces = [*letters, *(f"{letter}</w>" for letter in letters)]
    merges: list[Any] = []
    for word in WORDS:
        tail = f"{word[-1]}</w>"
        for letter in reversed(word[:-1]):
            merges.append((letter, tail))
            pieces.append(tail := letter + tail)
    pieces = [*dict.fromkeys(pieces), "<|startoftext|>", "<|endoftext|>"]
    vocab = {piece: number for number, piece in enumerate(pieces)}
    return transformers.CLIPTokenizer(vocab=vocab, merges=list(dict.fromkeys(merges)))


def write_clip(
    folder: Path,
    activation: str = "quick_gelu",
    text: Sizes = TEXT,
    vision: Sizes | None = None,
    width: int = 24,
    seeded: bool = True,
) -> Path:
    tokenizer = clip_tokenizer()
    vision = vision or VISION | {"hidden_size": 40}
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.CLIPConfig(
        text_config=text | ids | {"vocab_size": len(tokenizer), "hidden_act": activation},
        vision_config=vision | {"hidden_act": activation},
        projection_dim=width,
    )
    size = vision["image_size"]
    model = transformers.CLIPModel(config)
    (_seeded(model) if seeded else model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": size}, crop_size=size)
    processor.save_pretrained(folder)
    return folder


def write_siglip(folder: Path, vision: Sizes = VISION) -> Path:
    folder.mkdir(exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(
            [" ".join(WORDS)] * 20 + ["the quick brown fox jumps lazy dvg 0123456789"]
        ),
        model_writer=(pieces := io.BytesIO()),
        model_type="bpe",
        vocab_size=72,
        character_coverage=1.0,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    with spiece_from_bytes():
        transformers.SiglipTokenizer(str(folder / "spiece.model")).save_pretrained(folder)
    text = TEXT | {"vocab_size": 72, "bos_token_id": None, "eos_token_id": 1}
    config = transformers.SiglipConfig(text_config=text, vision_config=vision)
    _seeded(transformers.SiglipModel(config)).save_pretrained(folder)
    transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


@torch.no_grad()
def _seeded(model: Any) -> Any:
    """Weights that depend on their names alone, with no bias or gain left at its neutral value."""
    for name, parameter in model.named_parameters():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(parameter.shape)
        is_matrix = parameter.ndim > 1 and "embedding.weight" not in name.replace("patch_emb", "")
        std = parameter[0].numel() ** -0.5 if is_matrix else 0.1
        is_gain = "norm" in name and name.endswith("weight")
        parameter.copy_(torch.tensor(is_gain + std * noise))
    model.logit_scale.fill_(3.0)
    return model


def picture(
    colour: tuple[int, int, int], seed: int, size: tuple[int, int] = (48, 40)
) -> Image.Image:
    """Blotches around a colour."""
    blotches = np.random.RandomState(seed).normal(colour, 15, (5, 5, 3)).clip(0, 255)
    return Image.fromarray(blotches.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)


def pictures(shots: int, seed: int = 0) -> tuple[list[Image.Image], list[str]]:
    """Images and their labels."""
    labels = [label for label in COLOURS for _ in range(shots)]
    return [picture(COLOURS[label], 1000 * seed + n) for n, label in enumerate(labels)], labels
