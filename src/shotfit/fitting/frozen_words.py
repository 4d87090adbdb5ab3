"""The words that stood between the context and the class name when a checkpoint was trained.

The authors' deep prompts keep whatever initial words their context is too short to replace. Keys
and shapes are the same with or without them. Only `token_suffix` tells: for each training class,
it holds the embeddings of all that followed the context.
"""

from collections.abc import Sequence

import torch
from tokenizers.decoders import ByteLevel
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.common.errors import ShotfitError, setting
from shotfit.methods.prompted import PAPER_WORDS
from shotfit.training.contract import unit

_LONGEST_FROM_WORDS = 4  # the authors start a longer context at random, with no words after it
# PromptSRC averages the buffer with its prompts, in fp16, so a row only nearly equals its token's.
SAME_TOKEN = 0.999


def initial_words(
    suffix: Tensor | None, length: int, backbone: Backbone, names: Sequence[str]
) -> tuple[str, str]:
    """The option `init` for a context of this length, and a sentence on how it was found."""
    if length > _LONGEST_FROM_WORDS:
        return "", ""
    rows = _distinct_texts(suffix, backbone)
    if not len(rows):
        return PAPER_WORDS, (
            f"The file does not show its initial words, so they are taken to be '{PAPER_WORDS}'. "
            f"If CTX_INIT was another or empty, give it with {setting('init', '...')}."
        )
    shared = int(((rows * rows[0]).sum(-1) > SAME_TOKEN).all(0).cumprod(0).sum())
    # Class names can share a first word, which a known name then gives away.
    endings = [backbone.tokenize(f"{name}.", mid_sentence=True) for name in names]
    starts = (
        at for at in range(shared) if any(_begins(rows[0, at:], e, backbone) for e in endings)
    )
    frozen = rows[0, : next(starts, shared)]
    usual = backbone.tokenize(PAPER_WORDS)[length:]
    if len(frozen) == len(usual) and _begins(frozen, usual, backbone):
        return PAPER_WORDS, ""
    if not len(frozen):
        return "", ""
    words = _spelled(frozen, backbone)
    init = " ".join([*PAPER_WORDS.split()[:length], words])  # the context replaces the first ones
    tokens = backbone.tokenize(init)[length:]
    if len(tokens) != len(frozen) or not _begins(frozen, tokens, backbone):
        raise ShotfitError(
            "The checkpoint has words after its context that cannot be read. Give the CTX_INIT "
            f"that it was trained with as {setting('init', '...')}."
        )
    return init, (
        f"Every training class has '{words}' after the context, so those words are kept. If they "
        f"only begin the class names, give the true CTX_INIT with {setting('init', '...')}."
    )


def _distinct_texts(suffix: Tensor | None, backbone: Backbone) -> Tensor:
    """Unit (texts, tokens, width) rows, if they are this backbone's tokens and not all alike."""
    if suffix is None or suffix.ndim != 3 or suffix.shape[-1] != backbone.text_shape.width:
        return torch.empty(0)
    rows = unit(suffix.float())
    ends = rows @ _embedded([backbone.tokenizer.end], backbone)[0] > SAME_TOKEN
    differs = ((rows * rows[:1]).sum(-1) <= SAME_TOKEN).any()
    return rows if ends.any(1).all() and differs else rows[:0]


def _embedded(tokens: list[int], backbone: Backbone) -> Tensor:
    return unit(backbone.embed(tokens)).cpu()


def _begins(rows: Tensor, tokens: list[int], backbone: Backbone) -> bool:
    if len(tokens) > len(rows):
        return False
    return bool(((rows[: len(tokens)] * _embedded(tokens, backbone)).sum(-1) > SAME_TOKEN).all())


def _spelled(rows: Tensor, backbone: Backbone) -> str:
    """The text of the nearest tokens. CLIP's are spelled in bytes, with a mark after a word."""
    tokens = backbone.tokenizer.vocabulary()
    nearest = (rows @ _embedded(list(range(len(tokens))), backbone).T).argmax(1)
    text: str = ByteLevel().decode([tokens[number] for number in nearest.tolist()])
    return text.replace("</w>", " ").strip()
