"""Our keywords among the owner's, in the three lists that photo programs read.

    dc:subject               Paris                 every program, if the others are absent
    lr:hierarchicalSubject   Places|France|Paris   Lightroom and darktable
    digiKam:TagsList         Places/France/Paris   digiKam and Immich

A program reads one list in place of the others, so a list that we start begins with the owner's
keywords. A record in the packet says which are ours, field by field.
"""

import itertools
import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from shotfit.archive.tagging import xmp
from shotfit.archive.tagging.fields import DEFAULT_FIELD
from shotfit.archive.tagging.markup import NOT_XML
from shotfit.archive.tagging.xmp import Packet
from shotfit.tabular.keywords import join_keywords, levels

_FLAT, _LIGHTROOM, _DIGIKAM = LISTS = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"
_TREES = _LIGHTROOM, _DIGIKAM
_RECORD = "shotfit:Record"
_LABEL = "shotfit:Keyword"  # the default field's, and all the record that format 2 had

Keyword = tuple[str, ...]
"""Its levels, from the top down."""


class Given(NamedTuple):
    """A picture's labels in one field."""

    labels: tuple[str, ...] = ()
    is_known: bool = False


@dataclass(frozen=True)
class Record:
    """What shotfit has done to one packet.

    Attributes:
        fields: Each field's labels.
        known: The fields whose labels are a person's.
        theirs: What the packet had before, of all that our keywords may be taken for.
        withdrawn: Checksums of our earlier keywords, which a program may write back.
        started: For each list that we started, a checksum of the owner's keywords in it.
    """

    fields: dict[str, list[str]] = field(default_factory=dict)
    known: list[str] = field(default_factory=list)
    theirs: list[str] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    started: dict[str, str] = field(default_factory=dict)

    def given(self) -> dict[str, Given]:
        return {name: Given(tuple(own), name in self.known) for name, own in self.fields.items()}

    def keywords(self, names: Iterable[str] | None = None) -> list[Keyword]:
        """Those of some fields, or of all, each under its group."""
        return [
            _levels(label) if name == DEFAULT_FIELD else _levels(name) + _levels(label)
            for name in (self.fields if names is None else names)
            for label in self.fields.get(name, ())
        ]


def record_of(packet: Packet) -> Record | None:
    if (written := packet.text(_RECORD)) is None:
        return Record({DEFAULT_FIELD: [label]}) if (label := packet.text(_LABEL)) else None
    try:
        record = Record(**json.loads(written))
        words = [*record.known, *record.theirs, *record.withdrawn, *record.started.values()]
        if not all(
            isinstance(word, str) for word in itertools.chain(words, *record.fields.values())
        ):
            raise TypeError(written)
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"its {_RECORD} is damaged, or from a later shotfit") from error
    return record


def is_bare(packet: Packet) -> bool:
    """Whether it is a sidecar that format 2 made, with keywords and nothing else."""
    is_ours = packet.source.startswith(xmp.EMPTY.partition(b"</rdf")[0]) and _LABEL in packet
    return is_ours and len(packet) == 1 + sum(name in packet for name in LISTS)


