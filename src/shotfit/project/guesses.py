"""What a model says of some pictures, and the state that each picture is then in."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import Positions, doubt_of_classes
from shotfit.datasets.projects import NONE, SKIPPED
from shotfit.project.gallery import Gallery
from shotfit.project.labels import Labels

TOP = 4  # guesses for each picture
NO_CLASS = -2

# A picture that a check may ask about is "checking", and nothing may show the model's guess for it.
State = Literal["mine", "sure", "unsure", "like none", "unlabelled", "skipped", "checking"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class Guesses:
    classes: NDArray[np.int64]  # (pictures, up to TOP) ids, the likeliest first
    confidences: NDArray[np.float32]
    is_sure: NDArray[np.bool_]
    is_like_none: NDArray[np.bool_]

    _BY_PICTURE: ClassVar[tuple[str, ...]] = "classes", "confidences", "is_sure", "is_like_none"

    @classmethod
    def none(cls, count: int) -> Self:
        never = np.zeros(count, bool)
        return cls(np.full((count, 1), NO_CLASS), np.zeros((count, 1), np.float32), never, never)

    def at(self, positions: Positions) -> Self:
        """A copy of those for some of the pictures."""
        rows = np.asarray(positions, np.intp)
        return replace(self, **{name: getattr(self, name)[rows] for name in self._BY_PICTURE})

    def put(self, positions: NDArray[np.intp], some: Self) -> None:
        for name in self._BY_PICTURE:
            getattr(self, name)[positions] = getattr(some, name)

    def doubt(self) -> NDArray[np.float32]:
        """For each picture, from 0 to 1. It is 1 where there is no guess."""
        return doubt_of_classes(self.confidences)

    def states(self) -> NDArray[np.int64]:
        """Places in STATES, as the model alone has them."""
        cases = [self.classes[:, 0] == NO_CLASS, self.is_sure, self.is_like_none]
        places = [STATES.index(state) for state in ("unlabelled", "sure", "like none")]
        return np.select(cases, places, STATES.index("unsure"))

    def applied(
        self,
        gallery: Gallery,
        labels: Labels,
        promises: Sequence["Promise"],
        hidden: Collection[str],
    ) -> "States":
        return States(gallery, self, labels, promises, hidden)

    def chances_of(self, class_id: int) -> NDArray[np.float32]:
        """For each picture. It is 0 where the class is not among the likeliest."""
        return np.asarray((self.confidences * (self.classes == class_id)).sum(1))

    def checkable(self, is_wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The wanted positions whose guess is of one of the user's classes, the surest first."""
        places = np.flatnonzero(is_wanted & (self.classes[:, 0] > NONE) & ~self.is_like_none)
        return places[np.argsort(-self.confidences[places, 0], kind="stable")]


