"""Standard output that may be full or closed, or a terminal that would obey what it is sent."""

import contextlib
import errno
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from shotfit.common.errors import ShotfitError

# Control characters, line separators, and the marks that make text read backwards.
_OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_READER_LEFT = 141  # what a shell reports for a program that SIGPIPE stops
_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


def visible(text: str) -> str:
    r"""With each character that a terminal would obey spelled out, as in `\x1b`."""
    return _OBEYED.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


@contextlib.contextmanager
def guarded_output() -> Iterator[None]:
    """Within it, `print` sends a terminal no control characters, and fails without a traceback."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # It was closed before the command began.
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115 (until exit)
    stream = sys.stdout
    stream.flush()
    with contextlib.redirect_stdout(_Text(stream) if hasattr(stream, "buffer") else stream):
        yield


def unguarded_output() -> TextIO:
    return sys.stdout.stream if isinstance(sys.stdout, _Text) else sys.stdout


class _Text(io.TextIOWrapper):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(_Bytes(stream), stream.encoding, "backslashreplace", write_through=True)
        self.stream, self._is_terminal = stream, stream.isatty()
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=self.errors)

    def write(self, text: str) -> int:
        super().write("\n".join(map(visible, text.split("\n"))) if self._is_terminal else text)
        return len(text)


class _Bytes(io.RawIOBase):
    name = "<stdout>"

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return not self._stream.closed and self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, content: Any) -> int:
        if not content:  # Typer probes a stream so, and would swallow the failure.
            return 0
        try:
            self._stream.buffer.write(content)
            self._stream.buffer.flush()
        except OSError as error:
            with contextlib.suppress(OSError):  # Python would try the same bytes again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if error.errno in _CLOSED_PIPE:  # as after `| head`, which is no fault
                sys.exit(_READER_LEFT)
            raise ShotfitError(
                f"Cannot write to standard output: {error.strerror or error}. Send it elsewhere."
            ) from error
        return len(content)
