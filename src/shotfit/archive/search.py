"""Finding the pictures that best match a text, or other pictures."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.common.defaults import MULTILINGUAL_BACKBONE
from shotfit.common.errors import ShotfitError, UnreadableImageError, flag, warn
from shotfit.features.encoder import Encoder
from shotfit.features.pictures import Pictures
from shotfit.features.value import Features
from shotfit.predictions.rows import Row
from shotfit.training.contract import unit

_CHUNK = 1024  # pictures


def text_query(backbone: Backbone, text: str) -> Tensor:
    """The direction of a sentence, for `matches`."""
    if len(backbone.tokenizer.start) + len(backbone.tokenize(text)) >= backbone.max_tokens:
        raise ShotfitError(
            f"The text to look for is longer than the {backbone.max_tokens} words or parts of "
            f"words that {backbone.name} reads. Shorten it to a sentence."
        )
    if not backbone.can_read(text):
        warn(
            f"{backbone.name} cannot read '{text}', so the matches mean little. Use English, or "
            f"{flag('backbone', MULTILINGUAL_BACKBONE)}, which reads many languages."
        )
    return unit(backbone.encode_templates(("{}",), (text,))[0, 0]).cpu()


def picture_query(examples: Features) -> Tensor:
    """The direction that these pictures share, for `matches`."""
    return unit(unit(examples.pooled).mean(0)).cpu()


def file_query(encoder: Encoder, examples: Sequence[Path]) -> Tensor:
    """The same for files, which need not be in the archive."""
    pooled = []
    for result in encoder.stream(examples):
        if isinstance(result, UnreadableImageError):
            raise ShotfitError(f"{result} Give another image to look for.")
        pooled.append(result.views.pooled)
    return picture_query(Features.joined(torch.cat(pooled), {}))


def cosines(pictures: Pictures, query: Tensor) -> Tensor:
    """Of each picture to the query."""
    # In the order of the file, and into one tensor: many small ones would fragment the heap.
    found, order = torch.empty(len(pictures)), pictures.places.argsort()
    for start in range(0, len(order), _CHUNK):
        some = order[start : start + _CHUNK]
        found[torch.from_numpy(some)] = unit(pictures.features(some, tapped=False).pooled) @ query
    return found


def matches(pictures: Pictures, query: Tensor, label: str, top: int) -> list[Row]:
    """The closest first, with the cosine as confidence. They are unsure: a match is no label."""
    if not pictures:
        raise ShotfitError("None of the images could be read, so there is nothing to search.")
    closeness = cosines(pictures, query)
    closest = closeness.argsort(descending=True, stable=True)[:top]
    scores = zip(closest.tolist(), closeness[closest].clamp(0, 1).tolist(), strict=True)
    return [Row(pictures.paths[position], label, score, "unsure") for position, score in scores]
