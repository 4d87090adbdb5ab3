"""The failures and warnings that users are expected to meet."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from shotfit.common.defaults import MULTILINGUAL_BACKBONE

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_is_for_terminal = ContextVar("is_for_terminal", default=False)


class ShotfitError(Exception):
    """An expected failure. The message gives the cause and a remedy."""


class UnreadableImageError(ShotfitError):
    """One image could not be decoded."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}"


class ShotfitWarning(UserWarning):
    """The work goes on, but the result may not be what was meant."""


class Wording:
    """Whom messages address. A command says `--device cpu` where Python says `device='cpu'`.

    The app is a command whose user may never have seen a terminal, so it names its own controls.
    """

    is_command = False
    is_app = False


# What the app has in place of each flag.
_CONTROLS = {
    "backbone": "“Model”, in Settings",
    "classes": "“Describe”, in Classes",
    "columns": "“File names”",
    "encoding": "“Encoding”",
    "images": "“Add a folder”, in Settings",
    "link": "“Make links”",
    "project": "“Project file”, under “More choices” on the home page",
}


def either(command: str, python: str) -> str:
    return command if Wording.is_command else python


def in_app(app: str, elsewhere: str) -> str:
    return app if Wording.is_app and not _is_for_terminal.get() else elsewhere


@contextmanager
def for_terminal(is_so: bool) -> Iterator[None]:
    """While the app works for a command that was typed elsewhere, this thread names flags."""
    token = _is_for_terminal.set(is_so)
    try:
        yield
    finally:
        _is_for_terminal.reset(token)


def flag(name: str, value: object = None) -> str:
    """An argument as the reader would type it, with its value if one is given."""
    if Wording.is_app and not _is_for_terminal.get() and name in _CONTROLS:
        choice = "“Many languages”" if value == MULTILINGUAL_BACKBONE else value
        return _CONTROLS[name] if value is None else f"{choice} as {_CONTROLS[name]}"
    typed = f"--{name.replace('_', '-')}"
    if value is None:
        return either(typed, f"{name}=")
    return either(f"{typed} {value}", f"{name}={value!r}")


def setting(name: str, value: object) -> str:
    """An option of a method, as the reader would set it."""
    return either(f"--set {name}={value}", f"{name}={value}")


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, ShotfitWarning, stacklevel=3)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """This thread's warnings, in place of showing them. `catch_warnings` takes every thread's."""
    token = _collected.set(collected := list[str]())
    try:
        yield collected
    finally:
        _collected.reset(token)


def unknown(kind: str, name: str, known: Iterable[str]) -> ShotfitError:
    """The error for a mistyped name, with the nearest real one."""
    if not (choices := list(known)):
        return ShotfitError(f"Unknown {kind} '{name}': there are none.")
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return ShotfitError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
