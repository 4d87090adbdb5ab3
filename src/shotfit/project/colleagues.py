"""A colleague's help: the page that they are sent, and the answers that come back from it.

An answer becomes a label, under their name, only where there is none. Each is also remembered with
the time of the label that it met. So a disagreement lasts until the picture is labelled again, and
a file that is given twice brings nothing that the owner has settled since.
"""

import codecs
import json
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shotfit.common.errors import ShotfitError
from shotfit.common.labels import NONE_OF_THESE
from shotfit.images.fingerprints import as_fingerprint
from shotfit.outputs import starts_with
from shotfit.predictions.rows import REVIEWED, SAMPLED, SUGGESTED, Row, read_stamped_rows
from shotfit.project.drafts import Draft
from shotfit.project.keywords.drafts import KeywordDraft
from shotfit.project.labels import Labels, counted
from shotfit.project.questions import askable
from shotfit.tabular.keywords import join_keywords, split_keywords
from shotfit.tabular.tables import find_table
from shotfit.tabular.text import loose, tidy

if TYPE_CHECKING:
    from shotfit.project.field import Field

BATCH, MOST = 60, 1000  # pictures on a page
_ITEM = "answer "  # begins the key in `Labels.imported`, before the picture and the person


@dataclass(frozen=True)
class Answered:
    """What became of the answers that `Field.take_answers` was given.

    Attributes:
        taken: Those that are labels now.
        agreed: Those for a picture that had the same label already.
        disagreed: Those for a picture that has another label, which it keeps.
        repeated: Those that were given before, and so change nothing.
        lost: Those for a picture that is not in the archive.
        held: Those given with a guess in sight, for a picture that the open check may ask about.
            Give the file again once the check has ended.
    """

    taken: int = 0
    agreed: int = 0
    disagreed: int = 0
    repeated: int = 0
    lost: int = 0
    held: int = 0


@dataclass(frozen=True)
class Disagreement:
    """A picture for which two people chose different classes. Labelling it again settles that.

    Attributes:
        path: A file that holds the picture.
        label: The label that it has.
        by: Who gave that.
        answer: The other class.
        colleague: Who chose that.
    """

    path: str
    label: str
    by: str
    answer: str
    colleague: str


class Objection(NamedTuple):
    who: str
    name: str  # of the class that they chose, as it is called now, or their keywords
    class_id: int | None  # if the field has it


def save_page(field: "Field", path: Path, count: int | None) -> int:
    from shotfit.archive.predictions import Predictions
    from shotfit.pages.page import check_page
    from shotfit.pages.review import write_review

    if count is not None and not 1 <= count <= MOST:
        raise ShotfitError(f"A page holds 1 to {MOST:,} pictures, not {count:,}.")
    check_page(path)
    gallery, is_check = field.project.whole(), bool(field.checks.open())
    if is_check:  # The file holds no guess, so that not even its source gives one away.
        places = gallery.present(field.checks.upcoming(count or _enough(field)))
        rows = [Row(gallery.pictures.paths[at], None, None, "unsure") for at in places]
    else:
        rows = field.suggest(count or BATCH) if askable(field, gallery).any() else []
        rows = [  # "not assured" would mean nothing to its reader.
            replace(r, status="ok", reason="") if r.reason == "not assured" else r for r in rows
        ]
    if not rows:
        raise ShotfitError("No picture is left for a colleague to label.")
    files = {row.path: row.path for row in rows}
    asked = Predictions(rows, files, SAMPLED if is_check else SUGGESTED)
    about = field.project.title + f", {field.name}" * (len(field.project.fields()) > 1)
    title = f"{about}: {'a check' if is_check else 'pictures to label'}"
    page = write_review(path, asked, title, len(rows), field.classes, field.multiple, field.name)
    return page.shown


def _enough(field: "Field") -> int:
    """The check stops by itself, perhaps later than expected, and no page can know when."""
    progress = field.checks.progress()
    return min(MOST, round(1.5 * progress.expected_more)) if progress else 0


