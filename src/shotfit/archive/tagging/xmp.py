"""The properties of an XMP packet, read and edited where they stand.

Libraries write a whole packet out again, and may drop what they do not know of a program's edits.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from xml.sax.saxutils import escape, quoteattr

from shotfit.archive.tagging.markup import NOT_XML, Edit, Element, edited, parse

_MOST_BYTES, _MOST_ITEMS = 32_000_000, 10_000

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NAMESPACES = {
    "rdf": _RDF,
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "shotfit": "urn:shotfit:xmp:1/",
}
_DEPTH = 6  # xmpmeta, RDF, Description, a property, its array, an item
_SAYS_NOTHING = re.compile(r"xmlns.*|(.*:)?about")

EMPTY = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n'
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF xmlns:rdf="{_RDF}">\n</rdf:RDF>\n'
    '</x:xmpmeta>\n<?xpacket end="w"?>\n'
).encode()


class Packet:
    """It and its methods raise ValueError for XMP that cannot be changed safely."""

    def __init__(self, source: bytes) -> None:
        check_size(len(source))
        self.source = source
        root = parse(source.rstrip(b"\0"), _DEPTH)
        top = (root, *root.children)
        if not (found := [element for element in top if element.expanded() == f"{_RDF}RDF"]):
            raise ValueError("it holds no XMP")
        self.rdf = found[0]
        self._elements: dict[str, list[Element]] = {}
        self._attributes: dict[str, list[tuple[Element, str]]] = {}
        for owner in self.rdf.children:
            for child in owner.children:
                self._elements.setdefault(child.expanded(), []).append(child)
            for name in owner.attributes:  # Many programs write a simple property as one.
                if not _SAYS_NOTHING.fullmatch(name):
                    self._attributes.setdefault(owner.expanded(name), []).append((owner, name))

    def __contains__(self, name: str) -> bool:
        return _expanded(name) in self._elements or _expanded(name) in self._attributes

    def __len__(self) -> int:
        return len(self._elements.keys() | self._attributes.keys())

    def text(self, name: str) -> str | None:
        values = [element.text for element in self._elements.get(_expanded(name), ())]
        pairs = self._attributes.get(_expanded(name), ())
        return next(iter([*values, *(owner.attributes[given] for owner, given in pairs)]), None)

    def has_value(self, name: str) -> bool:
        """Cameras write empty properties, which must not stand in for EXIF's."""

        def says(element: Element) -> bool:
            return any(map(says, element.children)) or bool(element.text.strip())

        elements = self._elements.get(_expanded(name), ())
        return any(map(says, elements)) or bool((self.text(name) or "").strip())

    def items(self, name: str) -> list[Element]:
        items = [item for array in self._arrays(name) for item in array.children]
        if len(items) > _MOST_ITEMS:
            raise ValueError(f"it has more than {_MOST_ITEMS:,} keywords, which is the limit")
        return items

    def without(self, names: Iterable[str], items: Iterable[Element] = ()) -> "Packet":
        """Any list or description that these properties and items leave empty goes too."""
        wholes = list(map(_expanded, names))
        pairs = [pair for name in wholes for pair in self._attributes.get(name, ())]
        gone = {element.start for name in wholes for element in self._elements.get(name, ())}
        gone |= {item.start for item in items}

        def is_gone(element: Element) -> bool:
            if element.start in gone:
                return True
            says_more = not all(map(_SAYS_NOTHING.fullmatch, element.attributes))
            return bool(element.children) and not says_more and all(map(is_gone, element.children))

        def removals(parent: Element) -> Iterator[Edit]:
            for child in parent.children:
                yield from [child.remove()] if is_gone(child) else removals(child)

        if not (gone or pairs):
            return self
        edits = [*(owner.set(name, None) for owner, name in pairs), *removals(self.rdf)]
        return Packet(edited(self.source, edits))

    def adding(self, properties: Mapping[str, str], items: Mapping[str, Iterable[str]]) -> bytes:
        """With new properties, given as markup, and with more items in lists, new or not."""
        edits, new = [], dict(properties)
        for name, words in items.items():
            if arrays := self._arrays(name):
                if markup := _items(words, arrays[0].prefix):
                    edits.append(arrays[0].append(markup))
            elif words := list(words):
                new[name] = array("Seq" if name == "digiKam:TagsList" else "Bag", words)
        return edited(self.source, [*edits, self._describing(new)] if new else edits)

    def _describing(self, properties: Mapping[str, str]) -> Edit:
        """Adds a description. All those of one packet must be about the same thing."""
        abouts = (
            value
            for description in self.rdf.children
            for name, value in description.attributes.items()
            if name.endswith("about")
        )
        prefixes = dict.fromkeys(["rdf", *(name.partition(":")[0] for name in properties)])
        declared = "".join(f' xmlns:{prefix}="{_NAMESPACES[prefix]}"' for prefix in prefixes)
        inside = "".join(f"\n <{name}>{value}</{name}>" for name, value in properties.items())
        about = quoteattr(next(abouts, ""))
        return self.rdf.append(
            f"<rdf:Description rdf:about={about}{declared}>{inside}\n</rdf:Description>"
        )

    def _arrays(self, name: str) -> list[Element]:
        properties = self._elements.get(_expanded(name), [])
        arrays = [array for each in properties for array in each.named("Bag") + each.named("Seq")]
        if len(arrays) != len(properties) or _expanded(name) in self._attributes:
            raise ValueError(f"its {name} is not a list of keywords")
        return arrays


def as_sidecar(source: bytes) -> Packet:
    """A picture's packet, or none, within the wrapping of a new sidecar."""
    descriptions = []
    for owner in Packet(source or EMPTY).rdf.children:
        # It takes along the namespaces that were declared around it.
        outer = {f"xmlns:{p}".rstrip(":"): uri for p, uri in owner.namespaces.items()}
        there = {*owner.attributes, "xmlns:x", *["xmlns:rdf"] * (outer.get("xmlns:rdf") == _RDF)}
        declared = "".join(f" {n}={quoteattr(u)}" for n, u in outer.items() if n not in there)
        rest = source[owner.start : owner.end].decode()[1 + len(owner.tag) :]
        descriptions.append(f"<{owner.tag}{declared}{rest}\n")
    return Packet(edited(EMPTY, [Packet(EMPTY).rdf.append("".join(descriptions))]))


def check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError(f"it holds more than {_MOST_BYTES // 10**6} MB of XMP, which is the limit")


def escaped(value: str) -> str:
    return escape(NOT_XML.sub(" ", value), {"\r": "&#xD;"})


def array(kind: str, words: Iterable[str]) -> str:
    return f"<rdf:{kind}>{_items(words, 'rdf:')}</rdf:{kind}>"


def in_any_language(value: str) -> str:
    return f'<rdf:Alt><rdf:li xml:lang="x-default">{escaped(value)}</rdf:li></rdf:Alt>'


def _items(words: Iterable[str], prefix: str) -> str:
    return "".join(f"<{prefix}li>{escaped(word)}</{prefix}li>" for word in words)


def _expanded(name: str) -> str:
    prefix, _, local = name.partition(":")
    return _NAMESPACES[prefix] + local
