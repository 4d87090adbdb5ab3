"""What a method is fitted to: images whose frozen features are encoded once, on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from torch import Tensor, nn

from shotfit.backbones import Backbone
from shotfit.common.errors import UnreadableImageError
from shotfit.common.progress import track
from shotfit.features.encoder import Encoder
from shotfit.features.value import Features
from shotfit.images.decoding import ImageSource
from shotfit.images.views import PLAIN, Views
from shotfit.training.following import Follower

Recipe = Literal["fast", "paper"]
# Is given the model, the epochs done and the epochs in all: before the first, and after each.
EpochWatcher = Callable[[nn.Module, int, int], None]


@dataclass
class Images:
    """Images with their class numbers. Copies, and frames of a burst, share one in `groups`."""

    sources: Sequence[ImageSource]
    targets: Tensor
    groups: Tensor
    encoder: Encoder
    progress: bool = False
    _whole: "tuple[Images, Tensor] | None" = None
    _banks: dict[Views, Features] = field(default_factory=dict, init=False)
    # What frozen lower blocks made of views, by image, view and block. `LowerStates` fills it.
    kept_states: dict[tuple[int, str, int], Tensor] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, features: Features, targets: Tensor, groups: Tensor, encoder: Encoder) -> "Images":
        """Images without files, known by the features of their plain views."""
        device = encoder.backbone.device
        images = cls([""] * len(features), targets.to(device), groups.to(device), encoder)
        images._banks[PLAIN] = features[:, None].to(device)
        return images

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def whole_size(self) -> int:
        """How many images there are, counting those that a `subset` left out."""
        return self._whole[0].whole_size if self._whole else len(self)

    @property
    def is_encoded(self) -> bool:
        return bool(self._banks)

    def features(self, views: Views = PLAIN, taps: tuple[int, ...] = ()) -> Tensor:
        """Unnormalised frozen features, as (images, views, features). Each is encoded once."""
        if self._whole:
            whole, indices = self._whole
            return whole.features(views, taps)[indices]
        for known, bank in self._banks.items():
            if views in (PLAIN, known) and bank.has(taps):
                return bank[:, : views.count].having(taps).rows
        rows = self.encoded(replace(self.encoder, taps=taps), views)
        self._banks[views] = Features(rows, self.encoder.backbone.width, taps)
        return rows

    def encoded(self, encoder: Encoder, views: Views = PLAIN) -> Tensor:
        bank = torch.empty(0)  # filled in place, because a list of rows would double the memory
        results = track(encoder.stream(self.sources, views), "Studying", len(self), self.progress)
        for number, result in enumerate(results):
            if isinstance(result, UnreadableImageError):
                raise result
            if number == 0:
                bank = result.views.rows.new_empty(len(self), *result.views.rows.shape)
            bank[number] = result.views.rows
        return bank.to(encoder.backbone.device)

    def subset(self, indices: Tensor) -> "Images":
        """Some of the images, sharing the features of the whole."""
        return replace(
            self,
            sources=[self.sources[index] for index in indices.tolist()],
            targets=self.targets[indices],
            groups=self.groups[indices],
            _whole=(self, indices),
        )

    def can_be_held_out(self) -> Tensor:
        """Whether each image's class has another picture to be learned from."""
        pictures = torch.stack([self.targets, self.groups]).unique(dim=1)[0].bincount()
        has_another: Tensor = pictures[self.targets] > 1
        return has_another

    def folds(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Indices to fit on and to hold out. Groups stay together, and no class is emptied."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0)).tolist()
        targets, groups = self.targets.tolist(), self.groups.tolist()
        turns: dict[int, int] = {}
        for index in sorted(order, key=targets.__getitem__):
            turns.setdefault(groups[index], len(turns) % count)
        fold_of = self.targets.new_tensor([turns[group] for group in groups])
        for fold in range(count):
            is_needed = ~torch.isin(self.targets, self.targets[fold_of != fold])
            is_held = (fold_of == fold) & ~torch.isin(self.groups, self.groups[is_needed])
            if is_held.any():
                yield (~is_held).nonzero()[:, 0], is_held.nonzero()[:, 0]


@dataclass(frozen=True)
class Task:
    """What a method is fitted to.

    Attributes:
        backbone: The frozen `Backbone`.
        names: The class texts. Each has an image in `train`, unless the method learns nothing.
        templates: The sentences around them.
        recipe: "fast" or "paper".
        train: The labelled images. Their `targets` are class numbers, and `features(views)` gives
            their frozen (images, views, width) features.
        val: Validation images, likewise. If the method encodes them, the report does not use them.
        unlabelled: Images without labels, for a method whose traits ask for them.
    """

    backbone: Backbone
    names: tuple[str, ...]
    templates: tuple[str, ...]
    recipe: Recipe
    train: Images
    val: Images | None = None
    unlabelled: Images | None = None
    progress: bool = False
    on_epoch: EpochWatcher | None = None
    follower: Follower = field(default_factory=Follower)

    @property
    def shots(self) -> int:
        """The mean number of training images a class."""
        return max(1, round(len(self.train) / len(self.names)))

    def steps_per_epoch(self, batch_size: int) -> int:
        return max(1, len(self.train) // batch_size)

    def epochs_for(self, steps: int, batch_size: int) -> int:
        """The whole number of epochs that comes nearest to this many steps."""
        return max(1, round(steps / self.steps_per_epoch(batch_size)))
