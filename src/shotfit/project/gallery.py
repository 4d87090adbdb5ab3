"""A project's pictures at one moment, each at a position."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.features.matrix import Matrix
from shotfit.features.pictures import Pictures
from shotfit.project.pictures import File


class Gallery:
    """The pictures, in order of id. They never change, so threads can share it.

    Attributes:
        held: What each file holds.
        outside: The files of labelled examples that lie outside the archive's folders.
        pictures: The features of each picture, with one of its files. Positions are of these.
        ids: Each picture's id, by position.
        positions: The reverse.
        is_inside: False for a picture whose files are all `outside`.
    """

    def __init__(self, files: Mapping[str, File], outside: set[str], matrix: Matrix) -> None:
        self.held, self.outside = files, outside
        self._copies: dict[str, list[str]] = {}  # of the few pictures that have several files
        firsts: dict[str, str] = {}
        for path, file in files.items():
            if (first := firsts.setdefault(file.picture, path)) != path:
                self._copies.setdefault(file.picture, [first]).append(path)
        for picture, paths in self._copies.items():
            paths.sort(key=lambda path: (path in outside, path))
            firsts[picture] = paths[0]
        self.ids = sorted(firsts)
        self.positions = dict(zip(self.ids, count()))
        self.pictures = self._of_files([firsts[id] for id in self.ids], matrix)
        self.is_inside = np.ones(len(self), bool)
        examples = (files[path].picture for path in outside if path in files)
        self.is_inside[self.present(id for id in examples if firsts[id] in outside)] = False

    def __len__(self) -> int:
        return len(self.ids)

    def is_of(self, files: Mapping[str, File], outside: set[str]) -> bool:
        """Whether these differ from its own by no more than their stamps."""
        pairs = ((file, self.held.get(path)) for path, file in files.items())
        is_within = all(b and (a.picture, a.digest) == (b.picture, b.digest) for a, b in pairs)
        return is_within and len(files) == len(self.held) and outside == self.outside

    def position(self, picture: str) -> int:
        if picture not in self.positions:
            raise ShotfitError("That picture is no longer in the archive. Reload the page.")
        return self.positions[picture]

    def present(self, pictures: Iterable[str]) -> list[int]:
        """The positions of those of the pictures that are here."""
        return [self.positions[picture] for picture in pictures if picture in self.positions]

    def files(self, picture: str) -> list[str]:
        return self._copies.get(picture) or [self.pictures.paths[self.position(picture)]]

    def every_file(self) -> Pictures:
        """The features of each file in the archive's folders."""
        return self._of_files(sorted(self.held.keys() - self.outside), self.pictures.stored)

    @cached_property
    def fingerprint(self) -> str:
        """The same for a gallery with the same pictures, in any sitting."""
        return hashlib.sha256(" ".join(self.ids).encode()).hexdigest()

    @cached_property
    def ranks_by_path(self) -> NDArray[np.intp]:
        return np.argsort(sorted(range(len(self)), key=self.pictures.paths.__getitem__))

    @cached_property
    def as_stored(self) -> NDArray[np.intp]:
        """The positions in the order that reads the features' file straight through."""
        return self.pictures.places.argsort()

    def _of_files(self, paths: list[str], matrix: Matrix) -> Pictures:
        return Pictures.within(matrix, paths, [self.held[path].digest for path in paths])
