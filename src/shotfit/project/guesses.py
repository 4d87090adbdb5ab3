"""What a model says of some pictures, and the state that each picture is then in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from shotfit.datasets.projects import NONE, SKIPPED
from shotfit.predictions.rows import Reason
from shotfit.project.labels import Labels
from shotfit.project.library import Gallery

TOP = 4  # guesses for each picture
NO_CLASS = -2

# A picture that a check awaits is "checking", and nothing may show the model's guess for it.
State = Literal["mine", "sure", "unsure", "like none", "unlabelled", "skipped", "checking"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class Guesses:
    classes: NDArray[np.int64]  # (pictures, up to TOP) ids, the likeliest first
    confidences: NDArray[np.float32]
    is_sure: NDArray[np.bool_]
    is_like_none: NDArray[np.bool_]

    @classmethod
    def none(cls, count: int) -> Self:
        never = np.zeros(count, bool)
        return cls(np.full((count, 1), NO_CLASS), np.zeros((count, 1), np.float32), never, never)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def states(self) -> NDArray[np.int64]:
        """Places in STATES, as the model alone has them."""
        cases = [self.classes[:, 0] == NO_CLASS, self.is_sure, self.is_like_none]
        places = [STATES.index(state) for state in ("unlabelled", "sure", "like none")]
        return np.select(cases, places, STATES.index("unsure"))

    def chances_of(self, class_id: int) -> NDArray[np.float32]:
        """For each picture. It is 0 where the class is not among the likeliest."""
        return np.asarray((self.confidences * (self.classes == class_id)).sum(1))

    def checkable(self, is_wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The wanted positions whose guess is of one of the user's classes, the surest first."""
        places = np.flatnonzero(is_wanted & (self.classes[:, 0] > NONE) & ~self.is_like_none)
        return places[np.argsort(-self.confidences[places, 0], kind="stable")]

    def reason(self, place: int) -> Reason:
        if self.is_sure[place]:
            return ""
        return "like none" if self.is_like_none[place] else "between classes"


class Promise(NamedTuple):
    """The guesses that a check still assures, and the share of them that is right at the least."""

    positions: NDArray[np.intp]
    classes: NDArray[np.int64]
    confidences: NDArray[np.float64]
    share: float
    most_wrong: int


class States:
    """Every picture's state and class: the user's, else an assured guess, else the newest."""

    def __init__(
        self,
        gallery: Gallery,
        guesses: Guesses,
        labels: Labels,
        promises: Sequence[Promise],
        awaited: Collection[str] = (),
    ) -> None:
        self.states, self.classes = guesses.states(), guesses.classes[:, 0].copy()
        self.confidences = guesses.confidences[:, 0].astype(float)
        self.classes[self.having("like none")] = NO_CLASS
        self.is_assured = np.zeros(len(gallery), bool)
        for places, classes, confidences, *_ in promises:
            self.classes[places], self.confidences[places] = classes, confidences
            self.states[places], self.is_assured[places] = STATES.index("sure"), True
        decided = {p: own for p, own in labels.decided.items() if p in gallery.positions}
        places, mine = np.array(gallery.present(decided), np.intp), np.array([*decided.values()])
        is_kept = ~self.is_assured[places]  # as version 0.2 assured skipped pictures too
        places, mine = places[is_kept], mine[is_kept]
        self.classes[places] = mine
        self.states[places] = np.where(mine == SKIPPED, *map(STATES.index, ("skipped", "mine")))
        self.classes[gallery.present(awaited)] = NO_CLASS
        self.states[gallery.present(awaited)] = STATES.index("checking")
        self.is_listed = gallery.is_inside | self.having("mine")
        is_settled = self.is_assured | self.having("mine") | self.having("skipped")
        self.is_left = gallery.is_inside & ~is_settled

    def having(self, state: State) -> NDArray[np.bool_]:
        return np.asarray(self.states == STATES.index(state))
