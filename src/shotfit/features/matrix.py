"""Many pictures' features in one file, in half precision, which is read a few rows at a time.

The file only grows. It is a run of blocks, each with the digests of 1,024 pictures and then their
rows. A digest is written once its row is on the disk, so a kill, or a copy made at any moment,
leaves a file that is right as far as it goes.

It is not mapped: that would count as the program's memory, and crash it if a drive were unplugged.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.common.files import draft_of
from shotfit.common.streams import batches

if TYPE_CHECKING:
    from io import BufferedRandom

    from shotfit.features.encoder import Encoder

_BLOCK, _DIGEST = 1024, 32  # rows; bytes
_HALF = np.finfo(np.float16)


class Layout(NamedTuple):
    """A row has `length` values: the `width` of the pooled feature, and then those of the taps."""

    length: int
    width: int
    taps: Sequence[int]

    @classmethod
    def of(cls, encoder: "Encoder") -> Self:
        backbone, taps = encoder.backbone, encoder.taps
        return cls(backbone.width + len(taps) * backbone.image_width, backbone.width, taps)


class Matrix:
    """Rows by digest. Without a `path`, their file has no name for a kill to leave behind.

    Attributes:
        places: The number of each digest's row.
    """

    def __init__(self, layout: Layout, path: Path | None = None) -> None:
        self.layout, self.path = layout, path
        self.places: dict[bytes, int] = {}
        self._row_bytes = _HALF.dtype.itemsize * layout.length
        self._file: BufferedRandom | None = None
        self._lock = threading.Lock()
        with self._opened() as file:  # Clear away whatever follows the last row that counts.
            if file.seek(0, os.SEEK_END) != (end := self._row_at(len(self) - 1) + self._row_bytes):
                file.seek(self._digest_at(len(self)))
                file.write(bytes(_DIGEST * (-len(self) % _BLOCK)))
                file.truncate(end)

    def __len__(self) -> int:
        return len(self.places)

    def has(self, taps: Sequence[int]) -> bool:
        return set(taps) <= set(self.layout.taps)

    def read(self, places: Sequence[int], length: int | None = None) -> NDArray[np.float16]:
        """These rows, or the first `length` values of each."""
        rows = np.empty((len(places), length or self.layout.length), np.float16)
        with self._opened() as file:
            for place, row in zip(places, rows, strict=True):
                file.seek(self._row_at(place))
                if file.readinto(row.data) < row.nbytes:
                    raise OSError("it has been cut short")
        return rows

    def add(self, rows: Mapping[bytes, NDArray[np.floating[Any]]]) -> None:
        """Store those that are new."""
        if not (new := [digest for digest in rows if digest not in self.places]):
            return
        with self._opened() as file:
            places = dict(zip(new, count(len(self))))
            for digest, place in places.items():
                file.seek(self._row_at(place))
                file.write(rows[digest].clip(_HALF.min, _HALF.max).astype(np.float16).tobytes())
            file.flush()
            if self.path:
                os.fsync(file.fileno())
                for digest, place in places.items():
                    file.seek(self._digest_at(place))
                    file.write(digest)
                file.flush()
            self.places.update(places)

    def close(self, wanted: Collection[bytes] | None = None) -> None:
        """Let go of the file until it is next used. If a third of it is not `wanted`, drop that."""
        if self.path and wanted is not None and 2 * len(self) > 3 * len(wanted):
            with suppress(ShotfitError, OSError):  # The larger file serves as well.
                self._rewrite(self.path, wanted)
        with self._lock:
            self._let_go()

    def _rewrite(self, path: Path, wanted: Collection[bytes]) -> None:
        (draft := draft_of(path)).touch(path.stat().st_mode)
        smaller = Matrix(self.layout, draft)
        try:
            for some in batches(filter(wanted.__contains__, self.places), _BLOCK):
                rows = self.read([self.places[digest] for digest in some])
                smaller.add(dict(zip(some, rows, strict=True)))
            smaller.close()
            self.close()
            draft.replace(path)
        finally:
            smaller.close()
            draft.unlink(missing_ok=True)

    @contextmanager
    def _opened(self) -> Iterator["BufferedRandom"]:
        """After a failure it is opened anew, since its drive may have been away and come back."""
        with self._lock:
            try:
                if self._file is None:
                    self._file = self.path.open("r+b") if self.path else tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                    self._read_digests(self._file)
                yield self._file
            except OSError as error:
                self._let_go()
                raise ShotfitError(
                    f"Cannot use the pictures' features in {self.path or tempfile.gettempdir()}: "
                    f"{error.strerror or error}. Check that the drive is connected and has room."
                ) from error

    def _let_go(self) -> None:
        if self.path and self._file:
            with suppress(OSError):
                self._file.close()
            self._file = None

    def _read_digests(self, file: "BufferedRandom") -> None:
        """Up to the first that is missing, or whose row is not whole."""
        size, digests = file.seek(0, os.SEEK_END), list[bytes]()
        for first in count(0, _BLOCK):
            file.seek(self._digest_at(first))
            listed = file.read(_BLOCK * _DIGEST)
            rows = min(_BLOCK, (size - self._row_at(first)) // self._row_bytes)
            each = (listed[at * _DIGEST : (at + 1) * _DIGEST] for at in range(rows))
            digests += takewhile(any, each)
            if len(digests) < first + _BLOCK:
                break
        if digests[: len(self)] != list(self.places):
            raise OSError("the file has changed, so the project must be opened again")
        self.places = dict(zip(digests, count()))

    def _digest_at(self, place: int) -> int:
        return place * _DIGEST + place // _BLOCK * _BLOCK * self._row_bytes

    def _row_at(self, place: int) -> int:
        return place * self._row_bytes + (place // _BLOCK + 1) * _BLOCK * _DIGEST
