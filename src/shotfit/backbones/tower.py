"""The transformer that both towers of both families share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from shotfit.backbones.checkpoint import TowerShape
from shotfit.backbones.layers import ACTIVATIONS, MLP, Layer, Linear, Norm, Weights, attend


class LowRank(NamedTuple):
    """Adds `up @ down @ dropout(x)` to the output of a frozen matrix."""

    down: Tensor
    up: Tensor
    dropout: float = 0.0


# For each block, the changes to its "q", "k", "v" and "o" matrices.
Updates = Mapping[int, Mapping[str, LowRank]]


class Inserted(NamedTuple):
    """Extra tokens for a tower. They replace no word or patch, and get no position embedding.

    In a causal text tower they stand after the start token. Elsewhere their place has no effect.

    Attributes:
        block: The block that they join, counting from 0.
        tokens: (blocks, count, tower's width). `tokens[0]` joins there, and `tokens[j]` overwrites
            their states j blocks later.
    """

    block: int
    tokens: Tensor


@dataclass(frozen=True)
class States:
    """The frozen model's tokens as they enter a block. A tower can start from them.

    Attributes:
        block: That block, counting from 0.
        tokens: (images or rows of text, tokens, tower's width).
    """

    block: int
    tokens: Tensor


class Block:
    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        self.heads = shape.heads
        self.norm_attention = weights.part("layer_norm1", Norm, shape.eps)
        qkv, self.query, self.key_value = weights.part("self_attn", _projections, shape.width)
        self.qkv: Layer = qkv
        self.output: Layer = weights.part("self_attn.out_proj", Linear.read)
        self.norm_mlp = weights.part("layer_norm2", Norm, shape.eps)
        self.mlp = weights.part("mlp", MLP, ACTIVATIONS[shape.activation])

    def __call__(
        self, x: Tensor, mask: Tensor | None, keep: Tensor | None, updates: Mapping[str, LowRank]
    ) -> Tensor:
        """With `keep`, only those positions get a query, an MLP and a result."""
        x = self.attended(x, mask, keep, updates)
        return x + self.mlp(self.norm_mlp(x))

    def attended(
        self, x: Tensor, mask: Tensor | None, keep: Tensor | None, updates: Mapping[str, LowRank]
    ) -> Tensor:
        """The states between the attention and the MLP."""
        normed = asking = self.norm_attention(x)
        if keep is None:
            query, key, value = self.qkv(normed).chunk(3, -1)
        else:
            x, asking = _pick(x, keep), _pick(normed, keep)
            mask = None if mask is None else _pick(mask, keep)
            query = self.query(asking)
            key, value = self.key_value(normed).chunk(2, -1)
        mixed = attend(
            _updated(query, asking, updates.get("q")),
            _updated(key, normed, updates.get("k")),
            _updated(value, normed, updates.get("v")),
            self.heads,
            mask,
        )
        return x + _updated(self.output(mixed), mixed, updates.get("o"))


class Tower:
    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        self.blocks = [
            weights.part(f"encoder.layers.{n}", Block, shape) for n in range(shape.depth)
        ]
        self._budget, self._token_cost = weights.budget, shape.width * shape.depth

    def __call__(
        self,
        x: Tensor,
        *,
        slots: Tensor,
        deep: Tensor | None,
        updates: Updates,
        keep: Tensor | None,
        mask: Tensor | None = None,
        taps: Sequence[int] = (),
        start: int = 0,
        inserted: Inserted | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        """The last states (at `keep`, if given), and the mean token after each tapped block.

        Before block j + 1, the positions that `slots` marks are overwritten from `deep[j]`.
        `x` enters block `start`. Inserted tokens go last, and `mask` has room for them.
        """
        tapped, length = [], x.shape[1]
        for number in range(start, len(self.blocks)):
            if deep is not None and 0 < number <= len(deep):
                marked = F.pad(slots, (0, x.shape[1] - length), value=-1) if inserted else slots
                x = fill(x, marked, deep[number - 1])
            if inserted and 0 <= number - inserted.block < len(inserted.tokens):
                tokens = inserted.tokens[number - inserted.block].to(x.dtype)
                x = torch.cat([x[:, :length], tokens.expand(len(x), -1, -1)], 1)
            allowed = None if mask is None else mask[:, : x.shape[1], : x.shape[1]]
            is_last = number == len(self.blocks) - 1
            x = self.blocks[number](x, allowed, keep if is_last else None, updates.get(number, {}))
            if number + 1 in taps:
                tapped.append(x.mean(1, dtype=torch.float32))
        return x, tapped

    def below(self, x: Tensor, stop: int, mask: Tensor | None = None) -> Tensor:
        """The states that enter block `stop`."""
        for block in self.blocks[:stop]:
            x = block(x, mask, None, {})
        return x

    def chunk_size(self, length: int) -> int:
        """How many rows of this many tokens fit in memory with their gradient."""
        return max(1, self._budget.size // (self._token_cost * length))

    def in_chunks(self, encode: Callable[[Tensor], Tensor], rows: Tensor, length: int) -> Tensor:
        """`encode(rows)` in bounded memory, where a row has `length` tokens.

        All chunks but the last are computed again when their gradient is wanted, one at a time
        and with the same dropout.
        """
        if torch.compiler.is_exporting():
            return encode(rows)

        def attempt() -> Tensor:
            *earlier, last = rows.tensor_split(-(-len(rows) // self.chunk_size(length)))
            if torch.is_grad_enabled():
                done = [checkpoint(encode, chunk, use_reentrant=False) for chunk in earlier]
            else:
                done = [encode(chunk) for chunk in earlier]
            return torch.cat([*done, encode(last)])

        return self._budget.within(attempt)


def fill(x: Tensor, slots: Tensor, prompt: Tensor) -> Tensor:
    """`x` with `prompt[slot]` wherever a position has a slot; the others have -1."""
    # Unlike indexing, an embedding sums its gradient in a repeatable order.
    placed = F.embedding(slots.clamp(min=0), prompt).to(x.dtype)
    return torch.where(slots[..., None] >= 0, placed, x)


def _projections(attention: Weights, width: int) -> tuple[Linear, Linear, Linear]:
    """Query, key and value in one layer; the query alone; and the other two."""
    qkv = Linear.of(
        attention,
        lambda: torch.cat([attention[f"{letter}_proj.weight"] for letter in "qkv"]),
        torch.cat([attention[f"{letter}_proj.bias"] for letter in "qkv"]),
    )
    return qkv, qkv.outputs(0, width), qkv.outputs(width, 3 * width)


def _pick(x: Tensor, positions: Tensor) -> Tensor:
    return x.gather(1, positions[..., None].expand(len(x), -1, x.shape[-1]))


def _updated(output: Tensor, x: Tensor, update: LowRank | None) -> Tensor:
    if update is None:
        return output
    x = F.dropout(x, update.dropout) if update.dropout else x
    return output + F.linear(F.linear(x, update.down.to(x.dtype)), update.up.to(x.dtype))
