"""What a spreadsheet's cell shows, and what it holds besides: a link, or an unformatted number."""

import datetime
import functools
import re
from collections import deque
from collections.abc import Callable

_FORMAT_PART = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE | re.DOTALL)
_FORMULA_PART = re.compile(r'"(?:[^"]|"")*"|\[\.[^\]]*\]|[\w.$]+\(?|\S')
_REFERENCE = re.compile(r"(?:\[\.)?\$?([A-Z]{1,3})\$?(\d+)\]?")  # A2, or [.A2] in OpenDocument


class Cell(str):
    """The text of a cell that has more to it. Other cells are plain strings."""

    link = ""
    unformatted = ""


def linked(text: str, link: str) -> Cell:
    cell = Cell(text or link)
    cell.link, cell.unformatted = link, getattr(text, "unformatted", "")
    return cell


def formatted(text: str, unformatted: str) -> str:
    if text == unformatted or not text:
        return unformatted
    cell = Cell(text)
    cell.unformatted = unformatted
    return cell


def shown(value: object, number_format: str = "General") -> str:
    """The value as text. Formats that make a name of it are followed, as `"INV-"00000` does."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
    plain = f"{value:.15g}" if isinstance(value, float) else str(value).strip()
    if number_format == "General" or not plain or not (parts := _format_parts(number_format)):
        return plain
    if isinstance(value, int | float) and value >= 0 and {"0", "#"} & set(parts):
        return formatted(_in_digits(value, parts).strip(), plain)
    if "@" in parts or ("General" in parts and not isinstance(value, str)):
        text = "".join(plain if part in ("@", "General") else part[1:] for part in parts)
        return formatted(text.strip(), plain)
    return plain


@functools.lru_cache(maxsize=256)
def _format_parts(number_format: str) -> tuple[str, ...]:
    """Placeholders, and literal text behind an apostrophe. Empty for a format of quantities."""
    parts = []
    for part in _FORMAT_PART.findall(number_format):
        if part == ";":  # The rest is for negative numbers.
            break
        if part in ("%", ",", "?") or re.match(r"\[[<=>]", part):
            return ()
        if part in ("0", "#", ".", "@") or part.title() == "General":
            parts.append(part.title())
        elif part == "+" and parts[-1:] in (["'E"], ["'e"]):
            return ()
        elif len(part) == 1 or part[0] in '"\\':
            parts.append("'" + (part.strip('"') if part[0] == '"' else part[-1]))
    return tuple(parts)


def _in_digits(value: float, parts: tuple[str, ...]) -> str:
    point = parts.index(".") if "." in parts else len(parts)
    decimals = [part for part in parts[point:] if part in ("0", "#")]
    whole, _, fraction = f"{value:.{len(decimals)}f}".partition(".")
    digits = list(whole.lstrip("0").zfill(parts[:point].count("0")))
    after = deque(fraction.rstrip("0").ljust(decimals.count("0"), "0"))
    first = min(parts.index(mark) for mark in ("0", "#", ".") if mark in parts)
    written = [part[1:] if part[0] == "'" else "." * (part == ".") for part in parts]
    for at in range(point - 1, first, -1):
        if parts[at] in ("0", "#") and digits:
            written[at] = digits.pop()
    written[first] = "".join(digits) + written[first]  # It takes all that are left.
    for at in range(point, len(parts)):
        if parts[at] in ("0", "#") and after:
            written[at] = after.popleft()
    return "".join(written)


def with_formula(text: str, formula: str, cell_at: Callable[[int, int], str]) -> str:
    """The cell with the link of its HYPERLINK formula, if that only joins texts and other cells.

    `cell_at` is given a row and a column, both from 1.
    """
    parts = deque[str](_FORMULA_PART.findall(formula))

    def arguments() -> list[str]:
        found = [term()]
        while (mark := parts.popleft()) != ")":
            if mark not in ("&", ",", ";"):
                raise ValueError(mark)
            found.append(found.pop() + term() if mark == "&" else term())
        return found

    def term() -> str:
        if (part := parts.popleft()).startswith('"'):
            return part[1:-1].replace('""', '"')
        if reference := _REFERENCE.fullmatch(part):
            column = functools.reduce(lambda n, letter: 26 * n + ord(letter) - 64, reference[1], 0)
            cell = cell_at(int(reference[2]), column)
            return getattr(cell, "unformatted", "") or str(cell)
        if part.upper().endswith(("CONCAT(", "CONCATENATE(")):
            return "".join(arguments())
        if part.upper() == "TEXT(":
            number, number_format = arguments()
            return str(shown(float(number), number_format))
        return str(int(part))

    try:
        while parts.popleft().upper() != "HYPERLINK(":
            pass
        link, *name = arguments()
    except (IndexError, RecursionError, ValueError):
        return text
    return linked(text or "".join(name), link)
