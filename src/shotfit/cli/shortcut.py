"""shotfit shortcut"""

import html
import os
import re
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

import platformdirs

from shotfit.common.errors import ShotfitError

# -P keeps a folder called shotfit in the user's home from being imported in place of the program.
_ARGUMENTS = "-P -X utf8 -m shotfit.launcher"
_SIDE = 1024  # pixels


def run() -> None:
    """Give shotfit an icon, so that it starts without a terminal.

    It goes in the Start menu, the Applications folder or the desktop's menu.
    """
    with redirect_stdout(None):  # On Windows it prints a line about conda.
        from pyshortcuts import make_shortcut

    python, is_mac = _python(), sys.platform == "darwin"
    in_applications = is_mac and os.access("/Applications", os.W_OK)
    try:
        make_shortcut(
            _ARGUMENTS,
            name="shotfit",
            description="Label a picture archive from a few examples",
            icon=str(_draw_icon()),
            executable=python,
            terminal=False,
            startmenu=not is_mac,
            macos_app=in_applications,
            desktop=is_mac and not in_applications,
        )
    except Exception as error:  # Windows' COM errors are no OSError.
        raise ShotfitError(
            f"Cannot make the icon: {error}. Start it with: shotfit teach"
        ) from error
    if is_mac:
        place = "in your Applications folder" if in_applications else "on your desktop"
    else:
        place = "in your Start menu" if sys.platform == "win32" else "in your desktop's menu"
    print(f"shotfit is now {place}. Open it from there.")


def _python() -> str:
    """As each system's shortcut needs it, since pyshortcuts quotes it only on Windows."""
    if sys.platform == "win32":
        windowless = Path(sys.executable).with_name("pythonw.exe")
        return str(windowless if windowless.exists() else sys.executable)
    if sys.platform == "darwin":  # a shell's command within XML
        return html.escape(shlex.quote(sys.executable), quote=False)
    quoted = re.sub(r'["`$\\]', r"\\\g<0>", sys.executable)  # by the Desktop Entry Specification
    return '"{}"'.format(quoted.replace("\\", "\\\\").replace("%", "%%"))


def _draw_icon() -> Path:
    """The page's own icon.svg, in the format that this system wants."""
    from PIL import Image, ImageDraw

    unit = _SIDE / 20
    draw = ImageDraw.Draw(image := Image.new("RGBA", (_SIDE, _SIDE)))
    draw.rounded_rectangle((0, 0, _SIDE, _SIDE), 5 * unit, "#17695c")
    draw.line(
        tick := [(x * unit, y * unit) for x, y in [(5, 10.5), (8.3, 13.8), (15, 6.5)]],
        "white",
        round(2.2 * unit),
    )
    for point in tick:
        draw.circle(point, 1.1 * unit, "white")
    suffix = {"win32": "ico", "darwin": "icns"}.get(sys.platform, "png")
    file = platformdirs.user_data_path("shotfit", False, ensure_exists=True) / f"shotfit.{suffix}"
    image.resize((_SIDE // 2, _SIDE // 2), Image.Resampling.LANCZOS).save(file)
    if suffix == "ico":
        # Windows takes "FILE,INDEX", and pyshortcuts passes on only the name of a file that exists.
        (file := file.with_name(f"{file.name},0")).touch()
    return file
