"""Labels as people type them: names that are no answer, and several spellings of one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from shotfit.common.errors import listed, warn
from shotfit.common.labels import NONE_OF_THESE
from shotfit.tabular.text import loose, tidy

_NOTHING = re.compile(r"[(\[]?(\?+|n[/.]a\.?)[)\]]?")
# These two are matched with a name's letters alone, so that "_to sort (2)" is among them.
_NO_LABEL = re.compile(
    r"(nolabels?|(un|non|not|notyet)(label+ed|sorted|annotated)|tbd"
    r"|(still)?(to|tobe|needs?|needto)(label+|sort|fil|classif|identif)(e|y|ed|ied|y?ing)?"
    r"|(label|sort)(me|later|out))(out|later|yet)?(data|images|photos|pictures|files|scans)?"
    r"|newfolder|untitledfolder|[未待]分[类類]|[未待]整理|新建文件夹|unsortiert|zusortieren|neuerordner"
    r"|atrier|aclasser|nouveaudossier|(sin|por)clasificar|nuevacarpeta"
)
_VAGUE = re.compile(
    r"unknown|unsure|unclear|not(sure|known|applicable)|dontknow|todo|tbc|inbox|null|nan"
    r"|un(classified|categori[sz]ed|assigned|tagged|identified)|ditto|不详|不詳|未知|不明"
)
_MARKS = re.compile(r'[-\u2013\u2014."\u201d\u3003]+')
_LONGEST = 60  # letters of a name that is compared with the others


def is_no_answer(label: str) -> bool:
    """Whether the name says "no label yet", as `?`, `n/a` and `to sort` do."""
    return bool(_NOTHING.fullmatch(loose(label)) or _NO_LABEL.fullmatch(_letters(label)))


def is_vague(label: str) -> bool:
    """Whether it may say so, as `unknown`, a dash and a ditto mark do."""
    return bool(_VAGUE.fullmatch(_letters(label)) or _MARKS.fullmatch(label))


def is_doubted(label: str) -> bool:
    """Whether it has a question mark, as `harbor?` has."""
    return bool(re.search(r"^\?|\?\)?$", loose(label)))


def unlabelled(labels: Iterable[str], source: Path) -> set[str]:
    """Those of the labels that only say "no label yet", with a warning for each kind of doubt."""
    labels = set(labels)
    blanks = set(filter(is_no_answer, labels))
    vague = {label for label in labels - blanks if is_vague(label) or is_doubted(label)}
    if len(labels - blanks) < 2:  # Bottles may be sorted into 'label' and 'no_label'.
        blanks, vague = set(), vague | blanks
    if blanks:
        warn(
            f"Skipped {listed(sorted(blanks))} in {source}: the name says that these images have "
            "no label. If it is a class, rename it."
        )
    if vague:
        warn(
            f"{listed(sorted(vague))} in {source} is taken as a class. If these images have no "
            f"label yet, take them out; if they belong to no class, call them '{NONE_OF_THESE}'."
        )
    return blanks


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each name, the commonest of those that differ from it only in case, spaces or form."""
    first: dict[str, str] = {}
    in_order = sorted(counts, key=counts.__getitem__, reverse=True)
    return {name: first.setdefault(loose(name), name) for name in in_order}


def warn_of_twins(names: Iterable[str], source: Path) -> None:
    """Nobody makes two folders by a slip of the hand, so `A` and `a` may well be two classes."""
    counts = Counter(map(loose, distinct := set(map(tidy, names))))
    if twins := sorted(name for name in distinct if counts[loose(name)] > 1):
        warn(
            f"In {source}, {listed(twins)} differ only in case or spacing. A fit keeps such "
            "classes apart, and a project takes them as one. Merge the folders, or rename one."
        )


def run_together(keywords: Iterable[str], marks: str) -> list[str]:
    """Those that may be lists: a name that follows one of the `marks` also begins a keyword."""
    parts = {keyword: list(map(loose, re.split(marks, keyword))) for keyword in keywords}
    firsts = {own[0] for own in parts.values()}
    return [keyword for keyword, own in parts.items() if firsts.intersection(own[1:]) - {own[0]}]


def near_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The names that may be slips for a commoner or earlier one, each with that one.

    They differ in punctuation or accents, or by a plural or one slip of the hand.
    """
    # Two names that are one slip apart are the same once each has lost a letter, or none.
    by_stub: dict[str, list[tuple[str, str]]] = defaultdict(list)
    near = {}
    for name in sorted(counts, key=counts.__getitem__, reverse=True):
        if not 0 < len(word := _letters(name)) <= _LONGEST:
            continue
        numbers = re.findall(r"\d+", name)
        stubs = [f"{numbers}{word[:at]}{word[at + 1 :]}" for at in range(len(word), -1, -1)]
        others = (other for stub in stubs for other in by_stub.get(stub, ()))
        if like := next((o for o, known in others if _is_slip(name, word, o, known)), None):
            near[name] = like
        else:
            for stub in stubs:
                by_stub[stub].append((name, word))
    return near


def _is_slip(name: str, word: str, other_name: str, other: str) -> bool:
    short, long = sorted((word, other), key=len)
    if short == long or long == f"{short}s":
        return len(short) > 2
    # In a short word another letter makes another word: horse and house, or type A and type B.
    words, others = (set(re.findall(r"[^\W_]+", each.casefold())) for each in (name, other_name))
    shortest = min(map(len, words ^ others), default=0)
    if len(short) < len(long) or sorted(short) == sorted(long):
        return shortest >= 5
    return shortest >= 7 and sum(a != b for a, b in zip(short, long, strict=True)) == 1


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", name.casefold())))
