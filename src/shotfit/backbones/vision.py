"""The image towers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.backbones.checkpoint import ResNetShape, TowerShape
from shotfit.backbones.layers import ACTIVATIONS, MLP, Linear, Norm, Weights, attend
from shotfit.backbones.tower import Inserted, Tower, Updates

_BATCH_NORM_EPS = 1e-5


class VisionTransformer(ABC):
    """The families differ only in how tokens enter the tower and how they are pooled."""

    keep: Tensor | None = None

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        model = weights / "vision_model"
        self.patch = model.stored("embeddings.patch_embedding.weight").shape[-1]
        self.embed_patch = model.part("embeddings.patch_embedding", _as_linear)
        self.positions: Tensor = model.part("embeddings.position_embedding", itemgetter("weight"))
        self.tower = Tower(model, shape)
        self.norm = model.part("post_layernorm", Norm, shape.eps)

    @abstractmethod
    def enter(self, patches: Tensor, prompt: Tensor) -> Tensor: ...

    @abstractmethod
    def pool(self, states: Tensor) -> Tensor: ...

    def __call__(
        self,
        images: Tensor,
        prompts: Tensor | None,
        updates: Updates,
        taps: Sequence[int],
        inserted: Inserted | None = None,
        start: int | None = None,
    ) -> Tensor:
        """For each image, the pooled feature, the taps, and the last states of inserted tokens.

        `images` are normalised (images, height, width, 3) pixels, or the states at block `start`.
        """
        first = self.positions[:0] if prompts is None else prompts[0].to(self.positions.dtype)
        slots = torch.arange(-len(self.positions), len(first), device=images.device)[None]
        extra, keep = inserted.tokens.shape[1] if inserted else 0, self.keep
        length = slots.shape[1] + extra
        if keep is not None and extra:
            keep = torch.cat(
                [keep, torch.arange(length - extra, length, device=keep.device)[None]], 1
            )

        def encode(chunk: Tensor) -> Tensor:
            x, tapped = self.tower(
                self._embedded(chunk, first) if start is None else chunk,
                slots=slots,
                deep=None if prompts is None else prompts[1:],
                updates=updates,
                keep=keep,
                taps=taps,
                start=start or 0,
                inserted=inserted,
            )
            last = [self.norm(x[:, -extra:]).flatten(1).float()] if extra else []
            return torch.cat([self.pool(x).float(), *tapped, *last], 1)

        return self.tower.in_chunks(encode, images, length)

    def below(self, pixels: Tensor, block: int) -> Tensor:
        """The states of normalised pixels as they enter a block."""

        def run(chunk: Tensor) -> Tensor:
            return self.tower.below(self._embedded(chunk, self.positions[:0]), block)

        return self.tower.in_chunks(run, pixels, len(self.positions))

    def _embedded(self, pixels: Tensor, prompt: Tensor) -> Tensor:
        patches = self.embed_patch(self._patches(pixels))
        return self.enter(patches, prompt.expand(len(pixels), -1, -1))

    def _patches(self, pixels: Tensor) -> Tensor:
        side = math.isqrt(len(self.positions))  # a class token adds too little to change this
        whole = pixels[:, : side * self.patch, : side * self.patch]
        grid = whole.reshape(-1, side, self.patch, side, self.patch, 3).transpose(2, 3)
        return grid.reshape(len(pixels), side * side, -1)


class ClipVision(VisionTransformer):
    """Pools a class token."""

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        super().__init__(weights, shape)
        self.class_token: Tensor = weights.part(
            "vision_model.embeddings", itemgetter("class_embedding")
        )
        self.norm_input = weights.part("vision_model.pre_layrnorm", Norm, shape.eps)
        self.projection = weights.part("visual_projection", Linear.read)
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
        self.head = weights.part("vision_model.head", _AttentionPool, shape)

    def enter(self, patches: Tensor, prompt: Tensor) -> Tensor:
        return torch.cat([patches + self.positions, prompt], 1)

    def pool(self, states: Tensor) -> Tensor:
        return self.head(self.norm(states[:, : len(self.positions)]))


class _AttentionPool:
    """Its query is fixed, so no token needs a key or a value: the query goes back through the keys'
    matrix once, and the values' matrix is applied to the tokens' weighted means."""

    def __init__(self, head: Weights, shape: TowerShape) -> None:
        weight, bias = head["attention.in_proj_weight"], head["attention.in_proj_bias"]
        ask, keys, values = weight.view(3, shape.heads, -1, shape.width)
        ask_bias = bias.view(3, shape.heads, -1)[0]
        query = ask.float() @ head["probe"].flatten().float() + ask_bias.float()
        self.sought = (query[:, None] @ keys.float() * query.shape[1] ** -0.5)[:, 0].to(weight)
        self.values, self.value_bias = values.clone(), bias[2 * shape.width :]
        self.output = head.part("attention.out_proj", Linear.read)
        self.norm_mlp = head.part("layernorm", Norm, shape.eps)
        self.mlp = head.part("mlp", MLP, ACTIVATIONS[shape.activation])

    def __call__(self, states: Tensor, added: Tensor | float = 0.0) -> Tensor:
        means = self.attention(states, added) @ states
        mixed = (means.transpose(0, 1) @ self.values.mT).transpose(0, 1)
        x = self.output(mixed.flatten(1) + self.value_bias)
        return x + self.mlp(self.norm_mlp(x))

    def attention(self, states: Tensor, added: Tensor | float) -> Tensor:
        """Each head's share for each token, with something `added` to the tokens' scores."""
        scores: Tensor = (states @ self.sought.T).mT
        return (scores + added).softmax(-1)


class ResNet:
    """CLIP's ResNet: a stem of three convolutions, averaging for strides, and attention to pool."""

    def __init__(self, weights: Weights, shape: ResNetShape) -> None:
        self.stem = [
            _Convolution(weights, f"conv{n}", f"bn{n}", 2 if n == 1 else 1) for n in (1, 2, 3)
        ]
        self.blocks = [
            _Bottleneck(weights / f"layer{stage}.{n}", halves=stage > 1 and n == 0)
            for stage, count in enumerate(shape.stages, 1)
            for n in range(count)
        ]
        pool = weights / "attnpool"
        self.heads, self.positions = shape.heads, pool["positional_embedding"]
        self.query, self.key, self.value, self.output = (
            pool.part(f"{letter}_proj", Linear.read) for letter in "qkvc"
        )

    def __call__(self, pixels: Tensor) -> Tensor:
        """The features of normalised (images, height, width, 3) pixels."""
        x = pixels.permute(0, 3, 1, 2)
        for convolution in self.stem:
            x = convolution(x).relu()
        x = F.avg_pool2d(x, 2)
        for block in self.blocks:
            x = block(x)
        x = x.flatten(2).mT
        x = torch.cat([x.mean(1, keepdim=True), x], 1) + self.positions
        pooled = attend(
            self.query(x[:, :1].contiguous()), self.key(x), self.value(x), self.heads, None
        )
        return self.output(pooled[:, 0]).float()


