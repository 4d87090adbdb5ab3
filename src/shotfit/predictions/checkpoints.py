"""Keeping an online adaptation's state in step with the rows that it gave."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shotfit.common.errors import ShotfitError
from shotfit.common.files import cannot_write
from shotfit.predictions.resuming import Done
from shotfit.predictions.rows import Row

_LONGEST_WAIT = 30  # seconds


def write_in_step(
    rows: Iterable[Row], write: Callable[[Row], None], save: Callable[[Path], None], state: Path
) -> None:
    """Rows wait for the next saving of the state, so that both stop at the same image.

    A file at `state` is the one that the run went on from, so it is replaced.
    """
    waiting: list[Row] = []
    start = due = time.monotonic()
    for row in rows:
        waiting.append(row)
        if (before := time.monotonic()) >= due:
            _commit(waiting, write, save, state)
            waiting, now = [], time.monotonic()
            # Little is at stake early on, and saving never takes more than a tenth of the time.
            due = now + max(min((now - start) / 10, _LONGEST_WAIT), 10 * (now - before))
    _commit(waiting, write, save, state)


def check_in_step(done: Done, state: Path) -> None:
    if (
        done.file
        and done
        and not (state.exists() and state.stat().st_mtime_ns >= done.file.stat().st_mtime_ns)
    ):
        raise ShotfitError(
            f"Cannot resume {done.file}: {state} was not saved with its last rows. "
            "Run it again without --resume."
        )


def _commit(
    rows: list[Row], write: Callable[[Row], None], save: Callable[[Path], None], state: Path
) -> None:
    draft = state.with_name(f".{state.name}.draft")
    try:
        save(draft)  # The slow part comes first, where a failure leaves both as they were.
        with _uninterrupted():
            for row in rows:
                write(row)
            os.utime(draft)  # `check_in_step` goes by this.
            draft.replace(state)
    except OSError as error:
        raise cannot_write(state, error) from error
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and a polite kill take effect afterwards."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # No other gets signals.
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in caught:
            signal.raise_signal(each)
