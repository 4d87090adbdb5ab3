"""Naming the next command, as the reader can paste it."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from shotfit.cli.output import print_line


def typed(*words: object) -> str:
    """A shotfit command, quoted for this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([_program(), *map(str, words)])


def print_next(steps: Mapping[str, Sequence[object]]) -> None:
    """Each key completes "To ...", and its value is the command's words."""
    print()
    for purpose, words in steps.items():
        print(f"To {purpose}:")
        print_line(f"  {typed(*words)}")


def known_again(
    data: Sequence[Path], images: Path | None, columns: str | None, encoding: str | None
) -> list[object]:
    """Flags with which `predict` keeps these labels. Class folders mostly hold copies, not the
    archive's own files, so only tables count."""
    given = [("--known", source) for source in data if source.is_file()]
    reading = {"--images": images, "--columns": columns, "--encoding": encoding}
    needed = [pair for pair in reading.items() if given and pair[1] is not None]
    return [word for pair in (*given, *needed) for word in pair]


def _program() -> str:
    """After `make demo` the command is not on the PATH, so it goes by the path that started it."""
    is_off_path = Path(sys.argv[0]).stem == "shotfit" and not shutil.which("shotfit")
    return sys.argv[0] if is_off_path else "shotfit"
