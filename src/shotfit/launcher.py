"""What the icon runs: `shotfit teach`, where there is no terminal to show why it cannot start.

Until then it uses only the standard library, so that a broken installation is reported too.
"""

import html
import os
import sys
import tempfile
import traceback
import webbrowser
from pathlib import Path

_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>shotfit stopped</title>
<body style="font: 16px/1.5 system-ui; color-scheme: light dark; max-width: 44em; margin: 4em auto">
<h1>shotfit stopped</h1>
<p>Your pictures and your saved work are safe. Try the icon again. If this page comes back, and
the lines below do not say what to do, install shotfit again.</p>
<pre style="white-space: pre-wrap">{}</pre>"""
_SHOWN = 4000  # characters
_ASKED_TO_STOP = (None, 0, 130, 143)


def launch() -> None:
    """Standard output would hold the token, so it goes nowhere."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as log:
        sys.stdout, sys.stderr = Path(os.devnull).open("w", encoding="utf-8"), log  # noqa: SIM115
        sys.argv[1:] = ["teach", *sys.argv[1:]]
        try:
            from shotfit.cli import main

            main()
        except SystemExit as stop:
            if stop.code in _ASKED_TO_STOP:
                return
        except Exception:
            traceback.print_exc()
        finally:
            sys.stderr = sys.stdout
        log.seek(0)
        _show(log.read()[-_SHOWN:])
    sys.exit(1)


def _show(failure: str) -> None:
    """In the home folder, which is all that a browser from Snap may read."""
    for folder in Path.home(), Path(tempfile.gettempdir()):
        try:
            (page := folder / "shotfit stopped.html").unlink(missing_ok=True)
            with page.open("x", encoding="utf-8") as file:
                file.write(_PAGE.format(html.escape(failure)))
        except OSError:
            continue
        webbrowser.open(page.as_uri())
        return


if __name__ == "__main__":
    launch()
