"""What a loader hands over: weights under transformers' names, and the facts to run them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from shotfit.images.views import Preprocessing

CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
# What reading a missing, cut or garbled file may raise.
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    SafetensorError,
    UnpicklingError,
)


@dataclass(frozen=True)
class TowerShape:
    width: int
    depth: int
    heads: int
    activation: str
    eps: float


@dataclass(frozen=True)
class ResNetShape:
    stages: tuple[int, ...]  # the number of blocks in each
    heads: int  # of the attention that pools


@dataclass(frozen=True)
class Tokenizer:
    """`encode` adds no special tokens; they are listed here instead."""

    encode: Callable[[str], list[int]]
    start: tuple[int, ...]
    end: int
    padding: int
    unknown: int | None
    vocabulary: Callable[[], list[str]]  # each token by its id, in the tokenizer's own spelling


class MappedWeights(dict[str, Tensor]):
    """Tensors that are mapped from their files, so that a tower left unused costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.readers: dict[str, Callable[[str], Tensor]] = {}

    def read(self, name: str) -> Tensor:
        """For converting: the mapped pages would stay in memory beside the converted copy."""
        return self.readers.get(name, self.__getitem__)(name)


def read_weights(files: Sequence[Path]) -> MappedWeights:
    weights = MappedWeights()
    for file in files:
        if file.suffix == ".safetensors":
            weights.update(tensors := load_file(file))
            opened = safe_open(file, "pt", backend="pread")
            weights.readers |= dict.fromkeys(tensors, opened.get_tensor)
        else:
            weights.update(torch.load(file, "cpu", weights_only=True, mmap=_is_zip(file)))
    return weights


def _is_zip(file: Path) -> bool:
    """Before version 1.6 torch wrote another format, which cannot be mapped."""
    with file.open("rb") as opened:
        return opened.read(2) == b"PK"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None
    family: str  # "clip" or "siglip"
    weights: Mapping[str, Tensor]
    preprocessing: Preprocessing
    text: TowerShape
    image: TowerShape | ResNetShape
    load_tokenizer: Callable[[], Tokenizer]
    former_preprocessing: Preprocessing | None = None  # as the first release read it

    def fingerprint(self) -> str:
        """A hash of the shape and both ends of every tensor, which is quick at any size."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.weights.items()):
            if tensor.is_floating_point():
                values = tensor.flatten()
                digest.update(f"{name} {tuple(tensor.shape)}".encode())
                for end in values[:256], values[-256:]:
                    digest.update(end.float().numpy().tobytes())
        return digest.hexdigest()
