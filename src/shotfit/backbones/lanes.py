"""A lane for each core: threads that each compute alone, on one shared copy of the weights.

When every core shares each operation, all wait for the slowest hundreds of times an image, and
one core taken by another program costs two thirds of the rate. Lanes wait for nobody.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")

# A thread that works for another one sets this, so that the other can call its work off.
called_off: ContextVar[threading.Event | None] = ContextVar("called_off", default=None)

_opening = threading.Lock()
_LEAST_BUSY = 0.8  # of the lanes' time; with less, sharing each operation is as quick


def lane_count() -> int:
    """torch's threads, which follow OMP_NUM_THREADS, within the CPU quota and the affinity."""
    import joblib

    return min(torch.get_num_threads(), int(joblib.cpu_count()))


def even_shares(rows: Tensor) -> Sequence[Tensor]:
    """Some rows for each lane, or nothing if lanes would stand idle for long."""
    count = lane_count()
    is_even = len(rows) >= _LEAST_BUSY * count * math.ceil(len(rows) / count)
    return rows.tensor_split(min(count, len(rows))) if is_even and count > 1 else ()


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item, in whichever lane is free, with no gradient. Results are in order."""
    signal = called_off.get()

    @torch.no_grad()
    def unless_called_off(item: Item) -> Result:
        if signal and signal.is_set():
            raise CancelledError
        return work(item)

    # On an interrupt, `map` cancels whatever has not begun.
    return list(_lanes(lane_count(), os.getpid()).map(unless_called_off, items))


def differentiable_side_by_side(
    work: Callable[[Tensor, Tensor], Tensor], parts: Sequence[Tensor], shared: Tensor
) -> Tensor:
    """`work(part, shared)` for each part, joined. Its gradient is found in lanes too."""
    joined: Tensor = _InLanes.apply(work, parts, shared)
    return joined


class _InLanes(torch.autograd.Function):
    """Each part has a graph of its own. Their gradients are summed in order, so a fit repeats."""

    @staticmethod
    def forward(
        context: Any,
        work: Callable[[Tensor, Tensor], Tensor],
        parts: Sequence[Tensor],
        shared: Tensor,
    ) -> Tensor:
        context.shared = leaf = shared.detach().requires_grad_()
        results: list[Tensor] = side_by_side(torch.enable_grad()(lambda x: work(x, leaf)), parts)
        context.results = results
        return torch.cat(results)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        def back(pair: tuple[Tensor, Tensor]) -> Any:
            # A method may differentiate two losses through one pass.
            return torch.autograd.grad(pair[0], context.shared, pair[1], retain_graph=True)[0]

        shares = gradient.split([len(result) for result in context.results])
        each = side_by_side(back, zip(context.results, shares, strict=True))
        return None, None, torch.stack(each).sum(0)


@cache
def _lanes(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so it gets its own."""
    return ThreadPoolExecutor(count, "shotfit-lane", initializer=use_threads, initargs=(1,))


def use_threads(count: int) -> None:
    """For a new thread alone. torch's setting also reaches later ones, so theirs is put back."""
    with _opening:
        usual = torch.get_num_threads()
        torch.set_num_threads(count)
        restoring = threading.Thread(target=torch.set_num_threads, args=(usual,))
        restoring.start()
        restoring.join()
