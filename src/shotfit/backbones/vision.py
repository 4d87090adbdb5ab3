"""The image towers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from shotfit.backbones.checkpoint import TowerShape
from shotfit.backbones.layers import ACTIVATIONS, MLP, Linear, Norm, Weights, attend
from shotfit.backbones.tower import Tower, Updates


class VisionTransformer(ABC):
    """The families differ only in how tokens enter the tower and how they are pooled."""

    keep: Tensor | None = None

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        model = weights / "vision_model"
        convolution = Linear.read(model / "embeddings.patch_embedding")
        self.patch = convolution.weight.shape[-1]
        self.embed_patch = Linear(
            lambda: convolution.weight.permute(0, 2, 3, 1).flatten(1).contiguous(), convolution.bias
        )
        self.positions = model["embeddings.position_embedding.weight"]
        self.tower = Tower(model, shape)
        self.norm = Norm(model / "post_layernorm", shape.eps)

    @abstractmethod
    def enter(self, patches: Tensor, prompt: Tensor) -> Tensor: ...

    @abstractmethod
    def pool(self, states: Tensor) -> Tensor: ...

    def __call__(
        self, pixels: Tensor, prompts: Tensor | None, updates: Updates, taps: Sequence[int]
    ) -> Tensor:
        """The pooled features of normalised (images, height, width, 3) pixels, then the taps."""
        first = self.positions[:0] if prompts is None else prompts[0].to(self.positions.dtype)
        slots = torch.arange(-len(self.positions), len(first), device=pixels.device)[None]

        def encode(chunk: Tensor) -> Tensor:
            x = self.enter(self.embed_patch(self._patches(chunk)), first.expand(len(chunk), -1, -1))
            deep = None if prompts is None else prompts[1:]
            x, tapped = self.tower(
                x, slots=slots, deep=deep, updates=updates, keep=self.keep, taps=taps
            )
            return torch.cat([self.pool(x).float(), *tapped], 1)

        return self.tower.in_chunks(encode, pixels, slots.shape[1])

    def _patches(self, pixels: Tensor) -> Tensor:
        side = math.isqrt(len(self.positions))  # a class token adds too little to change this
        whole = pixels[:, : side * self.patch, : side * self.patch]
        grid = whole.reshape(-1, side, self.patch, side, self.patch, 3).transpose(2, 3)
        return grid.reshape(len(pixels), side * side, -1)


class ClipVision(VisionTransformer):
    """Pools a class token."""

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        super().__init__(weights, shape)
        self.class_token = weights["vision_model.embeddings.class_embedding"]
        self.norm_input = Norm(weights / "vision_model.pre_layrnorm", shape.eps)
        self.projection = Linear.read(weights / "visual_projection")
        self.keep = torch.zeros(1, 1, dtype=torch.long, device=weights.device)

    def enter(self, patches: Tensor, prompt: Tensor) -> Tensor:
        tokens = torch.cat([self.class_token.expand(len(patches), 1, -1), patches], 1)
        return self.norm_input(torch.cat([tokens + self.positions, prompt], 1))

    def pool(self, states: Tensor) -> Tensor:
        return self.projection(self.norm(states[:, 0]))


class SiglipVision(VisionTransformer):
    """Pools the patches, and never the prompts, by attention from one learned query."""

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        super().__init__(weights, shape)
        head = weights / "vision_model.head"
        qkv = Linear(lambda: head["attention.in_proj_weight"], head["attention.in_proj_bias"])
        self.heads = shape.heads
        self.query = qkv.outputs(0, shape.width)(head["probe"])
        self.key_value = qkv.outputs(shape.width, 3 * shape.width)
        self.output = Linear.read(head / "attention.out_proj")
        self.norm_mlp = Norm(head / "layernorm", shape.eps)
        self.mlp = MLP(head / "mlp", ACTIVATIONS[shape.activation])

    def enter(self, patches: Tensor, prompt: Tensor) -> Tensor:
        return torch.cat([patches + self.positions, prompt], 1)

    def pool(self, states: Tensor) -> Tensor:
        key, value = self.key_value(self.norm(states[:, : len(self.positions)])).chunk(2, -1)
        query = self.query.expand(len(states), -1, -1)
        x = self.output(attend(query, key, value, self.heads, None)[:, 0])
        return x + self.mlp(self.norm_mlp(x))
