"""Editing XML where it stands. A parser that writes it out again would change the rest too."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

_TAG = re.compile(rb"""<(?:[^>"']+|"[^"]*"|'[^']*')*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")

NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")

Edit = tuple[int, int, str]
"""The text that replaces the bytes from one offset to another."""


@dataclass(slots=True)
class Element:
    """Its bytes run from `start` to `end`, and those within its tags from `opened` to `closing`."""

    source: bytes = field(repr=False)
    tag: str
    attributes: dict[str, str]
    namespaces: dict[str, str]
    start: int
    opened: int
    closing: int = 0
    end: int = 0
    texts: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.texts)

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    @property
    def prefix(self) -> str:
        return self.tag.removesuffix(self.name)

    def expanded(self, name: str | None = None) -> str:
        """The tag, or an attribute's name, with its namespace in place of its prefix."""
        prefix, _, local = (name or self.tag).rpartition(":")
        return self.namespaces.get(prefix, "") + local

    def named(self, name: str) -> list["Element"]:
        return [child for child in self.children if child.name == name]

    def append(self, markup: str) -> Edit:
        """On an element without content, only once."""
        if self.opened == self.end:
            return self.end - 2, self.end, f">{markup}</{self.tag}>"
        return self.closing, self.closing, markup

    def remove(self) -> Edit:
        return self.start, self.end, ""

    def set(self, name: str, value: object | None) -> Edit:
        """Change an attribute that it has or with None take it away."""
        matches = _ATTRIBUTE.finditer(self.source, self.start, self.opened)
        found = next(match for match in matches if match[1] == name.encode())
        return *found.span(), "" if value is None else f" {name}={quoteattr(str(value))}"


def parse(source: bytes, depth: int = 100) -> Element:
    """The root of a UTF-8 document, and elements down to `depth`. It raises ValueError."""
    top = Element(source, "", {}, {}, 0, 0)
    parser, path = expat.ParserCreate("utf-8"), [top]
    level = 0

    def open_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal level
        if (level := level + 1) > depth:
            return
        if not (found := _TAG.match(source, parser.CurrentByteIndex)) or b"\0" in found[0]:
            raise ValueError("it is not UTF-8")
        declared = {name[6:]: uri for name, uri in attributes.items() if name.startswith("xmlns")}
        namespaces = path[-1].namespaces | declared if declared else path[-1].namespaces
        path[-1].children.append(
            element := Element(source, tag, attributes, namespaces, *found.span())
        )
        path.append(element)

    def close_element(_: str) -> None:
        nonlocal level
        if (level := level - 1) >= depth:
            return
        element = path.pop()
        if source.endswith(b"/>", element.start, element.opened):
            element.closing = element.end = element.opened
        else:
            element.closing = parser.CurrentByteIndex
            element.end = source.index(b">", element.closing) + 1

    def add_text(text: str) -> None:
        if level <= depth and not path[-1].children:
            path[-1].texts.append(text)

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a document type")  # whose entities have no place in the bytes

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = open_element, close_element
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = add_text, refuse_doctype
    try:
        parser.Parse(source, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not sound XML ({error})") from error
    return top.children[0]


def edited(source: bytes, edits: Iterable[Edit]) -> bytes:
    """Edits must not overlap. Insertions at one place keep their order."""
    pieces, at = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[at:start], text.encode()]
        at = end
    return b"".join([*pieces, source[at:]])