class _Bottleneck:
    def __init__(self, weights: Weights, *, halves: bool) -> None:
        self.halves = halves
        self.narrow, self.middle, self.widen = (
            _Convolution(weights, f"conv{n}", f"bn{n}") for n in (1, 2, 3)
        )
        is_first = f"{weights.prefix}downsample.0.weight" in weights.tensors
        self.shortcut = _Convolution(weights / "downsample", "0", "1") if is_first else None

    def __call__(self, x: Tensor) -> Tensor:
        branch = self.middle(self.narrow(x).relu()).relu()
        if self.halves:
            x, branch = F.avg_pool2d(x, 2), F.avg_pool2d(branch, 2)
        return (self.widen(branch) + (self.shortcut(x) if self.shortcut else x)).relu()


class _Convolution:
    """With its batch norm folded in, which is done in fp32 whatever the precision."""

    def __init__(self, weights: Weights, name: str, norm: str, stride: int = 1) -> None:
        gain, shift, mean, variance = (
            weights.stored(f"{norm}.{part}").float()
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain * (variance + _BATCH_NORM_EPS).rsqrt()
        kernel = weights.stored(f"{name}.weight") * gain[:, None, None, None]
        self.kernel = kernel.to(weights.device, weights.dtype)
        self.bias, self.stride = (shift - mean * gain).to(self.kernel), stride

    def __call__(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernel, self.bias, self.stride, self.kernel.shape[-1] // 2)


def _as_linear(convolution: Weights) -> Linear:
    layer = Linear.read(convolution)
    return Linear.of(
        convolution,
        lambda: layer.make_weight().permute(0, 2, 3, 1).flatten(1).contiguous(),
        layer.bias,
    )
