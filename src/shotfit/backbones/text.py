"""The text tower."""

import torch
from torch import Tensor

from shotfit.backbones.checkpoint import TowerShape
from shotfit.backbones.layers import Linear, Norm, Weights
from shotfit.backbones.packing import PackedTexts
from shotfit.backbones.tower import Tower, Updates, fill


class TextEncoder:
    def __init__(self, weights: Weights, shape: TowerShape, *, causal: bool) -> None:
        model = weights / "text_model"
        self.causal = causal
        # The vocabulary keeps its stored precision: few of its rows are ever read.
        self.words = model.stored("embeddings.token_embedding.weight").to(weights.device)
        self.positions = model["embeddings.position_embedding.weight"]
        self.tower = Tower(model, shape)
        self.norm = Norm(model / "final_layer_norm", shape.eps)
        self.projection = Linear.read(weights / "text_projection" if causal else model / "head")

    def __call__(
        self, texts: PackedTexts, contexts: Tensor | None, deep: Tensor | None, updates: Updates
    ) -> Tensor:
        """(contexts, texts, width) features: every text under each (length, width) context."""
        groups = 1 if contexts is None else len(contexts)
        rows, length = texts.tokens.shape

        def encode(numbers: Tensor) -> Tensor:
            group, row = numbers // rows, numbers % rows
            tokens = texts.tokens[row]
            slots = (-1 - tokens).clamp(min=-1)
            x = self.words[tokens.clamp(min=0)].to(self.positions.dtype)
            if contexts is not None:
                own_slots = torch.where(slots < 0, -1, slots + group[:, None] * contexts.shape[1])
                x = fill(x, own_slots, contexts.flatten(0, 1))
            x, _ = self.tower(
                x + self.positions[texts.positions[row]],
                slots=slots,
                deep=deep,
                updates=updates,
                keep=texts.ends[row],
                mask=_causal_mask(texts.owners[row]) if self.causal else None,
            )
            return self.projection(self.norm(x)).float()

        numbers = torch.arange(groups * rows, device=texts.tokens.device)
        features = self.tower.in_chunks(encode, numbers, length)
        return features.view(groups, -1, features.shape[-1]).index_select(1, texts.order)


def _causal_mask(owners: Tensor) -> Tensor:
    """A token sees the earlier tokens of the shared prefix and of its own text."""
    asking, seen = owners[:, :, None], owners[:, None, :]
    return ((seen == 0) | (seen == asking)).tril()