def take_answers(field: "Field", path: Path, who: str, encoding: str | None) -> Answered:
    if not (who := tidy(who)):
        raise ShotfitError("Say whose answers these are.")
    stamped = [pair for pair in read_stamped_rows(path, encoding) if pair[0].label is not None]
    if not stamped or any(stamp not in (SAMPLED, REVIEWED) for _, stamp in stamped):
        raise ShotfitError(f"{path} is not a table of answers. Give the one that Download saved.")
    columns = _columns(path, encoding)
    for then in {row.get("field", "") for row in columns}:
        name = field.project.renamed().get(then, then)
        if any(other.name == name for other in field.project.fields() if other is not field):
            raise ShotfitError(f"{path} is about “{name}”, not “{field.name}”. Choose that field.")
    if any((row.keywords is not None) != field.multiple for row, _ in stamped):
        has = "one label a picture" if field.multiple else "keywords"
        raise ShotfitError(
            f"{path} has {has}, so it is not about “{field.name}”. Choose its field."
        )
    held = field.project.whole().held.values()
    pictures = {as_fingerprint(file.hash): file.picture for file in held}
    found = {
        pictures[r.fingerprint]: (r, stamp) for r, stamp in stamped if r.fingerprint in pictures
    }
    if not found:
        raise ShotfitError(f"{path} is about none of this archive's pictures. Is it another's?")
    counts = Counter(lost=sum(row.fingerprint not in pictures for row, _ in stamped))
    offered = _offered(columns) if field.multiple else {}
    with field.edit() as draft:
        labels, drawn = field.labels, field.checks.hidden()
        for picture, (row, stamp) in found.items():
            is_swayed = stamp != SAMPLED and picture in drawn and picture not in labels.taught
            name = join_keywords(sorted(map(str, row.labels))) or NONE_OF_THESE
            asked = _ids_of(offered.get(row.path, frozenset()), labels)
            counts["held" if is_swayed else _take(draft, who, picture, name, asked)] += 1
        draft.title = f"Took {counted(len(found), 'answer')} from {who}"
    return Answered(**counts)


def _columns(path: Path, encoding: str | None) -> list[dict[str, str]]:
    """For each row, with the cells that predictions do not have."""
    table = find_table(path, "utf-8" if starts_with(codecs.BOM_UTF8, path) else encoding, ["path"])
    columns = {name: [name] for name in ("path", "label", "has not", "not asked", "field")}
    return [cells for _, cells in table.records(columns)] if table else []


def _offered(rows: list[dict[str, str]]) -> dict[str, frozenset[str]]:
    """For each row, the keywords that its page had. The field may have gained some since."""
    lists = {row.get(column, "") for row in rows for column in ("label", "has not")}
    every = frozenset(name for cell in lists for name in split_keywords(cell))
    return {row["path"]: every - {*split_keywords(row.get("not asked", ""))} for row in rows}


def _ids_of(names: Set[str], labels: Labels) -> set[int]:
    """To lack a keyword says nothing of one that it has been merged into."""
    found = ((name, id) for name in names if (id := labels.called(name)))
    return {
        id
        for name, id in found
        if loose(name) == loose(labels.name(id)) or not labels.classes[id].merged
    }


def _take(draft: Draft, who: str, picture: str, name: str, asked: Set[int]) -> str:
    """Gives the attribute of `Answered` that counts it."""
    labels, item = draft.start, f"{_ITEM}{picture} {loose(who)}"
    _, before, met, was = json.loads(labels.imported.get(item, '["", "", "", ""]'))
    if loose(before) == loose(name):
        return "repeated"
    label = labels.latest(picture) if picture in labels.labels else None
    # They may change their own mind, until somebody else has labelled the picture.
    is_theirs = label and (was, met) == ("taken", label.at)
    if label and not is_theirs and _differs(labels, picture, name, asked):
        outcome = "disagreed"
    elif label and not is_theirs and picture in labels.taught:
        outcome = "agreed"
    elif isinstance(draft, KeywordDraft):
        label, outcome = draft.give_as(who, picture, split_keywords(name), asked), "taken"
    else:
        label, outcome = draft.label_as(who, picture, name), "taken"
    draft.remember(item, json.dumps([who, name, label.at, outcome]))
    return outcome


def _differs(labels: Labels, picture: str, name: str, asked: Set[int]) -> bool:
    if not labels.multiple:
        return picture in labels.taught and labels.called(name) != labels.taught[picture]
    theirs, known = set(map(labels.called, split_keywords(name))), labels.answers(picture)
    is_news = picture in labels.taught and not theirs <= known.keys()
    return is_news or any(known[id] != (id in theirs) for id in known.keys() & {*asked, *theirs})


def objections(labels: Labels) -> dict[str, list[Objection]]:
    """The answers that differ from a label, by picture, until it is labelled again."""
    found: dict[str, list[Objection]] = {}
    for item, said in labels.imported.items():
        if item.startswith(_ITEM) and (picture := item.split()[1]) in labels.labels:
            who, name, met, was = json.loads(said)
            is_open = (was, met) == ("disagreed", labels.latest(picture).at)
            # Their classes may have been merged since.
            if is_open and _differs(labels, picture, name, labels.classes.keys()):
                id = None if labels.multiple else labels.called(name)
                objection = Objection(who, name if id is None else labels.name(id), id)
                found.setdefault(picture, []).append(objection)
    return found


def answerers(labels: Labels) -> set[str]:
    """The colleagues whose answers have been taken."""
    return {json.loads(said)[0] for item, said in labels.imported.items() if item.startswith(_ITEM)}


def disagreements(field: "Field") -> list[Disagreement]:
    gallery, labels = field.project.whole(), field.labels
    found = [
        Disagreement(gallery.files(p)[0], labels.words(p), labels.latest(p).who, own.name, own.who)
        for p, each in objections(labels).items()
        if p in gallery.positions
        for own in each
    ]
    return sorted(found, key=lambda own: (own.path, own.colleague))
