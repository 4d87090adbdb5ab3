"""Progress bars, on standard error and only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from shotfit.common.terminal import visible

Item = TypeVar("Item")


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(f"{task.speed:.2f}/s" if task.speed else "")


def track(items: Iterable[Item], title: str, total: int | None, show: bool) -> Iterator[Item]:
    if not (show and sys.stderr.isatty()):
        yield from items
        return
    with _bar() as bar:
        yield from bar.track(items, total=total, description=visible(title))


@contextmanager
def counting(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar for work that reports how much of how much it has done."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    with _bar() as bar:
        task = bar.add_task(visible(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _bar() -> bars.Progress:
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        _Rate(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    )


def with_forecast(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Once the pace is known, say how long the work will take, if that is over a minute."""
    remaining = iter(items)
    yield from islice(remaining, 1)  # the first also pays for loading
    start = time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        if (elapsed := time.monotonic() - start) > 5:
            if (minutes := elapsed / done * total / 60) > 1:
                print(f"{total} images will take about {minutes:.0f} min.", file=sys.stderr)
            break
    yield from remaining
