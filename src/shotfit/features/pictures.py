"""The features of a whole archive, side by side, to learn from and to score."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from shotfit.common.errors import ShotfitError
from shotfit.common.files import write_atomically
from shotfit.common.progress import track
from shotfit.common.streams import batches
from shotfit.features.cache import DIGEST
from shotfit.features.encoder import Encoded, Encoder
from shotfit.features.value import Features

_CHUNK = 256  # pictures, whose features then stay in the processor's cache
_WORTH_KEEPING = 5000  # pictures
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
    """Rows of features by digest. Unless it is kept, their file has no name for a kill to leave."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.places: dict[bytes, int] = {}
        self.parts = encoder.encoding.parts("plain", encoder.taps)
        self.width = encoder.backbone.width + len(encoder.taps) * encoder.backbone.image_width
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._list: Path | None = None

    def keep(self, project: Path, pictures: int) -> None:
        """If it is large and still empty, go on from the rows that this project last had.

        They lie in the cache's folder, and are mapped at once where the cache takes seconds.
        """
        if self.places or self._list or pictures < _WORTH_KEEPING or not self.encoder.cache:
            return
        folder, parts = self.encoder.cache.path.with_name("projects"), "\n".join(self.parts)
        path = folder / f"{_name(os.fsencode(project))}-{_name(parts.encode())}.rows"
        others = {
            _name(os.fsencode(own)) for own in self.encoder.cache.projects() if own != project
        }
        with suppress(OSError):  # The nameless file serves as well.
            for old in folder.glob("*-*.*"):
                if old.stem != path.stem and old.stem.partition("-")[0] not in others:
                    old.unlink()
            folder.mkdir(0o700, exist_ok=True)
            listed = path.with_suffix(".digests")
            content = listed.read_bytes() if listed.exists() and path.exists() else b""
            digests = [content[at : at + DIGEST] for at in range(0, len(content), DIGEST)]
            is_whole = digests and path.stat().st_size >= 2 * self.width * len(digests)
            if not is_whole or len(digests) > 2 * pictures:  # Most are of files that have changed.
                digests = []
                listed.unlink(missing_ok=True)
                path.unlink(missing_ok=True)
            self._file = path.open("r+b" if digests else "w+b")
            weakref.finalize(self, self._file.close)
            self.places, self._list = dict(zip(digests, count())), listed

    def save(self) -> None:
        """A kept row counts only once it is listed, and is listed only once it is on the disk."""
        if self._list:
            with suppress(OSError, ShotfitError):
                os.fsync(self._file.fileno())
                write_atomically(self._list, b"".join(self.places))

    def add(self, digests: Sequence[bytes], rows: torch.Tensor) -> None:
        """A row for each of these, which differ, and are all new or all there already."""
        if not digests or digests[0] in self.places:
            return
        try:
            self._file.seek(2 * self.width * len(self.places))
            self._file.write(rows.clamp(_HALF.min, _HALF.max).half().numpy().tobytes())
            self._file.flush()
        except OSError as error:
            folder = self._list.parent if self._list else tempfile.gettempdir()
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


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
