"""The one training loop, and the options of every method that runs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, islice
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from shotfit.backbones import States
from shotfit.backbones.copies import WeightCopy
from shotfit.backbones.hardware import Budget
from shotfit.common.errors import ShotfitError, flag, setting
from shotfit.common.options import option
from shotfit.common.ordering import in_proportion
from shotfit.common.progress import track
from shotfit.common.streams import batches, prefetched
from shotfit.images.views import Views
from shotfit.training.contract import Batch, Method, Model
from shotfit.training.graphs import gradient_of
from shotfit.training.pixels import Draw, TrainingPixels, joined, room_on
from shotfit.training.schedules import Schedule, learning_rate
from shotfit.training.states import LowerStates
from shotfit.training.task import Task

_MOMENTUM = 0.9  # of SGD, in every paper that uses it
_IMAGES_AT_ONCE = 8

Loaded = tuple[Draw, Callable[[], Tensor]]  # with its pixels


@dataclass(frozen=True, kw_only=True)
class Trained(Method):
    """The options of a method that learns by gradient, through `train`.

    In `defaults`, fill them with `fast_recipe` or `paper_recipe`, as `task.recipe` says.
    """

    adam_eps: ClassVar[float] = 1e-8

    epochs: int = option("passes over the training images")
    epoch_steps: int = option("most steps in an epoch; 0 for no limit")
    batch_size: int = option("images a step", least=1)
    balanced: bool = option("spread each class evenly over an epoch's batches")
    optimizer: Literal["sgd", "adam"] = option("SGD with momentum 0.9, or AdamW")
    lr: float = option("learning rate")
    weight_decay: float = option("weight decay")
    clip: float = option("largest norm of a step's gradient; 0 for no limit")
    schedule: Schedule = option("standard is a warm-up epoch, then a cosine by epoch")
    views: int = option("fixed views of each image; 0 draws a fresh one every time")
    min_area: float = option("smallest crop, as a share of the image; 1 only mirrors", most=1)

    def steps_per_epoch(self, task: Task) -> int:
        """The whole batches in an epoch, up to `epoch_steps`. A last, partial one is dropped."""
        whole = task.steps_per_epoch(self.batch_size)
        return min(whole, self.epoch_steps or whole)

    def epoch_order(self, task: Task, random: np.random.Generator) -> list[int]:
        """The numbers of the training images, batch after batch, for one epoch."""
        order = random.permutation(len(task.train))
        if self.balanced:
            order = order[in_proportion(task.train.targets.cpu().numpy()[order])]
        return list(map(int, order))

    def rate(self, peak: float, step: int, steps_per_epoch: int) -> float:
        """The learning rate at a step, for parameters whose highest rate is `peak`."""
        return learning_rate(self.schedule, peak, step, steps_per_epoch, self.epochs)

    def paper_recipe(self, *, lr: float, batch_size: int, epochs: int) -> dict[str, Any]:
        """Values for these options as CoOp and its successors train.

        That is SGD, an epoch of warm-up and then a cosine, and a fresh random crop at every step.
        """
        return {
            "epochs": epochs,
            "epoch_steps": 0,
            "batch_size": batch_size,
            "optimizer": "sgd",
            "lr": lr,
            "weight_decay": 5e-4,
            "clip": 0.0,
            "balanced": False,
            "schedule": "standard",
            "views": 0,
            "min_area": 0.08,
        }

    def fast_recipe(self, task: Task, *, lr: float, batch_size: int, steps: int) -> dict[str, Any]:
        """Values for these options that take about `steps` steps, however many images there are.

        That is Adam, on two fixed views of each image, whose frozen features can be cached.
        """
        recipe = {
            "epochs": task.epochs_for(steps, self.batch_size or batch_size),
            "epoch_steps": steps if self.epochs is None else 0,
            "batch_size": batch_size,
            "optimizer": "adam",
            "lr": lr,
            "weight_decay": 0.0,
            "clip": 0.0,
            "balanced": False,
            "schedule": "cosine",
            "views": 2,
            "min_area": 0.5,
        }
        # Steps through the image tower are few and small, so each source of noise is damped.
        steadied = {"clip": 1.0, "balanced": True, "schedule": "ramped", "min_area": 1.0}
        return recipe | steadied if self.traits.image_tower else recipe


def train(
    model: Model[Any],
    task: Task,
    method: Trained,
    fixed: Tensor | None = None,
) -> None:
    """Train the model's parameters in place, and keep the last epoch.

    Each step calls `model.backward`, which by default differentiates `model.loss`.

    Args:
        model: The model, usually `self` in its `fit`.
        task: The images to learn from.
        method: The loop's options, none of them left open; usually `model.method`.
        fixed: A feature for each training image, to stand in for the image tower. This makes the
            run a side stage, which does not call `model.end_epoch`.

    Raises:
        ShotfitError: If the loss stops being finite.
    """
    if not method.epochs:
        return
    optimizer = _optimizer(model, method)
    peaks = [group["lr"] for group in optimizer.param_groups]
    per_epoch = method.steps_per_epoch(task)
    if method.views and not method.traits.image_tower:
        task.train.features(Views(method.views, method.min_area), model.taps)
    first = per_epoch * task.follower.begin(model, optimizer, method.epochs, fixed is not None)
    left = per_epoch * method.epochs - first
    steps = track(_batches(model, task, method, fixed, first), "Training", left, task.progress)
    total = torch.zeros((), device=task.backbone.device)
    if task.on_epoch and fixed is None:
        task.on_epoch(model, 0, method.epochs)
    model.train()
    gradient = gradient_of(model)
    with _both_towers_memory(task.backbone.budget, method):
        for step, batch in enumerate(steps, first):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = method.rate(peak, step, per_epoch)
            model.begin_step(step)
            total += (loss := gradient(batch))
            task.follower.step(loss)
            if method.clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), method.clip)
            optimizer.step()
            epoch, steps_into_next = divmod(step + 1, per_epoch)
            # Reading the loss makes a GPU wait, so there it is read once an epoch.
            if (total.is_cpu or not steps_into_next) and not total.isfinite():
                raise diverged(method)
            if not steps_into_next and fixed is None:
                model.end_epoch(epoch - 1)
                if task.on_epoch:
                    task.on_epoch(model, epoch, method.epochs)
            if not steps_into_next:
                task.follower.end_epoch(method.rate(method.lr, step, per_epoch))
    optimizer.zero_grad()
    model.eval()


def diverged(method: Method) -> ShotfitError:
    return ShotfitError(
        f"Fitting {method.name} stopped because its loss is not finite. Lower the learning rate "
        f"with {setting('lr', '...')}, or try {flag('precision', 'fp32')}."
    )


@contextmanager
def _both_towers_memory(budget: Budget, method: Method) -> Iterator[None]:
    """A step may hold a chunk of each tower, so the text tower alone gets chunks twice as large.

    Whatever does not fit in one chunk is computed twice.
    """
    usual = budget.size
    budget.size *= 1 if method.traits.image_tower else 2
    try:
        yield
    finally:
        budget.size = min(usual, budget.size)  # it is less if the device ran out of memory


def _optimizer(model: Model[Any], method: Trained) -> torch.optim.Optimizer:
    by_rate: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        own = (rate for start, rate in model.own_rates().items() if name.startswith(start))
        by_rate.setdefault(next(own, method.lr), []).append(parameter)
    groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
    # Over a tower's own weights, the many passes of a plain update would take as long as the step.
    fused = any(isinstance(module, WeightCopy) for module in model.modules()) or None
    decay = method.weight_decay
    if method.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=_MOMENTUM, weight_decay=decay, fused=fused)
    return torch.optim.AdamW(groups, eps=method.adam_eps, weight_decay=decay, fused=fused)


def _draws(task: Task, method: Trained, random: np.random.Generator) -> Iterator[Draw]:
    """Which view of which image, for whole batches in shuffled epochs."""
    used = method.steps_per_epoch(task) * method.batch_size
    for epoch in range(method.epochs):
        for image in method.epoch_order(task, random)[:used]:
            fresh = int(random.integers(1, 2**31))
            yield image, (image + epoch) % method.views if method.views else fresh


def _batches(
    model: Model[Any], task: Task, method: Trained, fixed: Tensor | None, first: int
) -> Iterator[Batch]:
    """The batches from step `first` on."""
    images, backbone = task.train, task.backbone
    views = Views(method.views, method.min_area)
    size, per_epoch = min(method.batch_size, len(images)), method.steps_per_epoch(task)
    needs_pixels = fixed is None and (method.traits.image_tower or not method.views)
    # The order has its own generator, so that a method's use of chance cannot change it.
    draws = _draws(task, method, np.random.default_rng(torch.initial_seed()))
    draws = islice(draws, first * size, None)

    store = TrainingPixels(images.sources, backbone, views, room_on(backbone.device))
    lower = LowerStates(images, views, model.frozen_blocks)

    def load(draw: Draw) -> Loaded:
        """Pixels are decoded ahead where a step will want them, and otherwise only on demand."""
        is_wanted = needs_pixels and draw not in lower
        return draw, cache(store.prepare(*draw) if is_wanted else lambda: store.prepare(*draw)())

    @torch.no_grad()
    def frozen(chosen: Tensor, numbers: Tensor, start: Callable[[], Tensor | States]) -> Tensor:
        if method.views:
            return images.features(views, model.taps)[chosen, numbers]
        return backbone.encode_images(start(), taps=model.taps)

    loaded = prefetched(load, draws, 2 * size) if needs_pixels else map(load, draws)
    is_fresh_and_frozen = needs_pixels and not method.traits.image_tower
    # Too few images for the lanes are encoded together with those of the next steps.
    together = _IMAGES_AT_ONCE // size if is_fresh_and_frozen and backbone.uses_lanes else 0
    encode = partial(backbone.encode_images, taps=model.taps)
    for batch, ahead in _with_features(batches(loaded, size), encode, together, per_epoch):
        drawn, each = zip(*batch, strict=True)
        pixels = partial(joined, each)
        states = cache(partial(lower.of, drawn, each)) if model.frozen_blocks else None
        # Indexing by a list would make a GPU finish all its queued work first.
        chosen, numbers = torch.tensor([*zip(*drawn, strict=True)]).to(
            backbone.device, non_blocking=backbone.device.type == "cuda"
        )
        yield Batch(
            images.targets[chosen],
            pixels,
            ahead or cache(partial(frozen, chosen, numbers, states or pixels)),
            None if fixed is None else fixed[chosen],
            states,
        )


def _with_features(
    steps: Iterator[list[Loaded]], encode: Callable[[Tensor], Tensor], together: int, per_epoch: int
) -> Iterator[tuple[list[Loaded], Callable[[], Tensor] | None]]:
    """Each batch with its frozen features, if several are to be encoded together.

    No group spans two epochs, so a fit that is resumed has the same groups.
    """
    if together < 2:
        yield from ((batch, None) for batch in steps)
        return
    numbered = ((divmod(step, per_epoch), batch) for step, batch in enumerate(steps))
    for _, group in groupby(numbered, lambda each: (each[0][0], each[0][1] // together)):
        some = [batch for _, batch in group]
        with torch.no_grad():
            features = encode(joined([pixels for batch in some for _, pixels in batch]))
        for batch, own in zip(some, features.chunk(len(some)), strict=True):
            yield batch, own.clone
