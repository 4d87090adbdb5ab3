"""The features of a whole archive, side by side, to learn from and to score."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from shotfit.common.errors import ShotfitError
from shotfit.common.progress import track
from shotfit.common.streams import batches
from shotfit.features.encoder import Encoded, Encoder
from shotfit.features.value import Features

_CHUNK = 256  # pictures, whose features then stay in the processor's cache
_HALF = torch.finfo(torch.float16)


@dataclass(frozen=True)
class Pictures:
    """Some files with their features. It never changes, so threads can share it."""

    paths: Sequence[str]
    digests: Sequence[bytes]  # identical files have the same one
    places: NDArray[np.intp]  # each picture's row of `stored`
    stored: Features = field(repr=False)  # in half precision, and mapped from the disk
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the other files, and why

    @staticmethod
    def of(paths: Sequence[str], encoder: Encoder, *, progress: bool = False) -> "Pictures":
        """These files, encoded or found in the encoder's cache."""
        matrix, digests, unreadable = Matrix(encoder), {}, {}
        results = track(encoder.stream(paths), "Studying", len(paths), progress)
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, Encoded):
                matrix.add([result.digest], result.views.rows)
                digests[path] = result.digest
            else:
                unreadable[path] = result.reason
        return replace(matrix.pictures(digests), unreadable=unreadable)

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {path: position for position, path in enumerate(self.paths)}

    def subset(self, positions: ArrayLike) -> Self:
        chosen = np.asarray(positions, np.intp).tolist()
        paths, digests = [self.paths[at] for at in chosen], [self.digests[at] for at in chosen]
        return replace(self, paths=paths, digests=digests, places=self.places[chosen])

    def features(self, positions: ArrayLike | slice) -> Features:
        """Of the pictures at these positions, on the CPU."""
        chosen: Any = positions if isinstance(positions, slice) else np.asarray(positions, np.intp)
        rows = self.stored.rows.index_select(0, torch.from_numpy(self.places[chosen]))
        return replace(self.stored, rows=rows.float())

    def chunks(self) -> Iterator[Features]:
        """The features of every picture in turn, a few at a time."""
        return (self.features(slice(at, at + _CHUNK)) for at in range(0, len(self), _CHUNK))


class Matrix:
    """Rows of features by digest. Their file has no name, so no kill leaves it behind."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.places: dict[bytes, int] = {}
        self.parts = encoder.encoding.parts("plain", encoder.taps)
        self.width = encoder.backbone.width + len(encoder.taps) * encoder.backbone.image_width
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, digests: Sequence[bytes], rows: torch.Tensor) -> None:
        """A row for each of these, which differ, and are all new or all there already."""
        if not digests or digests[0] in self.places:
            return
        try:
            self._file.seek(2 * self.width * len(self.places))
            self._file.write(rows.clamp(_HALF.min, _HALF.max).half().numpy().tobytes())
            self._file.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise ShotfitError(f"Cannot write in {folder}: {error.strerror}. Make room.") from error
        self.places.update(zip(digests, count(len(self.places))))

    def load(self, digests: Iterable[bytes]) -> None:
        """Add those that the cache has, without opening their files."""
        for some in batches((d for d in dict.fromkeys(digests) if d not in self.places), _CHUNK):
            found = self.encoder.cache.find_parts(some, self.parts) if self.encoder.cache else {}
            content = bytearray().join(chain(*found.values()))
            self.add(list(found), torch.from_numpy(np.frombuffer(content, np.float32)))

    def pictures(self, digests: Mapping[str, bytes]) -> Pictures:
        """Of these files, each given with its digest."""
        shape = len(self.places), self.width
        rows = np.memmap(self._file, np.float16, "r+", 0, shape) if self.places else None
        matrix = torch.empty(shape, dtype=torch.float16) if rows is None else torch.from_numpy(rows)
        places = np.fromiter(map(self.places.__getitem__, digests.values()), np.intp, len(digests))
        stored = Features(matrix, self.encoder.backbone.width, self.encoder.taps)
        return Pictures(list(digests), list(digests.values()), places, stored)
