"""Safetensors files with a JSON description and a checksum of both."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from shotfit.common.errors import ShotfitError
from shotfit.outputs import write_output

Description = dict[str, Any]
_Parts = tuple[dict[str, str], dict[str, Tensor]]


def checksum(description: Description, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _decoded(content: bytes) -> _Parts:
    """safetensors gives the metadata of files only. The header's length is its first 8 bytes."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return header["__metadata__"], {name: t.clone() for name, t in load(content).items()}


@dataclass(frozen=True)
class SealedFormat:
    """One kind of file. Its description is the metadata entry named `key`."""

    key: str
    noun: str
    version: int

    def write(self, path: Path, description: Description, tensors: Mapping[str, Tensor]) -> None:
        write_output(path, self.encode(description, tensors), self.is_ours)

    def encode(self, description: Description, tensors: Mapping[str, Tensor]) -> bytes:
        own = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
        versioned = {"format_version": self.version, **description}
        return save(own, {self.key: json.dumps(versioned | {"sha256": checksum(versioned, own)})})

    def is_ours(self, path: Path) -> bool:
        """Whether the file is of this kind, so that another may replace it."""
        try:
            with safe_open(path, "pt") as file:
                return self.key in (file.metadata() or {})
        except SafetensorError:
            return False

    def read(
        self, path: Path, content: bytes | None = None
    ) -> tuple[Description, dict[str, Tensor]]:
        """Of the file, or of `content` from `encode`, which messages then call `path`."""
        try:
            if content is None and not path.is_file():
                raise ShotfitError(f"There is no {self.noun} file at {path}. Check the path.")
            metadata, tensors = self._opened(path) if content is None else _decoded(content)
            description = json.loads(metadata[self.key])
            if (version := description["format_version"]) > self.version:
                raise ShotfitError(
                    f"{path} has format {version}, from a newer shotfit; this one reads up to "
                    f"format {self.version}. Upgrade shotfit."
                )
            if description.pop("sha256") != checksum(description, tensors):
                raise self.damaged(path, "its checksum does not match")
        except OSError as error:
            raise ShotfitError(f"Cannot read {path}: {error.strerror or error}.") from error
        except (SafetensorError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise self.damaged(path, "its header cannot be read") from error
        return description, tensors

    def _opened(self, path: Path) -> _Parts:
        with safe_open(path, "pt") as file:
            metadata = {self.key: file.metadata()[self.key]}  # first: another's file may be huge
            # Copies, so that the file is not held open and can be replaced.
            return metadata, {name: file.get_tensor(name).clone() for name in file.offset_keys()}

    def damaged(self, path: Path, cause: object) -> ShotfitError:
        return ShotfitError(
            f"{path} is damaged or is not a shotfit {self.noun}: {cause}. Copy or make it again."
        )
