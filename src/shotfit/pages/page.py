"""Self-contained web pages: the markup, style, modules, data and pictures in one file."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from string import Template
from urllib.parse import quote

from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath
from shotfit.outputs import check_output, holds, write_output

WEB = Path(__file__).resolve().parent / "web"

_IMPORTED_MODULE = re.compile(r'(?<=from ")\.[\w./-]+\.js(?=";)')
_IMPORTED_STYLE = re.compile(r'@import "([\w./-]+)";')


def check_page(path: Path, *inputs: StrPath | None) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ShotfitError(f"Cannot write a page to {path}. End its name in .html.")
    check_output(path, *inputs)


def write_page(path: Path, name: str, data: Mapping[str, object]) -> None:
    """Users' text enters only as JSON, which the page's script never reads as markup."""
    modules: dict[str, str] = {}
    page = Template((WEB / "offline.html").read_text("utf-8")).substitute(
        style=_with_imports(WEB / name / "style.css"),
        body=(WEB / name / "body.html").read_text("utf-8"),
        data=json.dumps(data, ensure_ascii=False).replace("<", r"\u003c"),
        main=_embed(WEB / name / "main.js", modules),
        modules=json.dumps({"imports": modules}),
    )
    is_page = partial(holds, b"<title>shotfit</title>")
    write_output(path, page.encode(errors="backslashreplace"), is_page)


def write_printable(path: Path, name: str, facts: Mapping[str, object]) -> None:
    """A page without scripts. The template escapes users' text."""
    import jinja2

    source = (WEB / name / "page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(facts, style=_with_imports(WEB / name / "style.css"))
    is_page = partial(holds, b'<meta name="generator" content="shotfit">')
    write_output(path, page.strip().encode(errors="backslashreplace"), is_page)


def _with_imports(style: Path) -> str:
    return _IMPORTED_STYLE.sub(
        lambda found: _with_imports(style.parent / found[1]), style.read_text("utf-8")
    )


def _embed(module: Path, modules: dict[str, str]) -> str:
    """Add a module and those that it imports to an import map, and return its name there."""
    name = module.resolve().relative_to(WEB).as_posix()
    if name not in modules:
        modules[name] = ""  # in case of a cycle
        source = _IMPORTED_MODULE.sub(
            lambda found: _embed(module.parent / found[0], modules), module.read_text("utf-8")
        )
        modules[name] = f"data:text/javascript;charset=utf-8,{quote(source, safe=' (){}=,.;:')}"
    return name
