"""Layers over plain tensors, so that no optimiser or saved file can reach a checkpoint's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.backbones.checkpoint import MappedWeights
from shotfit.backbones.hardware import Budget
from shotfit.common.errors import ShotfitError

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ONEDNN_DTYPES = {
    "AVX512": (torch.float32, torch.bfloat16),
    "AVX2": (torch.float32,),
}.get(torch.backends.cpu.get_cpu_capability() if _HAS_ONEDNN else "", ())
_PROBE_TOLERANCE = 0.03  # a few roundings of bf16


Layer = Callable[[Tensor], Tensor]
Part = TypeVar("Part")


class Activation(NamedTuple):
    """`function(gain * x) / gain`, and the names under which oneDNN fuses `function`."""

    function: Callable[[Tensor], Tensor]
    fused: str
    algorithm: str = ""
    gain: float = 1.0


IDENTITY = Activation(lambda x: x, "none")
ACTIVATIONS = {
    "gelu": Activation(F.gelu, "gelu", "none"),
    "gelu_pytorch_tanh": Activation(partial(F.gelu, approximate="tanh"), "gelu", "tanh"),
    "quick_gelu": Activation(F.silu, "swish", gain=1.702),
}


@dataclass(frozen=True)
class Weights:
    """A checkpoint's tensors below one prefix, placed on the device as they are read.

    Those in `copies` stand in for the checkpoint's own.
    """

    tensors: Mapping[str, Tensor]
    device: torch.device
    dtype: torch.dtype
    budget: Budget
    prefix: str = ""
    copies: Mapping[str, Tensor] = field(default_factory=dict)
    built: dict[str, Any] = field(default_factory=dict)  # what no copy changes, by name

    def __truediv__(self, name: str) -> Self:
        prefix = f"{self.prefix}{name}."
        copies = {key: copy for key, copy in self.copies.items() if key.startswith(prefix)}
        return replace(self, prefix=prefix, copies=copies)

    def __getitem__(self, name: str) -> Tensor:
        def placed() -> Tensor:
            tensor = self.stored(name)
            if isinstance(self.tensors, MappedWeights) and self.prefix + name not in self.copies:
                tensor = self.tensors.read(self.prefix + name)
            return tensor.to(self.device, self.dtype)

        # The neighbours of a copy are read again at every step of its training.
        is_neighbour = self.copies and self.prefix + name not in self.copies
        return self._once(self.prefix + name, placed) if is_neighbour else placed()

    @property
    def are_trained(self) -> bool:
        return any(copy.requires_grad for copy in self.copies.values())

    def part(self, name: str, build: Callable[..., Part], *arguments: Any) -> Part:
        """`build(self / name, *arguments)`, shared with the frozen model if it has no copies."""
        below = self / name
        make = partial(build, below, *arguments)
        return make() if below.copies else self._once(below.prefix, make)

    def _once(self, key: str, make: Callable[[], Part]) -> Part:
        if key not in self.built:
            self.built[key] = make()
        kept: Part = self.built[key]
        return kept

    def stored(self, name: str) -> Tensor:
        if self.prefix + name in self.copies:
            return self.copies[self.prefix + name]
        if self.prefix + name not in self.tensors:
            raise ShotfitError(f"The backbone's weights lack {self.prefix}{name}. Fetch it again.")
        return self.tensors[self.prefix + name]


@dataclass(frozen=True)
class Linear:
    """The weight is made on demand, so that only the layouts in use take memory."""

    make_weight: Callable[[], Tensor]
    bias: Tensor | None = None
    activation: Activation = IDENTITY
    is_trained: bool = False

    @classmethod
    def of(cls, weights: Weights, make_weight: Callable[[], Tensor], bias: Tensor | None) -> Self:
        """A layer made from some of these weights. If they are trained, it serves one step."""
        if not weights.are_trained:
            return cls(make_weight, bias)
        weight = make_weight()
        return cls(lambda: weight, bias, is_trained=True)

    @classmethod
    def read(cls, weights: Weights) -> Self:
        has_bias = f"{weights.prefix}bias" in weights.tensors
        return cls.of(weights, lambda: weights["weight"], weights["bias"] if has_bias else None)

    def __call__(self, x: Tensor) -> Tensor:
        is_wanted = not torch.compiler.is_exporting() and torch.backends.mkldnn.enabled
        if self.is_trained or not (is_wanted and x.is_cpu and _onednn_works(x.dtype)):
            return self.activation.function(F.linear(x, self.weight, self.bias))
        if x.requires_grad:
            return self.activation.function(_FrozenProduct.apply(x, self))
        return _onednn(x, self.packed, self.bias, self.activation)

    @cached_property
    def weight(self) -> Tensor:
        return self.make_weight()

    @cached_property
    def packed(self) -> Tensor:
        """The weight in oneDNN's own layout, which it would otherwise make at every call."""
        return _packed(self.make_weight())

    @cached_property
    def transposed(self) -> "Linear":
        """The layer that carries a gradient back through this one."""
        return Linear(lambda: self.make_weight().T)

    def outputs(self, start: int, stop: int) -> Self:
        """The same layer with only some of its outputs."""
        bias = None if self.bias is None else self.bias[start:stop]
        return replace(self, make_weight=lambda: self.make_weight()[start:stop], bias=bias)


