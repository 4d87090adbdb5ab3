"""The features of images' views, encoded once for all the adaptations that read them."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import torch

from shotfit.common.errors import UnreadableImageError
from shotfit.features.encoder import Encoded, Encoder
from shotfit.features.value import Features
from shotfit.images.decoding import ImageSource, name_of
from shotfit.images.views import Views


class _Stored(NamedTuple):
    digest: bytes
    offset: int
    shape: torch.Size


@dataclass
class SharedViews:
    """They would crowd the feature cache, and memory: 64 views of ImageNet's test set are 6 GB.

    So they go to a temporary file in `folder`, which the system removes however the process ends.
    """

    folder: Path
    _file: IO[bytes] | None = None
    _stored: dict[tuple[object, str], _Stored] = field(default_factory=dict)

    def stream(
        self, model_id: str, encoder: Encoder, sources: Iterable[ImageSource], views: Views
    ) -> Iterator[Encoded | UnreadableImageError]:
        """What `encoder.stream` gives, for sources that are files."""
        if views.count == 1:  # the feature cache serves
            yield from encoder.stream(sources, views)
            return
        kind = encoder.encoding, encoder.taps, views, model_id if encoder.adapted else None
        names = [name_of(source) for source in sources]
        known = [self._stored.get((kind, name)) for name in names]
        new = [name for name, stored in zip(names, known, strict=True) if not stored]
        fresh = encoder.stream(new, views)
        for name, stored in zip(names, known, strict=True):
            if stored:
                features = Features(self._read(stored), encoder.backbone.width, encoder.taps)
                yield Encoded(name, stored.digest, features)
                continue
            if isinstance(image := next(fresh), Encoded):
                with suppress(OSError):  # without room, the next run encodes it again
                    self._stored[kind, name] = self._write(image)
            yield image

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write(self, image: Encoded) -> _Stored:
        self._file = self._file or tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        rows, offset = image.views.rows, self._file.seek(0, 2)
        if self._file.write(rows.numpy().tobytes()) < rows.nbytes:
            raise OSError("the disk is full")
        return _Stored(image.digest, offset, rows.shape)

    def _read(self, stored: _Stored) -> torch.Tensor:
        assert self._file
        self._file.seek(stored.offset)
        content = bytearray(self._file.read(4 * stored.shape.numel()))
        return torch.frombuffer(content, dtype=torch.float32).view(stored.shape)