class Promise(NamedTuple):
    """The pictures that a check still assures, and the share of their labels that is right."""

    positions: NDArray[np.intp]
    holders: NDArray[np.intp]  # the position of each label, since a picture may have several
    classes: NDArray[np.int64]
    confidences: NDArray[np.float64]
    share: float  # at the least
    most_wrong: int
    missing: float = 0  # about how many more keywords the pictures should have

    def only(self, labels: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        holders, classes = self.holders[labels], self.classes[labels]
        return self._replace(holders=holders, classes=classes, confidences=self.confidences[labels])


@dataclass(frozen=True)
class Look:
    """All that a screen may show of one picture in one field.

    Attributes:
        id: What decisions call it.
        path: One of the files that hold it.
        state: What the model alone makes of it, or "assured", or "checking".
        mine: The class that the user gave it, NONE or SKIPPED; None if it is undecided. It is NONE
            for a picture that has been given all its keywords.
        guesses: The likeliest classes, each with its confidence. What is assured comes first.
        has: The keywords that the user gave it.
        lacks: Those that the user says that it has not.
        guessed: Those that are assured or guessed, and that the user has not been asked about.
        given: Those that it has as things stand: `has`, and until it is labelled, guesses too.
    """

    id: str
    path: str
    state: State | Literal["assured"]
    mine: int | None = None
    guesses: Sequence[tuple[int, float]] = ()
    has: Sequence[int] = ()
    lacks: Sequence[int] = ()
    guessed: Sequence[int] = ()
    given: Sequence[int] = ()

    @property
    def is_mine(self) -> bool:
        return self.mine not in (None, SKIPPED)

    def blind(self) -> Self:
        """Without a trace of the model."""
        state: State = "mine" if self.is_mine else "checking"
        mine = self.mine if self.is_mine else None
        return replace(self, state=state, mine=mine, guesses=(), guessed=(), given=self.has)


@dataclass(frozen=True)
class Counts:
    """Where a field's pictures stand. Copies count once, and the first six add up to `total`.

    Attributes:
        mine: Those that a person has given a class, or all their keywords.
        none_of_these: Those that a person has said to have none.
        skipped: Those that are set aside.
        assured: Those that a check assures.
        left: The other pictures.
        unreadable: The files that could not be read.
        total: All of them.
    """

    mine: int
    none_of_these: int
    skipped: int
    assured: int
    left: int
    unreadable: int
    total: int


class States:
    """Every picture's state and class: the user's, else an assured guess, else the newest.

    The pictures that are `hidden` have no class but the user's, though they count as ever.
    """

    def __init__(
        self,
        gallery: Gallery,
        guesses: Guesses,
        labels: Labels,
        promises: Sequence[Promise],
        hidden: Collection[str] = (),
    ) -> None:
        self.states, self.classes = guesses.states(), guesses.classes[:, 0].copy()
        self.confidences = guesses.confidences[:, 0].astype(float)
        self.classes[self.having("like none")] = NO_CLASS
        self.is_inside, self.is_assured = gallery.is_inside, np.zeros(len(gallery), bool)
        for own in promises:
            self.classes[own.holders], self.confidences[own.holders] = own.classes, own.confidences
            self.states[own.positions], self.is_assured[own.positions] = STATES.index("sure"), True
        decided = {p: own for p, own in labels.decided.items() if p in gallery.positions}
        places, mine = np.array(gallery.present(decided), np.intp), np.array([*decided.values()])
        is_kept = ~self.is_assured[places]  # as version 0.2 assured skipped pictures too
        places, mine = places[is_kept], mine[is_kept]
        self.classes[places] = mine
        self.states[places] = np.where(mine == SKIPPED, *map(STATES.index, ("skipped", "mine")))
        self.is_listed = gallery.is_inside | self.having("mine")
        self.is_skipped = gallery.is_inside & self.having("skipped")
        self.is_left = gallery.is_inside & ~(
            self.is_assured | self.having("mine") | self.is_skipped
        )
        self.is_hidden = np.zeros(len(gallery), bool)
        self.is_hidden[gallery.present(hidden)] = True
        self.is_hidden &= ~self.having("mine")
        self.states[self.is_hidden] = STATES.index("checking")
        self.classes[self.is_hidden], self.confidences[self.is_hidden] = NO_CLASS, 0

    def having(self, state: State) -> NDArray[np.bool_]:
        return np.asarray(self.states == STATES.index(state))

    def having_class(self, class_id: int) -> NDArray[np.bool_]:
        return np.asarray(self.classes == class_id)

    def is_unasked(self, class_id: int) -> NDArray[np.bool_]:
        """Whether the user has yet to say if each picture has the class."""
        return ~self.having("mine")

    def sizes(self, among: NDArray[np.bool_]) -> Counter[int]:
        """How many of these pictures have each class."""
        ids, counts = np.unique(self.classes[among], return_counts=True)
        return Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True)))

    def sizes_by_source(self) -> list[Counter[int]]:
        """The same for what is the user's, what is assured, and what is only guessed."""
        parts = self.having("mine") & self.is_inside, self.is_assured, self.is_left
        return list(map(self.sizes, parts))

    def counts(self, unreadable: int) -> Counts:
        is_mine, is_none = self.having("mine") & self.is_inside, self.having_class(NONE)
        parts = (
            is_mine & ~is_none,
            is_mine & is_none,
            self.is_skipped,
            self.is_assured,
            self.is_left,
        )
        mine, none, skipped, assured, left = (int(part.sum()) for part in parts)
        total = int(self.is_inside.sum()) + unreadable
        return Counts(mine, none, skipped, assured, left, unreadable, total)
