"""What is known of each keyword for each picture: has, has not, or not asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.datasets.dataset import Keywords

_MOST_PICTURES = 3000  # A fit's time grows with the cube of this.
_ONE_SIDED = 4  # times as many lone "has" as lone "has not"


@dataclass(frozen=True)
class Answers:
    has: Tensor  # (pictures, keywords)
    has_not: Tensor
    weights: Tensor  # of each picture, which undo any favour shown in sampling them

    @classmethod
    def of(cls, keywords: Sequence[Keywords], count: int) -> Self:
        has = _matrix([own.has for own in keywords], count)
        asked = _matrix([own.asked for own in keywords], count)
        return cls(has, asked & ~has, torch.ones(len(keywords)))

    def __len__(self) -> int:
        return len(self.has)

    def __getitem__(self, pictures: Tensor) -> Self:
        return type(self)(self.has[pictures], self.has_not[pictures], self.weights[pictures])

    @property
    def asked(self) -> Tensor:
        return self.has | self.has_not

    def padded(self, pictures: int) -> Self:
        """Followed by pictures of which nothing was asked, to this many in all."""
        more = pictures - len(self)
        has, has_not = (F.pad(cells, (0, 0, 0, more)) for cells in (self.has, self.has_not))
        return type(self)(has, has_not, F.pad(self.weights, (0, more), value=1))

    def positives_only(self) -> Tensor:
        """The cells that seem known just because they are "has", as imported keywords are.

        Their pictures have no "has not". Asking about one keyword gives such pictures too, but
        beside others whose only "has not" is that keyword.
        """
        refusals = self.has_not.sum(1, keepdim=True)
        lone, refused = self.has & (refusals == 0), self.has_not & (refusals == 1)
        return lone & (lone.sum(0) > _ONE_SIDED * refused.sum(0))

    def sample(self, seed: int) -> tuple[Tensor, Self]:
        """The places of few enough pictures to fit on, and their answers. The rarest all stay."""
        if len(self) <= _MOST_PICTURES:
            return torch.arange(len(self)), self
        rarity = np.full(len(self), len(self))
        for cells in (self.has.numpy(), self.has_not.numpy()):
            for column in cells.T.copy():
                rarity[column] = rarity[column].clip(max=column.sum())
        is_rare = torch.from_numpy(rarity < np.sort(rarity)[_MOST_PICTURES // 3])
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        rare, common = order[is_rare[order]], order[~is_rare[order]]
        places = torch.cat([rare, common])[:_MOST_PICTURES]
        answers = self[places]
        answers.weights[: len(rare)] *= (len(places) - len(rare)) / len(common)
        return places, answers


def _matrix(sets: Sequence[frozenset[int]], count: int) -> Tensor:
    numbers = {some: number for number, some in enumerate(set(sets))}  # Most sets recur.
    distinct = np.zeros((len(numbers), count), bool)
    for some, number in numbers.items():
        distinct[number, list(some)] = True
    return torch.from_numpy(distinct[np.array([numbers[some] for some in sets], np.intp)])
