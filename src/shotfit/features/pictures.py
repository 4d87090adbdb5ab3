"""The features of a whole archive, side by side, to learn from and to score.

Only `features` needs torch, so that the app can choose pictures before that has been imported.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shotfit.common.errors import UnreadableImageError
from shotfit.common.progress import track
from shotfit.features.matrix import Layout, Matrix

if TYPE_CHECKING:
    from shotfit.features.encoder import Encoder
    from shotfit.features.value import Features

_CHUNK = 256  # pictures, whose features then stay in the processor's cache


@dataclass(frozen=True)
class Pictures:
    """Some files with their features. It never changes, so threads can share it."""

    paths: Sequence[str]
    digests: Sequence[bytes]  # identical files have the same one
    places: NDArray[np.intp]  # each picture's row of `stored`
    stored: Matrix = field(repr=False)
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the other files, and why

    @classmethod
    def of(cls, paths: Sequence[str], encoder: "Encoder", *, progress: bool = False) -> Self:
        """These files, encoded or found in the encoder's cache."""
        matrix, digests, unreadable = Matrix(Layout.of(encoder)), {}, {}
        results = track(encoder.stream(paths), "Studying", len(paths), progress)
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, UnreadableImageError):
                unreadable[path] = result.reason
            else:
                matrix.add({result.digest: result.views.rows[0].numpy()})
                digests[path] = result.digest
        pictures = cls.within(matrix, list(digests), list(digests.values()))
        return replace(pictures, unreadable=unreadable)

    @classmethod
    def within(cls, matrix: Matrix, paths: Sequence[str], digests: Sequence[bytes]) -> Self:
        """These files, whose features the matrix has."""
        places = np.fromiter(map(matrix.places.__getitem__, digests), np.intp, len(digests))
        return cls(paths, digests, places, matrix)

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {path: position for position, path in enumerate(self.paths)}

    def subset(self, positions: ArrayLike) -> Self:
        chosen = np.asarray(positions, np.intp).tolist()
        paths, digests = [self.paths[at] for at in chosen], [self.digests[at] for at in chosen]
        return replace(self, paths=paths, digests=digests, places=self.places[chosen])

    def features(self, positions: ArrayLike | slice, *, tapped: bool = True) -> "Features":
        """Of the pictures at these positions, on the CPU. The taps are most of what is read."""
        import torch

        from shotfit.features.value import Features

        length, width, taps = self.stored.layout
        rows = self._rows(positions, length if tapped else width)
        return Features(torch.from_numpy(rows).float(), width, tuple(taps) if tapped else ())

    def chunks(self) -> Iterator["Features"]:
        """The features of every picture in turn, a few at a time."""
        return (self.features(slice(at, at + _CHUNK)) for at in range(0, len(self), _CHUNK))

    def layers(self, positions: ArrayLike) -> list[NDArray[np.float32]]:
        """Of the pictures at these positions: the pooled feature, and then each tap."""
        length, width, taps = self.stored.layout
        pooled, tapped = np.hsplit(self._rows(positions, length).astype(np.float32), [width])
        return [pooled, *(np.hsplit(tapped, len(taps)) if taps else ())]

    def _rows(self, positions: ArrayLike | slice, length: int) -> NDArray[np.float16]:
        chosen: Any = positions if isinstance(positions, slice) else np.asarray(positions, np.intp)
        return self.stored.read(self.places[chosen].tolist(), length)
