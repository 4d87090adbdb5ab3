"""The one training loop, and the options of every method that runs it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from shotfit.data.views import Pixels, Views, render
from shotfit.errors import ShotfitError
from shotfit.options import option
from shotfit.progress import track
from shotfit.training.contract import Batch, Method, Model
from shotfit.training.encoder import batches, prefetched
from shotfit.training.schedules import Schedule, learning_rate
from shotfit.training.task import Task


@dataclass(frozen=True, kw_only=True)
class Trained(Method):
    adam_eps: ClassVar[float] = 1e-8

    epochs: int = option("passes over the training images")
    batch_size: int = option("images a step", least=1)
    optimizer: Literal["sgd", "adam"] = option("SGD with momentum 0.9, or AdamW")
    lr: float = option("learning rate")
    weight_decay: float = option("weight decay")
    schedule: Schedule = option("standard is a warm-up epoch, then a cosine by epoch")
    views: int = option("fixed views of each image; 0 draws a fresh one every time")
    min_area: float = option("smallest crop, as a share of the image; 1 only mirrors", most=1)

    def paper_recipe(self, *, lr: float, batch_size: int, epochs: int) -> dict[str, Any]:
        return {
            "epochs": epochs,
            "batch_size": batch_size,
            "optimizer": "sgd",
            "lr": lr,
            "weight_decay": 5e-4,
            "schedule": "standard",
            "views": 0,
            "min_area": 0.08,
        }

    def fast_recipe(self, task: Task, *, lr: float, batch_size: int, steps: int) -> dict[str, Any]:
        """About `steps` steps, whatever the number of images."""
        # Prompts in the image tower see each image only a few times, and crops would slow them.
        min_area = 1.0 if self.traits.image_tower else 0.5
        return {
            "epochs": task.epochs_for(steps, self.batch_size or batch_size),
            "batch_size": batch_size,
            "optimizer": "adam",
            "lr": lr,
            "weight_decay": 0.0,
            "schedule": "cosine",
            "views": 2,
            "min_area": min_area,
        }


def train(model: Model[Any], task: Task, method: Trained) -> None:
    """Run the epochs and keep the last."""
    if not method.epochs:
        return
    optimizer = _optimizer(model, method)
    peaks = [group["lr"] for group in optimizer.param_groups]
    per_epoch = task.steps_per_epoch(method.batch_size)
    if method.views and not method.traits.image_tower:
        task.train.features(Views(method.views, method.min_area), model.taps)
    steps = track(
        _batches(model, task, method), "Training", per_epoch * method.epochs, task.progress
    )
    total = torch.zeros((), device=task.backbone.device)
    model.train()
    for step, batch in enumerate(steps):
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = learning_rate(method.schedule, peak, step, per_epoch, method.epochs)
        optimizer.zero_grad()
        total += model.backward(batch).detach()
        optimizer.step()
        epoch, steps_into_next = divmod(step + 1, per_epoch)
        # Reading the loss makes a GPU wait, so there it is read once an epoch.
        if (total.is_cpu or not steps_into_next) and not total.isfinite():
            raise diverged(method)
        if not steps_into_next:
            model.end_epoch(epoch - 1)
    optimizer.zero_grad()
    model.eval()


def diverged(method: Method) -> ShotfitError:
    return ShotfitError(
        f"Fitting {method.name} stopped because its loss is not finite. Lower the learning rate "
        "with --set lr=..., or try --precision fp32."
    )


def _optimizer(model: Model[Any], method: Trained) -> torch.optim.Optimizer:
    by_rate: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        own = (rate for start, rate in model.own_rates().items() if name.startswith(start))
        by_rate.setdefault(next(own, method.lr), []).append(parameter)
    groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
    if method.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=method.weight_decay)
    return torch.optim.AdamW(groups, eps=method.adam_eps, weight_decay=method.weight_decay)


def _draws(task: Task, method: Trained, random: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Which view of which image, for whole batches in shuffled epochs."""
    used = task.steps_per_epoch(method.batch_size) * method.batch_size
    for epoch in range(method.epochs):
        for image in random.permutation(len(task.train))[:used].tolist():
            fresh = int(random.integers(1, 2**31))
            yield image, (image + epoch) % method.views if method.views else fresh


def _batches(model: Model[Any], task: Task, method: Trained) -> Iterator[Batch]:
    images, backbone = task.train, task.backbone
    views = Views(method.views, method.min_area)
    size = min(method.batch_size, len(images))
    needs_pixels = method.traits.image_tower or not method.views
    # The order has its own generator, so that a method's use of chance cannot change it.
    draws = _draws(task, method, np.random.default_rng(torch.initial_seed()))

    def load(draw: tuple[int, int]) -> tuple[int, int, Pixels | None]:
        image, view = draw
        if not needs_pixels:
            return image, view, None
        return image, view, render(images.sources[image], backbone.preprocessing, views, [view])

    @torch.no_grad()
    def frozen(chosen: list[int], numbers: list[int], pixels: list[Pixels]) -> Tensor:
        if method.views:
            return images.features(views, model.taps)[chosen, numbers]
        return backbone.encode_images(_joined(pixels), taps=model.taps)

    loaded = prefetched(load, draws, 2 * size) if needs_pixels else map(load, draws)
    for batch in batches(loaded, size):
        chosen, numbers, pixels = map(list, zip(*batch, strict=True))
        yield Batch(
            images.targets[chosen],
            partial(_joined, pixels),
            cache(partial(frozen, chosen, numbers, pixels)),
        )


def _joined(pixels: list[Pixels]) -> Tensor:
    return torch.from_numpy(np.concatenate(pixels))