def with_labels(
    packet: Packet,
    given: Mapping[str, Given],
    old: Record | None,
    inherited: Sequence[Keyword] = (),
) -> bytes:
    """With these fields' labels in place of those in the `old` record, and all else as it was.

    A keyword that the owner also gave stays theirs. `inherited` are more of the owner's.
    """
    old = old or Record()
    labels = old.fields | {name: [*filter(_levels, each.labels)] for name, each in given.items()}
    known = {*old.known} - {*given} | {name for name, each in given.items() if each.is_known}
    new = Record({name: labels[name] for name in sorted(labels) if labels[name]})
    before, after = old.keywords(), new.keywords()
    owners = _keys([*_entries(packet, LISTS), *inherited]) - (_traces(before) - {*old.theirs})
    withdrawn = {*old.withdrawn, *map(_checksum, _forms(before) - _forms(after) - {*old.theirs})}
    new = replace(
        new,
        known=sorted(known & {*new.fields}),
        theirs=sorted(_traces(after) & (owners | {*old.theirs})),
        withdrawn=sorted(withdrawn - {*map(_checksum, _forms(new.keywords(known)))}),
        started=old.started,
    )
    is_same = new == old and record_of(packet) == old
    if is_same and not any(_additions(packet, new, given, ()).values()):
        return packet.source

    staying = _keys(after)
    gone = [each for each in before if _key(each) not in staying]
    packet = _without(packet, gone, after, {*old.theirs})
    if not new.fields:
        unchanged = [n for n, was in old.started.items() if was == _sum_of(_entries(packet, [n]))]
        return packet.without(unchanged).source
    empty = [name for name in LISTS if not packet.items(name)]
    items = _additions(packet, new, given, inherited)
    started = dict(old.started)
    for name in empty:
        ours = _keys(each[-1:] if name == _FLAT else each for each in after) - {*new.theirs}
        if seeds := [each for each in _parsed(name, items[name]) if _key(each) not in ours]:
            started[name] = _sum_of(seeds)
    record = {name: part for name, part in asdict(replace(new, started=started)).items() if part}
    properties = {_RECORD: xmp.escaped(json.dumps(record, ensure_ascii=False, sort_keys=True))}
    if label := join_keywords(new.fields.get(DEFAULT_FIELD, ())):
        properties[_LABEL] = xmp.escaped(label)
    return packet.adding(properties, items)


def without_ours(packet: Packet, record: Record) -> Packet:
    """A picture's own metadata, less all that was ever copied into it from its sidecar."""
    gone = record.keywords() + _withdrawn(_entries(packet, LISTS), record)
    return _without(packet, gone, [], {*record.theirs})


def lacking(packet: Packet, words: Iterable[str]) -> dict[str, list[str]]:
    """What each list needs, so that every program shows both these and the flat keywords."""
    flat, trees = _entries(packet, [_FLAT]), _entries(packet, _TREES)
    # IPTC cuts a keyword at 64 bytes.
    cut = ("|".join(each).encode()[:64].decode(errors="ignore") for each in flat)
    known = _keys([*flat, *trees, *map(_levels, cut)])
    new = [k for key, k in _by_key(filter(None, map(_levels, words))).items() if key not in known]
    items = {_FLAT: [_spelled(_FLAT, each) for each in new]}
    for name in filter(packet.items, _TREES):
        had = _keys(_entries(packet, [name]))
        whole = _united(trees, [*flat, *new])
        items[name] = [_spelled(name, each) for each in whole if _key(each) not in had]
    return items


def owners_keywords(
    packets: Sequence[Packet], records: Iterable[Record], field: str | None = None
) -> list[Keyword]:
    """The keywords that are no guesses of ours. With `field`, nor our labels in other fields."""
    trees = [each for packet in packets for each in _entries(packet, _TREES)]
    flat = [each for packet in packets for each in _entries(packet, [_FLAT])]
    unwanted = set[str]()
    for record in records:
        stale = _withdrawn([*trees, *flat], record)
        kept = record.keywords(name for name in record.known if field in (None, name))
        unwanted |= _traces(record.keywords() + stale) - _keys(kept) - {*record.theirs}
        unwanted |= _keys(stale)
    trees, flat = ([k for k in each if _key(k) not in unwanted] for each in (trees, flat))
    found, group = _united(trees, flat), _levels(field or "")
    # Some programs list a keyword's parents beside it.
    parents = _keys(each[:depth] for each in found for depth in range(1, len(each)))
    found = [each for each in found if _key(each) not in parents]
    depth = len(group)
    return [k[depth:] if k[depth:] and _key(k[:depth]) == _key(group) else k for k in found]


def _without(
    packet: Packet, gone: Sequence[Keyword], staying: Sequence[Keyword], theirs: set[str]
) -> Packet:
    paths = _keys(gone) - theirs
    trees = [each for each in _entries(packet, _TREES) if _key(each) not in paths]
    ours, flat = _keys(staying), _keys(_entries(packet, [_FLAT]))
    words = paths | _keys(each[-1:] for each in gone)
    words -= _names(each[-1:] if _key(each) in ours else each for each in (*staying, *trees))
    # Lightroom and darktable put all of a keyword's levels in the flat list.
    words |= _names(each for each in gone if _names([each]) <= flat) - _names([*staying, *trees])
    doomed = dict.fromkeys(_TREES, paths) | {_FLAT: words - theirs}
    items = (
        item
        for name in LISTS
        for item in packet.items(name)
        if _key(_levels(item.text)) in doomed[name]
    )
    return packet.without([_RECORD, _LABEL], items)