class _FrozenProduct(torch.autograd.Function):
    """A linear layer through oneDNN both ways. Only its input gets a gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Linear) -> Tensor:
        context.layer = layer
        return _onednn(x, layer.packed, layer.bias, IDENTITY)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _onednn(gradient, context.layer.transposed.packed, None, IDENTITY), None


@cache
@torch.no_grad()
def _onednn_works(dtype: torch.dtype) -> bool:
    """Its operators are private to torch, so a release may drop them or change their meaning."""
    if dtype not in _ONEDNN_DTYPES:
        return False
    weight = torch.linspace(-1, 1, 32, device="cpu").view(4, 8).to(dtype)
    x, bias = weight[:2], weight[0, :4]
    try:
        return all(
            torch.allclose(
                _onednn(x, _packed(weight), bias, activation),
                activation.function(F.linear(x, weight, bias)),
                rtol=_PROBE_TOLERANCE,
                atol=_PROBE_TOLERANCE,
            )
            for activation in (IDENTITY, *ACTIVATIONS.values())
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous())
    return packed


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
    """One pass instead of two, and on AMD processors twice the default's rate in fp32."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(
        x, weight, bias, activation.fused, [], activation.algorithm
    )
    return result


class Norm:
    def __init__(self, weights: Weights, eps: float) -> None:
        self.weight, self.bias, self.eps = weights["weight"], weights["bias"], eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class MLP:
    def __init__(self, weights: Weights, activation: Activation) -> None:
        if (gain := activation.gain) == 1:
            up, down = Linear.read(weights / "fc1"), Linear.read(weights / "fc2")
        else:  # folding the gain into the weights turns QuickGELU into one kernel
            biases = weights["fc1.bias"] * gain, weights["fc2.bias"]
            up = Linear.of(weights, lambda: weights["fc1.weight"] * gain, biases[0])
            down = Linear.of(weights, lambda: weights["fc2.weight"] / gain, biases[1])
        self.up: Layer = replace(up, activation=activation)
        self.down: Layer = down

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self.up(x))


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    """Multi-head attention over (rows, tokens, width).

    `mask` is (rows, queries, keys), and says which are allowed, or else is added to the scores.
    """
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    allowed = None if mask is None else mask[:, None]
    if query.is_cpu and query.dtype == torch.bfloat16:
        # Here two plain products take half the time of the fused kernel, and a quarter backwards.
        scores = (query * query.shape[-1] ** -0.5) @ key.contiguous().mT
        if allowed is not None and allowed.is_floating_point():
            scores += allowed.to(scores.dtype)
        elif allowed is not None:
            scores = scores.masked_fill(~allowed, -torch.inf)
        mixed: Tensor = scores.softmax(-1) @ value
    else:
        mixed = fused_attention(query, key, value, allowed)
    return mixed.transpose(1, 2).flatten(2)


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None = None
) -> Tensor:
    """torch's kernel, which on Apple's MPS needs contiguous inputs."""
    if not (query.is_cpu or query.is_cuda):
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
    return F.scaled_dot_product_attention(query, key, value, allowed)
