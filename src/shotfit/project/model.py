"""What a model makes of the pictures. `fitted` has one that learns, and `stored` an earlier one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import Positions, look_alikes, worth_labelling
from shotfit.project.advice import confused_pair
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import Guesses
from shotfit.project.library import Library, Result


class Model(ABC):
    """It knows each class by its id, so that no name can bear on an answer.

    Attributes:
        texts: Those of the field's classes, when it learned.
        labelled: The class id of each picture that it learned from, by position.
        doubts: The labels that look mistaken, by position, each with the class that it looks like.
        unread: The classes whose texts mean nothing to the backbone, so only pictures teach them.
        can_guess: False until two classes have pictures, or names that the backbone reads.
        has_learned: Whether it goes by pictures too, and not by names alone.
    """

    texts: Mapping[int, str]
    labelled: Mapping[int, int]
    doubts: Mapping[int, int]
    unread: set[int]
    can_guess: bool
    has_learned: bool
    no_guesses: Callable[[int], Guesses] = Guesses.none
    _tells_bursts = True

    def __init__(self, library: Library, gallery: Gallery) -> None:
        self.gallery, self._library = gallery, library

    @abstractmethod
    def guesses(self, positions: Positions) -> Guesses: ...

    @property
    @abstractmethod
    def everything(self) -> Guesses:
        """For the whole gallery, which may take a while if that is large."""

    @cached_property
    def confused(self) -> tuple[int, int] | None:
        """The ids of two classes that it cannot tell apart. It needs `everything`."""
        return confused_pair(self.labelled, self.doubts, self.everything)

    def worth_asking(self, count: int, passed: Positions, asked: Sequence[int] = ()) -> list[int]:
        """Positions that are not `passed`, and are unlike those labelled or about to be `asked`."""
        pictures, known = self.gallery.pictures, [*self.labelled, *asked]

        def doubt_of(pool: Positions) -> NDArray[np.float32]:
            return self.guesses(pool).doubt()

        return self._compute(
            lambda: worth_labelling(pictures, count, doubt_of, known, passed, self._tells_bursts)
        )

    def alike(self, groups: int, size: int, among: Positions) -> list[list[int]]:
        pictures = self.gallery.pictures
        return self._compute(lambda: look_alikes(pictures, groups, size, among=among))

    def closeness(self, to: str | int, among: Positions | None = None) -> NDArray[np.float32]:
        """The cosine of each picture to some words, or to the picture at a position."""
        backbone, pictures = self._library.backbone, self.gallery.pictures

        from shotfit.archive.search import cosines, picture_query, text_query

        with backbone.lock:
            if isinstance(to, str):
                query = text_query(backbone, to)
            else:
                query = picture_query(pictures.features([to]))
        return cosines(pictures if among is None else pictures.subset(among), query).numpy()

    def _compute(self, work: Callable[[], Result]) -> Result:
        return self._library.compute(work)