def _additions(
    packet: Packet, record: Record, fields: Iterable[str], inherited: Sequence[Keyword]
) -> dict[str, list[str]]:
    """The items that each list lacks."""
    ours, theirs, additions = record.keywords(fields), {*record.theirs}, {}
    seeds = _united([*_entries(packet, _TREES), *inherited], _entries(packet, [_FLAT]))
    for name in LISTS:
        present = _entries(packet, [name])
        new = [] if present else list(seeds)
        # The owner's Animals|cat says all that our cat would.
        said = _names([*present, *new]) & theirs
        new += [each for each in ours if each[1:] or _key(each) not in said]
        once = _by_key(each[-1:] if name == _FLAT else each for each in new)
        had = _keys(present)
        additions[name] = [_spelled(name, each) for key, each in once.items() if key not in had]
    return additions


def _united(trees: Sequence[Keyword], flat: Sequence[Keyword]) -> list[Keyword]:
    """Each keyword once. A flat one that is a level of a hierarchy only repeats it."""
    repeated = _names(trees)
    return [*_by_key([*trees, *(each for each in flat if _key(each) not in repeated)]).values()]


def _entries(packet: Packet, names: Iterable[str]) -> list[Keyword]:
    return [k for name in names for k in _parsed(name, (item.text for item in packet.items(name)))]


def _parsed(name: str, items: Iterable[str]) -> list[Keyword]:
    if name == _DIGIKAM:
        items = (item.replace("/", "|").replace("\\", "/") for item in items)
    return [*filter(None, map(_levels, items))]


def _spelled(name: str, keyword: Keyword) -> str:
    if name == _DIGIKAM:  # It has no way to escape its separator.
        return "/".join(level.replace("/", "\\") for level in keyword)
    return "|".join(keyword)


@lru_cache(4096)
def _levels(keyword: str) -> Keyword:
    return levels(NOT_XML.sub(" ", keyword))


@lru_cache(4096)
def _key(keyword: Keyword) -> str:
    """The same however a program has cased the keyword or parted its levels."""
    return "|".join(levels(re.sub(r"[/\\]", "|", "|".join(keyword)))).casefold()


def _by_key(keywords: Iterable[Keyword]) -> dict[str, Keyword]:
    found: dict[str, Keyword] = {}
    for keyword in keywords:
        found.setdefault(_key(keyword), keyword)
    return found


def _keys(keywords: Iterable[Keyword]) -> set[str]:
    return {*map(_key, keywords)}


def _names(keywords: Iterable[Keyword]) -> set[str]:
    return _keys((level,) for keyword in keywords for level in keyword)


def _forms(keywords: Sequence[Keyword]) -> set[str]:
    """As programs write these back: whole, by the last level, or parted at commas by darktable."""
    parts = [*keywords, *(_levels(part) for k in keywords for part in "|".join(k).split(","))]
    return _keys([*parts, *(part[-1:] for part in parts)])


def _traces(keywords: Sequence[Keyword]) -> set[str]:
    """Their forms, and the parents and bare levels that programs list beside those."""
    forms = [*keywords, *map(_levels, _forms(keywords))]
    parents = (form[:depth] for form in forms for depth in range(1, len(form) + 1))
    return _keys(parents) | _names(forms)


def _withdrawn(keywords: Iterable[Keyword], record: Record) -> list[Keyword]:
    checksums = {*record.withdrawn}
    return [each for each in keywords if _checksum(_key(each)) in checksums]


def _checksum(key: str) -> str:
    return f"{zlib.crc32(key.encode()):08x}"


def _sum_of(keywords: Iterable[Keyword]) -> str:
    return _checksum("\n".join(sorted(_keys(keywords))))
