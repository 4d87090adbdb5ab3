"""The page on which predictions are confirmed and corrected."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shotfit.archive.doubt import EXAMPLES, sureness, worth_checking
from shotfit.archive.predictions import Predictions
from shotfit.common.errors import UnreadableImageError, warn
from shotfit.common.labels import NONE_OF_THESE, is_none_of_these
from shotfit.images.fingerprints import fingerprints
from shotfit.images.walking import short_names
from shotfit.pages.page import write_page
from shotfit.pages.pictures import thumbnails
from shotfit.predictions.rows import REVIEWED, SAMPLED, SEARCHED, SUGGESTED, Row

_KINDS = {SEARCHED: "search", SUGGESTED: "suggestions", SAMPLED: "sample"}


class Reviewed(NamedTuple):
    shown: int
    lost: int  # images that had a label, but cannot be read now


def write_review(
    path: Path,
    predictions: Predictions,
    title: str,
    limit: int,
    project_classes: Sequence[str] | None = None,
    multiple: bool = False,
    field: str = "",
) -> Reviewed:
    """With `project_classes` it is a colleague's page, whose answers go back to that `field`.

    It asks for keywords if the rows have them, or with `multiple`.
    """
    rows, chosen = predictions.rows, _chosen(predictions, limit)
    files = [predictions.files[row.path] for row in chosen]
    names = short_names(files, predictions.files.values())
    pictures, lost = [], {}
    for row, file, source, mark in zip(
        chosen, files, thumbnails(files), fingerprints(files), strict=True
    ):
        if isinstance(source, UnreadableImageError):
            warn(str(source))
            lost[row.path] = source.reason
        else:
            pictures.append(_picture(row, names[file], mark, source))

    kept = [row for row in rows if row.path not in lost]
    runners_up = {_name(label): 0 for row in rows for label, _ in row.alternatives}
    others = runners_up | dict.fromkeys(project_classes or (), 0)
    classes = Counter(_name(label) for row in kept for label in row.labels)
    errors = lost | {row.path: row.error for row in predictions.every_row if row.status == "error"}
    unreadable = {predictions.files[p]: why for p, why in errors.items() if p in predictions.files}
    shown = short_names(list(unreadable)[:limit], predictions.files.values())
    data = {
        "title": title,
        "key": _key(predictions),
        "kind": _KINDS.get(predictions.made_by, "predictions"),
        "stamp": SAMPLED if predictions.made_by == SAMPLED else REVIEWED,
        "is_for_colleague": project_classes is not None,
        "field": field,
        "multiple": multiple or predictions.multi_label,
        "none": NONE_OF_THESE,
        "examples": EXAMPLES,
        "total": len(kept),
        "classes": sorted((others | classes).items()),
        "states": dict(sorted(Counter(map(_state, kept)).items())),
        "unreadable": {
            "files": [(shown[f], unreadable[f]) for f in shown],
            "total": len(unreadable),
        },
        "pictures": pictures,
    }
    write_page(path, "review", data)
    return Reviewed(len(pictures), len(lost) + len(predictions.changed))


def _chosen(predictions: Predictions, limit: int) -> list[Row]:
    """A command that chose the rows also ordered them, and part of a sample proves nothing."""
    if predictions.made_by not in _KINDS:
        return worth_checking(predictions, limit)
    return predictions.rows[: None if predictions.made_by == SAMPLED else limit]


def _picture(row: Row, name: str, fingerprint: str, source: str) -> dict[str, object]:
    given = row.keywords or [(label, sureness(row)) for label in row.labels]
    # A sample lists the classes that none of its rows was taken for, with no confidence.
    runners_up = [(label, share) for label, share in row.alternatives if share]
    guesses = [] if row.label is None else [*given, *runners_up]
    return {
        "id": f"{fingerprint} {name}",
        "path": name,
        "state": _state(row),
        "reason": row.reason,
        "guesses": [(_name(label), confidence) for label, confidence in guesses],
        "guessed": [_name(label) for label in row.labels],
        "source": source,
    }


def _state(row: Row) -> str:
    if row.label is None:
        return "unlabelled"
    if row.status == "unsure":
        return "like none" if row.reason == "like none" else "unsure"
    return "sure" if row.status == "ok" else "known"


def _name(label: object) -> str:
    return NONE_OF_THESE if is_none_of_these(label) else str(label)


def _key(predictions: Predictions) -> str:
    """Names the work in the browser's storage, which all local pages may share."""
    facts = sorted((row.path, str(row.label), sureness(row)) for row in predictions.rows)
    first = min(predictions.rows, key=lambda row: row.path)
    file = Path(predictions.files[first.path])
    place = first.fingerprint or file.parent.resolve() / file.name
    key = hashlib.sha256(ascii((place, facts)).encode()).hexdigest()[:16]
    # Guesses that were accepted on another page of the same rows are no answers to a sample.
    return f"{key}-{SAMPLED}" if predictions.made_by == SAMPLED else key
