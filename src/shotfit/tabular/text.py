"""Text files, and names as people type them."""

import codecs
import functools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import chardet

from shotfit.common.errors import ShotfitError, flag, in_app, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import as_seen

ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "utf-16": "Unicode (UTF-16)",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp874": "Thai",
    "cp1258": "Vietnamese",
    "gb18030": "Chinese, simplified",
    "big5hkscs": "Chinese, traditional",
    "cp932": "Japanese",
    "cp949": "Korean",
}
"""Those in which Windows and its spreadsheets save text. Any other has to be named."""

_CANDIDATES = (*ENCODINGS, "ascii", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32")
_CELL = re.compile(r'[^,;\t"\r\n]+')
_CODE_FENCE = re.compile(r"^```\w*(?=\s*$)")  # Left around a list pasted from a web page.


def cannot_read(path: StrPath, error: OSError) -> ShotfitError:
    remedy = "Check the path"
    if isinstance(error, PermissionError):  # which is all that Windows says of an open file
        remedy = "If another program has it open, close it there"
    return ShotfitError(f"Cannot read {path}: {error.strerror or error}. {remedy}.")


def encoding_of(path: Path, encoding: str | None) -> str:
    """The codec in which a text file is read: the one that is given, or else the likeliest."""
    try:
        with path.open("rb") as file:
            content = file.read(len(codecs.BOM_UTF8) if encoding else -1)
    except OSError as error:
        raise cannot_read(path, error) from error
    # One `encoding` is given for all of a command's tables, and ours begin with this mark.
    if encoding and content != codecs.BOM_UTF8:
        return encoding
    # All of it is looked at, since the first accent may be on the last line.
    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_CANDIDATES, compat_names=False
    )["encoding"]
    if found is None or found == "ascii":
        return "utf-8"
    if not (found.startswith("utf") or content.isascii()):
        _warn_of_code_page(path, content.decode(found, "replace"), found)
    return found


def _warn_of_code_page(path: Path, text: str, codec: str) -> None:
    """Such a file does not say which it is in, and a few names are too little to be sure from."""
    cells = (cell for cell in dict.fromkeys(_CELL.findall(text)) if not cell.isascii())
    by_letter = {letter: cell[:40] for cell in cells for letter in cell if not letter.isascii()}
    remedy = in_app("choose another “Encoding”", f"give its encoding with {flag('encoding')}")
    warn(
        f"{path} does not say its encoding. Read as {codec} ({ENCODINGS.get(codec, codec)}), it "
        f"has {listed(dict.fromkeys(by_letter.values()))}. If that is wrong, save it as CSV in "
        f"UTF-8, or {remedy}."
    )


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines of a text file, with their endings and without a byte-order mark."""
    codec = encoding_of(path, encoding)
    try:
        with path.open(encoding=codec, newline="") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise ShotfitError(
                        f"Line {number} of {path} has a null character, so it is not {codec} text. "
                        "Open it in a spreadsheet, and save it again as CSV."
                    )
                yield _CODE_FENCE.sub("", line.removeprefix("\ufeff"))
    except OSError as error:
        raise cannot_read(path, error) from error
    except UnicodeError as error:
        other = flag("encoding", "cp1252" if codec != "cp1252" else "gb18030")
        remedy = in_app("choose another “Encoding”", f"give its encoding, such as {other}")
        raise ShotfitError(
            f"{path} is not {codec} text. Save it as CSV in UTF-8, or {remedy}."
        ) from error
    except LookupError as error:
        raise ShotfitError(
            f"Unknown encoding '{encoding}'. Give a name such as gb18030 or cp1252."
        ) from error


@functools.lru_cache(maxsize=4096)  # Labels and headings recur.
def tidy(name: str) -> str:
    """The name without differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", as_seen(name)).split())


@functools.lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """What is left of a name when case, Unicode form, spaces and underscores do not count."""
    words = tidy(unicodedata.normalize("NFKC", name).casefold().replace("_", " "))
    return re.sub(r"(?<!\d) | (?!\d)", "", words)  # 1_10 is not 11_0.
