"""The shotfit command. Each command imports torch only once it runs."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from shotfit.cli import (
    audit,
    bench,
    demo,
    evaluate,
    export,
    fit,
    import_,
    info,
    methods,
    predict,
    review,
    search,
    shortcut,
    sort,
    suggest,
    tag,
    teach,
)
from shotfit.cli.output import complain
from shotfit.common.errors import ShotfitError, ShotfitWarning, Wording
from shotfit.common.registry import import_module
from shotfit.common.terminal import guarded_output

app = typer.Typer(
    help="Label a picture archive from a few examples. Start with: shotfit teach",
    no_args_is_help=True,
    epilog="'shotfit COMMAND --help' explains each. None of them changes or moves your pictures.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("teach")(teach.run)
app.command("shortcut")(shortcut.run)
app.command("suggest")(suggest.run)
app.command("fit")(fit.run)
app.command("predict")(predict.run)
app.command("review")(review.run)
app.command("audit")(audit.run)
app.command("sort")(sort.run)
app.command("tag")(tag.run)
app.command("search")(search.run)
app.command("evaluate")(evaluate.run)
app.command("export")(export.run)
app.command("bench")(bench.run)
app.command("methods")(methods.run)
app.command("info")(info.run)
app.command("import")(import_.run)
app.command("demo")(demo.run)


@app.callback()
def _before_any_command(
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="Python code that a saved model needs."),
    ] = None,
) -> None:
    for module in modules or ():
        import_module(module)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _leave_ascii()
        # A polite kill unwinds as Ctrl-C does, so that no temporary file is left.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    Wording.is_command = True
    try:
        with guarded_output(), warnings.catch_warnings(action="ignore"):
            _quieten_libraries()
            warnings.simplefilter("default", ShotfitWarning)
            warnings.showwarning = _show_warning
            app(arguments, prog_name="shotfit")
    except ShotfitError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        Wording.is_command = Wording.is_app = False


def _leave_ascii() -> None:
    """Start again in Python's UTF-8 mode: in an ASCII locale it cannot name most files."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if isinstance(message, ShotfitWarning):  # libraries add filters of their own as they load
        complain(f"Warning: {message}")


def _quieten_libraries() -> None:
    logging.disable(logging.ERROR)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
