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


@dataclass(frozen=True)
class Answers:
    has: Tensor  # (pictures, keywords)
    has_not: Tensor
    positives_only: Tensor  # the "has" that would not be known if they were "has not"
    weights: Tensor  # of each picture, which undo any favour shown in sampling them

    @classmethod
    def of(cls, keywords: Sequence[Keywords], count: int) -> Self:
        has = _matrix([own.has for own in keywords], count)
        asked = _matrix([own.asked for own in keywords], count)
        only = torch.tensor([own.positives_only for own in keywords], dtype=torch.bool)
        return cls(has, asked & ~has, has & only[:, None], torch.ones(len(keywords)))

    def __len__(self) -> int:
        return len(self.has)

    def __getitem__(self, pictures: Tensor) -> Self:
        return type(self)(*(part[pictures] for part in vars(self).values()))

    @property
    def asked(self) -> Tensor:
        return self.has | self.has_not

    def padded(self, pictures: int) -> Self:
        """Followed by pictures of which nothing was asked, to this many in all."""
        more = pictures - len(self)
        cells = self.has, self.has_not, self.positives_only
        has, has_not, only = (F.pad(each, (0, 0, 0, more)) for each in cells)
        return type(self)(has, has_not, only, F.pad(self.weights, (0, more), value=1))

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
