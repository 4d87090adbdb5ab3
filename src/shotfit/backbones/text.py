"""The text tower."""

from operator import itemgetter

import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.backbones.checkpoint import TowerShape
from shotfit.backbones.lanes import differentiable_side_by_side, even_shares
from shotfit.backbones.layers import Linear, Norm, Weights
from shotfit.backbones.packing import PackedTexts
from shotfit.backbones.tower import Inserted, Tower, Updates, fill


class TextEncoder:
    def __init__(self, weights: Weights, shape: TowerShape, *, causal: bool) -> None:
        model = weights / "text_model"
        self.causal = causal
        self.words = model.part("embeddings.token_embedding", _vocabulary)
        self.positions: Tensor = model.part("embeddings.position_embedding", itemgetter("weight"))
        self.tower = Tower(model, shape)
        self.norm = model.part("final_layer_norm", Norm, shape.eps)
        self.projection = weights.part(
            "text_projection" if causal else "text_model.head", Linear.read
        )

    def __call__(
        self,
        texts: PackedTexts,
        contexts: Tensor | None,
        deep: Tensor | None,
        updates: Updates,
        inserted: Inserted | None,
        *,
        may_use_lanes: bool,
    ) -> Tensor:
        """(contexts, texts, width) features: every text under each (length, width) context.

        Lanes give a gradient to the contexts alone.
        """
        groups = 1 if contexts is None else len(contexts)
        rows, length = texts.tokens.shape
        extra = inserted.tokens.shape[1] if inserted else 0

        def encode(numbers: Tensor, contexts: Tensor | None = contexts) -> Tensor:
            group, row = numbers // rows, numbers % rows
            slots = (-1 - texts.tokens[row]).clamp(min=-1)
            x = texts.states.tokens[row] if texts.states else self._words_of(texts, row)
            if contexts is not None:
                own_slots = torch.where(slots < 0, -1, slots + group[:, None] * contexts.shape[1])
                x = fill(x, own_slots, contexts.flatten(0, 1))
            x, _ = self.tower(
                x if texts.states else x + F.embedding(texts.positions[row], self.positions),
                slots=slots,
                deep=deep,
                updates=updates,
                keep=texts.ends[row],
                mask=self._mask(texts, row, extra),
                start=texts.states.block if texts.states else 0,
                inserted=inserted,
            )
            return self.projection(self.norm(x)).float()

        numbers = torch.arange(groups * rows, device=texts.tokens.device)
        is_spread = may_use_lanes and len(numbers) <= self.tower.chunk_size(length)
        if is_spread and contexts is not None and (shares := even_shares(numbers)):
            features = differentiable_side_by_side(encode, shares, contexts)
        else:
            features = self.tower.in_chunks(encode, numbers, length + extra)
        return features.view(groups, -1, features.shape[-1]).index_select(1, texts.order)

    def below(self, texts: PackedTexts, block: int) -> Tensor:
        """The states of each row as it enters a block."""

        def run(row: Tensor) -> Tensor:
            x = self._words_of(texts, row) + self.positions[texts.positions[row]]
            return self.tower.below(x, block, self._mask(texts, row, 0))

        rows, length = texts.tokens.shape
        return self.tower.in_chunks(run, torch.arange(rows, device=texts.tokens.device), length)

    def _words_of(self, texts: PackedTexts, row: Tensor) -> Tensor:
        return F.embedding(texts.tokens[row].clamp(min=0), self.words).to(self.positions.dtype)

    def _mask(self, texts: PackedTexts, row: Tensor, extra: int) -> Tensor | None:
        if not self.causal:
            return None
        mask = _causal_mask(texts.owners[row])
        return _with_inserted(mask, texts.positions[row], extra) if extra else mask


def _vocabulary(weights: Weights) -> Tensor:
    """It keeps its stored precision, since few of its rows are ever read."""
    return weights.stored("weight").to(weights.device)


def _causal_mask(owners: Tensor) -> Tensor:
    """A token sees the earlier tokens of the shared prefix and of its own text."""
    asking, seen = owners[:, :, None], owners[:, None, :]
    return ((seen == 0) | (seen == asking)).tril()


def _with_inserted(mask: Tensor, positions: Tensor, count: int) -> Tensor:
    """The mask with tokens that come last in a row, but see and are seen as if they came second."""
    rows, length = positions.shape
    seen_by = (positions > 0)[:, :, None].expand(-1, -1, count)
    places = torch.arange(length + count, device=mask.device)
    sees = (places == 0) | ((places >= length) & (places <= places[length:, None]))
    return torch.cat([torch.cat([mask, seen_by], 2), sees.expand(rows, -1, -1)], 1)
